"""Observations from all files, pooled, sorted and counted in steps on one clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from iclgauge.arrays import Flags, Floats, Ints, Names
from iclgauge.core.table import Groups
from iclgauge.data.series.calendar import (
    Calendar,
    Moments,
    Numbered,
    format_times,
    infer_calendar,
    without_clock_changes,
)
from iclgauge.data.series.covariates import CovariateRows
from iclgauge.data.series.observations import Observations
from iclgauge.data.series.ordering import by_series_and_time, clock_of
from iclgauge.data.tables.cells import folded, listed
from iclgauge.errors import InputError
from iclgauge.records.data import SeriesLayout
from iclgauge.settings.data import LayoutSettings
from iclgauge.words import counted

OFF_GRID = 0.2
"""Share of a step by which a time may miss the calendar."""
MANY_MISSING = 0.25


@dataclass(frozen=True, kw_only=True, eq=False)
class Panel:
    """Complete observations, one a row, sorted by series and then by time."""

    names: Names
    series: Ints
    steps: Ints
    """On the shared clock if `dated`, else counted back from the series' end, which is -1."""
    times: Moments
    values: Floats
    flagged: Flags
    labels: dict[str, Groups]
    """The columns of --by."""
    calendar: Calendar
    dated: bool
    notes: list[str]
    covariates: CovariateRows | None = None

    def without(self, dropped: Flags) -> "Panel":
        """Drop the series that are marked."""
        numbers, rows, covariates = np.cumsum(~dropped) - 1, ~dropped[self.series], self.covariates
        if covariates is not None:
            own = CovariateRows._make(each[~dropped[covariates.series]] for each in covariates)
            covariates = own._replace(series=numbers[own.series])
        return replace(
            self,
            **{name: getattr(self, name)[rows] for name in ("steps", "times", "values", "flagged")},
            names=self.names[~dropped],
            series=numbers[self.series[rows]],
            labels={name: each.take(rows) for name, each in self.labels.items()},
            covariates=covariates,
        )

    @cached_property
    def bounds(self) -> Ints:
        """Series `k` fills the rows from `bounds[k]` up to `bounds[k + 1]`."""
        return np.searchsorted(self.series, np.arange(len(self.names) + 1))

    @cached_property
    def ranges(self) -> Floats:
        """[row, variable]: the series' highest value up to that row, less its lowest."""
        series = np.split(self.values, self.bounds[1:-1])
        return np.concatenate([np.maximum.accumulate(s) - np.minimum.accumulate(s) for s in series])

    @cached_property
    def breaks(self) -> Flags:
        """Rows that begin a series or follow a gap."""
        return np.append(True, (np.diff(self.series) != 0) | (np.diff(self.steps) != 1))


