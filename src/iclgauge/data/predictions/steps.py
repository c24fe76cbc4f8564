"""How many steps ahead each row lies, and which rows a backtest lacks."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from iclgauge.arrays import Floats, Ints
from iclgauge.data.predictions.columns import Columns
from iclgauge.data.series.calendar import (
    DAY,
    Fixed,
    Moments,
    WorkingDays,
    infer_calendar,
    without_clock_changes,
)
from iclgauge.data.tables import Table
from iclgauge.errors import InputError

MAX_STEPS = 2000
MAX_CELLS = 20_000_000


@dataclass(frozen=True)
class Steps:
    ahead: Ints
    """[row], from 1."""
    due: Ints | None
    """[unit, step]: the cutoffs whose step falls within the series. None without cutoffs."""
    notes: list[str]


def read_steps(table: Table, columns: Columns, unit: Ints, horizon: int | None) -> Steps:
    notes = []
    if columns.step:
        leads = table.numbers(columns.step)
        refuse_rows(table, ~(leads >= 1) | (leads % 1 != 0), _not_a_step(columns.step))
    elif columns.time and columns.cutoff:
        leads, start, length = _leads(table, columns.time, columns.cutoff, unit)
        notes.append(f"Steps of {length} were counted from each cutoff, and pooled by series.")
    else:
        leads = np.ones(table.height)
        notes.append("With no --step or cutoff, all rows count as one step.")
        if any(table.kind(column) == "time" for column in table.columns):
            notes.append(
                "To certify each step ahead, give --step COL, or head the forecast's time ds and "
                "its origin cutoff."
            )
    shape = (int(unit.max()) + 1, int(min(leads.max(), horizon or np.inf)))
    if shape[1] > MAX_STEPS or shape[0] * shape[1] > MAX_CELLS:
        raise InputError(
            f"{table.name} has {shape[0]:,} units and steps up to {shape[1]:,}. The limits are "
            f"{MAX_STEPS:,} steps and {MAX_CELLS:,} for their product. Give a lower --horizon."
        )
    ahead = np.minimum(leads, shape[1] + 1).astype(np.int64)
    if not columns.cutoff:
        return Steps(ahead, None, notes)

    cutoffs = table.text(columns.cutoff) if columns.step else start
    rows = pl.DataFrame({"unit": unit, "cutoff": cutoffs, "lead": leads})
    repeated = ~rows.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
    refuse_rows(table, repeated, "an earlier row has the same series, cutoff and step. Keep one.")
    if columns.step:
        reach = pl.lit(shape[1])
    else:
        reach = ((pl.col("cutoff") + pl.col("lead")).max().over("unit") - pl.col("cutoff")).round()
    forecasts = rows.with_columns(reach=reach).unique(["unit", "cutoff"])
    last = np.minimum(forecasts["reach"].to_numpy(), shape[1]).astype(np.int64)
    ending = np.zeros(shape, dtype=np.int64)
    np.add.at(ending, (forecasts["unit"].to_numpy(), last - 1), 1)
    return Steps(ahead, ending[:, ::-1].cumsum(axis=1)[:, ::-1], notes)


def refuse_rows(table: Table, wrong: np.typing.ArrayLike, problem: str) -> None:
    if np.any(wrong):
        raise InputError(f"{table.place(int(np.argmax(wrong)))}: {problem}")


def _not_a_step(column: str) -> str:
    return (
        f"column {column!r} must hold a whole number of steps ahead, from 1. "
        "Add 1 if it counts from 0, or give another --step."
    )


def _leads(table: Table, time: str, cutoff: str, unit: Ints) -> tuple[Floats, Floats, str]:
    """Steps from cutoff to time by the calendar, so that a missing row moves no other."""
    dated = "time" in (table.kind(time), table.kind(cutoff))
    read = table.times if dated else table.numbers
    moments: Moments = np.concatenate([read(time), read(cutoff)])
    blank = np.isnan(moments).reshape(2, -1).any(axis=0)
    refuse_rows(table, blank, f"{time!r} or {cutoff!r} is blank. Fill it in.")
    moments = without_clock_changes(moments)
    times, cutoffs = moments.reshape(2, -1)
    refuse_rows(table, times <= cutoffs, f"{time!r} is not after {cutoff!r}. Keep forecasts only.")

    order = np.lexsort((times, cutoffs, unit))
    follows = (np.diff(unit[order]) == 0) & (cutoffs[order][1:] == cutoffs[order][:-1])
    before = np.where(np.r_[False, follows], np.roll(times[order], 1), cutoffs[order])
    intervals = (times[order] - before)[times[order] > before]
    calendar = infer_calendar(moments, intervals)
    # A backtest can be too short for the usual evidence that weekends are skipped.
    if calendar == Fixed(DAY) and _skips_weekends(moments):
        calendar = WorkingDays(np.busdaycalendar())
    end, start = calendar.count(moments).reshape(2, -1)
    leads = np.round(end - start)
    refuse_rows(
        table,
        (np.abs(end - start - leads) > 1e-6) | (leads < 1),
        f"{time!r} is not a whole number of steps of {calendar.step} after {cutoff!r}. "
        "Add a column of steps ahead, and give it as --step.",
    )
    return leads, start, calendar.step


def _skips_weekends(moments: Moments) -> bool:
    days = np.unique(moments.astype("datetime64[D]"))
    return bool(np.is_busday(days).all() and not np.is_busday(np.arange(days[0], days[-1])).all())
