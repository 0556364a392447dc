"""Copies of an original for people to look at: upright, sRGB and without metadata."""

import io

from PIL import Image

from app.imaging.limits import NO_LIMITS
from app.imaging.picture import read_picture
from app.imaging.slide import Size, fitted

THUMBNAIL_SIDE = 160
JPEG_LONGEST_SIDE = 65_500


def as_jpeg(original: bytes, *, longest_side: int | None = None) -> bytes:
    # A stored picture stays readable when the limits are lowered later.
    pixels = read_picture(original, shortest_side=longest_side and longest_side * 2 // 3, limits=NO_LIMITS).pixels
    side = longest_side or JPEG_LONGEST_SIDE
    pixels.thumbnail((side, side))
    return encode_jpeg(pixels)


def thumbnail_of(pixels: Image.Image) -> bytes:
    return encode_jpeg(pixels.reduce(max(1, max(pixels.size) // THUMBNAIL_SIDE)), quality=80, subsampling="4:2:0")


def blank_thumbnail(size: Size) -> bytes:
    return thumbnail_of(Image.new("RGB", fitted(size, THUMBNAIL_SIDE), "lightgrey"))


def encode_jpeg(pixels: Image.Image, *, quality: int = 92, subsampling: str = "4:4:4") -> bytes:
    saved = io.BytesIO()
    pixels.save(saved, "JPEG", quality=quality, subsampling=subsampling)
    return saved.getvalue()
