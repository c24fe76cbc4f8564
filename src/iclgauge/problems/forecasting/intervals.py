"""Each model's prediction intervals, as its backtest calibrates them and a run keeps them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from iclgauge.arrays import Floats, Ints
from iclgauge.core.parallel import on_cores
from iclgauge.core.protocols import Examples, Predictor
from iclgauge.core.table import Predictions
from iclgauge.data.series.grid import Grid
from iclgauge.problems.forecasting.queries import SeriesQueries
from iclgauge.settings.runs import LEVELS
from iclgauge.stats.prediction_intervals import Calibration, ForecastArrays, replay

_ENDINGS = "endings"


@dataclass(frozen=True, eq=False)
class SeriesForecasts(ForecastArrays):
    """A history that has never moved has no unit of error, so it stays out of the calibration."""

    constant: Floats
    """[forecast, 1]: the one value of such a history, and otherwise NaN."""

    def for_calibration(self, actual: Floats) -> Floats:
        """Blank the actual values of constant histories, which teach the calibration nothing."""
        return np.where(np.isnan(self.constant), actual, np.nan)

    def with_constants(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Make the limits of a constant history reach from its one value to the forecast."""
        moved = np.isnan(self.constant)
        return (
            np.where(moved, low, np.minimum(self.point, self.constant)),
            np.where(moved, high, np.maximum(self.point, self.constant)),
        )


@dataclass(frozen=True)
class Intervals:
    arrays: Mapping[str, NDArray[Any]]

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in self.arrays.items()})

    def calibration(self, model: str, percent: int) -> Calibration:
        names = (field.name for field in fields(Calibration))
        return Calibration(**{name: self.arrays[f"{model}/{percent}/{name}"] for name in names})

    def coverage(self, model: str, percent: int) -> float | None:
        share = float(self.arrays[f"{model}/{percent}/coverage"])
        return None if np.isnan(share) else share

    def known_series(self, grid: Grid) -> Ints:
        """For each series, its place in the run if it ends just as it did there, and else -1."""
        places = {ending.tobytes(): k for k, ending in enumerate(self.arrays[_ENDINGS])}
        return np.array([places.get(e.tobytes(), -1) for e in _endings(grid, grid.bounds[1:])])


class Calibrator:
    """Calibrates each model's intervals on one backtest, once."""

    def __init__(self, grid: Grid, holdout: Examples, validation: Examples | None) -> None:
        self._grid, self._parts = grid, [each for each in (validation, holdout) if each is not None]
        self._queries: list[Any] = [each.queries for each in self._parts]
        self._states: dict[Predictor, dict[int, dict[str, Any]]] = {}

    def intervals(self, models: Mapping[str, Predictor]) -> Intervals:
        arrays = {
            f"{name}/{percent}/{key}": value
            for name, model in models.items()
            for percent, state in self._calibrated(model).items()
            for key, value in state.items()
        }
        grid, queries = self._grid, self._queries[-1]
        ends = grid.bounds[:-1].copy()
        np.maximum.at(ends, grid.series_at(queries.end), queries.end + queries.horizon)
        return Intervals(arrays | {_ENDINGS: _endings(grid, ends)})

    def coverage(self, model: Predictor) -> dict[int, float]:
        """The share of holdout values inside the intervals that earlier periods would give."""
        shares = {percent: state["coverage"] for percent, state in self._calibrated(model).items()}
        return {percent: share for percent, share in shares.items() if not np.isnan(share)}

    @cached_property
    def _histories(self) -> dict[str, Any]:
        return _of_histories(self._grid, self._queries)

    def _calibrated(self, model: Predictor) -> dict[int, dict[str, Any]]:
        if model not in self._states:
            made = [model.predict(each) for each in self._queries]
            forecasts = SeriesForecasts(**_of_predictions(made), **self._histories)
            actual = by_variable(np.concatenate([each.answers for each in self._parts]))
            jobs = ((forecasts, actual, percent, self._parts[-1]) for percent in LEVELS)
            self._states[model] = dict(zip(LEVELS, on_cores(_replayed, jobs), strict=True))
        return self._states[model]


def as_forecasts(
    grid: Grid, queries: Sequence[SeriesQueries], predicted: Sequence[Predictions]
) -> SeriesForecasts:
    """Sets of queries, the earliest first, with each variable of a series as a series."""
    return SeriesForecasts(**_of_predictions(predicted), **_of_histories(grid, queries))


def _of_predictions(predicted: Sequence[Predictions]) -> dict[str, Any]:
    quantiles = [each.quantiles for each in predicted if each.quantiles is not None]
    return {
        "point": by_variable(np.concatenate([each.point for each in predicted])),
        "quantiles": by_variable(np.concatenate(quantiles)) if quantiles else None,
        "levels": predicted[0].levels,
    }


def _of_histories(grid: Grid, queries: Sequence[SeriesQueries]) -> dict[str, Any]:
    ends, variables = np.concatenate([each.end for each in queries]), grid.values.shape[1]
    counts = np.cumsum([each.later.max() + 1 for each in queries])
    period = np.concatenate([n - 1 - each.later for n, each in zip(counts, queries, strict=True)])
    return {
        "scale": grid.naive_errors(ends, queries[0].period).ravel(),
        "series": (grid.series_at(ends - 1)[:, None] * variables + np.arange(variables)).ravel(),
        "period": np.repeat(period, variables),
        "floor": floors(grid, ends).ravel(),
        "constant": grid.constants(ends).reshape(-1, 1),
    }


def floors(grid: Grid, ends: Ints) -> Floats:
    """[end, variable]: 0 where the series has had no negative value so far, and otherwise -inf."""
    starts = grid.bounds[grid.series_at(ends - 1)]
    negatives = (np.flatnonzero(column < 0) for column in grid.values.T)
    seen = [np.searchsorted(own, ends) > np.searchsorted(own, starts) for own in negatives]
    return np.where(np.column_stack(seen), -np.inf, 0.0)


def by_variable(values: Floats) -> Floats:
    """[query, step, variable, ...] as [query and variable, step, ...]."""
    return values.swapaxes(1, 2).reshape(-1, values.shape[1], *values.shape[3:])


def _replayed(
    forecasts: SeriesForecasts, actual: Floats, percent: int, holdout: Examples
) -> dict[str, Any]:
    """The calibration after the last period, and the coverage of the holdout on the way there."""
    rows = slice(-len(holdout.queries) * holdout.answers.shape[2], None)
    state, *limits = replay(forecasts, forecasts.for_calibration(actual), percent)
    low, high = (limit[rows] for limit in forecasts.with_constants(*limits))
    truth = actual[rows]
    # A failed forecast has no limits, and holds nothing.
    judged = ~np.isnan(truth) & (~np.isnan(low) | np.isnan(forecasts.point[rows]))
    share = float(((low <= truth) & (truth <= high))[judged].mean()) if judged.any() else np.nan
    return asdict(state) | {"coverage": share}


def _endings(grid: Grid, ends: Ints) -> NDArray[np.uint8]:
    """[series, 16]: a hash of each series' name and its values up to `ends`."""
    stretches = zip(grid.names.tolist(), grid.bounds[:-1], ends, strict=True)
    hashes = [
        blake2b(name.encode() + grid.values[start:end].tobytes(), digest_size=16).digest()
        for name, start, end in stretches
    ]
    return np.frombuffer(b"".join(hashes), np.uint8).reshape(-1, 16)
