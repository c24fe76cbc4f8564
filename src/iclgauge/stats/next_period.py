"""A bound on the next period's mean loss, from those of past periods. It is an estimate.

The logarithms of the periods' means are taken to be normal, and from 8 periods on to follow a
first-order autoregression. Periods of zero loss have no logarithm and are left out, so that the
bound is for a period that has some error.
"""

import math
from dataclasses import dataclass

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.stats.dependence import persistence

FEWEST_PERIODS = 3
MOST_PERIODS = 100
_AUTOREGRESSION_FROM = 8
_RESIDUALS_FROM = 20
# A mean this far below the typical one is rounding, and its logarithm would swamp the spread.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class PeriodModel:
    """After a period whose log mean is g, the next is `expected(g)` + `scale` * Student's t."""

    centre: float
    autocorrelation: float
    spread: float
    """The standard deviation of the residuals."""
    freedom: int
    periods: int
    last: float
    """The latest log mean."""
    residuals: Floats

    @property
    def scale(self) -> float:
        """The spread, widened for the error in the fitted parameters."""
        return self.spread * math.sqrt(1 + (self.periods - self.freedom) / self.periods)

    def expected(self, previous: float) -> float:
        return self.centre + self.autocorrelation * (previous - self.centre)

    def margin(self, delta: float) -> float:
        """Return how far above `expected` a log mean lies at most, 1 - delta of the time."""
        from scipy.special import stdtrit

        if self.periods < _RESIDUALS_FROM:
            # Few periods cannot show a long tail, so half of delta is held back for one.
            return self.scale * float(stdtrit(self.freedom, 1 - delta / 2))
        rank = min(math.ceil(round((1 - delta) * self.periods, 9)), len(self.residuals))
        seen = float(np.sort(self.residuals)[rank - 1])
        return max(self.scale * float(stdtrit(self.freedom, 1 - delta)), seen)


def fit_periods(means: Floats) -> PeriodModel | None:
    """Model the latest 100 mean losses of periods that do not overlap, given earliest first.

    None if fewer than 3 of them have any loss.
    """
    means = np.asarray(means, dtype=np.float64)[-MOST_PERIODS:]
    means = means[means > 0]
    if len(means) >= FEWEST_PERIODS:
        means = means[means > _ROUNDING * np.sort(means)[-FEWEST_PERIODS]]
    logs, count = np.log(means), len(means)
    if count < FEWEST_PERIODS:
        return None
    centre = float(logs.mean())
    residuals, phi, freedom = logs - centre, 0.0, count - 1
    if count >= _AUTOREGRESSION_FROM:
        phi = persistence(residuals)
        residuals, freedom = residuals[1:] - phi * residuals[:-1], count - 2
    spread = math.sqrt(float(residuals @ residuals) / freedom)
    return PeriodModel(centre, phi, spread, freedom, count, float(logs[-1]), residuals)


def next_period_upper(means: Floats, delta: float) -> float | None:
    """Return the level that the next period's mean loss exceeds about delta of the time.

    Where too few periods have any loss to fit a model, it is the largest mean, provided that there
    are 1 / delta - 1 periods in all. Otherwise there is none.

    >>> round(next_period_upper(np.array([1.0, 1.1, 0.9, 1.0]), 0.05), 2)
    1.34
    """
    model = fit_periods(means)
    if model is None:
        latest = means[-MOST_PERIODS:]
        enough = len(latest) >= max(FEWEST_PERIODS, round(1 / delta, 9) - 1)
        return float(latest.max()) if enough else None
    return math.exp(min(model.expected(model.last) + model.margin(delta), 700))
