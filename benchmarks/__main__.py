"""`make bench`: prints the figures, and writes them to build/bench.json. Name parts to run only those."""

import json
import sys
from pathlib import Path

from benchmarks import commands, training, uploads

RESULTS = Path("build/bench.json")
PARTS = {"rest": uploads.workloads, "commands": commands.workloads, "training": training.workloads}

if not (uploads.DATA / "uploads").is_dir():
    sys.exit("The benchmark needs real pictures. Set LESIONLENS_TEST_DATA, as CONTRIBUTING.md describes.")
RESULTS.parent.mkdir(exist_ok=True)
workloads = [figures for part in sys.argv[1:] or PARTS for figures in PARTS[part]()]
RESULTS.write_text(json.dumps({"workloads": workloads}, indent=2) + "\n")
