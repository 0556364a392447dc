"""The picture in a DICOM file."""

import io
from contextlib import suppress
from datetime import datetime

import numpy as np
import pydicom
from PIL import Image
from pydicom import encaps, uid
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut

from app.errors import InvalidInputError
from app.imaging.limits import Limits

EVENTS = ("Acquisition", "Content", "Study")
DECODED_BY_PILLOW = (*uid.JPEGTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)


def open_dicom(content: bytes, limits: Limits) -> tuple[Image.Image, datetime | None, float | None]:
    """The picture, when it was taken, and its millimetres per pixel."""
    try:
        return _open(content, limits)
    except (BytesLengthException, InvalidDicomError) as error:
        raise ValueError("The DICOM file cannot be parsed.") from error


def _open(content: bytes, limits: Limits) -> tuple[Image.Image, datetime | None, float | None]:
    dataset = pydicom.dcmread(io.BytesIO(content), force=True)
    if "PixelData" not in dataset:
        raise InvalidInputError("The DICOM file holds no picture, or is cut short.")
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise InvalidInputError(f"The DICOM file has {frames} frames. Send one picture, or name a slide's specimen.")
    limits.check_pixels(dataset.Columns, dataset.Rows)
    syntax = dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
    if syntax in DECODED_BY_PILLOW:
        # The compressed frame states a size of its own.
        frame = encaps.get_frame(dataset.PixelData, 0, number_of_frames=1)
        limits.check_pixels(*Image.open(io.BytesIO(frame), formats=["JPEG", "JPEG2000"]).size)
    if syntax.is_compressed and not get_decoder(syntax).is_available:
        raise InvalidInputError(f"The DICOM file's compression, {syntax.name}, is not supported.")
    # pydicom has already turned YBR into RGB.
    levels, bits = dataset.pixel_array, dataset.BitsStored
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        levels = apply_color_lut(levels, dataset)
        bits = levels.itemsize * 8
    elif levels.ndim == 2:
        levels, bits = _stretched(levels, inverted=dataset.PhotometricInterpretation == "MONOCHROME1"), 8
    image = Image.fromarray((levels >> max(bits - 8, 0)).astype(np.uint8))
    image.info["icc_profile"] = dataset.get("ICCProfile")
    return image, _taken_at(dataset), _mm_per_pixel(dataset)


def _taken_at(dataset: pydicom.Dataset) -> datetime | None:
    dated = [f"{dataset.get(f'{event}Date') or ''}{dataset.get(f'{event}Time') or ''}" for event in EVENTS]
    for stamp in (str(dataset.get("AcquisitionDateTime") or ""), *dated):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{stamp[:8]}T{stamp[8:14]:0<6}")
    return None


def _mm_per_pixel(dataset: pydicom.Dataset) -> float | None:
    with suppress(TypeError, ValueError):
        down, across = map(float, dataset.get("PixelSpacing"))
        # Converters write 1 mm where they know no scale.
        if down == across and 0 < down < 1:
            return down
    return None


def _stretched(levels: np.ndarray, *, inverted: bool) -> np.ndarray:
    """A radiograph uses a small part of its range. It will be declined, but should be recognisable."""
    grey = np.interp(levels, (levels.min(), levels.max()), (255, 0) if inverted else (0, 255))
    return np.asarray(grey, np.uint8)
