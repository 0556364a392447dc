"""Times one upload over REST, on both sides in alternation."""

import io
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from PIL import Image

from app.progress import with_progress
from benchmarks import servers
from model_training.data.drawn_negatives import clouds

UPLOADS = Path(os.environ.get("LESIONLENS_TEST_DATA", "../shared/data")) / "uploads"
PICTURES, WARM_UP = 30, 3
# A side's idle threads spin for a while, which must not be charged to the other side.
REST_SECONDS = 0.1
LARGEST_DISAGREEMENT = 0.05
WORKLOADS = {"rest_small": ((600, 450), 3), "rest_large": ((4000, 3000), 1)}
# Sends a picture, and returns its probabilities unless it was declined.
Upload = Callable[[bytes], dict[str, float] | None]


def pictures_of(size: tuple[int, int]) -> list[bytes]:
    random = np.random.default_rng(0)
    real: list[Image.Image] = [Image.open(path) for path in sorted(UPLOADS.glob("*.jpg"))[:PICTURES]]
    files = []
    for source in real or [clouds(random) for _ in range(PICTURES)]:
        source.resize(size).save(file := io.BytesIO(), "JPEG", quality=92)
        files.append(file.getvalue())
    return files


def latency(name: str, sides: dict[str, Upload], pictures: list[bytes]) -> dict[str, Any]:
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


def compare_with_baseline() -> list[dict[str, Any]]:
    if not UPLOADS.is_dir():
        print("Timing drawn pictures. Set LESIONLENS_TEST_DATA to time real ones.")
    with servers.lesionlens("integration") as (ours, _), servers.baseline() as theirs:
        sides: dict[str, Upload] = {
            "lesionlens": lambda picture: _post(ours, "/api/v1/cases", picture)["assessment"].get("probabilities"),
            "baseline": lambda picture: _post(theirs, "/predict", picture)["probabilities"],
        }
        return [latency(name, sides, pictures_of(size) * rounds) for name, (size, rounds) in WORKLOADS.items()]


def _post(client: httpx.Client, path: str, picture: bytes) -> Any:
    return client.post(path, files={"image": picture}).raise_for_status().json()
