"""Measures of dependence between units. Those that are reported use ranks, to resist outliers."""

import numpy as np

from iclgauge.arrays import Floats, Ints, Names
from iclgauge.stats.intervals import finite_losses

_FEWEST_TIMES = 3
_FEWEST_BLOCKS = 5


def persistence(deviations: Floats) -> float:
    """Estimate the lag-1 autocorrelation of deviations in time order, clipped to [0, 1]."""
    total = float(deviations @ deviations)
    r = float(deviations[1:] @ deviations[:-1]) / total if total else 0.0
    return min(max(r + (1 + 3 * r) / len(deviations), 0.0), 1.0)  # A short sample's r is too low.


def series_correlation(losses: Floats, groups: Names | Ints, times: Floats | Ints) -> float | None:
    """Return the mean rank correlation of [episode] losses between series, at shared times.

    If all series have the same times, this is the mean of Spearman's correlation over all pairs.
    Otherwise a pair counts by the times it shares. Series with constant losses or fewer than
    three times are left out. None if no two series meet.
    """
    timed = np.isfinite(times)
    if not timed.any():
        return None
    series = np.unique(groups[timed], return_inverse=True)[1]
    clock, moment = np.unique(times[timed], return_inverse=True)
    cells, cell = np.unique(series * len(clock) + moment, return_inverse=True)
    means = np.bincount(cell, finite_losses(losses)[timed]) / np.bincount(cell)
    series, moment = np.divmod(cells, len(clock))

    scores = _rank_scores(means, series)
    usable = (np.bincount(series) >= _FEWEST_TIMES) & (np.bincount(series, scores**2) > 0)
    scores, moment = scores[usable[series]], moment[usable[series]]
    # Products over all pairs at one time add up to the squared sum less the sum of squares.
    squares = np.bincount(moment, scores**2)
    products = np.sum(np.bincount(moment, scores) ** 2 - squares)
    largest = np.sum((np.bincount(moment) - 1) * squares)
    return float(np.clip(products / largest, -1, 1)) if largest > 0 else None


def block_correlation(means: Floats) -> float | None:
    """Return Spearman's correlation between each time block's mean loss and the next one's.

    The means are in time order. None for fewer than five blocks, or constant losses.
    """
    if len(means) < _FEWEST_BLOCKS:
        return None
    together = np.zeros(len(means) - 1, dtype=int)
    earlier, later = _rank_scores(means[:-1], together), _rank_scores(means[1:], together)
    if not (earlier.any() and later.any()):
        return None
    return float(np.clip(np.mean(earlier * later), -1, 1))


def _rank_scores(values: Floats, group: Ints) -> Floats:
    """Standardise mid-ranks within groups 0, 1, ... A constant group gets all 0."""
    keys = group * len(values) + np.unique(values, return_inverse=True)[1]
    ordered = np.sort(keys)
    ranks = np.searchsorted(ordered, keys, "left") + np.searchsorted(ordered, keys, "right")
    sizes = np.bincount(group)
    centred = ranks - (np.bincount(group, ranks) / sizes)[group]
    spreads = np.sqrt(np.bincount(group, centred**2) / sizes)
    return np.asarray(centred / np.where(spreads > 0, spreads, 1.0)[group])
