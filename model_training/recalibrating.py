"""Probabilities and thresholds for a fine-tuned model. With so few cases, they start from its parent's."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from app.diagnoses import MELANOMA, VOCABULARY, Nature, of_nature
from app.evaluation.outcomes import read_listed_picture
from app.inference.assessment import Triage
from app.inference.assessor import Assessor, judge
from app.inference.bundle import Bundle, BundleManifest
from app.inference.calibration import Calibration, Scores, log_softmax
from app.inference.networks import Reading
from app.inference.triage import Thresholds
from app.manifest import Sample
from app.progress import with_progress
from model_training.calibrating import Truth, fit_thresholds

# Patients with a diagnosis, in one split, for it to count as common there.
FEWEST_PATIENTS = 10
FEWEST_MELANOMAS = 60
# Standard deviations of the prior around the parent's calibration.
LOG_WEIGHT_SPREAD, BIAS_SPREAD = 0.3, 0.5
# What the parent's thresholds are multiplied by, until `low` is narrow enough. At zero nothing is `low`.
NARROWINGS = (*(0.95**step for step in range(90)), 0.0)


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


class Recalibration:
    def __init__(self, parent: Bundle, validation: list[Sample]) -> None:
        self.parent = known = parent.manifest
        self.truth = np.array([[name == sample.diagnosis for name in known.classes] for sample in validation])
        self.common = np.array(common_classes(validation, known.classes))
        self.cancers = np.array(of_nature(known.specimen, known.classes, Nature.MALIGNANT))
        watched = np.array(known.classes) == MELANOMA if MELANOMA in VOCABULARY[known.specimen] else self.cancers
        self.melanomas = len(
            {each.group for each, row in zip(validation, self.truth, strict=True) if row[watched].any()}
        )
        assessor = Assessor(parent)
        self.parent_readings = [
            assessor.networks.read(read_listed_picture(sample.image, assessor.decode_side))
            for sample in with_progress(validation, "Reading with the active model")
        ]

    def __call__(self, manifest: BundleManifest, readings: list[Reading]) -> BundleManifest:
        parent = self.parent
        logits = {name: np.stack([reading.logits[name] for reading in readings]) for name in parent.members}
        manifest = manifest.model_copy(
            update={
                "ensemble": refit(parent.ensemble, logits, self.truth, self.common),
                "members": {
                    name: refit(each, logits, self.truth, self.common) for name, each in parent.members.items()
                },
                "prevalence": self._prevalence(),
            }
        )
        if self.melanomas < FEWEST_MELANOMAS:
            return self._no_wider(manifest, readings)
        fitted = fit_thresholds(manifest.ensemble.probabilities(logits), self.truth, parent.specimen, parent.classes)
        if not self.common[self.cancers].all():
            # These cases say nothing of how low a cancer that the clinic seldom sees may score.
            fitted.malignancy = min(fitted.malignancy, parent.thresholds.malignancy)
        return manifest.model_copy(update={"thresholds": fitted})

    def _no_wider(self, manifest: BundleManifest, readings: list[Reading]) -> BundleManifest:
        """No threshold is above the parent's, and `low` holds no more of these cases, or of their cancers."""
        allowed, widest = self._called_low(self.parent, self.parent_readings), self.parent.thresholds
        for factor in NARROWINGS:
            thresholds = Thresholds(melanoma=widest.melanoma * factor, malignancy=widest.malignancy * factor)
            manifest = manifest.model_copy(update={"thresholds": thresholds})
            if (self._called_low(manifest, readings) <= allowed).all():
                break
        return manifest

    def _called_low(self, manifest: BundleManifest, readings: list[Reading]) -> NDArray[np.int64]:
        low = np.array([judge(reading, manifest, None).assessment.triage is Triage.LOW for reading in readings])
        return np.array([low.sum(), self.truth[low][:, self.cancers].sum()])

    def _prevalence(self) -> dict[str, float]:
        """The common diagnoses divide their former share as this clinic's cases do."""
        shares = np.array([self.parent.prevalence[name] for name in self.parent.classes])
        counts = self.truth[:, self.common].sum(axis=0)
        shares[self.common] = shares[self.common].sum() * counts / max(counts.sum(), 1)
        return dict(zip(self.parent.classes, shares.tolist(), strict=True))
