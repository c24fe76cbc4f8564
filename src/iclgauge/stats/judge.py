"""A mean from true values on a random sample of units, and a judge's values on all of them."""

import math

import numpy as np
from scipy.special import rel_entr, stdtrit

from iclgauge.arrays import Flags, Floats
from iclgauge.records.base import Interval

_CORNERS = np.array([[0.0, 0.0, 1.0, 1.0], [0.0, 1.0, 0.0, 1.0]])
_CORNER_WEIGHT = 0.5
_BEYOND_CHANCE = 1e-3


def judged_mean(judge: Floats, truth: Floats) -> Interval:
    """Return the PPI++ estimate (Angelopoulos, Duchi and Zrnic, 2023) and a 95% interval.

    Both are [unit] values in [0, 1], and `truth` is NaN where it is not known. The labelled mean is
    moved by the slope of truth on judge, times how much the judge's mean on all units differs from
    its mean on the labelled ones. The interval adds half a unit at each of the four extremes,
    without which a judge that the sample never caught out would look certain.
    """
    known = ~np.isnan(truth)
    seen, n, total = np.array([judge[known], truth[known]]), int(known.sum()), len(judge)
    points, weights = np.c_[seen, _CORNERS], np.r_[np.ones(n), np.full(4, _CORNER_WEIGHT)]
    (judge_var, cov), (_, truth_var) = np.cov(points, aweights=weights, ddof=0)
    slope = float(np.clip(cov / judge_var, 0, 1))
    mean, centre = (
        float(np.clip(own_truth + slope * (judge.mean() - own_judge), 0, 1))
        for own_judge, own_truth in (seen.mean(axis=1), np.average(points, 1, weights))
    )
    residual = truth_var - 2 * slope * cov + slope**2 * judge_var
    variance = residual * (1 / n - 1 / total) + truth_var / total
    margin = float(stdtrit(n, 0.975)) * math.sqrt(variance)
    low, high = max(centre - margin, 0), min(centre + margin, 1)
    return Interval(mean=mean, low=min(low, mean), high=max(high, mean))


def looks_selected(values: Floats, sampled: Flags) -> bool:
    """True if a random sample of [unit] values in [0, 1] would hardly have this one's mean.

    It uses Hoeffding's bound in its relative-entropy form, which holds without replacement.
    """
    whole = values.mean()
    shares = ((len(part), part.mean()) for part in (values[sampled], values[~sampled]) if len(part))
    surprise = max(n * (rel_entr(own, whole) + rel_entr(1 - own, 1 - whole)) for n, own in shares)
    return bool(surprise > math.log(1 / _BEYOND_CHANCE))
