"""Whether one model's lead over another on the same units could be chance. These are estimates."""

import math
from dataclasses import dataclass

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.records.base import Interval
from iclgauge.stats.bounds import clopper_pearson_upper
from iclgauge.stats.dependence import persistence

FEWEST_FOR_A_LEAD = 6
"""With fewer units, even a win on every one happens by chance more than one time in 20."""
_CLEAN_SWEEP = 20
_MOST_PERSISTENCE = 0.9
_ROUNDING = 1e-9


@dataclass(frozen=True)
class PairedDifference:
    """The first model's mean loss minus the second's."""

    interval: Interval
    more_needed: int | None = None
    """About how many more units would put the interval below zero, if the difference is real."""


def win_rate(a: Floats, b: Floats) -> float:
    """Return the share of [unit] losses on which a is lower. A tie counts half."""
    return float(1 - np.sign(_differences(a, b)).mean()) / 2


def mcnemar_difference(a: Floats, b: Floats, alpha: float) -> PairedDifference:
    """Compare [row] losses of 0 or 1. The interval excludes 0 iff McNemar's exact test rejects.

    The difference is the share of rows on which the models disagree, times a's excess among those.
    The interval is the product of their exact intervals.

    >>> mcnemar_difference(np.zeros(100), 1.0 * (np.arange(100) < 8), 0.05).interval.high < 0
    True
    """
    rows, worse, better = len(a), int(np.sum(a > b)), int(np.sum(a < b))
    apart, mean = worse + better, (worse - better) / rows
    most = clopper_pearson_upper(apart, rows, alpha / 2)
    least = 1 - clopper_pearson_upper(rows - apart, rows, alpha / 2)

    def reach(count: int) -> float:
        excess = 2 * clopper_pearson_upper(count, apart, alpha / 2) - 1
        return excess * (most if excess > 0 else least)

    interval = Interval(mean=mean, low=-reach(better), high=reach(worse))
    if mean >= 0 or interval.surely_negative:
        return PairedDifference(interval)
    sizes = _larger_sizes(rows)
    counts = np.rint(np.outer(sizes / rows, [worse, apart])).astype(int).tolist()
    enough = (clopper_pearson_upper(k, n, alpha / 2) < 0.5 for k, n in counts)
    found = next((size for size, met in zip(sizes, enough, strict=True) if met), None)
    return PairedDifference(interval, None if found is None else int(found) - rows)


def mean_difference(
    a: Floats, b: Floats, shares: Floats, alpha: float, *, ordered: bool = False
) -> PairedDifference:
    """Compare [unit] mean losses, with Student's interval at level 1 - alpha.

    Args:
        shares: Each unit's weight in the mean. They add up to 1.
        ordered: Whether the units are periods, earliest first. From 6 on, the interval is then
            widened as for a first-order autoregression, since a lead can persist by chance.
    """
    from scipy.special import stdtrit

    differences, count = _differences(a, b), len(a)
    mean, unequal = float(shares @ differences), differences[differences != 0]
    constant = np.ptp(differences) <= _ROUNDING * abs(mean)
    if shares.max() >= 1 or (constant and mean and count < FEWEST_FOR_A_LEAD):
        more = max(FEWEST_FOR_A_LEAD - count, 1) if mean < 0 else None
        return PairedDifference(Interval(mean=mean, low=None, high=None), more)

    # Dividing by 1 - share is Bessel's correction, extended to unequal weights.
    terms = shares * (differences - mean) / np.sqrt(1 - shares)
    error = float(np.linalg.norm(terms))
    if ordered and count >= FEWEST_FOR_A_LEAD:
        phi = min(persistence(terms), _MOST_PERSISTENCE)
        error *= math.sqrt((1 + phi) / (1 - phi))
    freedom = max(1 / float(shares @ shares) - 1, 1)
    margin = error * float(stdtrit(freedom, 1 - alpha / 2))
    low, high = mean - margin, mean + margin

    # One huge loss widens Student's interval past zero, even for a model that never loses.
    # Of two equal models, one wins k times out of k with a chance of 2 / 2^k.
    wins = max(_CLEAN_SWEEP if a.any() and b.any() else FEWEST_FOR_A_LEAD, math.log2(2 / alpha))
    if len(unequal) >= wins:
        weight = float(shares @ (differences != 0))
        if unequal.max() < 0 <= high:
            high = weight * float(unequal.max())
        elif unequal.min() > 0 >= low:
            low = weight * float(unequal.min())
    interval = Interval(mean=mean, low=low, high=high)
    if mean >= 0 or high < 0:
        return PairedDifference(interval)
    sizes = _larger_sizes(count)
    margins = error * np.sqrt(count / sizes) * stdtrit(sizes - 1, 1 - alpha / 2)
    enough = sizes[margins < -mean]
    return PairedDifference(interval, int(enough[0]) - count if len(enough) else None)


def _differences(a: Floats, b: Floats) -> Floats:
    return np.where(np.abs(a - b) <= _ROUNDING * np.abs(a + b), 0, a - b)


def _larger_sizes(count: int) -> Floats:
    """List sample sizes to try, up to 10,000 times the present one."""
    return np.unique(np.ceil(np.geomspace(count + 1, 10_000 * count, 200).round(6)))
