"""Columns that a model may read and does not forecast: numbers, or categories as text."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from iclgauge.arrays import Flags, Ints
from iclgauge.data.series.calendar import Moments
from iclgauge.data.tables import Table
from iclgauge.errors import InputError
from iclgauge.records.data import SeriesLayout

Records = NDArray[np.void]
"""A field for each covariate. A missing number is NaN, and a missing category is ""."""
Columns = dict[str, NDArray[Any]]

_LONGEST_CATEGORY = 100


class CovariateRows(NamedTuple):
    """A panel's covariates, with those of the rows whose values are blank."""

    series: Ints
    steps: Ints
    times: Moments
    records: Records
    observed: Flags


def is_categorical(table: Table, column: str, option: str) -> bool:
    kind = table.kind(column)
    if kind in ("time", "empty"):
        raise InputError(
            f"{option}: column {column!r} of {table.name} holds "
            f"{'dates' if kind == 'time' else 'nothing'}. Name a column of numbers or categories."
        )
    return kind == "text" and _truth_values(table, column) is None


def read_covariates(table: Table, names: Sequence[str], layout: SeriesLayout) -> Records:
    columns: Columns = {}
    for name in names:
        if (column := table.matching(name)) is None:
            raise InputError(
                f"{table.name} has no column {name!r}, which is a covariate of the model. Add it."
            )
        if name in layout.categorical:
            labels, codes = table.coded(column)
            if max(map(len, labels), default=0) > _LONGEST_CATEGORY:
                raise InputError(
                    f"Column {name!r} of {table.name} holds texts of over {_LONGEST_CATEGORY} "
                    "characters. Give a covariate as numbers or as short categories."
                )
            columns[name] = np.array([*labels, ""])[codes]
        else:
            flags = _truth_values(table, column) if table.kind(column) == "text" else None
            columns[name] = table.numbers(column) if flags is None else flags
    return as_records(columns)


def _truth_values(table: Table, column: str) -> NDArray[Any] | None:
    """Read true and false as 1 and 0. None if the column holds anything else."""
    labels, codes = table.coded(column)
    words = labels.str.to_lowercase()
    if not words.is_in(["true", "false"]).all():
        return None
    return np.append((words == "true").to_numpy(), np.nan)[codes]


def as_records(columns: Mapping[str, NDArray[Any]]) -> Records:
    """Copy the columns into a structured array, so that it is no view of other data."""
    first = next(iter(columns.values()))
    records = np.empty(first.shape, [(name, each.dtype) for name, each in columns.items()])
    for name, each in columns.items():
        records[name] = each
    return records


def as_columns(records: Records, names: Sequence[str] | None = None) -> Columns:
    return {name: records[name].copy() for name in names or records.dtype.names or ()}


def blank_records(shape: int | tuple[int, ...], like: Records) -> Records:
    records = np.zeros(shape, like.dtype)
    for name in like.dtype.names or ():
        records[name] = np.nan if like.dtype[name].kind == "f" else ""
    return records


def records_of(frame: pl.DataFrame, names: Sequence[str], prefix: str = "") -> Records:
    def column(cells: pl.Series) -> NDArray[Any]:
        text = cells.dtype == pl.String
        return cells.fill_null("").to_numpy().astype(str) if text else cells.to_numpy()

    return as_records({name: column(frame[prefix + name]) for name in names})


def forward_fill(column: NDArray[Any]) -> NDArray[Any]:
    """Fill missing numbers forward along the last axis, and leading ones backward.

    >>> forward_fill(np.array([np.nan, 1, np.nan, 3])).tolist()
    [1.0, 1.0, 1.0, 3.0]
    """
    if column.dtype.kind != "f":
        return column
    present = ~np.isnan(column)
    places = np.where(present, np.arange(column.shape[-1]), present.argmax(-1, keepdims=True))
    filled = np.take_along_axis(column, np.maximum.accumulate(places, axis=-1), -1)
    return np.where(np.isnan(filled), 0.0, filled)


def common_categories(column: NDArray[Any], most: int) -> list[str]:
    """Choose the categories to one-hot encode: the most frequent, less the top one."""
    names, counts = np.unique(column, return_counts=True)
    return [str(name) for name in names[np.argsort(-counts, kind="stable")[1 : most + 1]]]
