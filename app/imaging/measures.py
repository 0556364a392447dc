"""The shape of a lesion, measured from the largest region of its mask."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from pydantic import BaseModel, Field

from app.imaging.masks import SoftMask

RASTER_SIDE = 200
# Points of the outline that are averaged, so that the pixel grid does not count as border.
SMOOTHING = 5
EDGE = 0.005
Ring = NDArray[np.float64]


class Measures(BaseModel):
    asymmetry: float = Field(description="The share of the lesion that a fold along a main axis misses, 0 to 1.")
    border_irregularity: float = Field(description="Perimeter squared over 4 pi area. A circle gives 1.")
    runs_off_picture: bool = Field(description="If so, the other measures are of a part of the lesion.")
    longest_mm: float | None = Field(None, description="Only where the picture's scale is known.")
    area_mm2: float | None = None


def measure(mask: SoftMask, size: tuple[int, int], mm_per_pixel: float | None) -> Measures | None:
    rings = [ring for ring in mask.rings() if len(ring) > 3 * SMOOTHING]
    if not rings:
        return None
    unit = max(rings, key=_area)
    ring = np.mean([np.roll(unit[:-1], step, axis=0) for step in range(SMOOTHING)], axis=0) * size
    area, perimeter = _area(ring), np.linalg.norm(ring - np.roll(ring, 1, axis=0), axis=1).sum()
    directions = np.linspace(0, np.pi, 180)
    longest = np.ptp(ring @ [np.cos(directions), np.sin(directions)], axis=0).max()
    return Measures(
        asymmetry=round(_asymmetry(ring), 2),
        border_irregularity=round(perimeter**2 / (4 * np.pi * area), 2),
        runs_off_picture=bool(unit.min() < EDGE or unit.max() > 1 - EDGE),
        longest_mm=mm_per_pixel and round(longest * mm_per_pixel, 1),
        area_mm2=mm_per_pixel and round(area * mm_per_pixel**2, 1),
    )


def _area(ring: Ring) -> float:
    x, y = ring.T
    return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)


def _filled(ring: Ring) -> NDArray[np.bool_]:
    """Takes coordinates from -1 to 1."""
    raster = Image.new("1", (RASTER_SIDE, RASTER_SIDE))
    ImageDraw.Draw(raster).polygon(((ring + 1) / 2 * (RASTER_SIDE - 1)).round().ravel().tolist(), 1)
    return np.asarray(raster)


def _asymmetry(ring: Ring) -> float:
    """The worse of the two folds."""
    ring = ring - ring.mean(axis=0)
    ring /= np.abs(ring).max()
    inside = np.argwhere(_filled(ring))[:, ::-1] / (RASTER_SIDE - 1) * 2 - 1
    ring = (ring - inside.mean(axis=0)) @ np.linalg.eigh(np.cov(inside.T))[1]
    shape = _filled(ring / np.abs(ring).max())
    return float(max((shape & ~np.flip(shape, axis)).sum() for axis in (0, 1)) / shape.sum())
