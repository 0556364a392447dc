"""Secondary Captures (PS3.3, section A.8), which every viewer shows: the picture, and the picture with its result."""

import textwrap
from typing import Any

import highdicom as hd
import numpy as np
from PIL import Image, ImageCms, ImageDraw, ImageFont

from app.dicom.edition import MAKER, Edition
from app.dicom.values import UTF_8
from app.imaging.limits import NO_LIMITS
from app.imaging.picture import read_picture
from app.reports.pdf import FONTS

PICTURE_SERIES, OVERLAY_SERIES = 1, 903
OVERLAY_SIDE = 1024
TEXT_SIZE, MARGIN, CHARACTERS_PER_LINE = 22, 14, 76
OUTLINE_COLOUR, OUTLINE_WIDTH = (0, 200, 180), 3


def picture_of(edition: Edition) -> hd.sc.SCImage:
    """Upright and at full size, so on the mask's grid. It is not compressed again."""
    header = edition.header
    identity = {
        "series_instance_uid": header.SeriesInstanceUID,
        "sop_instance_uid": header.SOPInstanceUID,
        "series_number": PICTURE_SERIES,
        "instance_number": 1,
        "series_description": f"{MAKER} picture",
        "manufacturer": MAKER,
        "specific_character_set": UTF_8,
    }
    return _capture(edition, read_picture(edition.original, limits=NO_LIMITS).pixels, identity)


def overlay_of(edition: Edition) -> hd.sc.SCImage:
    """The words are drawn under the picture, so that they hide none of it and no viewer can leave them out."""
    rings = edition.mask.rings()
    pixels = read_picture(edition.original, shortest_side=OVERLAY_SIDE, limits=NO_LIMITS).pixels
    width, height = (max(1, round(side * OVERLAY_SIDE / max(pixels.size))) for side in pixels.size)
    lines = [line for sentence in edition.conclusion for line in textwrap.wrap(sentence, CHARACTERS_PER_LINE)]
    line_height = TEXT_SIZE * 3 // 2
    canvas = Image.new("RGB", (OVERLAY_SIDE, height + len(lines) * line_height + 2 * MARGIN))
    canvas.paste(pixels.resize((width, height), Image.Resampling.LANCZOS))
    drawing, font = ImageDraw.Draw(canvas), ImageFont.truetype(FONTS / "NotoSans-Regular.ttf", TEXT_SIZE)
    for ring in rings:
        drawing.line((ring * (width, height)).ravel().tolist(), OUTLINE_COLOUR, OUTLINE_WIDTH, joint="curve")
    for number, line in enumerate(lines):
        drawing.text((MARGIN, height + MARGIN + number * line_height), line, "white", font)
    overlay = _capture(edition, canvas, edition.identity("overlay", OVERLAY_SERIES))
    overlay.ImageComments = " ".join(edition.conclusion)
    return overlay


def _capture(edition: Edition, pixels: Image.Image, identity: dict[str, Any]) -> hd.sc.SCImage:
    capture = hd.sc.SCImage.from_ref_dataset(
        edition.header,
        np.asarray(pixels),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        # highdicom insists on one; it is emptied below.
        patient_orientation=("L", "F"),
        **identity,
    )
    capture.copy_patient_and_study_information(edition.header)
    capture.PatientOrientation, capture.Laterality = [], edition.header.Laterality
    capture.ConversionType = "WSD"
    capture.ICCProfile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    if "LossyImageCompression" in edition.header:
        capture.LossyImageCompression = edition.header.LossyImageCompression
    return capture
