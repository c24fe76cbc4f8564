"""Prediction intervals that start from a model's quantiles and follow each series' recent error.

A limit's distance from the point is a product of three parts:

1. the distance to the model's own quantile on that side, or MASE's divisor if it has none;
2. the series' recent error in that unit, an exponential mean drawn a little towards the typical;
3. a factor for the step: a rolling quantile of past errors over parts 1 and 2, which is widened
   after a period with too many misses and narrowed after one with too few.

The coverage is an estimate. It is over all series and steps together, and over many periods.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from iclgauge.arrays import Floats, Ints

RECENT_WEIGHT = 0.3
"""The latest period's share of a series' recent error."""
OWN_WEIGHT = 0.7
"""The share of a series' own recent error in its width. The rest is the typical error."""
LEAST_WIDTH = 0.25
"""As a multiple of MASE's scale. Quantiles that coincide would leave nothing to widen."""
LEARNING_RATE = 0.2
WINDOW = 50
"""The periods that the rolling quantile looks back."""


@dataclass(frozen=True, eq=False)
class ForecastArrays:
    """One model's forecasts. A series is one variable of one series, numbered from 0."""

    point: Floats
    """[forecast, step]. NaN marks a failure, whose limits are NaN too."""
    quantiles: Floats | None
    """[forecast, step, level]"""
    levels: tuple[float, ...]
    scale: Floats
    """[forecast]: MASE's divisor at the cutoff."""
    series: Ints
    period: Ints
    """[forecast]: 0 for the earliest. Periods do not overlap."""
    floor: Floats
    """[forecast]: 0 where the history has no negative value, and otherwise -inf."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """What the next period's limits need. Fields without axes named hold one number."""

    percent: Floats
    factors: Floats
    """[step]. NaN if no error has been seen."""
    recent: Floats
    """[series]. NaN for a series without errors."""
    typical: Floats
    own_weight: Floats
    """0 until a second period has shown how far a series' error carries over."""
    errors: Ints
    """How many errors the factors rest on."""


def backtest_limits(
    forecasts: ForecastArrays, actual: Floats, percent: float
) -> tuple[Floats, Floats]:
    """Return low and high [forecast, step] limits from earlier periods only, or else NaN."""
    return replay(forecasts, actual, percent)[1:]


def recent_errors(forecasts: ForecastArrays, actual: Floats, percent: float, count: int) -> Floats:
    """Return the recent error of each of `count` series, as `Calibration.recent` holds it."""
    sizes = _scaled_errors(forecasts.point, actual, *_widths(forecasts, percent))
    recent = _Recent(count)
    for rows in _periods(forecasts):
        recent.add(forecasts.series[rows], _mean(sizes[rows], axis=1))
    return recent.means()


def limits(
    forecasts: ForecastArrays, calibration: Calibration, recent: Floats
) -> tuple[Floats, Floats]:
    """Return low and high [forecast, step] limits. NaN in `recent` means a typical series."""
    below, above = _widths(forecasts, float(calibration.percent.item()))
    return _limits(forecasts.point, below, above, forecasts.floor, calibration, recent)


class _Recent:
    """Exponential means by series, with weights that sum to 1 from the first period on."""

    def __init__(self, count: int) -> None:
        self.sums, self.weights = np.zeros(count), np.zeros(count)

    def add(self, series: Ints, errors: Floats) -> "_Recent":
        seen = np.isfinite(errors)
        counts = np.bincount(series[seen], minlength=len(self.sums))
        kept = np.where(counts > 0, 1 - RECENT_WEIGHT, 1.0)
        self.sums = kept * self.sums + np.bincount(series[seen], errors[seen], len(counts))
        self.weights = kept * self.weights + counts
        return self

    def means(self) -> Floats:
        return _divide(self.sums, self.weights)


def replay(
    forecasts: ForecastArrays, actual: Floats, percent: float
) -> tuple[Calibration, Floats, Floats]:
    """Go through the periods in order, setting each one's limits before learning from it.

    `actual` is [forecast, step], and NaN where unobserved. Returns the final state and the limits.
    """
    point, count = forecasts.point, int(forecasts.series.max(initial=-1)) + 1
    below, above = _widths(forecasts, percent)
    sizes = _scaled_errors(point, actual, below, above)
    errors, seen = _mean(sizes, axis=1), ~np.isnan(sizes)
    sizes[~seen], counts = 0, np.zeros(point.shape[1], dtype=np.int64)
    low, high = np.full(point.shape, np.nan), np.full(point.shape, np.nan)
    recent, log_width = _Recent(count), 0.0
    before = np.full(len(point), np.nan)  # the series' recent error when each forecast was made
    window: deque[Ints] = deque()

    def learn() -> Calibration:
        rows = np.concatenate([np.zeros(0, dtype=np.int64), *window])
        positive = errors[rows][errors[rows] > 0]
        typical = float(np.median(positive)) if len(positive) else 1.0
        weight = OWN_WEIGHT if len(window) > 1 else 0.0
        scores = sizes.take(rows, axis=0)
        scores /= _blend(before[rows], typical, weight)[:, None]
        return Calibration(
            percent=np.array(float(percent)),
            factors=np.exp(log_width) * _step_quantiles(scores, counts, percent / 100),
            recent=recent.means(),
            typical=np.array(typical),
            own_weight=np.array(weight),
            errors=np.array(counts.sum()),
        )

    state = learn()
    for rows in _periods(forecasts):
        series, truth = forecasts.series[rows], actual[rows]
        before[rows] = state.recent[series]
        low[rows], high[rows] = _limits(
            point[rows], below[rows], above[rows], forecasts.floor[rows], state, before[rows]
        )
        if not np.isfinite(errors[rows]).any():
            continue
        if state.factors.max() > 0:  # limits of no width have nothing to adjust
            missed = (truth < low[rows]) | (truth > high[rows])
            excess = missed.sum() / np.isfinite(truth + low[rows]).sum() - (1 - percent / 100)
            log_width = float(np.clip(log_width + LEARNING_RATE * excess, -1.0, 3.0))
        if len(window) == 1:
            # The first period had no past, so the second stands in for it from here on.
            second = _Recent(count).add(series, errors[rows]).means()
            before[window[0]] = second[forecasts.series[window[0]]]
        recent.add(series, errors[rows])
        window.append(rows[np.isfinite(errors[rows])])
        counts += seen[window[-1]].sum(axis=0)
        if len(window) > WINDOW:
            counts -= seen[window.popleft()].sum(axis=0)
        state = learn()
    return state, low, high


