"""What each row belongs to, and what a certificate assumes of those units."""

from pathlib import PurePath

import numpy as np
import polars as pl

from iclgauge.core.table import Groups
from iclgauge.data.tables import Table
from iclgauge.data.tables.cells import lookalike_notes
from iclgauge.problems.predictions.columns import Columns, possible_unit
from iclgauge.problems.predictions.steps import refuse_rows
from iclgauge.problems.predictions.values import Values
from iclgauge.settings.certify import CertifySettings


def read_units(file: Table, columns: Columns, values: Values) -> tuple[Groups, str]:
    """Return each row's unit, and the word for one."""
    for column in columns.unit:
        names, codes = file.coded(column)
        refuse_rows(file, codes < 0, f"column {column!r} names no unit. Fill it in.")
        file.notes.extend(lookalike_notes(names, column))
    if columns.unit:
        units, *parts = (categories(file, column) for column in columns.unit)
        for part in parts:
            keys, codes = np.unique(units.codes * len(part.names) + part.codes, return_inverse=True)
            outer, inner = np.divmod(keys, len(part.names))
            units = Groups(units.names[outer] + "/" + part.names[inner], codes)
        return units, "series" if columns.step or columns.time else "unit"
    one_row_a_time = columns.time and len(file.coded(columns.time).names) == file.height
    if columns.cutoff or (one_row_a_time and values.actual is not None):
        name = np.array([PurePath(file.name).stem])
        return Groups(name, np.zeros(file.height, dtype=np.int64)), "series"
    order = np.lexsort(values.columns)
    return Groups((order + 1).astype(np.str_), np.argsort(order)), "row"


def find_assumption(
    file: Table, columns: Columns, noun: str, settings: CertifySettings
) -> tuple[str | None, list[str]]:
    """Return what a certificate on these units assumes, and notes on it."""
    if noun != "row":
        dated = noun == "series" or any(file.kind(column) == "time" for column in file.columns)
        return "the series are independent of each other" if dated else None, []
    assumption, notes = "the rows are independent of each other", []
    if shared := possible_unit(file, columns):
        assumption += f", even those with the same {shared!r}"
        notes.append(
            f"{shared!r} has only {len(file.coded(shared).names):,} different values in "
            f"{file.height:,} rows. If rows that share one are alike, give it as --unit."
        )
    elif not settings.independent_rows:
        notes.append(
            "No column names the units. Give --unit COL or, if each row is an independent draw, "
            "--independent-rows."
        )
    return None if settings.independent_rows else assumption, notes


def categories(file: Table, column: str) -> Groups:
    """Group rows by the column's values, with numbers in their numerical order."""
    names, codes = file.coded(column)
    numbers = names.cast(pl.Float64, strict=False)
    order = np.arange(len(names)) if numbers.has_nulls() else np.argsort(numbers, kind="stable")
    places = np.r_[np.argsort(order), len(names)]
    return Groups(np.array([*names.gather(order), "(blank)"]), places[codes]).take(slice(None))
