"""`make bench`: times both sides in alternation, and writes build/bench.json."""

import io
import json
import os
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from app.progress import with_progress
from benchmarks import servers
from model_training.data.drawn_negatives import clouds

UPLOADS = Path(os.environ.get("LESIONLENS_TEST_DATA", "../shared/data")) / "uploads"
RESULTS = Path("build/bench.json")
PICTURES, WARM_UP = 30, 3
# A side's idle threads spin for a while, which must not be charged to the other side.
REST_SECONDS = 0.1
LARGEST_DISAGREEMENT = 0.05
WORKLOADS = {"rest_small": ((600, 450), 3), "rest_large": ((4000, 3000), 1)}


def pictures_of(size: tuple[int, int]) -> list[bytes]:
    random = np.random.default_rng(0)
    real: list[Image.Image] = [Image.open(path) for path in sorted(UPLOADS.glob("*.jpg"))[:PICTURES]]
    files = []
    for source in real or [clouds(random) for _ in range(PICTURES)]:
        source.resize(size).save(file := io.BytesIO(), "JPEG", quality=92)
        files.append(file.getvalue())
    return files


def latency(name: str, sides: dict[str, servers.Upload], pictures: list[bytes]) -> dict[str, Any]:
    milliseconds: dict[str, list[float]] = {side: [] for side in sides}
    differences = []
    for picture in with_progress(pictures[:WARM_UP] + pictures, name):
        answers = []
        for side, upload in sides.items():
            time.sleep(REST_SECONDS)
            start = time.perf_counter()
            answers.append(upload(picture))
            milliseconds[side].append((time.perf_counter() - start) * 1000)
        ours, theirs = answers
        if ours and theirs:
            differences.append(max(abs(ours[diagnosis] - theirs[diagnosis]) for diagnosis in ours))
    if differences and statistics.median(differences) > LARGEST_DISAGREEMENT:
        raise RuntimeError("The two sides give different answers, so their times cannot be compared.")
    quartiles = {side: statistics.quantiles(times[WARM_UP:]) for side, times in milliseconds.items()}
    ratio = round(quartiles["baseline"][1] / quartiles["lesionlens"][1], 2)
    print(f"{name}: {ratio} times the baseline")
    for side, (lower, median, upper) in quartiles.items():
        print(f"  {side:<11}{median:6.1f} ms, quartiles {lower:.1f} and {upper:.1f}")
    return {"name": name, "ratio": ratio, "quartiles_ms": quartiles}


def main() -> None:
    if not UPLOADS.is_dir():
        print("Timing drawn pictures. Set LESIONLENS_TEST_DATA to time real ones.")
    RESULTS.parent.mkdir(exist_ok=True)
    with servers.lesionlens() as ours, servers.baseline() as theirs:
        sides = {"lesionlens": ours, "baseline": theirs}
        results = [latency(name, sides, pictures_of(size) * rounds) for name, (size, rounds) in WORKLOADS.items()]
    RESULTS.write_text(json.dumps({"workloads": results}, indent=2) + "\n")


main()
