"""The command-line workloads: a folder and a slide. Each side is a whole command, start-up included."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from app.settings import read_settings
from benchmarks import slides
from benchmarks.comparing import Answers, Figures, compare
from benchmarks.uploads import DATA

ROUNDS, FOLDER_COPIES, TISSUE_SIDE = 3, 3, 25


def _printed(*arguments: str | Path) -> Answers:
    lines = subprocess.check_output([sys.executable, "-m", *arguments]).splitlines()
    return [json.loads(line).get("probabilities") for line in lines]


def _folder(folder: Path, masks: Path) -> Figures:
    folder.mkdir()
    for copy in range(FOLDER_COPIES):
        for file in (DATA / "uploads").glob("*.jpg"):
            (folder / f"{copy}-{file.name}").write_bytes(file.read_bytes())
    return compare(
        "predict_folder",
        lambda source: _printed("app", "predict", source, "--json", "--masks", masks),
        lambda source: _printed("benchmarks.baseline.files", source, masks),
        [folder] * ROUNDS,
        images=len(list(folder.iterdir())),
    )


def _slide(path: Path, masks: Path) -> Figures:
    slides.write_slide(path, TISSUE_SIDE)
    # A slide gets no probabilities of its own, so there are none to set against the baseline's.
    return compare(
        "slide_tiles",
        lambda file: _printed("app", "predict", file, "--json", "--specimen", slides.SPECIMEN, "--masks", masks)[:0],
        lambda file: _printed("benchmarks.baseline.files", file, masks)[:0],
        [path] * ROUNDS,
        images=TISSUE_SIDE**2,
    )


def workloads() -> Iterator[Figures]:
    with tempfile.TemporaryDirectory(dir="build") as scratch:
        yield _folder(Path(scratch, "pictures"), Path(scratch))
        if (read_settings().models_dir / slides.SPECIMEN).exists():
            yield _slide(Path(scratch, "slide.tif"), Path(scratch))
        else:
            print(f"slide_tiles: not run, since no {slides.SPECIMEN} model is installed")
