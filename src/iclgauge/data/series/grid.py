"""Series on a regular grid of times, with NaN wherever a value is missing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from iclgauge.arrays import Flags, Floats, Ints, Names
from iclgauge.core.table import Groups
from iclgauge.data.series.calendar import MONTHS, WEEKDAYS, Calendar, Moments
from iclgauge.data.series.covariates import Records, blank_records
from iclgauge.data.series.limits import check_grid
from iclgauge.data.series.panel import Panel
from iclgauge.data.series.period import infer_period

_PERIOD_SERIES, _PERIOD_LENGTH = 400, 4000


@dataclass(frozen=True, kw_only=True, eq=False)
class Grid:
    """Each series from its first value to its last. A position is an index into these arrays."""

    names: Names
    bounds: Ints
    """Series `k` fills the positions from `bounds[k]` up to `bounds[k + 1]`."""
    values: Floats
    """[position, variable]."""
    times: Moments
    steps: Ints
    rows: Ints
    """The panel's row at each position or, in a gap, the last one before it."""
    ranges: Floats
    """`Panel.ranges`, indexed by the panel's rows."""
    calendar: Calendar
    covariates: Records | None = None
    """[position]."""

    @classmethod
    def of(cls, panel: Panel) -> Self:
        rows, bounds = np.arange(len(panel.series)), panel.bounds
        values, times, steps = panel.values, panel.times, panel.steps
        spans = np.r_[np.where(np.diff(panel.series) == 0, np.diff(steps), 1), 1]
        if spans.max() > 1:
            check_grid(int(spans.sum()), len(rows), values.shape[1])
            places = np.r_[0, np.cumsum(spans)]
            rows, bounds = np.repeat(rows, spans), places[bounds]
            into_gap = np.arange(len(rows)) - places[rows]
            values = np.where(into_gap[:, None] > 0, np.nan, values[rows])
            times, steps = times[rows], steps[rows] + into_gap
            for span in np.unique(spans[spans > 1]).tolist():
                before = places[:-1][spans == span]
                skipped = panel.calendar.following(times[before], span - 1)
                times[before[:, None] + np.arange(1, span)] = skipped
        covariates = None
        if (own := panel.covariates) is not None:
            start, stop = bounds[own.series], bounds[own.series + 1]
            places = start + own.steps - np.r_[steps, 0][start]
            inside = (start <= places) & (places < stop)
            covariates = blank_records(len(rows), own.records)
            covariates[places[inside]] = own.records[inside]
        return cls(
            covariates=covariates,
            names=panel.names,
            bounds=bounds,
            values=values,
            times=times,
            steps=steps,
            rows=rows,
            ranges=panel.ranges,
            calendar=panel.calendar,
        )

    @cached_property
    def observed(self) -> Flags:
        return ~np.isnan(self.values[:, 0])

    def series_at(self, positions: Ints) -> Ints:
        return np.searchsorted(self.bounds, positions, side="right") - 1

    def constants(self, ends: Ints) -> Floats:
        """Return [end, variable] the value of each constant history, and NaN for the rest."""
        first = self.values[self.bounds[self.series_at(ends - 1)]]
        return np.where(self.ranges[self.rows[ends - 1]] > 0, np.nan, first)

    def ids(self, variables: Sequence[str]) -> Names:
        """Return [series, variable] names for a table that has one column of values."""
        if len(variables) == 1:
            return self.names[:, None]
        return np.strings.add(self.names[:, None], [f"/{name}" for name in variables])

    def naive_errors(self, ends: Ints, period: int | None, until: Ints | None = None) -> Floats:
        """Return MASE's [end, variable] scale: the mean absolute seasonal change before `ends`.

        A history that shows no such change gives its change over one step. A constant one gives
        that of the whole series, or of its values before the positions `until`. A series that
        never moves gives its size, or else 1.
        """
        scales = np.zeros((len(ends), self.values.shape[1]))
        series = self.series_at(ends - 1)
        order = np.argsort(series, kind="stable")
        for asked in np.split(order, np.flatnonzero(np.diff(series[order])) + 1):
            start, stop = self.bounds[series[asked[0]] :][:2]
            values, lengths = self.values[start:stop], ends[asked] - start
            found = _mean_changes(values, period or 1, lengths)
            if not found.all():
                whole = np.array([len(values)]) if until is None else until[asked] - start
                others = _mean_changes(values, 1, lengths), _mean_changes(values, 1, whole)
                for other in (*others, np.abs(values[0]), 1.0):
                    found = np.where(found > 0, found, other)
            scales[asked] = found
        return scales

    def find_period(self, stops: Ints) -> int | None:
        """Infer the seasonal period from the values before each series' entry of `stops`."""
        starts = self.bounds[:-1]
        longest = np.argsort(starts - stops, kind="stable")[: 10 * _PERIOD_SERIES]
        sample = longest[:: -(-len(longest) // _PERIOD_SERIES)]
        starts = np.maximum(starts, stops - _PERIOD_LENGTH)
        latest = [self.values[starts[k] : stops[k]] for k in sample]
        return infer_period(latest, self.calendar.season)


def seasons(times: Moments, calendar: Calendar) -> Groups | None:
    """Group times by hour, weekday or month, to suit the calendar. None if it has no season."""
    if times.dtype.kind != "M" or not calendar.season:
        return None
    cycle = np.ptp(calendar.following(times[:1], calendar.season + 1)) / np.timedelta64(1, "D")
    if cycle <= 1:
        names = [f"{hour:02}:00" for hour in range(24)]
        codes = times.astype("datetime64[h]").astype(np.int64) % 24
    elif cycle < 28:
        names, codes = WEEKDAYS, (times.astype("datetime64[D]").astype(np.int64) + 3) % 7
    else:
        names, codes = MONTHS, times.astype("datetime64[M]").astype(np.int64) % 12
    return Groups(np.array(names), codes).take(slice(None))


def _mean_changes(values: Floats, lag: int, lengths: Ints) -> Floats:
    """Average the absolute changes at `lag` in each prefix of `lengths`; 0 if it has none."""
    changes = np.zeros((len(values) + 1, values.shape[1]))
    changes[lag + 1 :] = np.abs(values[lag:] - values[:-lag])
    paired = ~np.isnan(changes)
    paired[: lag + 1] = False
    totals, counts = np.nancumsum(changes, axis=0), np.cumsum(paired, axis=0)
    return np.asarray(totals[lengths] / np.maximum(counts[lengths], 1))
