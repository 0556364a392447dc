import io

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from app.errors import DamagedImageError, InvalidInputError, NotAnImageError, TooLargeError
from app.imaging.picture import read_picture
from tests.support import DATA, lesion, needs_data, saved

PICTURE = lesion((120, 90), centre=(0.3, 0.3))
KINDS = ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "AVIF", "JPEG2000", "HEIF"]


def as_dicom(levels, colours="RGB", bits=8):
    dataset, file = pydicom.Dataset(), io.BytesIO()
    dataset.SOPClassUID = pydicom.uid.DermoscopicPhotographyImageStorage
    dataset.set_pixel_data(levels, colours, bits)
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


FILES = {kind: saved(PICTURE, kind) for kind in KINDS} | {"DICOM": as_dicom(np.asarray(PICTURE))}
KINDS.append("DICOM")


def difference(first, second):
    return np.abs(np.asarray(first, int) - np.asarray(second, int)).mean()


@pytest.mark.parametrize("kind", KINDS)
def test_a_format_is_known_by_its_content(kind):
    picture = read_picture(FILES[kind])
    assert difference(picture.pixels, PICTURE) < 6
    assert picture.media_type.startswith("application/dicom" if kind == "DICOM" else "image/")


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_orientation_is_applied_once(kind, orientation):
    tagged = PICTURE.copy()
    exif = tagged.getexif()
    exif[ExifTags.Base.Orientation] = orientation
    upright, picture = ImageOps.exif_transpose(tagged), read_picture(saved(PICTURE, kind, exif=exif))
    assert picture.size == upright.size
    assert difference(picture.pixels, upright) < 6


@pytest.mark.parametrize(("mode", "kind"), [("RGBA", "PNG"), ("P", "PNG"), ("CMYK", "JPEG"), ("CMYK", "TIFF")])
def test_other_colour_modes_keep_their_colours(mode, kind):
    converted = PICTURE.quantize() if mode == "P" else PICTURE.convert(mode)
    assert difference(read_picture(saved(converted, kind)).pixels, PICTURE) < 5


def test_sixteen_bits_are_scaled_and_transparency_is_white():
    assert read_picture(saved(Image.new("I;16", (4, 4), 0x8000), "PNG")).pixels.getpixel((0, 0)) == (128, 128, 128)
    assert read_picture(saved(Image.new("RGBA", (4, 4)), "PNG")).pixels.getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_large_picture_is_reduced_but_keeps_its_size(kind):
    picture = read_picture(saved(lesion((1600, 1200)), kind), shortest_side=250)
    assert (picture.size, picture.pixels.size) == ((1600, 1200), (400, 300))


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_is_cut_short_is_refused(kind):
    with pytest.raises((DamagedImageError, NotAnImageError)):
        read_picture(FILES[kind][: len(FILES[kind]) * 3 // 4], shortest_side=30)


def test_a_jpeg_with_a_hole_is_refused_but_one_with_padding_is_read():
    jpeg = saved(lesion())
    with pytest.raises(DamagedImageError):
        read_picture(jpeg[:5000] + jpeg[9000:])
    assert read_picture(jpeg[:-2] + bytes(40) + jpeg[-2:]).pixels == read_picture(jpeg).pixels


def test_dicom_of_twelve_bits_is_scaled_and_of_several_frames_is_refused():
    assert difference(read_picture(as_dicom(np.asarray(PICTURE, np.uint16) << 4, bits=12)).pixels, PICTURE) == 0
    with pytest.raises(InvalidInputError, match="2 frames"):
        read_picture(as_dicom(np.stack([PICTURE] * 2)))


@needs_data
def test_the_public_sample_files_are_read():
    files = [path for path in (DATA / "formats").glob("*/*") if path.parent.name != "wsi"]
    pictures = {path.stem: read_picture(path.read_bytes(), shortest_side=100).pixels for path in files}
    assert len(pictures) > 30
    assert all(difference(pictures[f"Landscape_{code}"], pictures["Landscape_1"]) < 8 for code in (3, 5, 6, 8))
    assert difference(pictures["color-pl"], pictures["color-px"]) == 0
    assert difference(pictures["SC_rgb_rle"], pictures["SC_ybr_full_422_uncompressed"]) < 3


def test_a_claim_of_a_billion_pixels_is_refused_from_the_header():
    claim = FILES["BMP"][:18] + (40_000).to_bytes(4, "little") * 2 + FILES["BMP"][26:]
    with pytest.raises(TooLargeError, match="40000 x 40000"):
        read_picture(claim)


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(st.sampled_from(KINDS), st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), min_size=1, max_size=6))
def test_an_altered_file_gives_a_picture_or_a_refusal(kind, changes):
    content = bytearray(FILES[kind])
    for position, value in changes:
        content[position % len(content)] = value
    try:
        picture = read_picture(bytes(content), shortest_side=64)
    except InvalidInputError:
        return
    assert picture.pixels.mode == "RGB"
