"""Forecasts from the latest values of each series."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from iclgauge.arrays import Floats, Ints, Names
from iclgauge.core.protocols import Predictor
from iclgauge.core.table import Predictions
from iclgauge.data.series.backtest import rolling_origins, some_of
from iclgauge.data.series.calendar import format_times
from iclgauge.data.series.covariates import Records
from iclgauge.data.series.grid import Grid
from iclgauge.data.series.keys import Keys
from iclgauge.data.series.layout import columns_in
from iclgauge.data.series.observations import read_observations, row_times
from iclgauge.data.series.panel import build_panel, check_header, check_variables
from iclgauge.data.tables import Table
from iclgauge.data.tables.numbers import AS_FRACTIONS, DECIMAL_COMMA
from iclgauge.errors import InputError
from iclgauge.problems.forecasting.intervals import Intervals, as_forecasts, by_variable, floors
from iclgauge.problems.forecasting.known import known_ahead, new_categories
from iclgauge.problems.forecasting.queries import SeriesQueries
from iclgauge.records.data import DataSummary, SeriesLayout
from iclgauge.records.prediction import ForecastRow
from iclgauge.settings.data import LayoutSettings
from iclgauge.stats.prediction_intervals import limits, recent_errors

# A series that the run has not seen in this state shows its recent error on so many cutoffs.
_RECENT_CUTOFFS = 3
_NO_ZONE = r"(?i)[ t][0-9]{1,2}:[0-9][0-9:.]*(?: ?[ap]m)?$"


@dataclass(frozen=True, eq=False)
class Latest:
    """Series that were read as a run read its own."""

    grid: Grid
    summary: DataSummary
    """The run's."""
    context: int | None
    variables: list[str]
    """The file's own names for them, where it has any."""
    notes: list[str]
    keys: Keys = field(default_factory=dict)
    ahead: Records | None = None
    """[series that has a value, step]: the known covariates after its end."""
    in_utc: bool = False
    """True if the file's times are in a zone, and too close together to follow its calendar."""
    key_types: dict[str, pl.DataType | None] = field(default_factory=dict)

    @classmethod
    def read(
        cls,
        source: object,
        settings: LayoutSettings,
        summary: DataSummary,
        context: int | None,
        future: Table | None = None,
    ) -> "Latest":
        file, expected = read_observations(source, settings, summary.layout), summary.variables
        if file.variables != expected and sorted(file.variables) == sorted(expected):
            order = [file.variables.index(name) for name in expected]
            file = replace(file, values=file.values[:, order], variables=expected)
        # Columns that the user names stand for the model's variables, whatever their headers.
        if settings.values is None or len(file.variables) != len(expected):
            check_variables(file, expected, "The model")
        check_header(file, summary.layout, settings)
        panel = build_panel([file], [np.zeros(len(file.series), dtype=bool)], summary.step)
        step = panel.calendar.duration
        if step and summary.step and step != summary.step and np.diff(panel.bounds).max() > 1:
            raise InputError(
                f"One step of {file.origin} is {step}, but the run was made on steps of "
                f"{summary.step}. Resample the series, or audit them in a run of their own."
            )
        grid, notes = Grid.of(panel), [*file.notes, *panel.notes]
        lengths = np.diff(grid.bounds)
        if len(empty := grid.names[lengths == 0]):
            notes.append(
                "These series have no value to go on, so their forecasts are blank: "
                f"{some_of(_quoted(empty))}."
            )
        if len(short := grid.names[(lengths > 0) & (lengths < summary.context)]):
            notes.append(
                f"{len(short):,} series have fewer values than the run's context of "
                f"{summary.context}, so their errors may be larger: {some_of(_quoted(short))}."
            )
        has_headers = file.layout is not None and file.layout.shape == "long"
        variables, ahead = file.variables if has_headers else expected, None
        if file.layout and file.layout.known:
            ends = grid.bounds[1:][lengths > 0]
            ahead = known_ahead(panel, grid, ends, summary.horizon, file.layout, future)
            assert grid.covariates is not None
            notes += new_categories(ahead, grid.covariates, file.layout)
        if future is not None:
            notes += [f"{future.name}: {note}" for note in future.notes]
        for table in (source, future):
            if isinstance(table, Table):
                _check_decimal(table, summary)
        in_utc = isinstance(source, Table) and _left_its_zone(source, file.layout)
        if ahead is not None and future is not None and isinstance(source, Table):
            _check_zones(source, future, file.layout)
        types = {}
        if isinstance(source, Table) and file.layout:
            types = {key: source.stored_as(key) for key in columns_in(source, file.layout.series)}
        return cls(grid, summary, context, variables, notes, file.keys, ahead, in_utc, types)

    def queries(self, ends: Ints | None = None, later: Ints | None = None) -> SeriesQueries:
        """Make queries at `ends`, or by default at the end of each series that has a value."""
        run, latest = self.summary, ends is None
        if ends is None:
            ends = self.grid.bounds[1:][np.diff(self.grid.bounds) > 0]
        queries = SeriesQueries.at(
            self.grid,
            ends,
            np.zeros_like(ends) if later is None else later,
            horizon=run.horizon,
            period=run.period,
            window=run.context,
            context=self.context,
            known=run.layout.known if run.layout and not latest else (),
        )
        return replace(queries, ahead=self.ahead) if latest else queries

    def times(self, queries: SeriesQueries) -> Names:
        """[query, step]: the dates or step numbers that are forecast."""
        grid = self.grid
        return format_times(grid.calendar.following(grid.times[queries.end - 1], queries.horizon))

    def blank_rows(self, rows: list[ForecastRow]) -> list[ForecastRow]:
        """For each series with no value, blank rows at the times of the series that ends last."""
        lengths = np.diff(self.grid.bounds)
        ends = self.grid.times[self.grid.bounds[1:][lengths > 0] - 1]
        last = self.grid.names[lengths > 0][ends.argmax()]
        blank: dict[str, Any] = dict.fromkeys(("forecast", "low", "high"))
        blank |= {"model": "none", "fallback": True, "beyond_safe_horizon": True, "quantiles": {}}
        like = [row for row in rows if row.series == last]
        return [
            row.model_copy(update=blank | {"series": name, "keys": self.keys.get(name, {})})
            for name in self.grid.names[lengths == 0].tolist()
            for row in like
        ]

    def non_negative(self, queries: SeriesQueries, made: Predictions) -> tuple[Predictions, int]:
        """Raise forecasts to 0 in series that were never negative, and count those raised."""
        floor = floors(self.grid, queries.end)[:, None]
        quantiles = None if made.quantiles is None else np.maximum(made.quantiles, floor[..., None])
        raised = replace(made, point=np.maximum(made.point, floor), quantiles=quantiles)
        return raised, int((made.point < floor).sum())

    def limits(
        self,
        queries: SeriesQueries,
        predicted: Predictions,
        model: Predictor,
        intervals: Intervals,
        name: str,
        percent: int,
    ) -> list[Floats]:
        """The low and the high ends, shaped like the forecasts."""
        grid, state, variables = self.grid, intervals.calibration(name, percent), queries.shape[2]
        known = intervals.known_series(grid)
        stored = np.r_[state.recent, np.full(variables * (known.max() + 2), np.nan)]
        recent = stored[known[:, None] * variables + np.arange(variables)].ravel()
        room = (np.diff(grid.bounds) - self.summary.context) // queries.horizon
        counts = np.where(known < 0, room.clip(0, _RECENT_CUTOFFS), 0)
        if counts.any():
            past = self.queries(*rolling_origins(grid.bounds[1:], counts, queries.horizon))
            actual = by_variable(grid.values[past.end[:, None] + np.arange(past.horizon)])
            backtest = as_forecasts(grid, [past], [model.predict(past)])
            measured = recent_errors(
                backtest, backtest.for_calibration(actual), percent, len(recent)
            )
            recent = np.where(np.isnan(measured), recent, measured)
        forecasts = as_forecasts(grid, [queries], [predicted])
        ends = forecasts.with_constants(*limits(forecasts, state, recent[forecasts.series]))
        return [end.reshape(len(queries), variables, -1).mT for end in ends]


