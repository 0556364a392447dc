"""Whether a comparison allows a promotion."""

from collections.abc import Iterator
from typing import NamedTuple

from app.diagnoses import least_to_be_missed
from app.evaluation.comparison import CLINIC, Comparison, Trial
from app.evaluation.figures import LABELS
from app.inference.triage import FEWEST_MELANOMAS

FEWEST_GROUPS = 20
# Against labels that have nothing to do with the pictures any two models tie, so a tie is not enough.
LEAST_AUROC = 0.6
# For a specimen's first model, which has no other to be held to.
MOST_CANCERS_LOW = 0.10


class Limit(NamedTuple):
    # 1 if more is better, and -1 if less is.
    direction: int
    # The loss that is put down to chance.
    tolerated: float
    # The loss that the 95% interval must rule out.
    ruled_out: float


LIMITS = {
    "melanomas_low": Limit(-1, 0.02, 0.10),
    "cancers_low": Limit(-1, 0.02, 0.10),
    "benign_low": Limit(1, 0.10, 0.20),
    "melanoma_auroc": Limit(1, 0.01, 0.05),
    "cancer_auroc": Limit(1, 0.01, 0.05),
    "calibration_error": Limit(-1, 0.03, 0.10),
    "dice": Limit(1, 0.02, 1),
}


def refusals(comparison: Comparison) -> list[str]:
    """Empty if the candidate may be promoted."""
    found = list(_too_few(comparison))
    if not comparison.keeps_screen:
        found.append("It declines pictures by another screen, which held-out lesions cannot test.")
    if comparison.widens_low_on_few_cases:
        kind, _ = least_to_be_missed(comparison.specimen)
        found.append(f"Its `low` is wider than the active model's, and rests on under {FEWEST_MELANOMAS} {kind}s.")
    if comparison.lost_classes:
        found.append(f"It does not know {', '.join(comparison.lost_classes)}, which the active model does.")
    for name, trial in comparison.trials.items():
        found += [f"{name.capitalize()}: {fault}" for fault in _faults(trial)]
    return found


def _too_few(comparison: Comparison) -> Iterator[str]:
    held_out = comparison.trials[CLINIC].groups if CLINIC in comparison.trials else {}
    for kind in (least_to_be_missed(comparison.specimen)[0], "benign"):
        if (count := held_out.get(kind, 0)) < FEWEST_GROUPS:
            yield f"Too little evidence: {count} held-out patients are {kind} cases, and {FEWEST_GROUPS} are needed."


def _faults(trial: Trial) -> Iterator[str]:
    auroc = trial.candidate.figures.get("cancer_auroc")
    if auroc and auroc.low < LEAST_AUROC:
        yield f"it is not shown to tell cancers from the rest. Its AUROC is {auroc}; check the labels."
    for name in () if trial.active else ("melanomas_low", "cancers_low"):
        if (missed := trial.candidate.figures.get(name)) and missed.value > MOST_CANCERS_LOW:
            yield f"{LABELS[name]} is {missed}, and may be at most {MOST_CANCERS_LOW}."
    for name, limit in LIMITS.items():
        if trial.active is None or name not in trial.active.figures:
            continue
        change = trial.differences.get(name)
        if change is None:
            yield f"{LABELS[name]} cannot be measured for the candidate."
        elif -limit.direction * change.value > limit.tolerated:
            yield f"{LABELS[name]} is worse. The change is {change}."
        elif max(-limit.direction * end for end in (change.low, change.high)) > limit.ruled_out:
            yield f"too little evidence that {LABELS[name]} is no worse. The change is {change}."
