"""`make bench`: prints the figures, and writes them to build/bench.json."""

import json
from pathlib import Path

from benchmarks import large_clinic, servers, uploads

RESULTS = Path("build/bench.json")

RESULTS.parent.mkdir(exist_ok=True)
workloads = uploads.compare_with_baseline()
with servers.lesionlens("clinician") as (client, data_dir):
    pages = large_clinic.time_pages(client, data_dir, uploads.pictures_of((600, 450))[0])
print(f"With {large_clinic.CASES:,} cases:")
for name, milliseconds in pages.items():
    print(f"  {name:<42}{milliseconds:6.1f} ms")
RESULTS.write_text(json.dumps({"workloads": workloads, "pages_ms": pages}, indent=2) + "\n")
