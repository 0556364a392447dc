"""Fits probabilities and triage thresholds to the validation images."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from app.diagnoses import MELANOMA, VOCABULARY, Nature, Specimen, of_nature
from app.inference.calibration import Calibration, Scores
from app.inference.triage import Thresholds

# Half of the 5% that `low` may miss on new data, since new data is harder.
MISSED_SHARE = 0.025
WEIGHT_BOUNDS = (0.01, 20)
BIAS_PRIOR_VARIANCE = 1.0

Truth = NDArray[np.bool_]


def fit_calibration(logits: dict[str, Scores], truth: Truth) -> Calibration:
    """Maximum likelihood, with a prior that holds a rare or absent class's bias near zero."""

    def calibration(parameters: Scores) -> Calibration:
        return Calibration(weights=dict(zip(logits, parameters, strict=False)), bias=parameters[len(logits) :].tolist())

    def cost(parameters: Scores) -> float:
        prior = np.square(parameters[len(logits) :]).sum() / (2 * BIAS_PRIOR_VARIANCE)
        return float(prior - calibration(parameters).log_probabilities(exact)[truth].sum())

    exact: dict[str, Scores] = {name: scores.astype(np.float64) for name, scores in logits.items()}
    class_count = truth.shape[1]
    start = [1 / len(logits)] * len(logits) + [0.0] * class_count
    bounds = [WEIGHT_BOUNDS] * len(logits) + [(None, None)] * class_count
    return calibration(minimize(cost, start, bounds=bounds).x.round(4))


def fit_thresholds(probabilities: Scores, truth: Truth, specimen: Specimen, classes: list[str]) -> Thresholds:
    def threshold(columns: list[bool]) -> float:
        return threshold_missing(probabilities[truth[:, columns].any(axis=1)][:, columns].sum(axis=1))

    return Thresholds(
        melanoma=threshold([name == MELANOMA for name in classes]) if MELANOMA in VOCABULARY[specimen] else 1,
        malignancy=threshold(of_nature(specimen, classes, Nature.MALIGNANT)),
    )


def threshold_missing(risks_of_positives: Scores) -> float:
    """A new positive falls under the k-th lowest of n with chance k / (n + 1).

    With too few positives for any k, the threshold is zero, and nothing is ever `low`.
    """
    rank = int(MISSED_SHARE * (len(risks_of_positives) + 1))
    return float(np.sort(risks_of_positives)[rank - 1]) if rank else 0.0
