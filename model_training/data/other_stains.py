"""Recolours H&E tissue as other stains would show it, for the screen to learn from."""

import numpy as np
from numpy.random import Generator
from PIL import Image

# Optical densities in red, green and blue. The first three are from Ruifrok and Johnston 2001.
HAEMATOXYLIN, EOSIN, DAB = (0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)
COUNTERSTAIN, RED, BLUE, GREEN = (0.72, 0.62, 0.31), (0.10, 0.74, 0.67), (0.86, 0.48, 0.18), (0.80, 0.25, 0.55)
UNMIXING = np.linalg.pinv([HAEMATOXYLIN, EOSIN])
IMMUNOSTAINED_SHARE = 0.7


def restained(pixels: Image.Image, random: Generator) -> Image.Image:
    density = -np.log((np.asarray(pixels) + 1.0) / 256)
    nuclei, rest = np.moveaxis((density @ UNMIXING).clip(min=0), -1, 0)
    field = Image.fromarray(random.normal(size=(5, 5)).astype(np.float32)).resize(pixels.size, Image.Resampling.BICUBIC)
    # From nowhere, as in a negative immunostain, to everywhere.
    positive = (np.asarray(field) + random.uniform(-1.5, 2)).clip(0, 1)
    if random.random() < IMMUNOSTAINED_SHARE:
        marked = nuclei if random.random() < 0.5 else rest
        layers = {COUNTERSTAIN: nuclei + rest * random.uniform(0, 0.25), DAB: marked * positive * random.uniform(1, 2)}
    else:
        collagen = BLUE if random.random() < 0.5 else GREEN
        layers = {RED: nuclei + rest * (1 - positive) / 2, collagen: rest * (0.5 + positive)}
    stained = sum(amount[..., None] * colour * random.uniform(0.4, 1.1) for colour, amount in layers.items())
    return Image.fromarray((255 * np.exp(-stained)).astype(np.uint8))
