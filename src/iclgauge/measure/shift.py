"""Whether two sets of forecasts are of different data, and what that does to the error."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from iclgauge.arrays import Flags, Floats, Ints
from iclgauge.core.losses import counted_losses
from iclgauge.core.protocols import Examples, Metric
from iclgauge.core.table import Predictions
from iclgauge.records.base import Interval
from iclgauge.records.diagnosis import Trait
from iclgauge.stats.two_sample import TwoSamples

if TYPE_CHECKING:
    from iclgauge.problems.forecasting.queries import SeriesQueries

MOST_WINDOWS = 5000
_LONGEST_INPUT = 128
_FEWEST_TO_FIT = 20
# The level of a random walk differs between two halves by about 3 of its usual standard errors.
_WANDER = 3.0


@dataclass(frozen=True, eq=False)
class Side:
    """Forecasts of the source, or of the target."""

    examples: Examples
    series: Ints
    """[query]"""
    times: Floats | Ints
    """[query], on a clock that both sides share."""

    @property
    def queries(self) -> SeriesQueries:
        return self.examples.queries  # type: ignore[return-value]

    def take(self, index: Ints) -> Side:
        """Select queries without copying their histories, as `Examples.take` would."""
        table = self.examples.table.take(np.isin(self.examples.query, index))
        examples = Examples(self.queries.view(index), self.examples.answers[index], table)
        return Side(examples, self.series[index], self.times[index])

    def sample(self, count: int = MOST_WINDOWS) -> Ints:
        return np.sort(np.random.default_rng(0).permutation(len(self.series))[:count])


def _pooled(source: Side, target: Side) -> TwoSamples:
    second = np.repeat([False, True], [len(source.series), len(target.series)])
    return TwoSamples(
        second, np.r_[source.series, target.series], np.r_[source.times, target.times]
    )


def compare_data(source: Side, target: Side, variables: list[str]) -> list[Trait]:
    """Test the actual values, with no model. The clearest difference comes first."""
    first, second = _traits(source), _traits(target)
    names = [(name, variable) for name in first for variable in variables]
    features = np.vstack([np.hstack(list(own.values())) for own in (first, second)])
    slack = np.array([_WANDER if name == "level" else 1.0 for name, _ in names])
    found = zip(names, *_pooled(source, target).rank_test(features, slack), strict=True)
    traits = [
        Trait(name=name, variable=variable, larger=larger, p_value=p)
        for (name, variable), larger, p in found
        if np.isfinite(p)
    ]
    return sorted(traits, key=lambda each: (each.p_value, -abs(each.larger - 0.5)))


def _traits(side: Side) -> dict[str, Floats]:
    """Return [query, variable] summaries of the actual values, and of their changes."""
    queries, actual = side.queries, side.examples.answers
    period, horizon = queries.period, queries.horizon
    values = np.concatenate([queries.recent(max(period or 0, 2)), actual], axis=1)
    changes = np.diff(values, axis=1)
    turns = np.sign(changes[:, 1:]) * np.sign(changes[:, :-1])
    steps = {"level": actual, "change": np.abs(changes), "reversal": -turns}
    if period:
        steps["seasonal change"] = np.abs(values[:, period:] - values[:, :-period])
    with np.errstate(invalid="ignore"):
        means = {
            name: np.nansum(own[:, -horizon:], axis=1) / (~np.isnan(own[:, -horizon:])).sum(axis=1)
            for name, own in steps.items()
        }
    # Ranks would make a difference of rounding as clear as a real one.
    return {name: _rounded(own) for name, own in means.items()}


def _rounded(values: Floats) -> Floats:
    """Keep float32's digits, without its limit on size.

    >>> _rounded(np.array([1 + 1e-12, 2.0**900])).tolist() == [1, 2.0**900]
    True
    """
    digits, exponents = np.frexp(values)
    return np.asarray(np.ldexp(digits.astype(np.float32).astype(float), exponents))


class Errors:
    """Both sides' errors, from their [row] losses."""

    def __init__(self, sides: list[Side], losses: list[Floats], metric: Metric) -> None:
        self._sides, self._metric, self._samples = sides, metric, _pooled(*sides)
        means, weights = [], []
        for side, own in zip(sides, losses, strict=True):
            rows = np.bincount(side.examples.query)
            means.append(np.bincount(side.examples.query, own) / rows)
            whole = np.bincount(side.series, rows)[side.series] if metric.by_series else 1
            weights.append(rows / whole)
        self._losses, self._weights = np.concatenate(means), np.concatenate(weights)

    def change(self) -> tuple[float, float, Interval]:
        """Return the source's error, the target's, and their difference."""

        def figures(kept: Flags) -> Floats:
            source, target = self._figure(self._means(kept))
            return np.array([source, target, target - source])

        source, target, change = self._samples.intervals(figures)
        return source.mean, target.mean, change

    def split(self) -> tuple[Interval, Interval, float] | None:
        """Split the change into what the inputs predict and the rest, after Oaxaca and Blinder.

        The source's losses are regressed on how hard each history was to forecast, and that fit
        is read at the target's histories. The last result is the share of those that lie outside
        the source's range.
        """
        first, second = self._sides
        at = np.r_[first.sample(), len(first.series) + second.sample()]
        source, losses, weights = ~self._samples.second[at], self._losses[at], self._weights[at]
        if source.sum() < _FEWEST_TO_FIT:
            return None
        inputs = np.vstack([_difficulty(x.take(x.sample()), self._metric) for x in self._sides])
        low, high = inputs[source].min(axis=0), inputs[source].max(axis=0)
        beyond = (inputs < low * (1 - 1e-6)) | (inputs > high * (1 + 1e-6))
        outside = float(beyond[~source].any(axis=1).mean())
        inputs = (inputs / np.where(high > 0, high, 1))[:, high - low > 1e-6 * high]
        design = np.column_stack([np.ones(len(inputs)), inputs])
        # Hard histories have the noisiest losses. Unweighted, a few would decide the whole fit.
        size = inputs.sum(axis=1)
        root = np.sqrt(weights / (size + (size[source].mean() or 1)))

        def parts(kept: Flags) -> Floats:
            scaled = root * (kept[at] & source)
            slopes = np.linalg.lstsq(design * scaled[:, None], losses * scaled, rcond=1e-6)[0]
            added = np.diff(_side_means(design @ slopes, ~source, weights * kept[at]))[0]
            before, after = self._means(kept)
            return np.diff(self._figure(np.array([before, max(before + added, 0), after])))

        by_inputs, rest = self._samples.intervals(parts)
        return by_inputs, rest, outside

    def _means(self, kept: Flags) -> Floats:
        return _side_means(self._losses, self._samples.second, self._weights * kept)

    def _figure(self, means: Floats) -> Floats:
        return np.sqrt(means) if self._metric.root else means


