"""A slide's scores as one small picture, and the see-through layers that are laid over the slide."""

import io

import numpy as np
from PIL import Image

from app.imaging.masks import BOUNDARY, SoftMask, as_png

# Level 0 is glass.
NOT_SCORED = 1
LOWEST, HIGHEST = 2, 255
GREY = (90, 90, 90, 170)
# Blue, yellow and red, none of which H&E has. A low score is tinted too, so that it differs from no score.
RAMP = {0: (0, 110, 255, 70), 0.5: (255, 220, 0, 200), 1: (220, 0, 0, 235)}
MASK_COLOUR = (63, 245, 224, 150)
CLEAR = (0, 0, 0, 0)


def level_of(malignancy: float) -> int:
    return round(LOWEST + malignancy * (HIGHEST - LOWEST))


def heat_map_overlay(stored: bytes) -> bytes:
    scores = np.linspace(0, 1, HIGHEST - LOWEST + 1)
    ramp = np.transpose([np.interp(scores, list(RAMP), channel) for channel in zip(*RAMP.values(), strict=True)])
    return _coloured(Image.open(io.BytesIO(stored), formats=["PNG"]), np.vstack([CLEAR, GREY, ramp]))


def mask_overlay(mask: SoftMask) -> bytes:
    return _coloured(mask.levels.point([0] * BOUNDARY + [1] * (256 - BOUNDARY)), np.array([CLEAR, MASK_COLOUR]))


def _coloured(levels: Image.Image, palette: np.ndarray) -> bytes:
    levels.putpalette(palette.astype(np.uint8).tobytes(), "RGBA")
    return as_png(levels)
