"""Metrics over weighted images. Each row of `weights` is one resample, and gives one value.

A value is NaN where it is undefined, such as a sensitivity with no positive image.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Weights = NDArray[np.float64]
Values = NDArray[np.float64]
Flags = NDArray[np.bool_]

CONFIDENCE_BINS = 15


def ratio(above: ArrayLike, below: ArrayLike) -> Values:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(np.divide(above, below))


def mean(weights: Weights, values: ArrayLike, *, among: Flags) -> Values:
    return ratio(weights @ np.where(among, values, 0.0), weights @ among)


def f1(weights: Weights, truth: Flags, called: Flags) -> Values:
    return ratio(2 * weights @ (truth & called), weights @ truth + weights @ called)


class Ranking:
    """True and false positives at every threshold, from the strictest to the loosest."""

    def __init__(self, weights: Weights, truth: Flags, scores: Values, *, among: Flags) -> None:
        order = np.argsort(-scores)
        ends_of_ties = np.flatnonzero(np.diff(scores[order], append=-np.inf))

        def passed(side: Flags) -> Values:
            counts = (weights * (side & among))[:, order].cumsum(axis=1)[:, ends_of_ties]
            return np.pad(counts, [(0, 0), (1, 0)])

        found, false_alarms = passed(truth), passed(~truth)
        self.sensitivity = ratio(found, found[:, -1:])
        self.false_alarm_rate = ratio(false_alarms, false_alarms[:, -1:])
        self.precision = ratio(found, found + false_alarms)

    def auroc(self) -> Values:
        return np.asarray(np.trapezoid(self.sensitivity, self.false_alarm_rate))

    def specificity_at(self, sensitivity: float) -> Values:
        """At the strictest threshold that reaches that sensitivity."""
        reached = self.sensitivity >= sensitivity
        specificity = 1 - self.false_alarm_rate[np.arange(len(reached)), reached.argmax(axis=1)]
        return np.where(reached.any(axis=1), specificity, np.nan)


def reliability(weights: Weights, confidence: Values, correct: Flags, *, among: Flags) -> tuple[Values, Values, Values]:
    """For bins of equal width: the images in each, their summed confidence, and how many were right."""
    confidence = np.where(among, confidence, 0.0)
    bins = np.minimum((confidence * CONFIDENCE_BINS).astype(int), CONFIDENCE_BINS - 1)
    members = np.eye(CONFIDENCE_BINS)[bins] * among[:, None]
    return weights @ members, (weights * confidence) @ members, (weights * correct) @ members


def calibration_error(weights: Weights, confidence: Values, correct: Flags, *, among: Flags) -> Values:
    images, claimed, right = reliability(weights, confidence, correct, among=among)
    return ratio(np.abs(claimed - right).sum(axis=1), images.sum(axis=1))
