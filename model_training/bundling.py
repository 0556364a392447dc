"""Turns trained networks into a bundle: exported, checked, quantised where safe, and calibrated."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
from torch import nn

from app.diagnoses import least_to_be_missed
from app.evaluation.figures import point_values
from app.evaluation.outcomes import Outcomes, read_listed_picture
from app.inference.assessor import judge
from app.inference.bundle import Bundle, BundleManifest, Credit, checksum
from app.inference.networks import EVIDENCE, LOGITS, MASK, SCREEN, Networks, Reading
from app.inference.quantisation import quantised
from app.inference.runtime import Graph, Ranges
from app.manifest import Negative, Sample, Split, in_split
from app.parallel import on_every_core
from model_training.calibrating import fit_calibration, fit_thresholds
from model_training.data.datasets import PlainImages, TrainingEpoch
from model_training.graphs import export_graph
from model_training.ranges import measure_ranges
from model_training.recipe import Recipe
from model_training.screening import screen_limits, write_screen

CHECKED_IMAGES = 4
RANGE_IMAGES = 128
# The most that eight bits may cost on the validation images.
ALLOWED_LOSS = {"melanoma_auroc": 0.003, "cancer_auroc": 0.003, "dice": 0.005}
ALLOWED_TRIAGE_CHANGE = 0.03


@dataclass(frozen=True, slots=True)
class Run:
    """What a bundle is made from."""

    recipe: Recipe
    classes: list[str]
    samples: list[Sample]
    negatives: list[Negative]
    parent: Bundle | None
    # Has the last word on the probabilities and thresholds, given the served readings of the validation split.
    recalibrated: Callable[[BundleManifest, list[Reading]], BundleManifest] = lambda manifest, _: manifest

    @property
    def inherited_screen(self) -> Bundle | None:
        """A clinic lacks the data to refit the screen, so it is kept unless new negatives are given."""
        return None if self.negatives else self.parent

    @property
    def screen_ranges(self) -> dict[str, Ranges]:
        """A new screen is served in eight bits, with no fixed scales. A kept one is served as it was."""
        ranges = self.inherited_screen.manifest.activation_ranges if self.inherited_screen else {SCREEN: {}}
        return {name: each for name, each in ranges.items() if name == SCREEN}


def write_bundle(networks: nn.ModuleDict, run: Run, folder: Path) -> Bundle:
    graphs = _export(networks, run, folder)
    drawn = TrainingEpoch(in_split(run.samples, Split.TRAIN), run.classes, run.recipe, epoch=0)
    pictures = [drawn[index].images.numpy() for index in range(min(RANGE_IMAGES, len(drawn)))]
    ranges = {name: measure_ranges(graphs[name], pictures) for name in networks}

    validation = in_split(run.samples, Split.VALIDATION)
    screen = {name: quantised(graphs[name], each) for name, each in run.screen_ranges.items()}
    exact = _read(graphs | screen, validation, run, "Validating")
    small = _read({name: quantised(graphs[name], ranges[name]) for name in networks}, validation, run, "Eight bits")
    # The largest networks first, since they gain the most. The last choice, none, always passes.
    by_size = sorted(networks, key=lambda name: -len(graphs[name]))
    for chosen in (names for count in range(len(by_size), -1, -1) for names in combinations(by_size, count)):
        served = [_mixed(*pair, chosen) for pair in zip(exact, small, strict=True)]
        manifest = _calibrated(served, validation, run, graphs, {name: ranges[name] for name in chosen})
        manifest = run.recalibrated(manifest, served)
        outcomes = _outcomes(served, validation, manifest)
        if is_close_enough(outcomes, _outcomes(exact, validation, manifest)):
            break
    return Bundle.write(folder, manifest.model_copy(update={"validation": point_values(outcomes)}))


def is_close_enough(served: Outcomes, exact: Outcomes) -> bool:
    ours, theirs = point_values(served), point_values(exact)
    changed = np.mean(served.rows["triage"] != exact.rows["triage"])
    within = all(theirs[name] - ours[name] <= allowed for name, allowed in ALLOWED_LOSS.items() if name in theirs)
    return bool(within and changed <= ALLOWED_TRIAGE_CHANGE)


def _export(networks: nn.ModuleDict, run: Run, folder: Path) -> dict[str, bytes]:
    images = PlainImages(run.samples[:CHECKED_IMAGES], run.classes, run.recipe)
    examples = torch.stack([images[index].images for index in range(len(images))])
    paths = {name: folder / f"{name}.onnx" for name in (*networks, SCREEN)}
    for name, network in networks.items():
        export_graph(network, [LOGITS, MASK, EVIDENCE], examples, paths[name])
    if run.inherited_screen:
        paths[SCREEN].write_bytes(run.inherited_screen.graph(SCREEN))
    else:
        write_screen(run.recipe, in_split(run.samples, Split.TRAIN), run.negatives, examples, paths[SCREEN])
    return {name: path.read_bytes() for name, path in paths.items()}


def _read(graphs: dict[str, bytes], samples: list[Sample], run: Run, description: str) -> list[Reading]:
    preprocessing = run.recipe.preprocessing
    networks = Networks({name: Graph(graph, device="cpu") for name, graph in graphs.items()}, preprocessing)

    def read(sample: Sample) -> Reading:
        return networks.read(read_listed_picture(sample.image, preprocessing.decode_side))

    return list(on_every_core(read, samples, description))


def _mixed(exact: Reading, small: Reading, chosen: tuple[str, ...]) -> Reading:
    logits = exact.logits | {name: small.logits[name] for name in chosen}
    return replace(exact, logits=logits, mask=small.mask if "stnet" in chosen else exact.mask)


def _outcomes(readings: list[Reading], samples: list[Sample], manifest: BundleManifest) -> Outcomes:
    return Outcomes.of(manifest, zip(samples, (judge(reading, manifest, None) for reading in readings), strict=True))


def _calibrated(
    readings: list[Reading], samples: list[Sample], run: Run, graphs: dict[str, bytes], ranges: dict[str, Ranges]
) -> BundleManifest:
    recipe, classes = run.recipe, run.classes
    truth = np.array([[name == sample.diagnosis for name in classes] for sample in samples])
    logits = {name: np.stack([reading.logits[name] for reading in readings]) for name in readings[0].logits}
    ensemble = fit_calibration(logits, truth)
    counts = truth.sum(axis=0).clip(min=1)
    _, positives = least_to_be_missed(recipe.specimen)
    # A decoder that was never shown a mask draws noise.
    learnt_masks = any(sample.mask for sample in in_split(run.samples, Split.TRAIN)) or (
        run.parent and run.parent.manifest.mask_depicts
    )
    return BundleManifest(
        specimen=recipe.specimen,
        classes=classes,
        preprocessing=recipe.preprocessing,
        microns_per_pixel=recipe.microns_per_pixel,
        mask_depicts=recipe.mask_depicts if readings[0].mask and learnt_masks else None,
        graphs={name: checksum(graph) for name, graph in graphs.items()},
        activation_ranges=ranges | run.screen_ranges,
        members={name: fit_calibration({name: scores}, truth) for name, scores in logits.items()},
        ensemble=ensemble,
        thresholds=fit_thresholds(ensemble.probabilities(logits), truth, recipe.specimen, classes),
        calibration_positives=len({sample.group for sample in samples if sample.diagnosis in positives}),
        screen_limits=(
            run.inherited_screen.manifest.screen_limits
            if run.inherited_screen
            else screen_limits([reading.screen_scores for reading in readings])
        ),
        prevalence=dict(zip(classes, (counts / counts.sum()).tolist(), strict=True)),
        validation={},
        licence=recipe.licence,
        credits=_credits(run),
        recipe=recipe.model_dump(mode="json"),
        parent=run.parent.version if run.parent else None,
    )


def _credits(run: Run) -> list[Credit]:
    used: list[Sample | Negative] = [*in_split(run.samples, Split.TRAIN), *run.negatives]
    counts = Counter((row.credit, row.licence) for row in used if row.credit)
    if run.parent:
        counts |= Counter({(each.credit, each.licence): each.images for each in run.parent.manifest.credits})
    return [Credit(credit=credit, licence=licence, images=count) for (credit, licence), count in counts.most_common()]
