"""Fits the screen, and sets the limits past which it doubts or declines a picture."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from sklearn.covariance import shrunk_covariance
from sklearn.linear_model import LogisticRegression

from app.evaluation.outcomes import read_listed_picture
from app.inference.bundle import ScreenLimit
from app.manifest import Negative, Sample
from app.progress import with_progress
from model_training.data import drawn_negatives
from model_training.data.augmentation import augmented
from model_training.data.datasets import draw_chances
from model_training.networks.screen import Screen, StageStatistics
from model_training.recipe import Recipe

DISTANCE = "distance"
DRAWN = "drawn"
AUGMENTED_SHARE = 2 / 3
BATCH_SIZE = 8
SHRINKAGE = 0.05
PROBE_REGULARISATION = 0.03
# Chosen by leaving out one source at a time: tighter limits turn away other clinics' pictures.
DISTANCE_QUANTILE, DOUBT_MARGIN, DECLINE_MARGIN = 0.99, 1.1, 1.25
DOUBT_QUANTILE, DECLINE_QUANTILE = 0.995, 0.998

Source = Callable[[Generator], Image.Image]


def fit_screen(recipe: Recipe, samples: list[Sample], negatives: list[Negative]) -> tuple[Screen, list[str]]:
    """Returns the screen and the names of its scores."""
    random = np.random.default_rng(recipe.seed)
    statistics = StageStatistics(recipe.screen).eval().requires_grad_(False)
    measure = partial(_statistics_of, statistics=statistics, recipe=recipe, random=random)

    def file(path: Path) -> Source:
        return lambda _: read_listed_picture(path, recipe.preprocessing.decode_side).pixels

    drawn = random.choice(len(samples), recipe.screen.images, p=draw_chances(samples, recipe.data.balance_exponent))
    right = measure([file(samples[index].image) for index in drawn], "Screen: training pictures")
    kinds: dict[str, list[Source]] = defaultdict(list, {DRAWN: list(drawn_negatives.KINDS)})
    for negative in negatives:
        kinds[negative.kind].append(file(negative.image))
    wrong = {
        f"is_{kind}": measure(_cycled(sources, recipe.screen.images // 3, random), f"Screen: {kind}")
        for kind, sources in kinds.items()
    }
    return _fitted(statistics, right, list(wrong.values())), [DISTANCE, *wrong]


def _cycled(sources: list[Source], count: int, random: Generator) -> list[Source]:
    return [sources[index] for index in np.resize(random.permutation(len(sources)), count)]


def _statistics_of(
    sources: Sequence[Source], description: str, *, statistics: StageStatistics, recipe: Recipe, random: Generator
) -> NDArray[np.float32]:
    """Both sides are augmented alike, so that no change of colour or grain marks a picture as wrong."""
    preprocessing = recipe.preprocessing

    def view(pixels: Image.Image) -> NDArray[np.float32]:
        if random.random() > AUGMENTED_SHARE:
            return preprocessing.normalised(preprocessing.square(pixels))
        pair = (pixels, Image.new("L", pixels.size))
        return preprocessing.normalised(augmented(pair, recipe.data.augmentation, preprocessing, random)[0])

    rows = []
    for first in with_progress(range(0, len(sources), BATCH_SIZE), description):
        images = torch.from_numpy(np.stack([view(source(random)) for source in sources[first : first + BATCH_SIZE]]))
        rows.append(statistics(images.contiguous(memory_format=torch.channels_last)).numpy())
    return np.concatenate(rows)


def _fitted(statistics: StageStatistics, right: NDArray[np.float32], wrong: list[NDArray[np.float32]]) -> Screen:
    centre, spread = right.mean(axis=0), right.std(axis=0)
    scale = spread + SHRINKAGE * spread.mean()
    screen = Screen(statistics, torch.tensor(centre), torch.tensor(scale), len(wrong)).requires_grad_(False)
    covariance = np.cov(((right - centre) / scale)[:, : screen.mean_count].T)
    whitening = np.linalg.inv(np.linalg.cholesky(shrunk_covariance(covariance, SHRINKAGE)))
    screen.whitening.weight.copy_(torch.tensor(whitening))
    for row, kind in enumerate(wrong):
        both = np.concatenate([right, kind])
        # Scaling by both sides' spread keeps a probe from leaning on channels that are merely quiet.
        steadying = scale / (both.std(axis=0) + SHRINKAGE * spread.mean())
        probe = LogisticRegression(C=PROBE_REGULARISATION, class_weight="balanced", max_iter=1000)
        probe.fit((both - centre) / scale * steadying, np.arange(len(both)) >= len(right))
        screen.probes.weight[row] = torch.tensor(probe.coef_[0] * steadying)
        screen.probes.bias[row] = float(probe.intercept_[0])
    return screen


def screen_limits(validation_scores: list[dict[str, float]]) -> dict[str, ScreenLimit]:
    limits = {}
    for name in validation_scores[0]:
        scores = [each[name] for each in validation_scores]
        if name == DISTANCE:
            doubt, decline = np.quantile(scores, DISTANCE_QUANTILE) * np.array([DOUBT_MARGIN, DECLINE_MARGIN])
        else:
            # Under zero, a probe itself takes the picture for the right kind.
            doubt, decline = np.quantile(scores, [DOUBT_QUANTILE, DECLINE_QUANTILE]).clip(min=0)
        limits[name] = ScreenLimit(doubt=doubt, decline=decline)
    return limits
