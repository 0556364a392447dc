"""Frames and tints a picture as another clinic might, so that the screen takes none of that for a wrong kind."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter

from model_training.data import artefacts


def through_another_dermatoscope(square: Image.Image, random: Generator) -> Image.Image:
    changes = (
        (_in_wider_field, 0.35),
        (artefacts.hair, 0.1),
        (artefacts.stickers, 0.1),
        (_tinted, 0.4),
        (_through_small_lens, 0.2),
    )
    for change, chance in changes:
        if random.random() < chance:
            square = change(square, random)
    return square


def _in_wider_field(square: Image.Image, random: Generator) -> Image.Image:
    """The picture shrinks, and fades into the colour of its own rim."""
    side = round(square.width * random.uniform(0.4, 0.8))
    small = square.resize((side, side))
    middle = Image.radial_gradient("L").resize(small.size).point(lambda level: 5 * (180 - level))
    skin = np.median(np.asarray(small)[np.asarray(middle) < 128], axis=0)
    field = Image.new("RGB", square.size, tuple(skin.astype(int).tolist()))
    left, top = ((square.width - side) * random.uniform(0.25, 0.75, 2)).astype(int).tolist()
    field.paste(small, (left, top), middle)
    return field


def _tinted(square: Image.Image, random: Generator) -> Image.Image:
    """Another white balance: the skin's colour moves part of the way to a grey, bluish or yellowish one."""
    skin = np.median(np.asarray(square), axis=(0, 1)) + 1
    gains = (skin.mean() / skin) ** random.uniform(-0.5, 1.1) * np.exp(random.normal(0, 0.07, 3))
    return square.point(np.clip(gains[:, None] * np.arange(256), 0, 255).round().astype(int).ravel().tolist())


def _through_small_lens(square: Image.Image, random: Generator) -> Image.Image:
    height = random.uniform(0.7, 1.1)
    size = np.round(np.array([height / random.choice([1, 1.33, 1.5]), height]) * square.width).astype(int)
    left, top = ((square.width - size) / 2 + random.normal(0, 0.02 * square.width, 2)).astype(int).tolist()
    frame, lens = Image.new("RGB", square.size), Image.new("L", square.size)
    frame.paste(square.resize(size.tolist()), (left, top))
    ImageDraw.Draw(lens).ellipse([left + 4, top + 4, left + size[0] - 4, top + size[1] - 4], fill=255)
    surround = Image.new("RGB", square.size, (int(random.integers(25)),) * 3)
    return Image.composite(frame, surround, lens.filter(ImageFilter.GaussianBlur(random.uniform(0.5, 4))))
