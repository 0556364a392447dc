"""Whether a histology file is one field, which is assessed whole, or a slide, which is cut into tiles."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from app.errors import InvalidInputError
from app.imaging.limits import COARSEST_MICRONS, FINEST_MICRONS, MICRONS_PER_MM, Limits
from app.imaging.picture import DICOM_TYPE, Picture, read_picture_file
from app.imaging.pyramid import is_tiff, tiff_header
from app.imaging.slide import Size, Slide, may_be_slide, vendor_of
from app.inference.assessment import Notice
from app.inference.assessor import Assessor, MissingModel, Result

# What a microscope's camera gives for one field. It decides only where no scale does.
LONGEST_FIELD_PIXELS = 2048
# A picture may show this many times more or less tissue, across, than the model's tile and still count as one.
FIELD_TOLERANCE = 2


@dataclass(frozen=True, slots=True)
class SlideHeader:
    size: Size
    media_type: str
    mm_per_pixel: float | None


def open_histology(
    path: Path, assessor: Assessor | MissingModel, limits: Limits, mm_per_pixel: float | None
) -> Picture | SlideHeader:
    """A scale that is given replaces the file's own."""
    if mm_per_pixel and not _plausible(mm_per_pixel * MICRONS_PER_MM):
        raise InvalidInputError(f"A histology picture's scale is {FINEST_MICRONS} to {COARSEST_MICRONS} µm per pixel.")
    if may_be_slide(path) and (found := _header_of(path)):
        header, is_scanned = found
        mm_per_pixel = mm_per_pixel or header.mm_per_pixel
        if is_scanned or not _is_one_field(header.size, mm_per_pixel, assessor):
            limits.check_slide(*header.size, path.stat().st_size)
            return replace(header, mm_per_pixel=mm_per_pixel)
    picture = read_picture_file(path, shortest_side=assessor.decode_side, limits=limits)
    mm_per_pixel = mm_per_pixel or _plausible((picture.mm_per_pixel or 0) * MICRONS_PER_MM)
    if _is_one_field(picture.size, mm_per_pixel, assessor):
        return replace(picture, mm_per_pixel=mm_per_pixel)
    return SlideHeader(picture.size, picture.media_type, mm_per_pixel)


def assess_field(picture: Picture, assessor: Assessor | MissingModel) -> Result:
    result, tile = assessor.assess(picture), tile_microns(assessor)
    if not (tile and isinstance(assessor, Assessor)):
        return result
    if picture.mm_per_pixel:
        is_doubtful = _microns_across(picture.size, picture.mm_per_pixel) < tile / FIELD_TOLERANCE
    else:
        is_doubtful = max(picture.size) > assessor.bundle.manifest.preprocessing.size * FIELD_TOLERANCE
    message = (
        f"The picture was assessed as one field about {tile:.0f} µm across, which is what the model knows. "
        "If it shows much more or less tissue than that, ignore this result and send it with its true scale."
    )
    warnings = [Notice(code="scale_doubtful", message=message)] if is_doubtful else []
    return replace(result, assessment=result.assessment.with_warnings(warnings))


def tile_microns(assessor: Assessor | MissingModel) -> float | None:
    """The side of the square of tissue that the model is shown."""
    if isinstance(assessor, MissingModel):
        return None
    manifest = assessor.bundle.manifest
    return manifest.microns_per_pixel and manifest.microns_per_pixel * manifest.preprocessing.size


def _header_of(path: Path) -> tuple[SlideHeader, bool] | None:
    """And whether a scanner made the file. None for a DICOM file that is no whole slide."""
    if vendor := vendor_of(path):
        slide = Slide(path)
        header = SlideHeader(slide.size, DICOM_TYPE if vendor == "dicom" else "image/tiff", _scale_of(slide))
        return header, vendor != "generic-tiff" or slide.has_levels
    if is_tiff(path):
        size, microns = tiff_header(path)
        return SlideHeader(size, "image/tiff", _plausible(microns)), False
    return None


def _scale_of(slide: Slide) -> float | None:
    with suppress(KeyError, ValueError):
        across, down = (float(slide.properties[f"openslide.mpp-{axis}"]) for axis in "xy")
        if abs(across - down) <= 0.05 * across:
            return _plausible(across)
    return None


def _plausible(microns: float | None) -> float | None:
    """In millimetres. An editor's 72 dots per inch would be 353 µm per pixel, which no microscope gives."""
    return microns / MICRONS_PER_MM if microns and FINEST_MICRONS <= round(microns, 6) <= COARSEST_MICRONS else None


def _microns_across(size: Size, mm_per_pixel: float) -> float:
    return max(size) * mm_per_pixel * MICRONS_PER_MM


def _is_one_field(size: Size, mm_per_pixel: float | None, assessor: Assessor | MissingModel) -> bool:
    if mm_per_pixel and (tile := tile_microns(assessor)):
        return _microns_across(size, mm_per_pixel) <= tile * FIELD_TOLERANCE
    return max(size) <= LONGEST_FIELD_PIXELS
