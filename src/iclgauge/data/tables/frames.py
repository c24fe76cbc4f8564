"""Sources whose cells already have types: data frames, Parquet and lists of Python values."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from iclgauge.data.tables import limits
from iclgauge.data.tables.cells import TRIMMED, Cells
from iclgauge.data.tables.grids import find_table
from iclgauge.errors import InputError
from iclgauge.files import sha256_of
from iclgauge.settings.data import ReadSettings

NUMBERS = (int, float, Decimal, np.integer, np.floating)
# pandas counts periods from 1970, in these units.
PERIODS = {"Y-DEC": "y", "A-DEC": "y", "Q-DEC": "q", "M": "mo", "D": "d", "W-SUN": "w"}
PERIODS |= {"h": "h", "H": "h", "min": "m", "T": "m", "s": "s", "S": "s"}


def read_frame(source: Any) -> tuple[str, Cells]:
    """Return the hash and the cells of a polars or pandas frame or series."""
    library = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    if library & {"pandas", "polars"} and hasattr(type(source), "to_frame"):
        source = source.to_frame()
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        cells = from_polars(source.lazy().collect(), "the data frame")
    elif "pandas" in library and hasattr(source, "columns"):
        levels = map(source.index.get_level_values, range(source.index.nlevels))
        index = [(i.name, i.to_series()) for i in levels if i.name not in source.columns]
        names, columns = zip(*index, *source.items(), strict=True)
        header = [" ".join(map(str, n)) if isinstance(n, tuple) else n for n in names]
        cells = from_columns(header, map(_from_pandas, columns))
    else:
        kind = type(source).__name__
        raise InputError(f"Cannot read a table from a {kind}. Give a path or a data frame.")
    sha256 = hashlib.sha256(repr(cells.header).encode())
    flat = [c.to_physical() for c in cells.frame if not c.dtype.is_nested()]
    for chunk in pl.DataFrame(flat).select(pl.exclude(pl.Object, pl.Binary)).iter_slices(100_000):
        sha256.update(chunk.write_csv(include_header=False).encode())
    return sha256.hexdigest(), cells


def _from_pandas(column: Any) -> pl.Series | list[Any]:
    # polars' own conversion needs pyarrow, and refuses a column of mixed types.
    if str(column.dtype).startswith("period"):
        column = column.dt.to_timestamp()
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufbM":
        return pl.Series(column.to_numpy("M8[us]" if column.dtype.kind == "M" else None))
    return list(column.astype(object).where(column.notna(), None))


def read_folder(path: Path) -> tuple[str, Cells]:
    """Return the hash and cells of a Parquet data set. Folders such as shop=7 give columns."""
    parts = sorted(file.relative_to(path) for file in path.rglob("*.parquet") if file.is_file())
    if not (parts := [part for part in parts if not any(p[0] in "._" for p in part.parts)]):
        raise InputError(f"{path} is a folder without Parquet files. Give the path of a file.")
    limits.check_bytes(sum((path / part).stat().st_size for part in parts), path.name)
    keys = {step.partition("=")[0]: pl.String for step in parts[0].parts[:-1] if "=" in step}
    hive = {"hive_partitioning": True, "hive_schema": keys} if keys else {}
    listing = repr([(part.as_posix(), sha256_of(path / part)) for part in parts])
    cells = read_parquet([path / part for part in parts], path.name, **hive)
    for header, column in zip(cells.header or [], cells.frame, strict=True):
        if header in keys:  # A folder's name has no type.
            cells.typed[column.name] = column.cast(pl.Float64, strict=False)
    return hashlib.sha256(listing.encode()).hexdigest(), cells


def read_parquet(source: bytes | list[Path], name: str, **options: Any) -> Cells:
    for raw in [source] if isinstance(source, bytes) else map(Path.read_bytes, source):
        # polars crashes on a very deep schema. In the footer, each nested field starts like this.
        footer = raw[-8 - int.from_bytes(raw[-8:-4], "little") :]
        if len(re.findall(rb"5[\0\2\4]\x18", footer)) > limits.MAX_GROUPS:
            raise InputError(f"{name} has over {limits.MAX_GROUPS} nested fields. Flatten it.")
    try:
        # A few kilobytes can hold billions of equal cells. The footer gives their number.
        scan = pl.scan_parquet(source, glob=False, **options)
        limits.check_shape(scan.select(pl.len()).collect().item(), len(scan.collect_schema()), name)
        return from_polars(scan.collect(), name)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        said = re.split(r"\n|\. ", str(error).rpartition('ErrString("')[2])[0]
        raise InputError(
            f"{name} is damaged or unusual Parquet ({said}). Save it as CSV."
        ) from None


def from_polars(frame: pl.DataFrame, name: str) -> Cells:
    depth = 0
    while nested := [column.name for column in frame if column.dtype == pl.Struct]:
        limits.check_depth(depth := depth + 1, name)
        frame = frame.unnest(nested, separator=".")
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum, pl.Null).cast(pl.String))
    return from_columns(frame.columns, (_without_extension(column, name) for column in frame))


def _without_extension(column: pl.Series, name: str) -> pl.Series:
    if not isinstance(column.dtype, pl.Extension):
        return column
    if column.dtype.ext_name() != "pandas.period":
        return column.ext.storage()
    freq, counts = json.loads(column.dtype.ext_metadata() or "")["freq"], column.ext.storage()
    if freq not in PERIODS:
        raise InputError(
            f"Column {column.name!r} of {name} holds pandas periods of {freq!r}, such as number "
            f"{counts.max()!r}. Save their dates instead, from .dt.to_timestamp()."
        )
    origin = pl.datetime(1969, 12, 22) if freq == "W-SUN" else pl.datetime(1970, 1, 1)
    return pl.select(origin.dt.offset_by(pl.lit(counts.cast(pl.String) + PERIODS[freq])))[:, 0]


def from_columns(header: Iterable[Any], columns: Iterable[pl.Series | Sequence[Any]]) -> Cells:
    """Turn Python values into text, and keep the numbers among them beside it."""
    texts, typed = {}, {}
    for key, values in ((str(n), values) for n, values in enumerate(columns)):
        if not isinstance(values, pl.Series):
            numbers = [
                v if isinstance(v, NUMBERS) and type(v) is not bool else None for v in values
            ]
            typed[key] = pl.Series(numbers, dtype=pl.Float64, strict=False)
            values = pl.Series([_text(value) for value in values], dtype=pl.String)
        texts[key] = values
    names = [None if name is None else str(name) for name in header]
    return Cells(pl.DataFrame(texts).with_columns(TRIMMED), names, typed=typed)


def _text(value: object) -> str | None:
    if isinstance(value, float):
        return None if np.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, bool | list | dict):
        return json.dumps(value, default=str)
    # JSON can hold half of an emoji, which is not valid text.
    return None if value is None else str(value).encode(errors="replace").decode()


def from_grid(rows: list[list[Any]], name: str, settings: ReadSettings) -> Cells:
    """Find the table in rows of Python values."""
    limits.check_shape(len(rows), width := max(map(len, rows), default=0) or 1, name)
    grid = from_columns([], ([r[i] if i < len(r) else None for r in rows] for i in range(width)))
    cells = find_table(replace(grid, lines=np.arange(len(rows)) + 1), name, settings)
    kept = np.asarray(cells.lines, dtype=np.int64) - 1
    return replace(cells, typed={key: own[kept] for key, own in grid.typed.items()})