def _side_means(values: Floats, second: Flags, weights: Floats) -> Floats:
    return np.asarray(np.bincount(second, values * weights) / np.bincount(second, weights))


def _difficulty(side: Side, metric: Metric) -> Floats:
    """Return the [query, rule] losses of naive rules within each history, in `metric`."""
    queries, examples = side.queries, side.examples
    period, table = queries.period, examples.table
    length = min(max(queries.window, 8), _LONGEST_INPUT)
    past = queries.recent(length + (period or 1))
    actual = past[:, -length:]
    # A row for each query, time and variable, with the scales of that query and variable.
    row_of = np.zeros(examples.answers.shape, dtype=np.int64)
    row_of[examples.observed] = np.arange(len(table))
    rows = np.broadcast_to(row_of.max(axis=1, keepdims=True), actual.shape).ravel()
    within = replace(replace(table, groups={}, period=None).take(rows), actual=actual.ravel())
    assert within.scale is not None
    rules = [
        past[:, -length - 1 : -1],
        past[:, :length],
        np.broadcast_to(actual.mean(axis=1, keepdims=True), actual.shape),
        actual + within.scale.reshape(actual.shape),  # The naive error of the whole history.
    ]
    losses = [counted_losses(within, Predictions(rule.ravel()), metric) for rule in rules]
    return np.column_stack([own.reshape(len(actual), -1).mean(axis=1) for own in losses])