def build_panel(
    files: Sequence[Observations], flags: Sequence[Flags], step: str | None = None
) -> Panel:
    """Pool the files. `flags` marks the target's observations in each, as `Panel.flagged`."""
    _check_alike(files)
    notes: list[str] = []
    names, series, times = _pool_series(files, notes)
    clock, ticks = clock_of(times)
    clock = without_clock_changes(clock)
    order = by_series_and_time(series, ticks)
    sizes = np.bincount(series)
    series, ticks = np.repeat(np.arange(len(sizes)), sizes), ticks[order]
    times = clock[ticks]
    starts = np.cumsum([0, *(len(file.series) for file in files)])

    def place(row: int) -> str:
        file = int(np.searchsorted(starts, order[row], side="right")) - 1
        return files[file].place(int(order[row] - starts[file]))

    same = series[1:] == series[:-1]
    if len(repeats := np.flatnonzero(same & (times[1:] == times[:-1]))):
        row = int(repeats[0])
        what = f"the time {format_times(times[row : row + 1])[0]}" if files[0].dated else "a row"
        first, second = sorted((row, row + 1), key=order.__getitem__)
        raise InputError(
            f"Series {str(names[series[row]])!r} has {what} twice: at {place(first)} and at "
            f"{place(second)}. Keep one, or name the column that tells them apart with --series "
            "(if it takes two columns, put a comma between them)."
            + _clock_change_hint(times[row], len(repeats), len(times))
        )
    dated = files[0].dated
    calendar = infer_calendar(clock, np.diff(times)[same], step) if dated else Numbered()
    counts = calendar.count(clock)[ticks]
    jumps = np.flatnonzero(same & (np.diff(counts) != 1))
    moves = counts[jumps + 1] - counts[jumps]
    # Round each move, not each count, so that a clock that drifts leaves no false gaps.
    whole = np.rint(moves)
    if len(uneven := jumps[(np.abs(moves - whole) > OFF_GRID) | (whole < 1)]):
        row = int(uneven[0])
        before, after = format_times(times[row : row + 2])
        raise InputError(
            f"Most times are {calendar.step} apart, but series {str(names[series[row]])!r} goes "
            f"from {before} to {after} at {place(row + 1)}. Resample the series to one regular "
            "step, or give a column of step numbers with --time."
        )
    steps = _number_steps(counts, same, jumps, whole)
    values = _concatenate([file.values for file in files])[order]
    flagged = np.concatenate(flags)[order]
    keep = np.asarray(~np.isnan(values).any(axis=1))
    if not dated:
        last = np.zeros(len(names), dtype=np.int64)
        np.maximum.at(last, series[keep], steps[keep])
        steps = steps - 1 - last[series]
    covariates = None
    if records := [file.covariates for file in files if file.covariates is not None]:
        covariates = CovariateRows(series, steps, times, _concatenate(records)[order], keep)
    if not keep.all():
        if dated and len(cut := series[np.r_[~same, True] & ~keep]):
            notes.append(
                f"{len(cut):,} series end in blanks, so their forecasts start after their last "
                f"value: {listed(names[cut].tolist())}."
            )
        series, steps, times = series[keep], steps[keep], times[keep]
        values, flagged = values[keep], flagged[keep]
        order = order[keep]
    if dated:
        notes.append(f"One step is {calendar.step}.")
    gaps = np.flatnonzero((series[1:] == series[:-1]) & (np.diff(steps) != 1))
    holes = steps[gaps + 1] - steps[gaps] - 1
    if len(gaps):
        notes.append(
            f"Missing values or skipped times leave {counted(len(gaps), 'gap')} "
            f"({counted(holes.sum(), 'step')}) in {len(np.unique(series[gaps])):,} series. "
            "Nothing is scored or trained on there, and a model that needs every value gets a "
            "straight line across each gap."
        )
    if holes.sum() > MANY_MISSING * len(steps):
        notes.append(
            "With so many steps missing, the results speak only of the observed ones. If an "
            "absent row means zero, add it. If the rows simply follow one another, as in opening "
            "hours, give a column of step numbers with --time."
        )
    return Panel(
        names=names,
        series=series,
        steps=steps,
        times=times,
        values=values,
        flagged=flagged,
        labels={name: _labels(files, name).take(order) for name in files[-1].labels},
        calendar=calendar,
        dated=dated,
        notes=notes,
        covariates=covariates,
    )


def _labels(files: Sequence[Observations], column: str) -> Groups:
    own = [
        file.labels.get(column) or Groups(np.array([""]), np.zeros_like(file.series))
        for file in files
    ]
    names = np.unique(np.concatenate([each.names for each in own]))
    codes = [np.searchsorted(names, each.names)[each.codes] for each in own]
    return Groups(names, np.concatenate(codes))


