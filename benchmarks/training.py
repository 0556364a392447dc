"""The training workload: the bundled networks learn from the same batches, without teachers, on each side."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from benchmarks.comparing import Figures, summary
from benchmarks.uploads import DATA

ROUNDS, WARM_UP = 2, 2
# The batch size and the number of batches.
ON_CPU, ON_GPU = (16, 6), (96, 60)


def workloads() -> Iterator[Figures]:
    milliseconds: dict[str, list[float]] = {"lesionlens": [], "baseline": []}
    for side in [*milliseconds] * ROUNDS:
        printed = subprocess.run([sys.executable, "-m", __name__, side], capture_output=True, check=True).stdout
        milliseconds[side] += map(float, printed.splitlines()[-1].split())
    yield summary("training", *milliseconds.values())


def _milliseconds_an_image(side: str) -> list[float]:
    import torch

    from app.diagnoses import Specimen
    from app.manifest import Split, in_split, read_manifest
    from benchmarks.baseline.model import installed_bundle
    from benchmarks.baseline.training import train_plainly
    from model_training.fitting import fit
    from model_training.recipe import Recipe
    from model_training.train import prepare

    bundle = installed_bundle(Specimen.DERMOSCOPY)
    batch, steps = ON_GPU if torch.cuda.is_available() else ON_CPU
    fields = bundle.manifest.recipe
    size = {"epochs": 1, "batch_size": batch, "images_per_epoch": batch * steps, "validate_every": 2}
    changes = {"training": fields["training"] | size, "loss": fields["loss"] | {"feature_weight": 0}, "teachers": None}
    samples = read_manifest(DATA / "dermoscopy/manifest.csv", Specimen.DERMOSCOPY)
    samples = in_split(samples, Split.TRAIN) + in_split(samples, Split.VALIDATION)[:batch]
    learner, _ = prepare(Recipe.model_validate(fields | changes), samples, parent=bundle)
    starts: list[float] = []
    learner.register_forward_pre_hook(lambda *_: starts.append(time.perf_counter()))
    with tempfile.TemporaryDirectory() as scratch:
        train_plainly(learner) if side == "baseline" else fit(learner, Path(scratch))
    # In threes, since a GPU's steps are queued unevenly.
    return [(end - start) * 1000 / (3 * batch) for start, end in pairwise(starts[WARM_UP:steps:3])]


if __name__ == "__main__":
    print("\n", *_milliseconds_an_image(sys.argv[1]))
