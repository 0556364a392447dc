"""Plain measures of whether a picture is good enough to judge.

Each limit lies beyond nearly all of the validation dermoscopy, so that a warning stays rare.
"""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from app.inference.assessment import Notice

BLANK_CONTRAST = 1.0
NO_COLOUR, FAINT_COLOUR = 0.5, 2.5
FEWEST_PIXELS_ACROSS = 128
LEAST_SHARPNESS = 0.17
# The fine detail that rounding and compression leave even in a wholly blurred picture.
CODEC_DETAIL = 1.2
DARKEST = 45
MOST_GLARE = 0.3
WHITE = 250
SMALLEST_LESION = 0.001


@dataclass(frozen=True, slots=True)
class Quality:
    """Levels run from 0 to 255, and are those of the picture's middle, inside any lens ring."""

    shortest_side: int
    brightness: float
    contrast: float
    colour: float
    sharpness: float
    glare: float


def measure_quality(square: Image.Image, full_size: tuple[int, int]) -> Quality:
    margin = square.width // 8
    middle = square.crop((margin, margin, square.width - margin, square.height - margin))
    red, green, blue = (np.asarray(band, np.float32) for band in middle.split())
    grey = (red + green + blue) / 3
    return Quality(
        shortest_side=min(full_size),
        brightness=float(grey.mean()),
        contrast=float(grey.std()),
        colour=_colour(middle),
        sharpness=_sharpness(grey),
        glare=float((grey >= WHITE).mean()),
    )


def _colour(middle: Image.Image) -> float:
    """The colour that brightness does not predict, of which a grey or a tinted picture has none."""
    pixels = np.asarray(middle.reduce(4), np.float64).reshape(-1, 3)
    hues, powers = np.diff(pixels), np.vander(pixels.mean(axis=1) / 255, 4)
    return float(np.linalg.norm(hues - powers @ np.linalg.lstsq(powers, hues)[0]) / math.sqrt(len(pixels)))


def _sharpness(grey: np.ndarray) -> float:
    """Fine detail over coarser detail, along the blurrier axis: contrast cancels, and shake shows."""

    def detail(rows: np.ndarray, step: int) -> float:
        return float(np.square(rows[: -2 * step] - 2 * rows[step:-step] + rows[2 * step :]).mean())

    return math.sqrt(min(max(detail(rows, 2) - CODEC_DETAIL, 0) / (detail(rows, 6) + 1e-6) for rows in (grey, grey.T)))


def reason_to_decline(quality: Quality) -> str | None:
    if quality.contrast < BLANK_CONTRAST:
        return "The picture is blank."
    if quality.colour < NO_COLOUR:
        return "The picture has no colour, and the model needs it."
    return None


def retake_warnings(quality: Quality, *, lesion_share: float | None) -> list[Notice]:
    faults = {
        "low_resolution": (quality.shortest_side < FEWEST_PIXELS_ACROSS, "The picture has too few pixels."),
        "blurred": (quality.sharpness < LEAST_SHARPNESS, "The picture is heavily blurred."),
        "faint_colour": (quality.colour < FAINT_COLOUR, "The picture is tinted or has very little colour."),
        "too_dark": (quality.brightness < DARKEST, "The picture is very dark."),
        "glare": (quality.glare > MOST_GLARE, "Much of the picture is lost to glare."),
        "no_lesion_found": (lesion_share is not None and lesion_share < SMALLEST_LESION, "No lesion was found."),
    }
    return [Notice(code=code, message=f"{fault} Please retake it.") for code, (found, fault) in faults.items() if found]
