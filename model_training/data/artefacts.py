"""Draws what other clinics' dermoscopy has in the frame, so that none of it predicts a class."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

Colour = tuple[int, int, int]
OVERSAMPLING = 2


def _canvas(square: Image.Image) -> tuple[Image.Image, ImageDraw.ImageDraw, int]:
    side = square.width * OVERSAMPLING
    stencil = Image.new("L", (side, side))
    return stencil, ImageDraw.Draw(stencil), side


def _painted(square: Image.Image, stencil: Image.Image, colour: Colour) -> Image.Image:
    return Image.composite(Image.new("RGB", square.size, colour), square, stencil.reduce(OVERSAMPLING))


def hair(square: Image.Image, random: Generator) -> Image.Image:
    stencil, pen, side = _canvas(square)
    along = np.linspace(0, 1, 20)[:, None]
    for _ in range(random.integers(1, 18)):
        start, bend, end = random.uniform(-0.2, 1.2, (3, 2)) * side
        curve = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
        pen.line(curve.ravel().tolist(), fill=int(random.integers(110, 256)), width=int(random.integers(1, 4)))
    return _painted(square, stencil, (225, 215, 200) if random.random() < 0.15 else (40, 28, 22))


def ruler(square: Image.Image, random: Generator) -> Image.Image:
    stencil, pen, side = _canvas(square)
    spacing, length, baseline = random.uniform((0.015, 0.02, 0.02), (0.07, 0.05, 0.16)) * side
    first, last = random.uniform((0, 0.6), (0.4, 1)) * side
    for number, x in enumerate(np.arange(first, last, spacing)):
        pen.line([x, baseline, x, baseline + length * (1.7 if number % 5 == 0 else 1)], fill=220, width=2)
    stencil = stencil.rotate(90 * random.integers(4) + random.uniform(-12, 12))
    return _painted(square, stencil, (245, 245, 245) if random.random() < 0.25 else (20, 20, 20))


def ink(square: Image.Image, random: Generator) -> Image.Image:
    stencil, pen, side = _canvas(square)
    for _ in range(random.integers(1, 6)):
        angle = random.uniform(0, 2 * np.pi)
        x, y = side * (0.5 + random.uniform(0.42, 0.58) * np.array([np.cos(angle), np.sin(angle)]))
        across, down = random.uniform(0.025, 0.09, 2) * side
        pen.ellipse([x - across, y - down, x + across, y + down], fill=int(random.integers(90, 210)))
    soft = stencil.reduce(8).resize(stencil.size, Image.Resampling.BILINEAR)
    return _painted(square, soft, (int(random.integers(30, 110)), 35, int(random.integers(110, 170))))


def field_of_view(side: int, random: Generator) -> Image.Image:
    """White where a dermatoscope's round lens lets light through, as an oval once squeezed."""
    y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    distance = np.hypot(x * random.choice([1.0, 1.0, 1.33]), y)
    radius, softness = random.uniform((0.92, 0.02), (1.4, 0.25))
    return Image.fromarray((np.clip((radius - distance) / softness + 0.5, 0, 1) * 255).astype(np.uint8))


def stickers(square: Image.Image, random: Generator) -> Image.Image:
    """Some clinics mark a lesion with coloured dots, which reach into the frame."""
    for _ in range(random.integers(1, 3)):
        stencil, pen, side = _canvas(square)
        angle, radius = random.uniform((0, 0.12), (2 * np.pi, 0.4))
        centre = 0.5 + (random.uniform(0.2, 0.42) + radius) * np.array([np.cos(angle), np.sin(angle)])
        pen.circle((centre * side).tolist(), radius * side, fill=255)
        red, green, blue = random.integers(20, 240, 3).tolist()
        square = _painted(square, stencil, (red, green, blue))
    return square
