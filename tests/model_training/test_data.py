from pathlib import Path

import numpy as np
import pytest

from app.inference.preprocessing import Preprocessing
from app.manifest import Sample, Split
from model_training.data.augmentation import augmented
from model_training.data.datasets import draw_chances
from tests.support import dice, lesion, lesion_mask


def sample(diagnosis, group):
    return Sample(Path("unread"), None, diagnosis, Split.TRAIN, group)


def test_a_lesion_counts_once_however_often_it_was_photographed():
    assert draw_chances([sample("nevus", "a")] * 3 + [sample("nevus", "b")], 1) == pytest.approx([1 / 6] * 3 + [1 / 2])


@pytest.mark.parametrize(("exponent", "chance"), [(1, 1 / 10), (0.5, 1 / 4), (0, 1 / 2)])
def test_balancing_lifts_a_rare_class(exponent, chance):
    samples = [sample("melanoma", "m"), *(sample("nevus", str(number)) for number in range(9))]
    assert draw_chances(samples, exponent)[0] == pytest.approx(chance)


@pytest.mark.parametrize("style", ["geometric", "histology", "dermoscopy"])
def test_the_mask_follows_the_picture_through_augmentation(style):
    pair, random = (
        (lesion(centre=(0.3, 0.35), colour=(20, 20, 230)), lesion_mask(centre=(0.3, 0.35))),
        np.random.default_rng(0),
    )
    overlaps = []
    for _ in range(30):
        square, mask = augmented(pair, style, Preprocessing(size=96), random)
        red, _, blue = np.asarray(square, int).transpose(2, 0, 1)
        overlaps.append(dice(blue > red + 60, np.asarray(mask) > 127))
    assert np.median(overlaps) > 0.95
    assert min(overlaps) > 0.8