def _check_decimal(table: Table, run: DataSummary) -> None:
    if AS_FRACTIONS in table.notes and DECIMAL_COMMA in run.notes:
        raise InputError(
            f"The point in numbers such as 1.234 in {table.name} could be a decimal mark, or group "
            "thousands as in the run's file. Give --decimal . or --decimal ,"
        )


def _check_zones(source: Table, future: Table, layout: SeriesLayout | None) -> None:
    """Local times without an offset would be matched to the other file's times in UTC."""
    for zoned, other in ((source, future), (future, source)):
        column = _time_column(other, layout)
        bare = column and other.coded(column).names.str.contains(_NO_ZONE).any()
        if bare and _left_its_zone(zoned, layout):
            raise InputError(
                f"The times of {zoned.name} have an offset from UTC, and those of {other.name} "
                "have none. Give the offset in both, or in neither."
            )


def _time_column(table: Table, layout: SeriesLayout | None) -> str | None:
    column = table.matching(layout.time) if layout and layout.time else None
    return column if column and table.kind(column) == "time" else None


def _left_its_zone(table: Table, layout: SeriesLayout | None) -> bool:
    if layout is None or (column := _time_column(table, layout)) is None:
        return False
    read = row_times(table, layout, np.zeros(table.height, dtype=bool))
    assert read is not None
    return not np.array_equal(table.times(column, local=True), read, equal_nan=True)


def _quoted(names: Names) -> list[str]:
    return [repr(name) for name in names.tolist()]
