"""Draws pictures that no microscope or dermatoscope takes, for the screen to learn from."""

import string
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageFont

SIDE = 320
Colour = tuple[int, ...]


def _colour(random: Generator) -> Colour:
    saturation = random.random()
    return tuple(
        int(level) for level in saturation * random.uniform(0, 255, 3) + (1 - saturation) * random.uniform(0, 255)
    )


def _sheet(random: Generator) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    paper = tuple(random.integers(225, 256, 3).tolist()) if random.random() < 0.6 else _colour(random)
    sheet = Image.new("RGB", (SIDE, SIDE), paper)
    return sheet, ImageDraw.Draw(sheet)


def _write(pen: ImageDraw.ImageDraw, at: tuple[float, float], size: float, colour: Colour, random: Generator) -> None:
    letters = random.choice(list(string.ascii_letters + string.digits + " " * 12), random.integers(3, 80))
    pen.text(at, "".join(letters), colour, ImageFont.load_default(int(size)))


def _shape(pen: ImageDraw.ImageDraw, radius: float, colour: Colour, random: Generator) -> None:
    x, y = random.uniform(0, SIDE, 2)
    if random.random() < 0.5:
        pen.regular_polygon((x, y, radius), int(random.integers(3, 7)), int(random.integers(360)), colour)
    else:
        height = radius * random.uniform(0.3, 1.5)
        pen.ellipse([x - radius, y - height, x + radius, y + height], colour)


def document(random: Generator) -> Image.Image:
    sheet, pen = _sheet(random)
    size, ink, margin = random.uniform(6, 24), tuple(random.integers(0, 90, 3).tolist()), random.uniform(0, 60)
    for top in np.arange(margin, SIDE, size * random.uniform(1.2, 2.5)):
        _write(pen, (margin, top), size, ink, random)
    return sheet.rotate(random.normal(0, 4), Image.Resampling.BILINEAR, fillcolor=_colour(random))


def screenshot(random: Generator) -> Image.Image:
    sheet, pen = _sheet(random)
    for _ in range(random.integers(3, 16)):
        left, top = random.uniform(-40, SIDE - 40, 2)
        pen.rectangle([left, top, left + random.uniform(20, SIDE), top + random.uniform(8, 120)], _colour(random))
        _write(pen, (left + 4, top + 2), random.uniform(6, 14), _colour(random), random)
    return sheet


def logo(random: Generator) -> Image.Image:
    sheet, pen = _sheet(random)
    for _ in range(random.integers(1, 6)):
        _shape(pen, random.uniform(20, 130), _colour(random), random)
    if random.random() < 0.6:
        _write(
            pen, (random.uniform(0, 150), random.uniform(0, SIDE - 60)), random.uniform(20, 80), _colour(random), random
        )
    return sheet


def chart(random: Generator) -> Image.Image:
    sheet, pen = _sheet(random)
    grid = _colour(random)
    for at in np.arange(0, SIDE, random.uniform(8, 70)):
        pen.line([at, 0, at, SIDE], grid)
        pen.line([0, at, SIDE, at], grid)
    for _ in range(random.integers(1, 5)):
        walk = random.uniform(0, SIDE) + random.normal(0, 12, 60).cumsum()
        pen.line(np.column_stack([np.linspace(0, SIDE, 60), walk]).ravel().tolist(), _colour(random), 2)
    return sheet


def clouds(random: Generator) -> Image.Image:
    """Noise of any roughness, from a plain gradient to static."""
    frequency = (
        np.hypot(np.fft.fftfreq(SIDE)[:, None] * np.exp(random.normal(0, 0.7)), np.fft.rfftfreq(SIDE)) + 1 / SIDE
    )
    spectrum = np.fft.rfft2(random.normal(size=(3, SIDE, SIDE))) / frequency ** random.uniform(0.2, 3)
    noise = np.fft.irfft2(spectrum).transpose(1, 2, 0)
    noise = (noise - noise.mean((0, 1))) / noise.std((0, 1))
    mixing = random.normal(0, 10, (3, 3)) + np.array([[random.uniform(0, 50)], [0], [0]])
    return Image.fromarray(
        np.clip(noise @ mixing * random.uniform(0.1, 1.2) + _colour(random), 0, 255).astype(np.uint8)
    )


def clutter(random: Generator) -> Image.Image:
    """Overlapping shapes of every size have the statistics of an everyday photograph."""
    sheet, pen = _sheet(random)
    palette = np.array([_colour(random) for _ in range(random.integers(2, 8))])
    for radius in sorted(random.uniform(3, 25) * (1 + random.pareto(1.5, random.integers(20, 500))), reverse=True):
        shade = np.clip(random.choice(palette) * random.uniform(0.5, 1.3), 0, 255)
        _shape(pen, min(radius, SIDE), tuple(shade.astype(int).tolist()), random)
    return Image.blend(sheet, clouds(random), random.uniform(0, 0.5)).filter(ImageFilter.GaussianBlur(random.random()))


KINDS: list[Callable[[Generator], Image.Image]] = [document, screenshot, logo, chart, clouds, clutter]
