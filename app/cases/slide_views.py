"""What is drawn from a stored slide for people to look at."""

import csv
import io
import math
import uuid
from functools import lru_cache

from app.cases.scanning import open_slide, tiles_of
from app.cases.tables import CaseImage
from app.errors import ConflictError, DamagedImageError, NotFoundError
from app.imaging.renditions import encode_jpeg
from app.imaging.slide import Box, Size, fitted
from app.store import Store

ZOOM_TILE_SIDE = 512
OVERVIEW_SIDE = 2048

# A viewer asks for tiles by the dozen, and opening a slide costs more than reading one.
_kept_open = lru_cache(maxsize=4)(open_slide)


def overview_jpeg(store: Store, image: CaseImage, longest_side: int | None = None) -> bytes:
    size = (image.width, image.height)
    return _region_jpeg(store, image, (0, 0, *size), fitted(size, min(longest_side or OVERVIEW_SIDE, OVERVIEW_SIDE)))


def zoom_tile_jpeg(store: Store, image: CaseImage, level: int, column: int, row: int) -> bytes:
    """As in Deep Zoom: level 0 is one pixel, and each level doubles, up to the full resolution."""
    halvings = (max(image.width, image.height) - 1).bit_length() - level
    step = 2 ** max(halvings, 0)
    left, top = column * ZOOM_TILE_SIDE * step, row * ZOOM_TILE_SIDE * step
    if halvings < 0 or left >= image.width or top >= image.height:
        raise NotFoundError("The slide has no such tile.")
    right, bottom = min(left + ZOOM_TILE_SIDE * step, image.width), min(top + ZOOM_TILE_SIDE * step, image.height)
    size = (math.ceil((right - left) / step), math.ceil((bottom - top) / step))
    return _region_jpeg(store, image, (left, top, right, bottom), size)


def scores_csv(store: Store, image_id: uuid.UUID, classes: list[str]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["x", "y", "side", "malignancy", *classes])
    for tile in tiles_of(store, image_id):
        (left, top, right, _), shares = tile.box, tile.probabilities or {}
        writer.writerow([round(left), round(top), round(right - left), tile.malignancy, *map(shares.get, classes)])
    return text.getvalue().encode()


def _region_jpeg(store: Store, image: CaseImage, box: Box, size: Size) -> bytes:
    if not image.is_viewable:
        raise ConflictError("The slide cannot be shown: it is still being prepared, or could not be read.")
    for name in image.slide_files:
        # OpenSlide opens the path anew for each region, so the file must be there now.
        store.files.local_path(name)
    try:
        return encode_jpeg(_kept_open(store, tuple(image.slide_files)).region(box, size))
    except DamagedImageError:
        # After one bad tile, OpenSlide refuses the good ones too until the file is opened again.
        _kept_open.cache_clear()
        raise