def _step_quantiles(scores: Floats, counts: Ints, level: float) -> Floats:
    """Estimate each step's quantile of scores, as one pooled quantile times a profile.

    Each step has `counts` scores, and 0 in place of the rest. `scores` is overwritten.
    """
    count, positive = int(counts.sum()), int((scores > 0).sum())
    if not positive:
        return np.full(scores.shape[1], 0.0 if count else np.nan)
    # One wild error must not set its step's width, so all stop at the positive ones' 99% quantile.
    place, beyond = divmod(0.99 * (positive - 1), 1)
    below = scores.size - positive + int(place)
    capped = np.partition(scores, below, axis=None)
    top = capped[below] + beyond * (capped[below + (beyond > 0) :].min() - capped[below])
    capped = np.minimum(scores, top, out=capped.reshape(scores.shape))
    means, steps = _divide(np.einsum("ij->j", capped), counts), np.log1p(np.arange(len(counts)))
    # A step with few errors leans on a power law through all the steps.
    known = means > 0
    slope = np.polyfit(steps[known], np.log(means[known]), 1)[0] if known.sum() > 1 else 0.0
    curve = np.exp(np.clip(slope, 0, 1) * steps)
    curve *= means[known].sum() / curve[counts > 0].sum()
    profile = (counts * np.nan_to_num(means) + 30 * curve) / (counts + 30)
    pooled = np.divide(scores, profile, out=scores).ravel()
    rank = len(pooled) - count + min(int(np.ceil(level * (count + 1) - 1e-9)), count) - 1
    pooled.partition(rank)
    # The steps of one forecast err together, so few forecasts widen as Student's t does.
    tail = (1 + level) / 2
    caution = special.stdtrit(3 * len(scores), tail) / special.ndtri(tail)
    return np.asarray(caution * pooled[rank] * profile)


def _limits(
    point: Floats, below: Floats, above: Floats, floor: Floats, state: Calibration, recent: Floats
) -> tuple[Floats, Floats]:
    own = _blend(recent, state.typical.item(), state.own_weight.item())
    factors = own[:, None] * state.factors[: point.shape[1]]
    low = np.maximum(point - factors * below, np.minimum(point, floor[:, None]))
    return low, np.maximum(point + factors * above, floor[:, None])


def _widths(forecasts: ForecastArrays, percent: float) -> tuple[Floats, Floats]:
    """Return [forecast, step] distances below and above the point, before calibration."""
    point, levels = forecasts.point, np.array(forecasts.levels)
    # A constant history has no naive error, which leaves its level as the only unit.
    scale = np.where(forecasts.scale > 0, forecasts.scale, _mean(np.abs(point), axis=1))[:, None]
    if forecasts.quantiles is None or not (levels < 0.5).any() or not (levels > 0.5).any():
        return np.broadcast_to(scale, point.shape), np.broadcast_to(scale, point.shape)

    def towards(sign: int) -> Floats:
        assert forecasts.quantiles is not None
        # Of two levels equally near, both sides take the outer one.
        apart = np.abs(levels - 0.5 - sign * (percent / 200 + 1e-6))
        nearest = np.where(sign * (levels - 0.5) > 0, apart, np.inf).argmin()
        distance = sign * (forecasts.quantiles[..., nearest] - point)
        return np.where(np.isfinite(distance), np.maximum(distance, LEAST_WIDTH * scale), scale)

    return towards(-1), towards(1)


def _scaled_errors(point: Floats, actual: Floats, below: Floats, above: Floats) -> Floats:
    """Divide absolute errors by the width on their side, with NaN where that is not finite."""
    sizes = _divide(np.abs(actual - point), np.where(actual < point, below, above))
    return np.where(np.isfinite(sizes), sizes, np.nan)


def _blend(recent: Floats, typical: float, weight: float) -> Floats:
    return np.where(np.isnan(recent), typical, weight * recent + (1 - weight) * typical)


def _periods(forecasts: ForecastArrays) -> Iterator[Ints]:
    order = np.argsort(forecasts.period, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(forecasts.period[order])) + 1)


def _mean(values: Floats, axis: int) -> Floats:
    return _divide(np.nansum(values, axis=axis), np.isfinite(values).sum(axis=axis))


def _divide(top: Floats, bottom: Floats | Ints) -> Floats:
    return np.asarray(np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0))
