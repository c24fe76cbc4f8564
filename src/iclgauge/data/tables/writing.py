"""Output as Parquet, or as CSV that is safe to open in a spreadsheet."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from iclgauge.files import write_atomically

# Text that already has the apostrophe gets another, so that no two texts become one.
FORMULA = r"^'*(?:\s*[=+\-@]|[\t\r])"
NEGATIVE = r"^-(?:[1-9][0-9]{0,10}|(?:0|[1-9][0-9]*)\.[0-9]*[1-9])$"  # Shown as written.


def write_table(path: Path | str, columns: Mapping[str, Sequence[Any] | NDArray[Any]]) -> None:
    """Write the columns atomically: as Parquet if the name ends in .parquet, or else as CSV."""
    path, file = Path(path).expanduser(), io.BytesIO()
    if path.suffix.lower() == ".parquet":
        pl.DataFrame({name: _column(own) for name, own in columns.items()}).write_parquet(file)
    write_atomically(path, file.getvalue() or csv_bytes(columns))


def csv_bytes(columns: Mapping[str, Sequence[Any] | NDArray[Any]]) -> bytes:
    """Encode the columns as UTF-8 CSV. NaN, NaT and None become blank cells.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    names = _escape_formulas(pl.Series(list(columns), dtype=pl.String))
    header = pl.DataFrame([names.to_list()], orient="row").write_csv(include_header=False)
    body = pl.DataFrame({str(i): _for_csv(_column(own)) for i, own in enumerate(columns.values())})
    return (header + body.write_csv(include_header=False)).encode()


def _column(values: Sequence[Any] | NDArray[Any]) -> pl.Series:
    if len(values) and isinstance(values[0], np.datetime64):
        values = np.asarray(values, dtype="datetime64[us]")
    if isinstance(values, np.ndarray) and values.dtype == object:
        values = values.tolist()
    column = pl.Series(values, strict=False)
    return column.fill_nan(None) if column.dtype.is_float() else column


def _for_csv(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Datetime:
        for unit, form in (("1d", "%Y-%m-%d"), ("1s", "%Y-%m-%d %H:%M:%S")):
            if (column == column.dt.truncate(unit)).all() and not column.dtype.time_zone:  # type: ignore[attr-defined]
                return column.dt.to_string(form)
        return column
    return column if column.dtype.is_numeric() else _escape_formulas(column.cast(pl.String))


def _escape_formulas(texts: pl.Series) -> pl.Series:
    runs = texts.str.contains(FORMULA) & ~texts.str.contains(NEGATIVE)
    return ("'" + texts).zip_with(runs.fill_null(False), texts)
