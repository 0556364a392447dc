"""Copies of an original for people to look at: upright, sRGB and without metadata."""

import io

from app.imaging.picture import NO_LIMITS, read_picture

JPEG_QUALITY = 92


def as_jpeg(original: bytes, *, longest_side: int | None = None) -> bytes:
    # A stored picture stays readable when the limits are lowered later.
    pixels = read_picture(original, shortest_side=longest_side and longest_side * 2 // 3, limits=NO_LIMITS).pixels
    if longest_side:
        pixels.thumbnail((longest_side, longest_side))
    saved = io.BytesIO()
    pixels.save(saved, "JPEG", quality=JPEG_QUALITY, subsampling="4:4:4")
    return saved.getvalue()
