"""The map of where the texture stream found support for a diagnosis."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from app.imaging.masks import as_png

OVERLAY_SIDE = 256
# No skin or lesion has this colour.
OVERLAY_COLOUR = (0, 90, 255)


def evidence_png(class_maps: NDArray[np.float32], column: int) -> bytes:
    """What favours that class over the average one, scaled to its own peak."""
    support = (class_maps[column] - class_maps.mean(axis=0)).clip(min=0)
    return as_png(Image.fromarray((support * (255 / max(support.max(), 1e-6))).astype(np.uint8)))


def evidence_overlay(stored: bytes) -> bytes:
    """To be stretched over the whole picture: more opaque where the support is stronger."""
    overlay = Image.new("RGB", (OVERLAY_SIDE, OVERLAY_SIDE), OVERLAY_COLOUR)
    overlay.putalpha(Image.open(io.BytesIO(stored), formats=["PNG"]).resize(overlay.size, Image.Resampling.BICUBIC))
    return as_png(overlay)
