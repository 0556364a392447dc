"""A slide that is too large to decode whole, read a region at a time."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import openslide
from PIL import Image

from app.errors import DamagedImageError
from app.imaging.picture import opaque, read_failures_reported, to_srgb

# TIFF, BigTIFF and DICOM. OpenSlide's other formats are lists of further files to open, which an upload must not name.
SIGNATURE = rb"II[*+]\x00|MM\x00[*+]|(?s:.{128})DICM"
SIGNATURE_BYTES = 132
# Trestle's TIFF, too, has files beside it.
VENDORS = {"aperio", "argos", "dicom", "generic-tiff", "hamamatsu", "huron", "leica", "philips", "ventana"}
MOST_PIXELS_AT_ONCE = 2048**2
LARGEST_STEP = 8.1
LARGEST_TOP_LEVEL = 5000
DAMAGED = "The slide is cut short, damaged, or compressed in a way that is not supported. Export it again."
Box = tuple[float, float, float, float]
Size = tuple[int, int]


def may_be_slide(path: Path) -> bool:
    with read_failures_reported(), path.open("rb") as file:
        return re.match(SIGNATURE, file.read(SIGNATURE_BYTES)) is not None


def vendor_of(path: Path) -> str | None:
    """None unless OpenSlide is to read the file."""
    vendor = openslide.OpenSlide.detect_format(path) if may_be_slide(path) else None
    return vendor if vendor in VENDORS else None


def fitted(size: Size, longest_side: int) -> Size:
    scale = min(1, longest_side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


class _Level(NamedTuple):
    downsample: float
    file: openslide.OpenSlide
    number: int


class Slide:
    """The first file has the full resolution. Any other is a reduced copy that adds the levels which it lacks."""

    def __init__(self, *paths: Path) -> None:
        with _damage_reported():
            files = [openslide.OpenSlide(path) for path in paths]
            # As bytes, so that a damaged profile is passed over as it is in any other picture.
            profile = files[0].read_region((0, 0), 0, (1, 1)).info.get("icc_profile")
            self.properties = dict(files[0].properties)
        self.size: Size = files[0].dimensions
        self._to_srgb = to_srgb(profile, "RGB") if profile else None
        levels = [
            _Level(downsample * max(self.size) / max(file.dimensions), file, number)
            for file in files
            for number, downsample in enumerate(file.level_downsamples)
        ]
        self._levels = sorted(levels, key=lambda level: level.downsample)
        self._full = files[0]

    @property
    def has_levels(self) -> bool:
        return len(self._levels) > 1

    @property
    def is_quick_to_zoom(self) -> bool:
        steps = [level.downsample for level in self._levels]
        is_even = all(coarse / fine <= LARGEST_STEP for fine, coarse in pairwise(steps))
        return is_even and max(self.size) / steps[-1] <= LARGEST_TOP_LEVEL

    def overview(self, longest_side: int) -> Image.Image:
        return self.region((0, 0, *self.size), fitted(self.size, longest_side))

    def region(self, box: Box, size: Size) -> Image.Image:
        """In sRGB. The box is in full-resolution pixels, and whatever of it was not scanned is white."""
        left, top, right, bottom = box
        # A level's downsample is seldom the round number that it stands for.
        wanted = max(max(right - left, bottom - top) / max(size), 1) * 1.01
        level = [level for level in self._levels if level.downsample <= wanted][-1]
        across, down = (right - left) / level.downsample, (bottom - top) / level.downsample
        if across * down > MOST_PIXELS_AT_ONCE and max(size) > 1:
            return self._in_halves(box, size)
        # Once any read has failed, so does every other question to that file.
        with _damage_reported():
            to_file = level.file.level_downsamples[level.number] / level.downsample
            corner = (round(left * to_file), round(top * to_file))
            read = level.file.read_region(corner, level.number, (math.ceil(across), math.ceil(down)))
        pixels = opaque(read).resize(size, Image.Resampling.BICUBIC, (0, 0, across, down))
        if self._to_srgb and level.file is self._full:
            pixels = self._to_srgb.apply(pixels)
        pixels.info = {}
        return pixels

    def _in_halves(self, box: Box, size: Size) -> Image.Image:
        (left, top, right, bottom), (width, height) = box, size
        whole = Image.new("RGB", size)
        if width > height:
            cut, middle = width // 2, left + (right - left) * (width // 2) / width
            whole.paste(self.region((left, top, middle, bottom), (cut, height)))
            whole.paste(self.region((middle, top, right, bottom), (width - cut, height)), (cut, 0))
        else:
            cut, middle = height // 2, top + (bottom - top) * (height // 2) / height
            whole.paste(self.region((left, top, right, middle), (width, cut)))
            whole.paste(self.region((left, middle, right, bottom), (width, height - cut)), (0, cut))
        return whole


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except openslide.OpenSlideError as error:
        raise DamagedImageError(DAMAGED) from error
