import io
import resource
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from app.errors import DamagedImageError, InvalidInputError, NotAnImageError, TooLargeError
from app.imaging.picture import read_picture
from tests.support import DATA, as_dicom, lesion, lesionlens, needs_data, rows_of, saved

PICTURE = lesion((120, 90), centre=(0.3, 0.3))
KINDS = ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "AVIF", "JPEG2000", "HEIF"]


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
    # Under the words RED, GREEN and BLUE, which are true only once the profile is applied.
    wheel = pictures["rgb-to-gbr-test"].resize((10, 10))
    assert [np.argmax(wheel.getpixel(point)) for point in [(5, 0), (0, 8), (9, 8)]] == [0, 1, 2]
    assert difference(pictures["color-pl"], pictures["color-px"]) == 0
    assert difference(pictures["SC_rgb_rle"], pictures["SC_ybr_full_422_uncompressed"]) < 3


def test_a_claim_of_a_billion_pixels_is_refused_from_the_header():
    claim = FILES["BMP"][:18] + (40_000).to_bytes(4, "little") * 2 + FILES["BMP"][26:]
    with pytest.raises(TooLargeError, match="40000 x 40000"):
        read_picture(claim)


def test_a_billion_pixels_are_refused_within_a_gigabyte(tmp_path):
    """The file is whole and would decode: its rows are only compressed very well."""
    side, packer = 32_000, zlib.compressobj(1)
    rows = b"".join(packer.compress(bytes((1 + side // 8) * 1000)) for _ in range(side // 1000)) + packer.flush()
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0), b"IDAT" + rows, b"IEND"]
    png = b"".join(struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    (tmp_path / "bomb").write_bytes(FILES["PNG"][:8] + png)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))

    done = lesionlens("predict", tmp_path / "bomb", check=False, preexec_fn=cap)
    assert "32000 x 32000 pixels; the limit is 120 megapixels" in done.stdout


def resavings(jpeg):
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(jpeg)))
    turned, exif = upright.transpose(Image.Transpose.ROTATE_90), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    yield saved(upright.convert("RGBA"), "PNG", compress_level=0)
    yield saved(turned, "PNG", compress_level=0, exif=exif)
    yield saved(turned, "TIFF", exif=exif)
    yield saved(upright, "BMP")
    yield as_dicom(np.asarray(upright, np.uint16) * 257, bits=16)


def test_lossless_resavings_give_the_very_same_pixels():
    first, *others = (read_picture(each, shortest_side=50).pixels for each in resavings(saved(lesion((431, 323)))))
    assert others == [first] * 4


@needs_data
def test_a_large_photograph_gets_nearly_the_answer_of_its_lossless_copy(assessor):
    """A large JPEG is decoded at a reduced size, which is not quite the same as reducing it afterwards."""

    def malignancy(content):
        return assessor.assess(read_picture(content, shortest_side=assessor.decode_side)).assessment.malignancy

    large = [row["path"].read_bytes() for row in rows_of("uploads") if Image.open(row["path"]).width > 2000]
    assert len(large) > 3
    for jpeg in large:
        assert malignancy(saved(read_picture(jpeg).pixels, "BMP")) == pytest.approx(malignancy(jpeg), abs=0.03)


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(
    st.sampled_from(KINDS),
    st.lists(st.tuples(st.integers(-300, 700), st.integers(0, 255)), max_size=6),
    st.just(1) | st.floats(0, 1),
)
def test_a_cut_or_altered_file_gives_a_picture_or_a_refusal(kind, changes, kept):
    content = bytearray(FILES[kind])
    for position, value in changes:
        content[position % len(content)] = value
    try:
        picture = read_picture(bytes(content[: int(len(content) * kept)]), shortest_side=64)
    except InvalidInputError:
        return
    assert picture.pixels.mode == "RGB"
