"""95% intervals for plain counts and means. Resampling would call three out of three certain."""

from math import sqrt
from statistics import fmean, stdev
from typing import NamedTuple

from app.evaluation.figures import Figure

Z = 1.96


class Share(NamedTuple):
    hits: int
    total: int

    @property
    def figure(self) -> Figure | None:
        """Wilson's score interval."""
        if not self.total:
            return None
        centre = self.hits + Z**2 / 2
        reach = Z * sqrt(self.hits * (self.total - self.hits) / self.total + Z**2 / 4)
        scale = self.total + Z**2
        return Figure(
            value=self.hits / self.total, low=max(0, (centre - reach) / scale), high=min(1, (centre + reach) / scale)
        )


def share_of(flags: list[bool]) -> Share:
    return Share(sum(flags), len(flags))


def mean_of(values: list[float]) -> Figure | None:
    if len(values) < 2:
        return None
    mean, reach = fmean(values), Z * stdev(values) / sqrt(len(values))
    return Figure(value=mean, low=mean - reach, high=mean + reach)
