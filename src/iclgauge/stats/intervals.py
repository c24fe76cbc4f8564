"""Approximate intervals for means over units. They are estimates, not guarantees."""

import math

import numpy as np

from iclgauge.arrays import Floats, Names
from iclgauge.records.base import Interval

# Records hold no infinities. This is far above any real loss, and its cube is still finite.
EXPLODED = 1e100


def finite_losses(losses: Floats) -> Floats:
    """Set NaN, infinity and any loss above `EXPLODED` to `EXPLODED`."""
    return np.fmin(np.asarray(losses, dtype=np.float64), EXPLODED)


def unit_means(values: Floats, units: Names) -> Floats:
    """Average [episode] or [episode, step] values within units, ordered by unit name.

    >>> unit_means(np.array([1.0, 5.0, 3.0]), np.array(["b", "a", "b"])).tolist()
    [5.0, 2.0]
    """
    values = np.asarray(values, dtype=np.float64)
    if len(values) != len(units) or not len(units):
        raise ValueError(f"Need one value per episode: got {len(values)} for {len(units)}.")
    _, index, counts = np.unique(units, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), *values.shape[1:]))
    np.add.at(sums, index, values)
    return np.asarray((sums.T / counts).T)


def mean_interval(
    values: Floats,
    units: Names,
    *,
    level: float = 0.95,
    weights: Floats | None = None,
    non_negative: bool = False,
) -> Interval:
    """Average [episode] values within units, then across them, with a two-sided interval.

    The interval is Student's, lengthened on the side of the longer tail by Hall's (1992)
    skewness correction. A unit weighs the mean of its episodes' `weights`. Infinities count as
    `EXPLODED`. NaN is refused, since in a difference it has no sign: see `finite_losses`.

    >>> interval = mean_interval(np.array([1.0, 2.0, 3.0]), np.array(["a", "b", "c"]))
    >>> round(interval.low, 2), interval.mean, round(interval.high, 2)
    (-0.48, 2.0, 4.48)
    """
    if not 0 < level < 1:
        raise ValueError(f"The level must lie between 0 and 1, not {level}.")
    values = np.clip(np.asarray(values, dtype=np.float64), -EXPLODED, EXPLODED)
    if values.ndim != 1 or np.isnan(values).any():
        raise ValueError("An interval needs one number per episode, and no NaN.")
    return interval_over_units(*_weighted_units(values, units, weights), level, non_negative)


def interval_over_units(
    means: Floats, shares: Floats, level: float = 0.95, non_negative: bool = False
) -> Interval:
    """Compute `mean_interval` from the units' own means and their shares of the weight."""
    mean = float(np.clip(shares @ means, means.min(), means.max()))
    # One unit, or one that holds all the weight to rounding, shows no spread.
    if shares.max() == 1:
        return Interval(mean=mean, low=None, high=None)
    below, above = _margins(means - mean, shares, level)
    low = max(mean - below, min(mean, 0.0)) if non_negative else mean - below
    return Interval(mean=mean, low=low, high=mean + above)


def difference_interval(a: Interval, b: Interval) -> Interval:
    """Combine the intervals of independent samples into one for a - b (the MOVER method).

    For values on the same units, give their differences to `mean_interval` instead.
    """
    mean = a.mean - b.mean
    if a.low is None or a.high is None or b.low is None or b.high is None:
        return Interval(mean=mean, low=None, high=None)
    return Interval(
        mean=mean,
        low=mean - math.hypot(a.mean - a.low, b.high - b.mean),
        high=mean + math.hypot(a.high - a.mean, b.mean - b.low),
    )


def _weighted_units(values: Floats, units: Names, weights: Floats | None) -> tuple[Floats, Floats]:
    """Return the means of the units that have any weight, and their shares of it."""
    weights = np.ones(len(values)) if weights is None else np.asarray(weights, dtype=np.float64)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError("Weights must be finite, non-negative and not all zero.")
    weights = weights / weights.max()
    totals, masses = unit_means(np.column_stack([values * weights, weights]), units).T
    kept = masses > 0
    return totals[kept] / masses[kept], masses[kept] / masses.sum()


def _margins(deviations: Floats, shares: Floats, level: float) -> tuple[float, float]:
    """Return how far the interval reaches below and above the mean."""
    from scipy.special import stdtrit

    # Dividing by 1 - share is Bessel's correction, extended to unequal weights.
    terms = shares * deviations / np.sqrt(1 - shares)
    error = float(np.linalg.norm(terms))
    if error == 0:
        return 0.0, 0.0
    freedom = max(1 / float(shares @ shares) - 1, 1.0)
    student = float(stdtrit(freedom, (1 + level) / 2))
    skew = float(np.sum((terms / error) ** 3))  # of the mean: the sample's, over sqrt(n)
    # The inverse of Hall's cubic, written so that it does not divide by the skew.
    shifted = student + abs(skew) / 6
    root = math.cbrt(1 - abs(skew) * shifted)
    hall = 3 * shifted / (root**2 + root + 1)
    # The correction would also shorten the other side, which costs coverage on heavy tails.
    short, long = student * error, max(student, hall) * error
    return (short, long) if skew > 0 else (long, short)
