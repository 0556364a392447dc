"""Where a slide's tiles lie, and which of them hold tissue."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from app.imaging.slide import Box, Size, Slide

# Each tile is judged on this many points a side, and this many tiles a side are judged at a time.
POINTS = 8
BLOCK = 128
# Eosin and haematoxylin both absorb green. Glass does not, even under a yellow or a blue lamp.
LEAST_STAIN = 5
# Melanin has no such hue, but is dark. Black is where the scanner did not look.
PIGMENT_LEVELS = (20, 170)
LEAST_TISSUE_SHARE = 0.1


@dataclass(frozen=True, slots=True)
class Grid:
    """Tiles are numbered by rows, and `side` is in the slide's full-resolution pixels."""

    size: Size
    side: float

    @property
    def columns(self) -> int:
        return math.ceil(round(self.size[0] / self.side, 6))

    @property
    def rows(self) -> int:
        return math.ceil(round(self.size[1] / self.side, 6))

    def box(self, number: int) -> Box:
        """The last tile of a row or column moves inwards, so that the model sees no padding."""
        row, column = divmod(number, self.columns)
        left = max(0, min(column * self.side, self.size[0] - self.side))
        top = max(0, min(row * self.side, self.size[1] - self.side))
        return left, top, left + self.side, top + self.side

    def tissue(self, slide: Slide) -> list[int]:
        shares = np.zeros((self.rows, self.columns), np.float32)
        for row in range(0, self.rows, BLOCK):
            for column in range(0, self.columns, BLOCK):
                block = shares[row : row + BLOCK, column : column + BLOCK]
                down, across = block.shape
                box = (column * self.side, row * self.side, (column + across) * self.side, (row + down) * self.side)
                points = _is_tissue(slide.region(box, (across * POINTS, down * POINTS)))
                block[:] = points.reshape(down, POINTS, across, POINTS).mean(axis=(1, 3))
        return np.flatnonzero(shares >= LEAST_TISSUE_SHARE).tolist()


def _is_tissue(pixels: Image.Image) -> NDArray[np.bool_]:
    red, green, blue = (np.asarray(band, np.float32) for band in pixels.split())
    grey, (black, pale) = (red + green + blue) / 3, PIGMENT_LEVELS
    return np.asarray(((red + blue) / 2 - green > LEAST_STAIN) | ((black < grey) & (grey < pale)))
