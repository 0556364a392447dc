"""The figures that are reported, and their 95% intervals from resampling whole groups."""

from collections.abc import Callable

import numpy as np
from pydantic import BaseModel

from app.diagnoses import MELANOMA, NEVUS, Nature
from app.evaluation import metrics
from app.evaluation.metrics import Ranking, Values, Weights
from app.evaluation.outcomes import Outcomes
from app.inference.assessment import Triage

RESAMPLES = 1000
RESAMPLES_AT_ONCE = 100
LABELS = {
    "melanoma_auroc": "Melanoma AUROC",
    "cancer_auroc": "Cancer AUROC",
    "specificity_at_95_sensitivity": "Specificity at 95% cancer sensitivity",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy, prior divided out",
    "melanoma_nevus_f1": "F1, melanoma against nevus",
    "calibration_error": "Expected calibration error",
    "dice": "Mean Dice",
    "jaccard": "Mean Jaccard",
    "melanomas_low": "Melanomas triaged low",
    "cancers_low": "Cancers triaged low",
    "benign_low": "Benign lesions triaged low",
    "declined": "Declined",
    "warned": "Given a warning",
}

Measure = Callable[[Outcomes, Weights], dict[str, Values]]


class Figure(BaseModel):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


def ranking(outcomes: Outcomes, weights: Weights, columns: list[bool]) -> Ranking:
    return Ranking(weights, outcomes.is_one_of(columns), outcomes.risk(columns), among=outcomes.labelled)


def headline(outcomes: Outcomes, weights: Weights) -> dict[str, Values]:
    rows, labelled, assessed = outcomes.rows, outcomes.labelled, outcomes.assessed
    melanoma, cancers = outcomes.columns_named(MELANOMA), outcomes.columns_of(Nature.MALIGNANT)
    cancer_ranking = ranking(outcomes, weights, cancers)
    correct = (outcomes.called() & rows["truth"]).any(axis=1)
    low, masked = rows["triage"] == Triage.LOW, ~np.isnan(rows["jaccard"])
    return {
        "melanoma_auroc": ranking(outcomes, weights, melanoma).auroc(),
        "cancer_auroc": cancer_ranking.auroc(),
        "specificity_at_95_sensitivity": cancer_ranking.specificity_at(0.95),
        "accuracy": metrics.mean(weights, correct, among=labelled),
        "balanced_accuracy": _balanced_accuracy(outcomes, weights),
        "melanoma_nevus_f1": _melanoma_nevus_f1(outcomes, weights),
        "calibration_error": metrics.calibration_error(
            weights, rows["probabilities"].max(axis=1), correct, among=labelled & assessed
        ),
        "dice": metrics.mean(weights, 2 * rows["jaccard"] / (1 + rows["jaccard"]), among=masked),
        "jaccard": metrics.mean(weights, rows["jaccard"], among=masked),
        "melanomas_low": metrics.mean(weights, low, among=outcomes.is_one_of(melanoma)),
        "cancers_low": metrics.mean(weights, low, among=outcomes.is_one_of(cancers)),
        "benign_low": metrics.mean(weights, low, among=outcomes.is_one_of(outcomes.columns_of(Nature.BENIGN))),
        "declined": metrics.mean(weights, ~assessed, among=np.ones_like(assessed)),
        "warned": metrics.mean(weights, rows["warned"], among=assessed),
    }


def of_class(outcomes: Outcomes, weights: Weights, *, name: str) -> dict[str, Values]:
    column = outcomes.classes.index(name)
    truth, called = outcomes.rows["truth"][:, column], outcomes.called()[:, column] & outcomes.labelled
    return {
        "sensitivity": metrics.mean(weights, called, among=truth),
        "specificity": metrics.mean(weights, ~called & outcomes.assessed, among=outcomes.labelled & ~truth),
        "precision": metrics.mean(weights, truth, among=called),
        "f1": metrics.f1(weights, truth, called),
        "auroc": ranking(outcomes, weights, outcomes.columns_named(name)).auroc(),
    }


def _balanced_accuracy(outcomes: Outcomes, weights: Weights) -> Values:
    truth = outcomes.rows["truth"]
    images = weights @ truth
    recalls = metrics.ratio(weights @ (truth & outcomes.called(without_prior=True)), images)
    return metrics.ratio(np.nansum(recalls, axis=1), np.count_nonzero(images, axis=1))


def _melanoma_nevus_f1(outcomes: Outcomes, weights: Weights) -> Values:
    melanoma, nevus = outcomes.columns_named(MELANOMA), outcomes.columns_named(NEVUS)
    truth = outcomes.is_one_of(melanoma)
    called = (outcomes.risk(melanoma) > outcomes.risk(nevus)) & (truth | outcomes.is_one_of(nevus))
    return metrics.f1(weights, truth, called)


def as_observed(outcomes: Outcomes) -> Weights:
    return np.ones((1, len(outcomes.rows)))


def point_values(outcomes: Outcomes, measure: Measure = headline) -> dict[str, float]:
    """Leaves out the figures that these images do not define."""
    values = measure(outcomes, as_observed(outcomes))
    return {name: float(value[0]) for name, value in values.items() if np.isfinite(value[0])}


def with_intervals(outcomes: Outcomes, measure: Measure = headline) -> dict[str, Figure]:
    """Pictures of one lesion or patient are not independent, so they are drawn together."""
    groups, group_of_image = np.unique(outcomes.rows["group"], return_inverse=True)
    random = np.random.default_rng(0)
    rounds = []
    for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
        draws = random.multinomial(len(groups), np.full(len(groups), 1 / len(groups)), RESAMPLES_AT_ONCE)
        rounds.append(measure(outcomes, draws[:, group_of_image].astype(np.float64)))
    figures = {}
    for name, value in point_values(outcomes, measure).items():
        low, high = np.nanpercentile([resamples[name] for resamples in rounds], [2.5, 97.5])
        figures[name] = Figure(value=value, low=low, high=high)
    return figures
