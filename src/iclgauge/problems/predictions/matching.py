"""Finding each row's series in the history, and making sure that both hold the same data."""

from dataclasses import replace

import numpy as np
import polars as pl

from iclgauge.arrays import Flags, Floats, Ints, Names
from iclgauge.core.table import Groups
from iclgauge.data.series.calendar import Moments, format_times
from iclgauge.data.series.grid import Grid
from iclgauge.data.series.observations import Observations
from iclgauge.data.series.panel import Panel, build_panel
from iclgauge.data.tables.cells import listed
from iclgauge.errors import InputError


def match_history(
    read: Observations, units: Groups, times: Moments | None, actual: Floats, *, named: bool
) -> tuple[Grid, Ints, Ints, Ints]:
    """Match the table's units, which are `named` if it has a column for them.

    Returns:
        The history, continued with the table's actual values. Then, for each row: its series and
        its variable there, and that series' length before it was continued.
    """
    names, unit = units
    if len(read.names) == len(names) == 1 and not (read.named and named):
        names = np.array(read.names)
    elif not named:
        raise InputError(f"{read.origin} has several series. Give --unit COL, to tell them apart.")
    if len(read.variables) > 1 and set(names.tolist()) <= set(read.names):
        read = _one_variable(read, times, names[unit], actual)
    panel = build_panel([read], [np.zeros(len(read.series), dtype=bool)])
    grid = Grid.of(panel)
    ids = grid.ids(read.variables)
    series, variable = (own[unit] for own in _match(ids, names, read.origin))
    lengths = np.diff(grid.bounds)[series]
    if (empty := lengths == 0).any():
        name = str(names[unit[empty.argmax()]])
        raise InputError(f"{read.origin} has no value of {name!r}. Add its past to --history.")
    if times is not None:
        later = times > grid.times[grid.bounds[series + 1] - 1]
        _check_agreement(grid, read.origin, series, variable, times, actual, ~later)
        grid = _extend(panel, grid, series, variable, times, actual, later)
    return grid, series, variable, lengths


def _one_variable(
    read: Observations, times: Moments | None, names: Names, actual: Floats
) -> Observations:
    """Keep the variable that holds the table's actual values."""
    agreement = np.zeros(len(read.variables))
    if times is not None:
        keys = {"time": read.times, "name": np.array(read.names)[read.series]}
        ours = pl.DataFrame({"time": times, "name": names, "actual": actual})
        pairs = ours.join(pl.DataFrame(keys).with_row_index(), list(keys))
        same = np.isclose(read.values[pairs["index"]], pairs.select("actual").to_numpy(), 1e-6, 0)
        agreement = same.sum(axis=0) / max(len(pairs), 1)
    if agreement.max() < 0.5:
        raise InputError(
            f"{read.origin} has the variables {listed(read.variables)}. Name the one that was "
            "forecast with --values."
        )
    best = int(agreement.argmax())
    return replace(read, values=read.values[:, [best]], variables=[read.variables[best]])


def _match(ids: Names, names: Names, origin: str) -> tuple[Ints, Ints]:
    """Find the history's series and variable for each of `names`."""
    index = {name: k for k, name in enumerate(ids.ravel().tolist())}
    if lacking := [name for name in names.tolist() if name not in index]:
        raise InputError(
            f"{origin} has no series {listed(lacking)}. It has {listed(list(index))}. Use the same "
            "names, or give its column of names as --series."
        )
    return np.divmod([index[name] for name in names.tolist()], ids.shape[1])


def positions(grid: Grid, series: Ints, times: Moments) -> Ints:
    """Find the position after each time. Beyond a series' end, count on by the calendar."""
    clock, ticks = np.unique(grid.times, return_inverse=True)
    keys = np.repeat(np.arange(len(grid.names)), np.diff(grid.bounds)) * len(clock) + ticks
    after = np.searchsorted(keys, series * len(clock) + np.searchsorted(clock, times, "right"))
    stop = grid.bounds[series + 1]
    late, last = grid.calendar.count(np.r_[times, grid.times[stop - 1]]).reshape(2, -1)
    beyond = np.floor(np.maximum(late - last, 0) + 0.05) * (after == stop)
    return np.asarray(after + beyond, dtype=np.int64)


def _check_agreement(
    grid: Grid,
    origin: str,
    series: Ints,
    variable: Ints,
    times: Moments,
    actual: Floats,
    kept: Flags,
) -> None:
    """Refuse a history whose times or values mostly differ. A few may have been revised."""
    at = np.clip(positions(grid, series, times) - 1, 0, len(grid.times) - 1)
    theirs = grid.values[at, variable]
    between = kept & (times > grid.times[grid.bounds[series]]) & ~np.isnan(actual)
    off_grid = between & (grid.times[at] != times)
    if 2 * off_grid.sum() > between.sum():
        row = int(off_grid.argmax())
        ours, nearest = format_times(np.r_[times[row], grid.times[at[row]]])
        raise InputError(
            f"The table's times fall between those of {origin}: {ours} follows {nearest}. "
            "Give each step the same date in both."
        )
    both = kept & (grid.times[at] == times) & ~np.isnan(theirs - actual)
    differ = both & ~np.isclose(theirs, actual, rtol=0.01, atol=0)
    if 2 * differ.sum() > both.sum():
        row = int(differ.argmax())
        raise InputError(
            f"{origin} and the table differ in most values that both hold. For "
            f"{str(grid.names[series[row]])!r} at {format_times(times[[row]])[0]} they have "
            f"{theirs[row]:g} and {actual[row]:g}. Give the --history that was forecast."
        )


def _extend(
    panel: Panel,
    grid: Grid,
    series: Ints,
    variable: Ints,
    times: Moments,
    actual: Floats,
    later: Flags,
) -> Grid:
    """Append the table's actual values after each series' end."""
    rows = np.flatnonzero(later & ~np.isnan(actual))
    if not len(rows):
        return grid
    stop = grid.bounds[series[rows] + 1]
    steps = grid.steps[stop - 1] + np.maximum(positions(grid, series[rows], times[rows]) - stop, 1)
    keys = series[rows] * (np.ptp(steps) + 1) + steps - steps.min()
    _, first, place = np.unique(keys, return_index=True, return_inverse=True)
    values = np.full((len(first), grid.values.shape[1]), np.nan)
    np.fmin.at(values, (place, variable[rows]), actual[rows])
    whole = ~np.isnan(values).any(axis=1)
    first = first[whole]
    added = {"series": series[rows][first], "steps": steps[first], "times": times[rows][first]}
    joined = {name: np.r_[getattr(panel, name), own] for name, own in added.items()}
    joined["values"] = np.r_[panel.values, values[whole]]
    order = np.argsort(joined["series"], kind="stable")
    return Grid.of(replace(panel, **{name: own[order] for name, own in joined.items()}))
