"""The command-line workloads: a folder and a slide. Each side is a whole command, start-up included."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from app.settings import read_settings
from benchmarks import slides
from benchmarks.comparing import Answers, Figures, compare
from benchmarks.uploads import DATA

ROUNDS, FOLDER_COPIES, TISSUE_SIDE = 3, 3, 25


def _printed(*arguments: str | Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in subprocess.check_output([sys.executable, "-m", *arguments]).splitlines()]


def _answers(*arguments: str | Path) -> Answers:
    return [line.get("probabilities") for line in _printed(*arguments)]


def _folder(folder: Path, masks: Path) -> Figures:
    folder.mkdir()
    for copy in range(FOLDER_COPIES):
        for file in (DATA / "uploads").glob("*.jpg"):
            (folder / f"{copy}-{file.name}").write_bytes(file.read_bytes())
    return compare(
        "predict_folder",
        lambda source: _answers("app", "predict", source, "--json", "--masks", masks),
        lambda source: _answers("benchmarks.baseline.files", source, masks),
        [folder] * ROUNDS,
        images=len(list(folder.iterdir())),
    )


def _slide(path: Path, masks: Path) -> Figures:
    slides.write_slide(path, TISSUE_SIDE)

    # A slide gets no probabilities of its own to compare, so each side is held to the number of tiles instead.
    def scored(tiles: int) -> Answers:
        # The tissue's blurred edge may bring in a few tiles of glass.
        if not 0 <= tiles - TISSUE_SIDE**2 < TISSUE_SIDE:
            raise RuntimeError(f"{tiles} tiles were scored, of {TISSUE_SIDE**2}.")
        return []

    def ours(file: Path) -> Answers:
        (line,) = _printed("app", "predict", file, "--json", "--specimen", slides.SPECIMEN, "--masks", masks)
        return scored(line["slide"]["tissue_tiles"])

    return compare(
        "slide_tiles",
        ours,
        lambda file: scored(len(_printed("benchmarks.baseline.files", file, masks))),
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
