"""Random changes to a picture and its mask. Every choice comes from the generator passed in."""

import io

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageEnhance, ImageFilter

from app.inference.preprocessing import Preprocessing
from model_training.data import artefacts

Pair = tuple[Image.Image, Image.Image]


def augmented(pair: Pair, style: str, preprocessing: Preprocessing, random: Generator) -> Pair:
    square, mask = _cropped(pair, preprocessing, random)
    if style == "dermoscopy":
        square, mask = _with_artefacts(square, mask, random)
    if style != "geometric":
        square = _degraded(_recoloured(square, random), random)
    return _turned(square, mask, random)


def _cropped(pair: Pair, preprocessing: Preprocessing, random: Generator) -> Pair:
    pixels, mask = pair
    if random.random() < 0.25:
        angle = random.uniform(-45, 45)
        pixels, mask = (_rotated(image, angle) for image in pair)
    # The side is often the whole frame, because that is what is served.
    share = np.minimum(random.uniform(0.62, 1.08) * np.exp(random.uniform(-0.15, 0.15, 2)), 1)
    size = share * pixels.size
    left, top = random.uniform(0, 1, 2) * (pixels.size - size)
    box = (left, top, min(left + size[0], pixels.width), min(top + size[1], pixels.height))
    return preprocessing.square(pixels, box), preprocessing.square(mask, box)


def _rotated(image: Image.Image, angle: float) -> Image.Image:
    """The corners are filled by mirroring, since black wedges appear in no real picture."""
    margin = max(image.size) // 3
    array = np.asarray(image)
    padded = np.pad(array, [(margin, margin)] * 2 + [(0, 0)] * (array.ndim - 2), mode="reflect")
    turned = Image.fromarray(padded).rotate(angle, Image.Resampling.BILINEAR)
    return turned.crop((margin, margin, margin + image.width, margin + image.height))


def _turned(square: Image.Image, mask: Image.Image, random: Generator) -> Pair:
    symmetries = [*Image.Transpose, None]
    symmetry = symmetries[random.integers(len(symmetries))]
    if symmetry is None:
        return square, mask
    return square.transpose(symmetry), mask.transpose(symmetry)


def _with_artefacts(square: Image.Image, mask: Image.Image, random: Generator) -> Pair:
    for draw, chance in ((artefacts.ink, 0.08), (artefacts.hair, 0.15), (artefacts.ruler, 0.12)):
        if random.random() < chance:
            square = draw(square, random)
    if random.random() < 0.18:
        lit = artefacts.field_of_view(square.width, random)
        square = Image.composite(square, Image.new("RGB", square.size), lit)
        mask = Image.composite(mask, Image.new("L", mask.size), lit)
    return square, mask


def _recoloured(square: Image.Image, random: Generator) -> Image.Image:
    if random.random() < 0.15:
        return square
    gains = np.exp(random.normal(0, 0.06, 3) + random.normal(-0.04, 0.12))
    levels = np.linspace(0, 1, 256) ** np.exp(random.normal(0, 0.15))
    levels = (levels - 0.6) * np.exp(random.normal(0, 0.13)) + 0.6
    table = np.clip(gains[:, None] * levels * 255, 0, 255).round().astype(int)
    return ImageEnhance.Color(square.point(table.ravel().tolist())).enhance(np.exp(random.normal(0, 0.18)))


def _degraded(square: Image.Image, random: Generator) -> Image.Image:
    """Optics and codecs differ between clinics: sharper, softer, noisier, more compressed."""
    optics = random.random()
    if optics < 0.1:
        square = square.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 1.0)))
    elif optics < 0.2:
        side = round(square.width * random.uniform(0.6, 0.9))
        square = square.resize((side, side)).resize(square.size)
    elif optics < 0.4:
        square = ImageEnhance.Sharpness(square).enhance(random.uniform(1.2, 2.5))
    if random.random() < 0.2:
        noise = random.normal(0, random.uniform(1, 4), (square.height, square.width, 1))
        square = Image.fromarray(np.clip(np.asarray(square) + noise, 0, 255).round().astype(np.uint8))
    if random.random() < 0.25:
        saved = io.BytesIO()
        square.save(saved, "JPEG", quality=int(random.integers(60, 96)))
        square = Image.open(saved).convert("RGB")
    return square
