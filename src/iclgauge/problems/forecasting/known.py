"""The future values of the covariates that are known in advance."""

import unicodedata

import numpy as np
import polars as pl

from iclgauge.arrays import Ints
from iclgauge.data.series.calendar import DAY, Moments, format_times
from iclgauge.data.series.covariates import Records, as_columns, read_covariates, records_of
from iclgauge.data.series.grid import Grid
from iclgauge.data.series.layout import columns_in
from iclgauge.data.series.observations import positions_in, row_series, row_times
from iclgauge.data.series.panel import Panel
from iclgauge.data.tables import Table
from iclgauge.data.tables.cells import folded, listed
from iclgauge.errors import InputError
from iclgauge.records.data import SeriesLayout

_KEYS, _OWN = ["series", "time"], "known "


def known_ahead(
    panel: Panel, grid: Grid, ends: Ints, horizon: int, layout: SeriesLayout, future: Table | None
) -> Records:
    """[end, step], from `future` or else from the panel's rows that have no values yet."""
    series, own = grid.series_at(ends - 1), panel.covariates
    assert own is not None
    times = grid.calendar.following(grid.times[ends - 1], horizon)
    blank = ~own.observed
    offers = [_frame(own.series[blank], own.times[blank], own.records[blank], layout)]
    if future is not None:
        offers.append(_read(future, grid, times, layout, dated=panel.dated))
    offered = pl.concat(offers).unique(_KEYS, keep="last")
    wanted = pl.DataFrame({"series": np.repeat(series, horizon), "time": _ticks(times.ravel())})
    found = wanted.join(offered, _KEYS, "left", maintain_order="left").fill_nan(None)
    lacking = found.select(pl.col(_OWN + name).is_null() for name in layout.known).to_numpy()
    if not lacking.any():
        return records_of(found, layout.known, _OWN).reshape(times.shape)
    (row, column), steps = np.argwhere(lacking)[0], format_times(times)
    k, name = row // horizon, str(grid.names[series[row // horizon]])
    if future is None:
        raise InputError(
            f"The model needs the future values of {listed(layout.known)}, such as those of series "
            f"{name!r} from {steps[k, 0]} to {steps[k, -1]}. Give them with --future FILE, or "
            "choose a --model that uses no covariates."
        )
    ticks = offers[-1].filter(series=series[k])["time"].to_numpy()
    span = format_times(np.sort(ticks).astype(times.dtype))
    has = f"its rows there run from {span[0]} to {span[-1]}" if len(span) else "it has no row there"
    raise InputError(
        f"{future.name} has no value of {layout.known[column]!r} for series {name!r} at "
        f"{steps.flat[row]}, and lacks {lacking.sum():,} in all. That series is forecast from "
        f"{steps[k, 0]} to {steps[k, -1]}, and {has}. Give a value for every step."
    )


def new_categories(ahead: Records, history: Records, layout: SeriesLayout) -> list[str]:
    """Notes on categories that no model could learn. Another spelling of an old one is refused."""
    notes = []
    for column in (column for column in layout.known if column in layout.categorical):
        seen = np.unique(history[column])
        spellings = {_letters(name): name for name in seen.tolist()}
        new = np.setdiff1d(ahead[column], np.append(seen, "")).tolist()
        for name in new:
            if old := _letters(name) and spellings.get(_letters(name)):
                raise InputError(
                    f"The future values of {column!r} have {name!r}, where the history has "
                    f"{old!r}. Write them alike or, if they differ, rename one."
                )
        if new:
            notes.append(
                f"The future values of {column!r} have categories that the history lacks, so "
                f"their effect may be missed: {listed(new)}."
            )
    return notes


def _letters(name: str) -> str:
    return folded(unicodedata.normalize("NFKC", name)).rstrip(".")


def _read(
    table: Table, grid: Grid, wanted: Moments, layout: SeriesLayout, *, dated: bool
) -> pl.DataFrame:
    for names in filter(None, (layout.series, layout.time)):
        if not columns_in(table, names):
            raise InputError(
                f"--future {table.name} needs the columns {listed(names.split(','))}, which match "
                f"its rows to the series. It has {listed(table.columns)}."
            )
    records = read_covariates(table, layout.known, layout)
    needed = np.zeros(table.height, dtype=bool)
    keys, codes = row_series(table, layout, needed)
    # A few rows cannot show whether their times are to be read off the local clock.
    step = np.diff(grid.calendar.following(wanted[0, :1], 2)[0])[0]
    local = wanted.dtype.kind == "M" and bool(step.astype(np.int64) >= DAY)
    times = row_times(table, layout, needed, local) if dated else None
    times = positions_in(codes) if times is None else times
    if times.dtype.kind != wanted.dtype.kind:
        raise InputError(
            f"One of --future {table.name} and the series has dates, and the other step numbers. "
            "Give their times alike."
        )
    rows = np.arange(table.height)
    if layout.series:
        numbers = {name: k for k, name in enumerate(grid.names.tolist())}
        series = np.array([*(numbers.get(name, -1) for name in keys), -1])[codes]
    else:
        series, rows = np.divmod(np.arange(len(grid.names) * table.height), table.height)
    used = (series >= 0) & ~np.isnan(times[rows])
    series, rows = series[used], rows[used]
    times = times[rows] if dated else times[rows] + grid.times[grid.bounds[series + 1] - 1]
    frame = _frame(series, times, records[rows], layout)
    if len(twice := rows[frame.select(_KEYS).is_duplicated().to_numpy()]):
        raise InputError(
            f"Another row has the same series and time as {table.place(int(twice[0]))}. Keep one."
        )
    return frame


def _frame(series: Ints, times: Moments, records: Records, layout: SeriesLayout) -> pl.DataFrame:
    columns = {_OWN + name: own for name, own in as_columns(records, layout.known).items()}
    return pl.DataFrame({"series": series.astype(np.int64), "time": _ticks(times), **columns})


def _ticks(times: Moments) -> Moments:
    return times.astype(np.int64) if times.dtype.kind == "M" else times.round(9)
