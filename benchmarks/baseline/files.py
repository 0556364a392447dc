"""`python -m benchmarks.baseline.files FOLDER_OR_SLIDE MASKS`: a DataLoader loop that prints a line for each answer."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import openslide
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader

from app.diagnoses import Specimen
from app.imaging.slide import Slide
from app.slides.grid import Grid
from app.slides.scan import MAP_SIDE
from benchmarks.baseline.model import EagerModel, MaskLogits, Size, as_png, drawn_mask

# The quickest of batches of 1 to 16 with 0 to 2 workers, on two cores.
BATCH, WORKERS = 4, 1


def answers(
    model: EagerModel, items: Sequence[Any], read: Callable[[Any], tuple[Tensor, Size]]
) -> Iterator[tuple[Any, MaskLogits, Size]]:
    def read_all(batch: list[Any]) -> list[tuple[Any, Tensor, Size]]:
        return [(item, *read(item)) for item in batch]

    for batch in DataLoader(items, BATCH, num_workers=WORKERS, collate_fn=read_all):  # type: ignore[arg-type]
        predictions = model.predict([planes for _, planes, _ in batch])
        for (item, _, size), (probabilities, logits) in zip(batch, predictions, strict=True):
            print(json.dumps({"file": str(item), "probabilities": probabilities}))
            yield item, logits, size


def predict_folder(folder: Path, masks: Path) -> None:
    model = EagerModel(Specimen.DERMOSCOPY)
    for file, logits, size in answers(model, sorted(folder.iterdir()), model.decode):
        (masks / f"{file.stem}.png").write_bytes(as_png(drawn_mask(logits, size)))


def predict_slide(path: Path, masks: Path) -> None:
    """The slide is at the model's own scale, and its tissue is found as LesionLens finds it."""
    model, slide = EagerModel(Specimen.COLORECTAL_HISTOLOGY), Slide(path)
    side, scale = model.manifest.preprocessing.size, MAP_SIDE / max(slide.size)
    grid = Grid(slide.size, side)
    corners = [tuple(map(int, grid.box(number)[:2])) for number in grid.tissue(slide)]
    opened = cache(lambda: openslide.OpenSlide(path))

    def read(corner: tuple[int, int]) -> tuple[Tensor, Size]:
        return model.planes(opened().read_region(corner, 0, (side, side))), (round(side * scale),) * 2

    stitched = Image.new("1", (MAP_SIDE, MAP_SIDE))
    for (left, top), logits, size in answers(model, corners, read):
        stitched.paste(drawn_mask(logits, size), (round(left * scale), round(top * scale)))
    (masks / f"{path.stem}.png").write_bytes(as_png(stitched))


if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:])
    (predict_folder if source.is_dir() else predict_slide)(source, out)
