"""Copies of an original for people to look at: upright, sRGB and without metadata."""

import io

from PIL import Image

from app.imaging.limits import NO_LIMITS
from app.imaging.picture import Picture, read_picture

THUMBNAIL_SIDE = 160
JPEG_LONGEST_SIDE = 65_500


def as_jpeg(original: bytes, *, longest_side: int | None = None) -> bytes:
    # A stored picture stays readable when the limits are lowered later.
    pixels = read_picture(original, shortest_side=longest_side and longest_side * 2 // 3, limits=NO_LIMITS).pixels
    side = longest_side or JPEG_LONGEST_SIDE
    pixels.thumbnail((side, side))
    return _jpeg(pixels, quality=92, subsampling="4:4:4")


def thumbnail_of(picture: Picture) -> bytes:
    pixels = picture.pixels.reduce(max(1, max(picture.pixels.size) // THUMBNAIL_SIDE))
    return _jpeg(pixels, quality=80, subsampling="4:2:0")


def _jpeg(pixels: Image.Image, *, quality: int, subsampling: str) -> bytes:
    saved = io.BytesIO()
    pixels.save(saved, "JPEG", quality=quality, subsampling=subsampling)
    return saved.getvalue()
