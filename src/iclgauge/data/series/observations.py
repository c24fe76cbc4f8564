"""One table or array as a flat list of observations, whatever its layout."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from iclgauge.arrays import Flags, Floats, Ints
from iclgauge.core.table import Groups
from iclgauge.data.series.calendar import Moments
from iclgauge.data.series.clock import read_times
from iclgauge.data.series.covariates import Records, read_covariates
from iclgauge.data.series.headers import header_times, times_in_rows
from iclgauge.data.series.keys import Keys, named_series
from iclgauge.data.series.layout import columns_in, infer_layout
from iclgauge.data.tables import Table, read_table
from iclgauge.data.tables.cells import listed, lookalike_notes, plain_labels
from iclgauge.data.tables.times import days_apart
from iclgauge.errors import InputError
from iclgauge.records.data import SeriesLayout
from iclgauge.settings.data import LayoutSettings


@dataclass(frozen=True, kw_only=True, eq=False)
class Observations:
    origin: str
    """The file's name, or what stands for it."""
    sha256: str
    names: list[str]
    named: bool
    """Whether the names are the user's own, so that they can match those of another file."""
    series: Ints
    times: Moments
    """Dates, step numbers or, if not `dated`, 1-based positions in the series."""
    dated: bool
    values: Floats
    """[observation, variable], NaN where missing."""
    variables: list[str]
    place: Callable[[int], str]
    """Where an observation stands in the file."""
    rows_read: int
    rows_dropped: int
    layout: SeriesLayout | None = None
    selected: Flags | None = None
    """Observations that `--target-where` picks."""
    choices: tuple[str, ...] = ()
    """All values of its column."""
    notes: tuple[str, ...] = ()
    labels: Mapping[str, Groups] = field(default_factory=dict)
    """The columns of --by."""
    keys: Keys = field(default_factory=dict)
    covariates: Records | None = None

    def without_rows(self) -> "Observations":
        """Keep what describes the file, and release its table, which `place` holds too."""
        none = {name: getattr(self, name)[:0].copy() for name in ("series", "times", "values")}
        return replace(self, **none, place=str, selected=None, labels={}, covariates=None)


def read_observations(
    source: object,
    settings: LayoutSettings,
    like: SeriesLayout | None = None,
    where: tuple[str, list[str]] | None = None,
    by: Sequence[str] = (),
) -> Observations:
    """Read a path, a table, a data frame, an array or a list of arrays."""
    if isinstance(source, np.ndarray | list | tuple):
        read = _from_arrays(source)
        if where is not None and where[0].lower() != "series":
            raise InputError("An array has no columns. Give --target-where as series=1,2.")
        roles = {role: getattr(like or settings, role, None) for role in ("known", "past")}
        if given := [option for option, own in (roles | {"by": by}).items() if own]:
            raise InputError(
                f"An array has no columns, which --{given[0]} needs. Give a table instead."
            )
    else:
        table = source if isinstance(source, Table) else read_table(source, settings)
        by_name = where is None or (where[0].lower() == "series" and where[0] not in table.columns)
        column = None if where is None or by_name else table.find(where[0], "--target-where")
        grouping = {name: table.find(name, "--by") for name in by}
        read, rows = _from_table(table, settings, like, [column, *grouping.values()])
        labels = {}
        for name, found in grouping.items():
            names, codes = table.coded(found)
            labels[name] = Groups(np.array([*names, "(blank)"]), codes[rows] % (len(names) + 1))
        read = replace(read, labels=labels)
        if where is not None and column is not None:
            names, codes = table.coded(column)
            return _select(read, names, codes[rows], where[1])
    if where is None:
        return read
    return _select(read, pl.Series(read.names), read.series, where[1])


def _select(read: Observations, names: pl.Series, codes: Ints, wanted: list[str]) -> Observations:
    """Select the observations whose name is wanted, whatever its letter case."""
    picked = plain_labels(names).is_in(plain_labels(pl.Series(wanted)).to_list())
    notes = read.notes
    if others := sorted(set(names.filter(picked)) - set(wanted)):
        notes = (*notes, f"--target-where ignores letter case, so it takes {listed(others)}.")
    selected = np.append(picked.to_numpy(), False)[codes]
    return replace(read, selected=selected, choices=(*names,), notes=notes)


