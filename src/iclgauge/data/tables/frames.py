"""Sources whose columns already have names and types: data frames and Parquet."""

import hashlib
import io
from typing import Any

import numpy as np
import polars as pl

from iclgauge.data.tables.cells import Cells, trimmed
from iclgauge.data.tables.limits import check_shape
from iclgauge.data.tables.spellings import WRITTEN, spelt_as
from iclgauge.errors import InputError


def from_polars(frame: pl.DataFrame) -> Cells:
    while nested := [column.name for column in frame if column.dtype == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum, pl.Null).cast(pl.String))
    return Cells(trimmed(frame), list(frame.columns))


def read_parquet(raw: bytes, name: str) -> Cells:
    try:
        # A few kilobytes can hold billions of equal cells. The footer gives their number.
        scan = pl.scan_parquet(io.BytesIO(raw))
        check_shape(scan.select(pl.len()).collect().item(), len(scan.collect_schema()), name)
        return from_polars(pl.read_parquet(io.BytesIO(raw)))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise InputError(
            f"{name} is a damaged or unfinished Parquet file. Save it again."
        ) from None


def from_pandas(frame: Any) -> Cells:
    """Convert by way of NumPy, since polars' own conversion needs pyarrow."""
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    columns = [
        (level.name or "time", level.to_series())
        for level in levels
        if level.name not in frame.columns and (level.name is not None or _holds_times(level))
    ]
    columns += frame.items()
    cells = from_polars(pl.DataFrame({str(i): _column(c) for i, (_, c) in enumerate(columns)}))
    cells.header = [
        " ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name, _ in columns
    ]
    return cells


def _holds_times(index: Any) -> bool:
    if index.inferred_type == "string":
        return bool(spelt_as(_column(index.to_series()), WRITTEN).all())
    return bool(index.inferred_type.startswith(("date", "period")))


def _column(column: Any) -> pl.Series:
    if str(column.dtype).startswith("period"):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return pl.Series(column.to_numpy(dtype="datetime64[us]"))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb":
        return pl.Series(column.to_numpy())
    texts = column.astype(str).to_numpy(dtype=object, copy=True)
    texts[column.isna().to_numpy()] = None
    return pl.Series(texts.tolist(), dtype=pl.String)


def digest(cells: Cells) -> str:
    """SHA-256 of a frame's header and values."""
    sha256 = hashlib.sha256(repr(cells.header).encode())
    printable = [
        column.to_physical()
        for column in cells.frame
        if not column.dtype.is_nested() and column.dtype not in (pl.Object, pl.Binary)
    ]
    for chunk in pl.DataFrame(printable).iter_slices(100_000):
        sha256.update(chunk.write_csv(include_header=False).encode())
    return sha256.hexdigest()
