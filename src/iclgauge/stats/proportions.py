"""Intervals for accuracies. They are estimates, not guarantees."""

import math

import numpy as np
from scipy.special import ndtri

from iclgauge.arrays import Floats, Ints
from iclgauge.records.base import Interval
from iclgauge.stats.bounds import clopper_pearson_upper

_RESAMPLES = 1000


def share_interval(hits: float, rows: int, units: int | None = None) -> Interval:
    """Return an exact binomial 95% interval, as wide as `units` independent rows would give.

    >>> round(share_interval(100, 100).low, 4)
    0.9638
    """
    trials = units or rows

    def upper(count: float) -> float:
        return clopper_pearson_upper(math.ceil(round(count * trials / rows, 9)), trials, 0.025)

    return Interval(mean=hits / rows, low=1 - upper(rows - hits), high=upper(hits))


def paired_share_gain(ours: Floats, rival: Floats, level: float = 0.95) -> Interval:
    """Estimate our share of right rows minus the rival's, from [row] values in [0, 1].

    Half a row is added to each of the four outcomes (Agresti and Min, 2005), without which a
    handful of disagreements, or none, would look certain.
    """
    differences = np.asarray(ours, dtype=float) - rival
    mean, rows = float(differences.mean()), len(differences) + 2
    centre = differences.sum() / rows
    variance = (np.square(differences).sum() + 1) / rows - centre**2
    margin = float(ndtri((1 + level) / 2)) * math.sqrt(variance / rows)
    low, high = max(centre - margin, -1), min(centre + margin, 1)
    return Interval(mean=mean, low=min(low, mean), high=max(high, mean))


def f1_scores(truth: Ints, predicted: Ints, labels: int) -> Floats:
    """Return each label's F1, or NaN for a label that is neither present nor predicted."""
    hits = np.bincount(truth[truth == predicted], minlength=labels)
    named = np.bincount(truth, minlength=labels) + np.bincount(predicted, minlength=labels)[:labels]
    return np.asarray(np.divide(2 * hits, named, out=np.full(labels, np.nan), where=named > 0))


def macro_f1(truth: Ints, predicted: Ints, labels: int) -> Interval:
    """Return macro F1 with a bootstrap interval, re-centred as resampling loses rare labels."""
    value = float(np.nanmean(f1_scores(truth, predicted, labels)))
    rng = np.random.default_rng(0)
    picks = (rng.integers(len(truth), size=len(truth)) for _ in range(_RESAMPLES))
    again = np.array([np.nanmean(f1_scores(truth[p], predicted[p], labels)) for p in picks])
    if not np.ptp(again):
        return Interval(mean=value, low=None, high=None)
    low, high = np.clip(value + np.quantile(again, [0.025, 0.975]) - again.mean(), 0, 1)
    return Interval(mean=value, low=min(low, value), high=max(high, value))
