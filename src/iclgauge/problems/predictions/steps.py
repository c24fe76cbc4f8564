"""When each row was forecast, and how many steps ahead it lies."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from iclgauge.arrays import Floats, Ints
from iclgauge.data.series.calendar import (
    DAY,
    Calendar,
    Fixed,
    Moments,
    WorkingDays,
    infer_calendar,
    without_clock_changes,
)
from iclgauge.data.series.observations import Observations
from iclgauge.data.tables import Table
from iclgauge.data.tables.cells import listed
from iclgauge.data.tables.times import days_apart
from iclgauge.errors import InputError
from iclgauge.problems.predictions.columns import Columns, repeats
from iclgauge.words import counted

MAX_STEPS = 2000
MAX_CELLS = 20_000_000
_SLACK = 0.05
"""The share of a step by which a time may miss the calendar: an hour in a day, and a little."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Steps:
    """Every array has an entry for each row of the file."""

    ahead: Ints
    """From 1."""
    start: Ints | None = None
    """The last step that the forecast had seen, on a clock that all series share."""
    forecast: Ints | None = None
    """A number for each series and cutoff, where the table has a column of cutoffs."""
    times: Moments | None = None
    cutoffs: Moments | None = None
    calendar: Calendar | None = None
    notes: list[str]


def read_clock(
    table: Table, columns: Columns, history: Observations | None
) -> tuple[Moments | None, Moments | None, Observations | None]:
    """Return the times, the cutoffs and the history, all on one clock."""
    # Beside a column of steps, a cutoff may be a mere name, such as a fold's.
    named = columns.step and columns.cutoff and table.kind(columns.cutoff) == "text"
    names = [name for name in (columns.time, None if named else columns.cutoff) if name]
    if not names:
        return None, None, history
    dated = any(table.kind(name) != "number" for name in names)
    if history and dated != (history.times.dtype.kind == "M"):
        has, lacks = ("the table", history.origin) if dated else (history.origin, "the table")
        raise InputError(f"--history: {has} has dates, but {lacks} has none. Give both dates.")
    local = dated and (
        days_apart(history.times, history.series)
        if history
        else days_apart(table.times(names[0], local=True))
    )
    read = [table.times(name, local=local) if dated else table.numbers(name) for name in names]
    for name, own in zip(names, read, strict=True):
        refuse_rows(table, np.isnan(own), f"{name!r} is blank. Fill it in.")
    joined = without_clock_changes(np.concatenate([*read, history.times] if history else read))
    *read, past = np.split(joined, table.height * np.arange(1, len(names) + 1))
    found: dict[str | None, Moments] = dict(zip(names, read, strict=True))
    history = replace(history, times=past) if history else None
    return found.get(columns.time), found.get(columns.cutoff), history


def read_steps(
    table: Table,
    columns: Columns,
    unit: Ints,
    times: Moments | None,
    cutoffs: Moments | None,
    horizon: int | None,
) -> Steps:
    forecast, start, calendar, notes = None, None, None, []
    if columns.cutoff:
        codes = table.coded(columns.cutoff).codes if cutoffs is None else _ranks(cutoffs)
        forecast = _ranks(unit * (codes.max() + 2) + codes)
    if times is not None and not (columns.cutoff and not columns.step):
        calendar = _calendar(times, _intervals(times, unit))

    if columns.step:
        leads = table.numbers(columns.step)
        refuse_rows(
            table,
            ~(leads >= 1) | (leads % 1 != 0),
            f"column {columns.step!r} must hold a whole number of steps ahead, from 1. "
            "Add 1 if it counts from 0, or give another --step.",
        )
        if times is not None and calendar is not None:
            start = _whole(calendar.count(times) - np.minimum(leads, MAX_CELLS))
            start = start if forecast is None else group_min(start, forecast)
        elif cutoffs is not None:
            start = _ranks(cutoffs)
            notes.append(
                "With no --time, the cutoffs are taken to lie one step apart, so that neighbouring "
                "forecasts overlap."
            )
    elif times is not None and cutoffs is not None and forecast is not None:
        late = f"{columns.time!r} is not after {columns.cutoff!r}. Keep forecasts only."
        refuse_rows(table, times <= cutoffs, late)
        leads, start, calendar = _count_steps(table, times, cutoffs, unit, forecast, notes)
    else:
        leads = np.ones(table.height)
        if any(table.kind(column) == "time" for column in table.columns):
            notes.append(
                "All rows count as one step. To certify each step ahead, give --step COL, or "
                "--time COL and --cutoff COL."
            )

    count, longest = int((unit if forecast is None else forecast).max()) + 1, leads.max()
    longest = int(min(longest, horizon or longest))
    if longest > MAX_STEPS or count * longest > MAX_CELLS:
        raise InputError(
            f"{table.name} has {counted(count, 'forecast')} and steps up to {longest:,}. The "
            f"limits are {MAX_STEPS:,} steps and {MAX_CELLS:,} for their product. "
            "Give a lower --horizon."
        )
    if forecast is not None:
        _refuse_repeats(table, columns, forecast, leads)
    return Steps(
        ahead=np.minimum(leads, MAX_CELLS).astype(np.int64),
        start=start,
        forecast=forecast,
        times=times,
        cutoffs=cutoffs,
        calendar=calendar,
        notes=notes,
    )


