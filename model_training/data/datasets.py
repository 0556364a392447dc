"""Samples as tensors: drawn and augmented for training, as served for validation."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from app.evaluation.outcomes import read_listed_picture
from app.imaging.masks import read_labelled_mask
from app.manifest import Sample
from model_training.data.augmentation import Pair, augmented
from model_training.recipe import Recipe


class Batch(NamedTuple):
    images: Tensor
    # One-hot, or all zero for a lesion outside the classes.
    targets: Tensor
    masks: Tensor
    has_mask: Tensor


def draw_chances(samples: list[Sample], exponent: float) -> NDArray[np.float64]:
    """A lesion counts once however often it was photographed, and rare cells are lifted.

    Balancing each source's classes apart makes the camera a worse predictor of the diagnosis.
    """
    images_in_group = Counter((sample.diagnosis, sample.source, sample.group) for sample in samples)
    groups_in_cell = Counter(key[:2] for key in images_in_group)
    weights = np.array(
        [
            groups_in_cell[sample.diagnosis, sample.source] ** (exponent - 1)
            / images_in_group[sample.diagnosis, sample.source, sample.group]
            for sample in samples
        ],
        dtype=np.float64,
    )
    return weights / float(weights.sum())


class PlainImages(Dataset[Batch]):
    def __init__(self, samples: list[Sample], classes: list[str], recipe: Recipe) -> None:
        self.samples = samples
        self.classes = classes
        self.recipe = recipe
        self.preprocessing = recipe.preprocessing

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Batch:
        sample = self.samples[index]
        square, mask = self.squares(self._read(sample), index)
        return Batch(
            images=torch.from_numpy(self.preprocessing.normalised(square)),
            targets=torch.tensor([float(name == sample.diagnosis) for name in self.classes]),
            masks=torch.from_numpy(np.asarray(mask, np.float32)[None] / 255),
            has_mask=torch.tensor(float(sample.mask is not None)),
        )

    def squares(self, pair: Pair, index: int) -> Pair:
        return self.preprocessing.square(pair[0]), self.preprocessing.square(pair[1])

    def _read(self, sample: Sample) -> Pair:
        pixels = read_listed_picture(sample.image, self.preprocessing.decode_side).pixels
        if sample.mask is None:
            return pixels, Image.new("L", pixels.size)
        return pixels, read_labelled_mask(sample.mask).resize(pixels.size)


class TrainingEpoch(PlainImages):
    """Depends only on the seed and the epoch's number, so a resumed run sees the same images."""

    def __init__(self, samples: list[Sample], classes: list[str], recipe: Recipe, epoch: int) -> None:
        self.epoch = epoch
        count = recipe.training.images_per_epoch or len(samples)
        random = np.random.default_rng([recipe.seed, epoch])
        drawn = random.choice(len(samples), count, p=draw_chances(samples, recipe.data.balance_exponent))
        super().__init__([samples[index] for index in drawn], classes, recipe)

    def squares(self, pair: Pair, index: int) -> Pair:
        random = np.random.default_rng([self.recipe.seed, self.epoch, index + 1])
        return augmented(pair, self.recipe.data.augmentation, self.preprocessing, random)
