"""Rates and differences with their 95% intervals, and statistics of order."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

Values = NDArray[np.float64]
Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float]

    @property
    def sign(self) -> int:
        """Zero unless the whole interval lies to one side of zero."""
        return (self.interval[0] > 0) - (self.interval[1] < 0)

    def __format__(self, digits: str) -> str:
        low, high = self.interval
        return f"{self.value:{digits}} ({low:{digits}} to {high:{digits}})"


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% Wilson score interval of a success rate. With no trials, it is all of 0 to 1."""
    if not 0 <= successes <= trials:
        raise ValueError(f"There cannot be {successes} successes in {trials} trials.")
    if not trials:
        return 0.0, 1.0
    spread = Z * math.sqrt(successes * (trials - successes) / trials + Z**2 / 4)
    low, high = ((successes + Z**2 / 2 + side) / (trials + Z**2) for side in (-spread, spread))
    # Rounding must not leave a rate of exactly 0 or 1 outside its own interval.
    return (low if successes else 0.0), (high if successes < trials else 1.0)


def share(flags: ArrayLike) -> Estimate:
    count, trials = int(np.count_nonzero(flags)), np.size(flags)
    return Estimate(count / max(1, trials), wilson_interval(count, trials))


def mean(values: Values) -> Estimate:
    middle, reach = float(values.mean()), Z * float(values.std()) / math.sqrt(len(values))
    return Estimate(middle, (middle - reach, middle + reach))


def difference(these: Values, those: Values) -> Estimate:
    """The mean of paired differences.

    Two made-up pairs widen the interval, so that a few episodes which happen to agree prove
    nothing. For success flags this is the interval of Agresti and Min (2005).
    """
    gaps, count = these - those, len(these) + 2
    widest = float(np.ptp([these, those])) or 1.0
    middle = float(gaps.sum()) / count
    variance = (float(np.square(gaps).sum()) + widest**2) / count - middle**2
    reach = Z * math.sqrt(variance / count)
    return Estimate(float(gaps.mean()), (middle - reach, middle + reach))


def ranks(values: ArrayLike) -> Values:
    """From 1 up. Equal values share the mean of their places."""
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[groups]


def auroc(scores: Values, positive: NDArray[np.bool_]) -> float | None:
    """The chance that a positive outscores a negative. None unless there are both."""
    count, others = int(positive.sum()), int((~positive).sum())
    if not count or not others:
        return None
    return float(ranks(scores)[positive].mean() - (count + 1) / 2) / others
