"""Fits the screen, and sets the limits past which it doubts or declines a picture."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from sklearn.covariance import shrunk_covariance
from sklearn.linear_model import LogisticRegression

from app.diagnoses import Specimen
from app.evaluation.outcomes import read_listed_picture
from app.inference.bundle import ScreenLimit
from app.inference.quantisation import quantised
from app.inference.runtime import INPUT, Graph
from app.manifest import Negative, Sample
from app.parallel import on_every_core
from model_training.data import drawn_negatives
from model_training.data.augmentation import augmented
from model_training.data.datasets import draw_chances
from model_training.data.other_dermatoscopes import through_another_dermatoscope
from model_training.data.other_stains import restained
from model_training.graphs import export_graph, in_four_bits
from model_training.networks.screen import ScreenEncoder, ScreenHead
from model_training.recipe import Recipe

DISTANCE = "distance"
DRAWN, OTHER_STAIN = "drawn", "other_stain"
FEATURES = "features"
AUGMENTED_SHARE = 2 / 3
SHRINKAGE = 0.05
PROBE_REGULARISATION = 0.03
# Tighter limits turn away other clinics' pictures, as `python -m benchmarks.screen` shows.
DISTANCE_QUANTILE, DOUBT_FACTOR, DECLINE_FACTOR = 0.99, 1.1, 1.3
PROBE_QUANTILE, LEAST_USUAL_LOG_ODDS, DOUBT_LOG_ODDS, DECLINE_LOG_ODDS = 0.995, -4, 1, 2.5

Source = Callable[[Generator], Image.Image]
Features = NDArray[np.float32]


def write_screen(
    recipe: Recipe, samples: list[Sample], negatives: list[Negative], examples: torch.Tensor, path: Path
) -> None:
    """The head is fitted to the encoder as it is stored and served, so that the rounding costs it nothing."""
    encoder = stored_encoder(recipe, examples, path)
    right, wrong = features_by_kind(as_served(encoder), recipe, drawn_for_screen(samples, recipe), negatives)
    head = fitted_head(right, list(wrong.values()))
    export_graph(head, [DISTANCE, *wrong], torch.from_numpy(right[: len(examples), 0]), path)
    _join(encoder, onnx.load(path), path)


def stored_encoder(recipe: Recipe, examples: torch.Tensor, scratch: Path) -> onnx.ModelProto:
    export_graph(ScreenEncoder(recipe.screen), [FEATURES], examples, scratch)
    return in_four_bits(scratch.read_bytes())


def as_served(encoder: onnx.ModelProto) -> Graph:
    return Graph(quantised(encoder.SerializeToString(), {}), device="cpu")


def drawn_for_screen(samples: list[Sample], recipe: Recipe) -> list[Sample]:
    chances = draw_chances(samples, recipe.data.balance_exponent)
    drawn = np.random.default_rng(recipe.seed).choice(len(samples), recipe.screen.images, p=chances)
    return [samples[index] for index in drawn]


def _join(encoder: onnx.ModelProto, head: onnx.ModelProto, path: Path) -> None:
    encoder = onnx.compose.add_prefix(encoder, "encoder/", rename_inputs=False, rename_outputs=False)
    graph = onnx.compose.merge_graphs(encoder.graph, head.graph, [(FEATURES, INPUT)])
    onnx.save(onnx.helper.make_model(graph, opset_imports=encoder.opset_import, ir_version=head.ir_version), path)


def features_by_kind(
    encoder: Graph, recipe: Recipe, drawn: list[Sample], negatives: list[Negative]
) -> tuple[Features, dict[str, Features]]:
    """By picture, then by view. For dermoscopy there is a second view, as through another dermatoscope."""
    random = np.random.default_rng(recipe.seed)
    measure = partial(_features_of, encoder=encoder, recipe=recipe, random=random)

    def file(path: Path) -> Source:
        return lambda _: read_listed_picture(path, recipe.preprocessing.decode_side).pixels

    own = [file(sample.image) for sample in drawn]
    right = measure(own, "Screen: training pictures")
    kinds: dict[str, list[Source]] = defaultdict(list, {DRAWN: list(drawn_negatives.KINDS)})
    if recipe.specimen is not Specimen.DERMOSCOPY:
        kinds[OTHER_STAIN] = [partial(_in_another_stain, source) for source in own]
    for negative in negatives:
        kinds[negative.kind].append(file(negative.image))
    wrong = {
        f"is_{kind}": measure(_cycled(sources, recipe.screen.images // 3, random), f"Screen: {kind}")
        for kind, sources in kinds.items()
    }
    return right, wrong


def _in_another_stain(source: Source, random: Generator) -> Image.Image:
    return restained(source(random), random)


def _cycled(sources: list[Source], count: int, random: Generator) -> list[Source]:
    return [sources[index] for index in np.resize(random.permutation(len(sources)), count)]


def _features_of(
    sources: Sequence[Source], description: str, *, encoder: Graph, recipe: Recipe, random: Generator
) -> Features:
    """Both sides are augmented alike, so that no change of colour or grain marks a picture as wrong."""
    preprocessing = recipe.preprocessing

    def view(pixels: Image.Image, own: Generator) -> Image.Image:
        if own.random() > AUGMENTED_SHARE:
            return preprocessing.square(pixels)
        return augmented((pixels, Image.new("L", pixels.size)), recipe.data.augmentation, preprocessing, own)[0]

    def features(drawing: tuple[Source, Generator]) -> Features:
        source, own = drawing
        pixels = source(own)
        views = [view(pixels, own)]
        if recipe.specimen is Specimen.DERMOSCOPY:
            views.append(through_another_dermatoscope(view(pixels, own), own))
        return np.stack([encoder.run(preprocessing.normalised(each))[FEATURES] for each in views])

    drawings = list(zip(sources, random.spawn(len(sources)), strict=True))
    return np.stack(list(on_every_core(features, drawings, description)))


def fitted_head(right_views: Features, wrong: list[Features]) -> ScreenHead:
    # The probes learn from every view. The distance does not, or an apple on a plain ground would pass for a lesion.
    ordinary, right = right_views[:, 0], np.concatenate(right_views)
    centre, spread = ordinary.mean(axis=0), ordinary.std(axis=0)
    scale = spread + SHRINKAGE * spread.mean()
    screen = ScreenHead(torch.tensor(centre), torch.tensor(scale), len(wrong)).requires_grad_(False)
    covariance = np.cov(((ordinary - centre) / scale)[:, screen.deep :].T)
    whitening = np.linalg.inv(np.linalg.cholesky(shrunk_covariance(covariance, SHRINKAGE)))
    screen.whitening.weight.copy_(torch.tensor(whitening).unsqueeze(2))
    for row, kind in enumerate(wrong):
        both = np.concatenate([right, *kind])
        # Scaling by both sides' spread keeps a probe from leaning on channels that are merely quiet.
        steadying = scale / (both.std(axis=0) + SHRINKAGE * spread.mean())
        probe = LogisticRegression(C=PROBE_REGULARISATION, class_weight="balanced", max_iter=1000)
        probe.fit((both - centre) / scale * steadying, np.arange(len(both)) >= len(right))
        screen.probes.weight[row, :, 0] = torch.tensor(probe.coef_[0] * steadying)
        screen.probes.get_parameter("bias")[row] = float(probe.intercept_[0])
    return screen


def screen_limits(validation_scores: list[dict[str, float]]) -> dict[str, ScreenLimit]:
    limits = {}
    for name in validation_scores[0]:
        scores = [each[name] for each in validation_scores]
        if name == DISTANCE:
            doubt, decline = np.quantile(scores, DISTANCE_QUANTILE) * np.array([DOUBT_FACTOR, DECLINE_FACTOR])
        else:
            usual = max(np.quantile(scores, PROBE_QUANTILE), LEAST_USUAL_LOG_ODDS)
            # Over zero, the probe itself takes the picture for the wrong kind.
            doubt, decline = np.clip(0, usual, usual + DOUBT_LOG_ODDS), usual + DECLINE_LOG_ODDS
        limits[name] = ScreenLimit(doubt=doubt, decline=decline)
    return limits
