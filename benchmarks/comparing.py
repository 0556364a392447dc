"""Times both sides in alternation, so that a machine whose speed drifts treats them alike."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from app.progress import with_progress

# A side's idle threads spin for a while, which must not be charged to the other side.
REST_SECONDS = 0.1
LARGEST_DISAGREEMENT = 0.05
Job = TypeVar("Job")
Figures = dict[str, Any]
# Each picture's probabilities, unless it was declined.
Answers = list[dict[str, float] | None]


def compare(
    name: str,
    ours: Callable[[Job], Answers],
    baseline: Callable[[Job], Answers],
    jobs: Sequence[Job],
    *,
    images: int = 1,
    warm_up: int = 0,
) -> Figures:
    """Each job holds `images` pictures. The first `warm_up` jobs are not counted."""
    milliseconds: tuple[list[float], list[float]] = [], []
    differences: list[float] = []
    for job in with_progress(jobs, name):
        answers = []
        for side, times in zip((ours, baseline), milliseconds, strict=True):
            time.sleep(REST_SECONDS)
            start = time.perf_counter()
            answers.append(side(job))
            times.append((time.perf_counter() - start) * 1000 / images)
        pairs = [(one, other) for one, other in zip(*answers, strict=True) if one and other]
        differences += [max(abs(one[diagnosis] - other[diagnosis]) for diagnosis in one) for one, other in pairs]
    if differences and statistics.median(differences) > LARGEST_DISAGREEMENT:
        raise RuntimeError("The two sides give different answers, so their times cannot be compared.")
    return summary(name, milliseconds[0][warm_up:], milliseconds[1][warm_up:])


def summary(name: str, ours: list[float], baseline: list[float]) -> Figures:
    """From milliseconds an image."""
    sides = {"lesionlens": ours, "baseline": baseline}
    quartiles = {side: statistics.quantiles(times, method="inclusive") for side, times in sides.items()}
    ratio = round(statistics.median(baseline) / statistics.median(ours), 2)
    print(f"{name}: {ratio} times the baseline")
    for side, (lower, median, upper) in quartiles.items():
        print(f"  {side:<11}{median:6.1f} ms an image ({lower:.1f} to {upper:.1f}), {1000 / median:.1f} a second")
    return {"name": name, "ratio": ratio, "quartiles_ms": quartiles}