def refuse_rows(table: Table, wrong: np.typing.ArrayLike, problem: str) -> None:
    if np.any(wrong):
        raise InputError(f"{table.place(int(np.argmax(wrong)))}: {problem}")


def _count_steps(
    table: Table, times: Moments, cutoffs: Moments, unit: Ints, forecast: Ints, notes: list[str]
) -> tuple[Floats, Ints, Calendar]:
    """Count steps from cutoff to time by the calendar, so that a missing row shifts no other."""
    intervals, spans = _intervals(times, forecast), times - cutoffs
    if not len(intervals):
        between = _intervals(times, unit)
        one_step = len(between) and spans.max() <= between.min()
        intervals = spans.max(keepdims=True) if one_step else spans
    # A table that keeps a few steps, such as 1, 7 and 28, shows its calendar only from the cutoff.
    for evidence in (intervals, np.r_[intervals, np.unique(spans)[:1].repeat(len(intervals))]):
        calendar = _calendar(times, evidence)
        end, cut = calendar.count(np.r_[times, cutoffs]).reshape(2, -1)
        offset = end - group_min(end, forecast)
        if not (uneven := np.abs(offset - np.round(offset)) > _SLACK).any():
            break
    refuse_rows(
        table,
        uneven,
        f"the times of one forecast are not whole steps of {calendar.step} apart. "
        "Add a column of steps ahead, and give it as --step.",
    )
    # A cutoff may lie between two observations, even within the month or day of the second.
    leads = np.ceil(end - offset - cut - _SLACK) + np.round(offset)
    leads += group_min(leads, _ranks(cutoffs)) < 1
    start = group_min(_whole(end - end.min() - leads), forecast)
    notes.append(f"Steps of {calendar.step} were counted from each cutoff.")

    if times.dtype.kind == "M":
        open_start, open_end = _ranks(np.r_[start, start + leads]).reshape(2, -1)
        open_leads = open_end - open_start
        if open_leads.max() < leads.max():
            notes.append("A date for which no series has a row is not counted as a step.")
            return open_leads.astype(float), open_start, calendar
    return leads, start, calendar


def _calendar(times: Moments, intervals: Moments) -> Calendar:
    calendar = infer_calendar(times, intervals)
    if calendar != Fixed(DAY) and not isinstance(calendar, WorkingDays):
        return calendar
    # A backtest has too few dates to tell a holiday from a day between two forecasts.
    days = np.unique(times.astype("datetime64[D]"))
    closed = np.is_busday(days).all() and not np.is_busday(np.arange(days[0], days[-1])).all()
    return WorkingDays(np.busdaycalendar()) if closed else Fixed(DAY)


def _refuse_repeats(table: Table, columns: Columns, forecast: Ints, leads: Floats) -> None:
    rows = pl.DataFrame({"forecast": forecast, "lead": leads})
    first = rows.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
    if first.all():
        return
    keys = [*columns.unit, columns.cutoff, columns.step or columns.time]
    others = [name for name in columns.unused(table) if table.is_flat(name)]
    others = [name for name in others if 2 * len(table.coded(name).names) <= table.height]
    more: list[str] = []
    for name in sorted(others, key=lambda name: repeats(table, [*keys, name])):
        if repeats(table, [*keys, *more, name]) < repeats(table, [*keys, *more]):
            more.append(name)
    way_out = "Keep one or, if they are different series, give --unit a column that says so."
    if more and not repeats(table, [*keys, *more]):
        unit = ",".join(sorted([*columns.unit, *more], key=table.columns.index))
        way_out = (
            f"They differ in {listed(more)}. If that tells series apart, give --unit {unit}. "
            "If it tells models apart, give each model a column."
        )
    refuse_rows(table, ~first, f"an earlier row has the same series, cutoff and step. {way_out}")


def _intervals(times: Moments, group: Ints) -> Moments:
    """Return the distances between neighbouring times within each group."""
    order = np.lexsort((times, group))
    ordered = times[order]
    rising = (np.diff(group[order]) == 0) & (ordered[1:] > ordered[:-1])
    return np.asarray(np.diff(ordered)[rising])


def group_min(values: Moments, group: Ints) -> Moments:
    """Give each row the group_min value in its group."""
    lowest = np.full(int(group.max()) + 1, values.max())
    np.minimum.at(lowest, group, values)
    return lowest[group]


def _ranks(values: Moments) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def _whole(counts: Floats) -> Ints:
    """Round to whole steps. Series may lie half a step apart, which `round` sends both ways."""
    return np.asarray(np.floor(counts + 0.25), dtype=np.int64)
