"""Probabilities and thresholds for a fine-tuned model. With so few cases, they start from its parent's."""

from bisect import bisect_left
from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from app.diagnoses import Nature, of_nature
from app.inference.assessment import Triage
from app.inference.assessor import judge
from app.inference.bundle import BundleManifest
from app.inference.calibration import Calibration, Scores, log_softmax
from app.inference.networks import Reading
from app.inference.triage import FEWEST_MELANOMAS, Thresholds
from app.manifest import Sample
from model_training.calibrating import Truth, fit_thresholds

# Patients with a diagnosis, in one split, for it to count as common there.
FEWEST_PATIENTS = 10
# Standard deviations of the prior around the parent's calibration.
LOG_WEIGHT_SPREAD, BIAS_SPREAD = 0.3, 0.5
# What the parent's thresholds are multiplied by, until `low` is narrow enough. At zero nothing is `low`.
NARROWINGS = (*(0.99**step for step in range(1000)), 0.0)


def common_classes(samples: list[Sample], classes: list[str]) -> list[bool]:
    patients = Counter(diagnosis for diagnosis, _ in {(sample.diagnosis, sample.group) for sample in samples})
    return [patients[name] >= FEWEST_PATIENTS for name in classes]


def refit(parent: Calibration, logits: dict[str, Scores], truth: Truth, common: NDArray[np.bool_]) -> Calibration:
    """Fitted only to tell the common diagnoses apart: one that this clinic lacks must not become impossible."""
    names, rows = list(parent.weights), truth[:, common].any(axis=1)
    spreads = np.array([LOG_WEIGHT_SPREAD] * len(names) + [BIAS_SPREAD] * int(common.sum()))

    def moved(steps: Scores) -> Calibration:
        change, bias = steps * spreads, np.array(parent.bias)
        bias[common] += change[len(names) :]
        weights = {name: parent.weights[name] * float(np.exp(change[index])) for index, name in enumerate(names)}
        return Calibration(weights=weights, bias=bias.tolist())

    def cost(steps: Scores) -> float:
        among_common = log_softmax(moved(steps).log_probabilities(exact)[:, common])
        return float(np.square(steps).sum() / 2 - among_common[truth[rows][:, common]].sum())

    exact: dict[str, Scores] = {name: logits[name][rows].astype(np.float64) for name in names}
    return moved(minimize(cost, np.zeros(len(spreads))).x.round(4)) if common.sum() > 1 else parent


def recalibrated(
    manifest: BundleManifest,
    readings: list[Reading],
    *,
    parent: BundleManifest,
    parent_readings: list[Reading],
    validation: list[Sample],
) -> BundleManifest:
    """Both lists of readings are of the `validation` pictures."""
    truth = np.array([[name == sample.diagnosis for name in parent.classes] for sample in validation])
    common = np.array(common_classes(validation, parent.classes))
    logits = {name: np.stack([reading.logits[name] for reading in readings]) for name in parent.members}
    manifest = manifest.model_copy(
        update={
            "ensemble": refit(parent.ensemble, logits, truth, common),
            "members": {name: refit(each, logits, truth, common) for name, each in parent.members.items()},
            "prevalence": _prevalence(parent, truth, common),
        }
    )
    cancers = np.array(of_nature(parent.specimen, parent.classes, Nature.MALIGNANT))
    if manifest.calibration_positives >= FEWEST_MELANOMAS:
        fitted = fit_thresholds(manifest.ensemble.probabilities(logits), truth, parent.specimen, parent.classes)
        if not common[cancers].all():
            # These cases say nothing of how low a cancer that the clinic seldom sees may score.
            fitted.malignancy = min(fitted.malignancy, parent.thresholds.malignancy)
        return manifest.model_copy(update={"thresholds": fitted})

    # No threshold is above the parent's, and `low` holds no more of these cases, or of their cancers.
    is_cancer, widest = truth[:, cancers].any(axis=1), parent.thresholds
    allowed = _called_low(parent, parent_readings)

    def narrowed(factor: float) -> BundleManifest:
        thresholds = Thresholds(melanoma=widest.melanoma * factor, malignancy=widest.malignancy * factor)
        return manifest.model_copy(update={"thresholds": thresholds})

    def is_narrow_enough(factor: float) -> bool:
        low = _called_low(narrowed(factor), readings)
        return bool(low.sum() <= allowed.sum() and low[is_cancer].sum() <= allowed[is_cancer].sum())

    return narrowed(NARROWINGS[bisect_left(NARROWINGS, True, key=is_narrow_enough)])


def _called_low(manifest: BundleManifest, readings: list[Reading]) -> NDArray[np.bool_]:
    answers = (judge(replace(reading, evidence=None), manifest, None).assessment for reading in readings)
    return np.array([answer.triage is Triage.LOW for answer in answers])


def _prevalence(parent: BundleManifest, truth: Truth, common: NDArray[np.bool_]) -> dict[str, float]:
    """The common diagnoses divide their former share as this clinic's cases do."""
    shares, counts = np.array([parent.prevalence[name] for name in parent.classes]), truth[:, common].sum(axis=0)
    shares[common] = shares[common].sum() * counts / max(counts.sum(), 1)
    return dict(zip(parent.classes, shares.tolist(), strict=True))
