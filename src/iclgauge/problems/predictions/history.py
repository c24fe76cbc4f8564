"""MASE's scale and the naive forecasts, from the values before each cutoff."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from iclgauge.arrays import Flags, Floats, Ints, Names
from iclgauge.core.table import Groups
from iclgauge.data.series.grid import Grid
from iclgauge.data.series.observations import Observations, read_observations
from iclgauge.errors import InputError
from iclgauge.problems.predictions.columns import Columns
from iclgauge.problems.predictions.matching import match_history, positions
from iclgauge.problems.predictions.steps import Steps, group_min
from iclgauge.records.data import SeriesLayout
from iclgauge.settings.certify import CertifySettings
from iclgauge.settings.data import LayoutSettings

NAIVE, SEASONAL = "the naive forecast", "the seasonal naive forecast"
_NEARLY_ALL = 0.9


@dataclass(frozen=True, kw_only=True, eq=False)
class Past:
    """The arrays have an entry for each row of the file."""

    naive: dict[str, Floats] = field(default_factory=dict)
    """NaN where the value at the cutoff is not known."""
    scale: Floats | None = None
    period: int | None = None
    series: Groups | None = None
    """With `variable`, set where several of the table's units are variables of one series."""
    variable: Groups | None = None
    hashes: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def past_in_table(steps: Steps, unit: Ints, actual: Floats | None) -> Past:
    """Make the naive forecast from the table's own actual values, if it has nearly all needed."""
    if actual is None or steps.start is None or steps.times is None:
        return Past()
    rows = pl.DataFrame({"unit": unit, "at": steps.start + steps.ahead, "value": actual})
    seen = rows.drop_nans().group_by("unit", "at").min()
    asked = pl.DataFrame({"unit": unit, "at": steps.start})
    naive = asked.join(seen, ["unit", "at"], "left", maintain_order="left")["value"].to_numpy()
    later = steps.start > group_min(steps.start, unit)
    if not later.any() or np.isfinite(naive[later]).mean() < _NEARLY_ALL:
        return Past()
    return Past(naive={NAIVE: naive})


def read_history(
    source: object, settings: CertifySettings, columns: Columns, names: Names, forecasts: bool
) -> Observations | None:
    """Read --history, which may have the table's headers or any layout that an audit reads."""
    if source is None:
        if given := [name for name in ("period", "series", "values") if getattr(settings, name)]:
            raise InputError(f"--{given[0]} describes --history. Give that too, or leave it out.")
        return None
    if not forecasts:
        raise InputError(
            "--history is for forecasts of series. Give --unit, --actual and --predicted with "
            "numbers in the last two, or leave it out."
        )
    shared = settings.model_dump(include={"encoding", "decimal", "date_order", "series", "values"})
    series, values = ",".join(columns.unit) or None, [columns.actual or ""]
    if np.strings.endswith(names, f"/{columns.actual}").any():
        values = []  # An audit's backtest of several variables, one of which has the name y.
    like = SeriesLayout(shape="long", series=series, time=columns.time, values=values)
    return read_observations(source, LayoutSettings(**shared), like)


def past_in_history(
    read: Observations,
    period: int | None,
    columns: Columns,
    steps: Steps,
    units: Groups,
    actual: Floats,
) -> Past:
    """Compute MASE's scale and the naive forecasts from the history before each row's cutoff."""
    grid, series, variable, lengths = match_history(
        read, units, steps.times, actual, named=bool(columns.unit)
    )
    (names, unit), notes = units, list(read.notes)
    first, stop = grid.bounds[series], grid.bounds[series + 1]
    reached = None if steps.times is None else positions(grid, series, steps.times)
    if steps.cutoffs is not None:
        ends = positions(grid, series, steps.cutoffs)
    elif reached is not None:
        ends = reached - steps.ahead if columns.step else group_min(reached, unit) - 1
    else:
        ends = stop
        notes.append(f"With no --time or --cutoff, the forecasts begin where {read.origin} ends.")
    ahead = steps.ahead if reached is None else np.maximum(reached - ends, 1)
    if (early := ends <= first).any():
        raise InputError(
            f"{read.origin} has no value of {str(names[unit[early.argmax()]])!r} before its first "
            "forecast. Give a --history that starts earlier."
        )
    if not 0.5 <= np.median(ahead / steps.ahead) <= 2 and steps.ahead.max() > 1:
        raise InputError(
            f"One step of {read.origin} is {grid.calendar.step}, and the table's steps differ from "
            "that. Give a --history with the steps that were forecast."
        )

    known = np.minimum(ends, stop)
    stops = grid.bounds[1:].copy()
    np.minimum.at(stops, series, known)
    period = period or grid.find_period(stops) or 1
    notes.append(f"MASE's scale is the mean change over {period:,} step{'s' * (period > 1)}.")
    origins, which = np.unique(known, return_inverse=True)
    # A gap within the history is bridged. After its end, a stale value would be an easy rival.
    fresh = (ends <= first + lengths) | ((ends == known) & grid.observed[known - 1])
    if not (columns.step or columns.cutoff):
        fresh &= ends == first + lengths
    several = len(np.unique(series)) < len(names)
    return Past(
        series=Groups(grid.names, series) if several else None,
        variable=Groups(np.array(read.variables), variable) if several else None,
        naive=_naive(grid, first, known, ahead, variable, period, fresh),
        scale=grid.naive_errors(origins, period)[which, variable],
        period=period if period > 1 else None,
        hashes={read.origin: read.sha256},
        notes=notes,
    )


def _naive(
    grid: Grid, first: Ints, ends: Ints, ahead: Ints, variable: Ints, period: int, fresh: Flags
) -> dict[str, Floats]:
    if fresh.mean() < _NEARLY_ALL:
        return {}
    latest = np.maximum.accumulate(np.where(grid.observed, np.arange(len(grid.observed)), 0))
    last = np.where(fresh, grid.values[latest[ends - 1], variable], np.nan)
    if period == 1:
        return {NAIVE: last}
    back = ends - period + (ahead - 1) % period
    while (gap := (back >= first) & ~grid.observed[np.maximum(back, 0)]).any():
        back[gap] -= period
    seasonal = np.where(fresh & (back >= first), grid.values[np.maximum(back, 0), variable], last)
    return {NAIVE: last, SEASONAL: seasonal}
