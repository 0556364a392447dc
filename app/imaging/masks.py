"""A mask is kept as the decoder's small map, and is drawn at any size only when it is asked for."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from app.imaging.picture import Picture, read_picture_file

BOUNDARY = 128
LEVELS_PER_LOGIT = 12
OUTLINE_GRID = 256
MOST_PIXELS_DRAWN = 250_000_000


@dataclass(frozen=True, slots=True)
class SoftMask:
    """Logits in eight bits, over the whole upright picture. Inside is `BOUNDARY` and above."""

    levels: Image.Image

    @classmethod
    def from_logits(cls, logits: NDArray[np.float32]) -> Self:
        return cls(Image.fromarray(np.clip(logits * LEVELS_PER_LOGIT + BOUNDARY, 0, 255).astype(np.uint8)))

    @classmethod
    def from_png(cls, content: bytes) -> Self:
        return cls(Image.open(io.BytesIO(content), formats=["PNG"]))

    def to_png(self) -> bytes:
        return as_png(self.levels)

    @property
    def coverage(self) -> float:
        return float((np.asarray(self.levels) >= BOUNDARY).mean())

    def at_size(self, size: tuple[int, int]) -> Image.Image:
        """One channel of 0 and 255."""
        return self.levels.resize(size, Image.Resampling.BILINEAR).point([0] * BOUNDARY + [255] * (256 - BOUNDARY))

    def png_at_size(self, size: tuple[int, int]) -> bytes:
        """A slide can have more pixels than any viewer opens. Its mask then stays at the size that it was kept in."""
        return as_png(self.at_size(size if size[0] * size[1] <= MOST_PIXELS_DRAWN else self.levels.size))

    def rings(self) -> list[NDArray[np.float64]]:
        """The boundary as closed lines of x and y, in a unit square."""
        import contourpy

        levels = np.asarray(self.levels.resize((OUTLINE_GRID, OUTLINE_GRID), Image.Resampling.BILINEAR))
        # The empty border closes the outline of a lesion that runs off the picture.
        lines = contourpy.contour_generator(z=np.pad(levels, 1), line_type="Separate").lines(BOUNDARY - 0.5)
        return [(np.asarray(line, np.float64) - 0.5) / OUTLINE_GRID for line in lines]

    def outline(self) -> str:
        """The boundary as SVG path data."""
        return "".join("M" + " ".join(f"{x:.4f},{y:.4f}" for x, y in ring.tolist()) + "Z" for ring in self.rings())


def read_labelled_mask(path: Path) -> Image.Image:
    return two_level(read_picture_file(path))


def two_level(picture: Picture) -> Image.Image:
    """A mask that a person made, as 0 and 255, whether it was saved as that or as 0 and 1."""
    levels = np.asarray(picture.pixels).max(axis=2)
    return Image.fromarray((levels > levels.max() // 2).astype(np.uint8) * 255)


def as_png(image: Image.Image) -> bytes:
    saved = io.BytesIO()
    image.save(saved, "PNG", compress_level=1)
    return saved.getvalue()