def _from_table(
    table: Table, settings: LayoutSettings, like: SeriesLayout | None, reserved: list[str | None]
) -> tuple[Observations, Ints]:
    """Return the observations, and the table row of each."""
    layout, notes = infer_layout(table, settings, like, reserved)
    matrix = table.number_matrix(layout.values)
    columns, variables, others = layout.values, ["value"], [*layout.known, *layout.past]
    missing = np.isnan(matrix)
    complete = np.asarray(~(missing.any(axis=1) if layout.shape == "long" else missing.all(axis=1)))
    keys, codes = row_series(table, layout, complete)
    names, times = list(keys), row_times(table, layout, complete)
    kept: Ints | slice
    if layout.shape == "long":
        rows = np.flatnonzero((codes >= 0) & (True if times is None else ~np.isnan(times)))
        kept = rows if len(rows) < table.height else slice(None)  # A slice spares the copies.
        series, values, variables = codes[kept], matrix[kept], columns
        moments = positions_in(series) if times is None else times[kept]
    else:
        # A row whose values are blank may still hold covariates.
        timed = np.ones(table.height, dtype=bool) if times is None else ~np.isnan(times)
        rows, places = np.nonzero(~missing | (timed[:, None] & bool(others)))
        kept, series, steps, values = rows, codes[rows], places, matrix[rows, places][:, None]
        if layout.shape == "wide-rows":
            times = header_times(table, columns, settings)
        elif layout.shape == "wide-columns":
            names, keys, series, steps = columns, {}, places, rows
        else:
            assert times is not None
            times = times_in_rows(layout.shape, times[rows], columns, places)
            steps = np.arange(len(rows))
        moments = steps + 1.0 if times is None else times[steps]
        if layout.shape != "wide-columns" or settings.values is None:
            layout = layout.model_copy(update={"values": []})
    covariates = read_covariates(table, others, layout)[kept] if others else None
    if not complete.any():
        raise InputError(
            f"No row of {table.name} has a number in each of {listed(columns)}. "
            "Choose other columns with --values."
        )
    named = bool(layout.series) or (layout.shape == "wide-columns" and table.has_header)
    read = Observations(
        origin=table.name,
        sha256=table.sha256,
        names=names,
        named=named,
        series=series,
        times=moments,
        dated=times is not None,
        values=values,
        variables=variables,
        place=lambda index: table.place(int(rows[index])),
        rows_read=table.height,
        rows_dropped=int((~complete).sum()),
        layout=layout,
        notes=(*table.notes, *notes),
        keys=keys,
        covariates=covariates,
    )
    return read, rows


def row_series(table: Table, layout: SeriesLayout, needed: Flags) -> tuple[Keys, Ints]:
    """Return the series' keys by name, and each row's series number, or -1 if it has none."""
    if not (columns := columns_in(table, layout.series)):
        if layout.shape == "wide-rows":
            return {name: {} for name in _numbered(table.height)}, np.arange(table.height)
        return {PurePath(table.name).stem: {}}, np.zeros(table.height, dtype=np.int64)
    for column in columns:
        names, codes = table.coded(column)
        _require(table, [column], (codes < 0) & needed, "series name", "--series")
        table.notes.extend(lookalike_notes(names, column))
    return named_series(table, columns)


def row_times(
    table: Table, layout: SeriesLayout, needed: Flags, local: bool | None = None
) -> Moments | None:
    if not (columns := columns_in(table, layout.time)):
        return None
    keys = columns_in(table, layout.series)
    if local is None and keys and table.has_zone(columns[0]):
        # Series in different zones may each be daily, though their times are hours apart.
        local = days_apart(read_times(table, columns, local=True), named_series(table, keys)[1])
    times = read_times(table, columns, local)
    _require(table, columns, np.isnan(times) & needed, "valid time", "--time")
    return times


def _require(table: Table, columns: list[str], lacking: Flags, what: str, option: str) -> None:
    if lacking.any():
        raise InputError(
            f"{table.place(int(lacking.argmax()))} has values but no {what} in column "
            f"{listed(columns)}. Fill it in, remove the row, or choose another column with "
            f"{option}."
        )


def positions_in(series: Ints) -> Floats:
    """Number the rows of each series from 1."""
    counts = pl.DataFrame({"series": series}).select(pl.int_range(pl.len()).over("series"))
    return np.asarray(counts.to_series().to_numpy() + 1.0)


def _numbered(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def _from_arrays(source: NDArray[Any] | Sequence[Any]) -> Observations:
    rule = (
        "Give numbers shaped [time], [series, time] or [series, time, variable], or a list of "
        "arrays shaped [time] or [time, variable]."
    )
    if isinstance(source, np.ndarray) and (source.ndim == 0 or source.dtype.kind not in "fiubO"):
        raise InputError(f"Cannot read series from {source.dtype} of shape {source.shape}. {rule}")
    try:
        several = len(source) > 0 and np.ndim(source[0]) > 0
        arrays: list[Floats] = [
            np.ma.asarray(a, dtype=float).filled(np.nan) for a in (source if several else [source])
        ]
        values = np.concatenate([a[:, None] if a.ndim == 1 else a for a in arrays])
    except (TypeError, ValueError):
        raise InputError(f"The arrays are not numbers, or differ in variables. {rule}") from None
    values[~np.isfinite(values)] = np.nan
    complete = ~np.isnan(values).any(axis=1)
    if values.ndim != 2 or values.size == 0 or not complete.any():
        raise InputError(f"The array is empty, all missing, or has too many axes. {rule}")
    lengths = np.array([len(array) for array in arrays])
    series = np.repeat(np.arange(len(arrays)), lengths)
    width = values.shape[1]
    return Observations(
        origin="the array",
        sha256=hashlib.sha256(lengths.tobytes() + values.tobytes()).hexdigest(),
        names=_numbered(len(arrays)),
        named=False,
        series=series,
        times=positions_in(series),
        dated=False,
        values=values,
        variables=["value"] if width == 1 else [f"variable {n}" for n in _numbered(width)],
        place=lambda index: f"the array, series {series[index] + 1}",
        rows_read=len(values),
        rows_dropped=int((~complete).sum()),
        notes=(f"Read the array as {len(arrays):,} series of up to {lengths.max():,} steps.",),
    )
