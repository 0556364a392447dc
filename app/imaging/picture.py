"""Decoding. Orientation, colour profile and transparency are applied here and nowhere else."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from app.errors import DamagedImageError, EmptyFileError, InvalidInputError, NotAnImageError
from app.imaging.limits import DEFAULT_LIMITS, Limits

DICOM_TYPE = "application/dicom"
# Naming the decoders keeps uploads away from Pillow's others, one of which runs Ghostscript.
FORMATS = ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "AVIF", "JPEG2000"]
if find_spec("pillow_heif"):
    import pillow_heif

    pillow_heif.register_heif_opener()
    FORMATS.append("HEIF")

# `Limits` does this job, with a message that names the limit.
Image.MAX_IMAGE_PIXELS = None

UPRIGHTING = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
LOST_JPEG_DATA = re.compile("premature end|bad Huffman|instead of RST", re.IGNORECASE)
SIDEWAYS = {5, 6, 7, 8}
# The decoders report a damaged file in all of these ways.
DECODER_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    TypeError,
    LookupError,
    ArithmeticError,
    AttributeError,
    struct.error,
)


@dataclass(frozen=True, slots=True)
class Picture:
    """Upright, sRGB and free of metadata. `pixels` may be reduced; `size` is the full size."""

    pixels: Image.Image
    size: tuple[int, int]
    orientation: int
    media_type: str
    # By the camera's clock, which knows no time zone.
    taken_at: datetime | None = None
    mm_per_pixel: float | None = None


@contextmanager
def read_failures_reported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInputError(f"The file cannot be read: {error.strerror}.") from error


def read_picture_file(path: Path, *, shortest_side: int | None = None, limits: Limits = DEFAULT_LIMITS) -> Picture:
    with read_failures_reported():
        limits.check_bytes(path.stat().st_size)
        content = path.read_bytes()
    return read_picture(content, shortest_side=shortest_side, limits=limits)


def read_picture(content: bytes, *, shortest_side: int | None = None, limits: Limits = DEFAULT_LIMITS) -> Picture:
    """With `shortest_side`, the pixels are halved for as long as they stay at least that large."""
    if not content:
        raise EmptyFileError("The file is empty.")
    limits.check_bytes(len(content))
    try:
        if _is_dicom(content):
            from app.imaging.dicom import open_dicom

            image, taken_at, mm_per_pixel = open_dicom(content, limits)
            picture = _upright(image, image.size, DICOM_TYPE, shortest_side)
            return replace(picture, taken_at=taken_at, mm_per_pixel=mm_per_pixel)
        file = Image.open(io.BytesIO(content), formats=FORMATS)
        limits.check_pixels(*file.size)
        size, is_jpeg = file.size, file.format in ("JPEG", "MPO")
        if shortest_side:
            file.draft(None, (shortest_side, shortest_side))
        if is_jpeg:
            return _upright(_checked_jpeg(file, content), size, "image/jpeg", shortest_side)
        return _upright(file, size, file.get_format_mimetype() or "application/octet-stream", shortest_side)
    except UnidentifiedImageError as error:
        raise NotAnImageError(
            f"The file is not an image, or its start is damaged. These formats are read: {', '.join(FORMATS)}, DICOM."
        ) from error
    except DECODER_ERRORS as error:
        raise DamagedImageError("The image is cut short or damaged. Copy it from its source again.") from error


def _is_dicom(content: bytes) -> bool:
    # Without a preamble, the file starts with a tag of the meta group or of the first data group.
    return content[128:132] == b"DICM" or content[:2] in (b"\x02\x00", b"\x08\x00")


def _checked_jpeg(file: Image.Image, content: bytes) -> Image.Image:
    """Pillow paints over missing data in silence, which can turn a melanoma into something else."""
    try:
        levels = simplejpeg.decode_jpeg(content, min_width=file.width, min_height=file.height)
    except ValueError as complaint:
        if LOST_JPEG_DATA.search(str(complaint)):
            raise
        # Cameras leave harmless faults, such as padding, at which the strict decoder stops too.
        return file
    if file.mode != "RGB":
        return file
    decoded = Image.fromarray(levels)
    decoded.info = file.info
    return decoded


def _upright(image: Image.Image, stored_size: tuple[int, int], media_type: str, shortest_side: int | None) -> Picture:
    width, height = stored_size
    image.load()
    # Read after loading: the TIFF decoder turns the picture itself, and then drops the tag.
    orientation, taken_at = _orientation(image), _taken_at(image)
    profile = image.info.get("icc_profile")
    pixels = opaque(image)
    # Before reducing, so that the same pixels are averaged whichever way up they were stored.
    if orientation in UPRIGHTING:
        pixels = pixels.transpose(UPRIGHTING[orientation])
    if shortest_side and (halvings := (min(pixels.size) // shortest_side).bit_length() - 1) > 0:
        pixels = pixels.reduce(2**halvings)
    transform = to_srgb(profile, pixels.mode) if profile else None
    if transform:
        pixels = transform.apply(pixels)
    # Converting copies, which also parts the pixels from their file and its tags.
    elif pixels.mode != "RGB" or pixels.format:
        pixels = pixels.convert("RGB")
    pixels.info = {}
    size = (height, width) if orientation in SIDEWAYS else (width, height)
    return Picture(pixels, size, orientation, media_type, taken_at)


def _orientation(image: Image.Image) -> int:
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except DECODER_ERRORS:
        # Viewers show a picture with unreadable metadata as it is stored.
        return 1
    return int(orientation) if orientation in UPRIGHTING else 1


def _taken_at(image: Image.Image) -> datetime | None:
    try:
        stamp = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        return datetime.fromisoformat(stamp[:19].replace(":", "-", 2))
    except DECODER_ERRORS:
        return None


def opaque(image: Image.Image) -> Image.Image:
    """In eight bits, on white."""
    if image.mode.startswith("I;16"):
        # Pillow's own conversion clips at 255 instead of scaling.
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("RGB", "CMYK", "L") else image.convert("RGB")


@lru_cache(maxsize=8)
def to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        # A transform's one-pixel cache is not safe to share between threads.
        return ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except ImageCms.PyCMSError:
        # Browsers, too, ignore a profile that is damaged or made for other channels.
        return None
