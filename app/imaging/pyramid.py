"""Writes the tiled, many-level copy that a large picture needs before it can be read a region at a time."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyvips
from PIL import Image

from app.errors import DamagedImageError, InvalidInputError, UnavailableError
from app.imaging.limits import MICRONS_PER_MM, NO_LIMITS
from app.imaging.picture import read_picture_file
from app.imaging.slide import DAMAGED, SIGNATURE_BYTES, Size, Slide, vendor_of

REDUCTION = 8
BAND_ROWS = 128

# Its cache would keep files open, and answer for a path whose file has changed.
pyvips.cache_set_max(0)


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(SIGNATURE_BYTES)
    # A DICOM file's preamble may be a TIFF header.
    return start[:2] in (b"II", b"MM") and not start.endswith(b"DICM")


def tiff_header(path: Path) -> tuple[Size, float | None]:
    """The upright size and the microns per pixel. Pillow cannot read a plain TIFF in parts, and libvips can."""
    image = _open_tiff(path)
    is_square = image.xres > 0 and math.isclose(image.xres, image.yres, rel_tol=0.05)
    return (image.width, image.height), MICRONS_PER_MM / image.xres if is_square else None


def files_to_read(original: Path, scratch: Path) -> list[Path]:
    """What to open as a `Slide`: the original, a copy that this writes into `scratch`, or both."""
    copy = scratch / "pyramid"
    if vendor_of(original):
        slide = Slide(original)
        if slide.is_quick_to_zoom:
            return [original]
        _save(_reduced(slide, scratch), copy)
        return [original, copy]
    _save(_in_colour(_open_tiff(original)) if is_tiff(original) else _decoded(original, scratch), copy)
    return [copy]


def _open_tiff(path: Path) -> pyvips.Image:
    with _damage_reported():
        image = pyvips.Image.tiffload(str(path), access="sequential", fail_on="error")
        if image.get_typeof("orientation") and image.get("orientation") != 1:
            return pyvips.Image.tiffload(str(path), fail_on="error").autorot()
        return image


def _in_colour(image: pyvips.Image) -> pyvips.Image:
    """Eight-bit RGB. A profile for RGB stays attached, and `Slide` applies it."""
    if image.format not in ("uchar", "ushort"):
        raise InvalidInputError("The TIFF's samples are not whole numbers of 8 or 16 bits. Export it as RGB.")
    with _damage_reported():
        image = image.colourspace("srgb")
        return (image[:4].flatten(background=255) if image.bands > 3 else image).cast("uchar")


def _reduced(slide: Slide, scratch: Path) -> pyvips.Image:
    width, height = (math.ceil(side / REDUCTION) for side in slide.size)
    step = slide.size[1] / height

    def band(top: int, bottom: int) -> Image.Image:
        return slide.region((0, top * step, slide.size[0], bottom * step), (width, bottom - top))

    return _by_way_of_disk(band, (width, height), scratch)


def _decoded(path: Path, scratch: Path) -> pyvips.Image:
    pixels = read_picture_file(path, limits=NO_LIMITS).pixels
    return _by_way_of_disk(lambda top, bottom: pixels.crop((0, top, pixels.width, bottom)), pixels.size, scratch)


def _by_way_of_disk(band: Callable[[int, int], Image.Image], size: Size, scratch: Path) -> pyvips.Image:
    """So that handing the pixels to libvips takes no second copy in memory."""
    with (raw := scratch / "raw").open("wb") as file:
        file.writelines(band(top, min(top + BAND_ROWS, size[1])).tobytes() for top in range(0, size[1], BAND_ROWS))
    return pyvips.Image.rawload(str(raw), *size, 3)


def _save(image: pyvips.Image, path: Path) -> None:
    with _damage_reported():
        image.copy(interpretation="srgb").tiffsave(
            str(path), tile=True, tile_width=256, tile_height=256, pyramid=True, bigtiff=True, compression="jpeg", Q=95
        )


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except pyvips.Error as error:
        # libvips has one error for reading and for writing.
        if "write error" in str(error).lower():
            raise UnavailableError("The data folder's disk is full.") from error
        raise DamagedImageError(DAMAGED) from error
