"""Drawn slides in the files that scanners write, and a colon model small enough to know its answers."""

import io
import struct

import numpy as np
import onnx
import pydicom
import pyvips
from PIL import Image, ImageCms

from app.diagnoses import Specimen
from app.inference.bundle import Bundle, BundleManifest, checksum
from app.inference.preprocessing import Preprocessing
from tests.support import BUNDLE, saved

COLON = Specimen.COLORECTAL_HISTOLOGY
TILE, MICRONS = 64, 0.5
GLASS, PINK, PURPLE, INK = (244, 243, 240), (225, 140, 190), (110, 50, 150), (20, 120, 60)
# A tile's darkness is its malignancy, its mask is where it is dark, and it is declined if it is greener than red.
GRAPH = """
<ir_version: 8, opset_import: ["": 13]>
graph (float[batch, 3, 64, 64] images) => (%s) {
    mean = GlobalAveragePool(images)
    colour = Flatten(mean)
    %s
}"""
CLASSIFIER = (
    "float[batch, 2] logits, float[batch, 1, 64, 64] mask",
    """weights = Constant<value = float[3, 2] {-3, 0, -3, 0, 0, 0}>()
    logits = MatMul(colour, weights)
    kernel = Constant<value = float[1, 3, 1, 1] {-3, -3, 0}>()
    mask = Conv(images, kernel)""",
)
SCREEN = (
    "float[batch] green",
    """weights = Constant<value = float[3] {-1, 1, 0}>()
    green = MatMul(colour, weights)""",
)


def write_colon_bundle(folder, **changes):
    folder.mkdir(parents=True)
    graphs = {"stnet": CLASSIFIER, "screen": SCREEN}
    files = {name: onnx.parser.parse_model(GRAPH % parts).SerializeToString() for name, parts in graphs.items()}
    for name, content in files.items():
        (folder / f"{name}.onnx").write_bytes(content)
    calibration = {"weights": {"stnet": 1}, "bias": [0, 0]}
    fields = {
        "specimen": COLON,
        "classes": ["adenocarcinoma", "normal"],
        "preprocessing": Preprocessing(size=TILE),
        "microns_per_pixel": MICRONS,
        "mask_depicts": "glands",
        "graphs": {name: checksum(content) for name, content in files.items()},
        "activation_ranges": {},
        "members": {"stnet": calibration},
        "ensemble": calibration,
        "thresholds": {"melanoma": 1, "malignancy": 0.2},
        "screen_limits": {"green": {"doubt": 0, "decline": 0}},
    }
    return Bundle.write(folder, BundleManifest.model_validate(dict(Bundle.open(BUNDLE).manifest) | fields | changes))


def stained(size, colour, seed=0):
    """Mottled in brightness and in hue, as tissue is."""
    grain = np.random.default_rng(seed).normal(size=(size[1] // 4, size[0] // 4, 3))
    return Image.fromarray((colour + grain * 14).clip(0, 255).astype(np.uint8)).resize(size)


def section():
    """12 x 8 tiles, of which 8 x 4 are tissue. The one at column 7, row 3 is a tumour, and one is under ink."""
    slide = Image.new("RGB", (12 * TILE, 8 * TILE), GLASS)
    slide.paste(stained((8 * TILE, 4 * TILE), PINK), (2 * TILE, 2 * TILE))
    slide.paste(stained((TILE, TILE), PURPLE), (7 * TILE, 3 * TILE))
    slide.paste(stained((TILE, TILE), INK), (2 * TILE, 5 * TILE))
    return slide


def tiff(image, microns=MICRONS, description=None, profile=None, **options):
    copy = pyvips.Image.new_from_array(np.asarray(image)).copy(interpretation="srgb")
    if description:
        copy.set_type(pyvips.GValue.gstr_type, "image-description", description)
    if profile:
        copy.set_type(pyvips.GValue.blob_type, "icc-profile-data", profile)
    return copy.tiffsave_buffer(xres=1000 / microns, yres=1000 / microns, **options)


def pyramid(image, microns=MICRONS, **options):
    return tiff(image, microns, tile=True, pyramid=True, compression="jpeg", Q=95, **options)


def svs(image):
    return pyramid(image, 353, description=f"Aperio Image Library\n|MPP = {MICRONS}|Patient = Jane Doe")


def ndpi(image):
    """One JPEG with restart markers, in a TIFF whose directory has Hamamatsu's tags and 64-bit offsets."""
    jpeg = saved(image, quality=95, subsampling="4:4:4", restart_marker_blocks=16)
    per_cm, rational_at = struct.pack("<II", round(10_000 / MICRONS), 1), 12 + len(jpeg)
    short, long, rational, real = 3, 4, 5, 11
    tags = {
        **{256: (long, image.width), 257: (long, image.height), 259: (short, 7), 262: (short, 6), 273: (long, 12)},
        **{277: (short, 3), 278: (long, image.height), 279: (long, len(jpeg)), 282: (rational, rational_at)},
        **{283: (rational, rational_at), 296: (short, 3), 65420: (long, 1)},
        **{65421: (real, int.from_bytes(struct.pack("<f", 20), "little")), 65424: (9, 0)},
    }
    entries = b"".join(struct.pack("<HHII", tag, kind, 1, value) for tag, (kind, value) in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(8 + 4 * len(tags))
    return b"II*\0" + struct.pack("<Q", rational_at + 8) + jpeg + per_cm + directory


def dicom_wsi(image):
    dataset, file, side = pydicom.Dataset(), io.BytesIO(), 128
    dataset.SOPClassUID = pydicom.uid.VLWholeSlideMicroscopyImageStorage
    # The same for every slide drawn here, as for the levels of one real slide.
    dataset.SeriesInstanceUID, dataset.StudyInstanceUID = "1.2.3.4", "1.2.3"
    dataset.ImageType, dataset.DimensionOrganizationType = ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"], "TILED_FULL"
    dataset.TotalPixelMatrixColumns, dataset.TotalPixelMatrixRows = image.size
    measures, shared, path = pydicom.Dataset(), pydicom.Dataset(), pydicom.Dataset()
    measures.PixelSpacing = [MICRONS / 1000] * 2
    shared.PixelMeasuresSequence, dataset.SharedFunctionalGroupsSequence = [measures], [shared]
    path.ICCProfile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    dataset.OpticalPathSequence = [path]
    corners = [(x, y) for y in range(0, image.height, side) for x in range(0, image.width, side)]
    dataset.set_pixel_data(np.stack([image.crop((x, y, x + side, y + side)) for x, y in corners]), "RGB", 8)
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()