def _concatenate(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Concatenate the parts, without a copy if only one has any rows."""
    filled = [part for part in parts if len(part)]
    return filled[0] if len(filled) == 1 else np.concatenate(parts)


def _number_steps(counts: Floats, same: Flags, jumps: Ints, lengths: Floats) -> Ints:
    """Number the rows' steps: each adds 1, or the gap's length after a row in `jumps`."""
    first = np.flatnonzero(np.r_[True, ~same])
    steps = np.ones(len(counts), dtype=np.int64)
    steps[jumps + 1] = lengths
    np.cumsum(steps, out=steps)
    begins = np.rint(counts[first] - counts.min()).astype(np.int64)
    steps += np.repeat(begins - steps[first], np.diff(first, append=len(counts)))
    return steps


def _clock_change_hint(time: np.generic, repeats: int, rows: int) -> str:
    if not isinstance(time, np.datetime64) or repeats > 0.01 * rows:
        return ""
    hour = (time - time.astype("datetime64[D]")) / np.timedelta64(1, "h")
    return " If the clocks went back, give times in UTC or with offsets." if 1 <= hour < 4 else ""


def _check_alike(files: Sequence[Observations]) -> None:
    def clock(file: Observations) -> str:
        return (
            "dates"
            if file.times.dtype.kind == "M"
            else "step numbers"
            if file.dated
            else "no times"
        )

    first = files[0]
    for file in files[1:]:
        if clock(file) != clock(first):
            raise InputError(
                f"{first.origin} has {clock(first)}, but {file.origin} has {clock(file)}. "
                "Give all files the same kind of time column."
            )
        check_variables(file, first.variables, first.origin)


def check_variables(file: Observations, expected: list[str], owner: str) -> None:
    """Refuse variables that differ in number or, where several have headers, in name."""
    by_name = len(expected) > 1 and file.layout is not None and expected[0] != "variable 1"
    if len(file.variables) != len(expected) or (by_name and file.variables != expected):
        raise InputError(
            f"{owner} has the variables {listed(expected)}, but {file.origin} has "
            f"{listed(file.variables)}. Rename the columns, or choose them with --values."
        )


def check_header(file: Observations, run: SeriesLayout | None, given: LayoutSettings) -> None:
    """Refuse a file that lacks the column that the run forecast, unless --values names one."""
    if not (run and file.layout and run.shape == "long" and len(run.values) == 1) or given.values:
        return
    wide = file.layout.shape == "wide-columns" and not given.layout
    found = file.names if wide else file.layout.values * (file.layout.shape == "long")
    headers = [folded(name) for name in (*run.values, *found)]
    # A table without a header has positions for names.
    if found and headers[0] not in headers[1:] and not any(map(str.isdigit, headers[:2])):
        raise InputError(
            f"The run forecast {run.values[0]!r}, but {file.origin} has {listed(found)} and no "
            f"such column. To forecast another column with its model, give --values {found[0]}"
            + (", or --layout wide-columns for one series a column." if wide else ".")
        )


def _pool_series(files: Sequence[Observations], notes: list[str]) -> tuple[Names, Ints, Moments]:
    """Return sorted names, and each row's series and time. Equal names continue a series."""
    index: dict[str, int] = {}
    series = np.empty(0, dtype=np.int64)
    times = files[0].times[:0]
    for number, file in enumerate(files):
        names, own_times = file.names, file.times
        if shared := [name for name in names if name in index]:
            known = np.array([index.get(name, -1) for name in names])[file.series]
            overlaps = _overlaps(files[:number], series, times, file, known)
            if not file.named or (overlaps and file.dated):
                names = [f"{name} (input {number + 1})" for name in names]
                if file.named:
                    notes.append(
                        f"{file.origin} has other values under the same names and times, so its "
                        "series count as different ones."
                    )
            else:
                notes.append(
                    f"{file.origin} continues {len(shared):,} series of the same name. "
                    "Rename them if they are different series."
                )
                if not file.dated:
                    ends = np.zeros(len(index) + 1)
                    np.maximum.at(ends, series, times)
                    own_times = own_times + ends[known]
        codes = np.array([index.setdefault(name, len(index)) for name in names])
        series, times = _concatenate([series, codes[file.series]]), _concatenate([times, own_times])
    ordered, ranks = np.unique(list(index), return_inverse=True)
    return ordered, ranks[series], times


def _overlaps(
    earlier: Sequence[Observations], series: Ints, times: Moments, file: Observations, known: Ints
) -> bool:
    """True if `file` shares times with earlier series of the same name. Refuses a near copy."""
    ours = pl.DataFrame({"series": series, "time": times}).with_row_index("old")
    theirs = pl.DataFrame({"series": known, "time": file.times}).with_row_index("new")
    pairs = ours.unique(["series", "time"]).join(theirs, on=["series", "time"]).sort("new")
    if pairs.is_empty():
        return False
    old, new = pairs["old"].to_numpy(), pairs["new"].to_numpy()
    before, now = np.concatenate([other.values for other in earlier])[old], file.values[new]
    equal = np.isclose(before, now, rtol=1e-9, atol=0, equal_nan=True).all(axis=1)
    # Unrelated counts agree often too, but only as often as values taken at different times.
    chance = np.mean((before == np.random.default_rng(0).permutation(now)).all(axis=1))
    if equal.all() or (len(equal) >= 20 and equal.mean() > 0.8 + 0.2 * chance):
        first = int(new[equal.argmax()])
        raise InputError(
            f"{file.place(first)} repeats a value of series {file.names[file.series[first]]!r} "
            f"from an earlier input, as do {equal.sum() - 1:,} more. "
            "Remove the overlap, or give one file and --target-after or --target-where."
        )
    return True
