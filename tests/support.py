"""Pictures that tests draw for themselves, the real data where it is present, and real processes."""

import csv
import io
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydicom
import pypdfium2
import pytest
from PIL import Image, ImageDraw, ImageFilter

ROOT = Path(__file__).parent.parent
BUNDLE = ROOT / "models" / "dermoscopy"
DATA = Path(os.environ.get("LESIONLENS_TEST_DATA", ROOT.parent / "shared" / "data"))
COMMAND = [sys.executable, "-m", "app"]
PASSWORD = "a long enough password"

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="needs the real images: set LESIONLENS_TEST_DATA")


def rows_of(collection):
    with (DATA / collection / "manifest.csv").open(encoding="utf-8") as file:
        return [row | {"path": DATA / collection / row["image"]} for row in csv.DictReader(file)]


def lesion_mask(size=(600, 450), centre=(0.4, 0.45)):
    mask = Image.new("L", size)
    (x, y), radius = np.multiply(centre, size), min(size) * 0.24
    ImageDraw.Draw(mask).ellipse([x - radius * 1.2, y - radius, x + radius * 1.2, y + radius], 255)
    return mask


def lesion(size=(600, 450), centre=(0.4, 0.45), colour=(105, 62, 42), seed=0):
    """A mottled brown patch on skin colour."""
    random = np.random.default_rng(seed)
    inside = lesion_mask(size, centre).filter(ImageFilter.GaussianBlur(min(size) / 90))
    flat = Image.composite(Image.new("RGB", size, colour), Image.new("RGB", size, (222, 178, 160)), inside)
    grain = np.asarray(Image.fromarray(random.normal(size=(90, 120)).astype(np.float32)).resize(size))
    mottled = np.asarray(flat) + (grain * (4 + np.asarray(inside) / 20))[..., None]
    mottled[..., 0] += grain[::-1] * 6
    return Image.fromarray(mottled.clip(0, 255).astype(np.uint8))


def saved(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def as_dicom(levels, colours="RGB", bits=8):
    dataset, file = pydicom.Dataset(), io.BytesIO()
    dataset.SOPClassUID = pydicom.uid.DermoscopicPhotographyImageStorage
    dataset.set_pixel_data(levels, colours, bits)
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def dice(first, second):
    first, second = np.asarray(first) > 0, np.asarray(second) > 0
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def pdf_text(content):
    (page,) = pypdfium2.PdfDocument(content)
    return page.get_textpage().get_text_bounded()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return value


def lesionlens(*arguments, check=True, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0 or not check, done.stderr
    return done


class Server(NamedTuple):
    url: str
    setup_link: str | None
    process: subprocess.Popen


@contextmanager
def serving(command=COMMAND, port=0, arguments=("serve",), **options):
    """Ends in a kill, so whatever outlasts it was on disk."""
    with subprocess.Popen(
        [*command, *arguments, "--port", str(port)], stdout=subprocess.PIPE, text=True, **options
    ) as run:
        try:
            printed = ""
            while not (address := re.search(r"serving at (\S+)", printed)):
                line = run.stdout.readline()
                assert line, f"The server stopped after printing: {printed}"
                printed += line
            link = re.search(r"\S+/setup\S+", printed)
            yield Server(address[1], link and link[0], run)
        finally:
            run.kill()
