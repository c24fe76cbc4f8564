"""From a path or a data frame to a table. A file's format goes by its content."""

import gzip
import hashlib
import io
import os
import re
import zlib
from difflib import get_close_matches
from pathlib import Path

import polars as pl

from iclgauge.data.tables import limits
from iclgauge.data.tables.cells import Cells
from iclgauge.data.tables.delimited import read_delimited
from iclgauge.data.tables.encodings import to_utf8
from iclgauge.data.tables.frames import digest, from_pandas, from_polars, read_parquet
from iclgauge.data.tables.json_tables import read_json
from iclgauge.data.tables.table import Table
from iclgauge.data.tables.workbooks import read_workbook
from iclgauge.errors import InputError
from iclgauge.settings.data import ReadSettings

DETECT_ALL = ReadSettings()


def read_table(source: object, settings: ReadSettings = DETECT_ALL) -> Table:
    """Read a CSV, TSV, JSON Lines, JSON, Parquet or xlsx file, or a polars or pandas frame.

    >>> table = read_table(pl.DataFrame({"Shop": ["007", "012"], "Sales": ["1.234,5", "NA"]}))
    >>> table.text("Shop").to_list(), table.numbers(table.find("sales", "--values")).tolist()
    (['007', '012'], [1234.5, nan])
    """
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's own raises on ~nobody)
        raw = _read_bytes(path)
        name, sha256 = path.name, hashlib.sha256(raw).hexdigest()
        cells = _parse(raw, path, settings)
    else:
        cells = _from_frame(source)
        name, sha256 = "the data frame", digest(cells)
    if cells.frame.is_empty():
        raise InputError(
            f"There are no rows of data in {name}. Add some or, if its only row is data and not "
            "a header, give --header-line 0."
        )
    return Table(name, sha256, cells, settings)


def _from_frame(source: object) -> Cells:
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    library = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    if library & {"pandas", "polars"} and hasattr(type(source), "to_frame"):
        source = source.to_frame()  # type: ignore[attr-defined]
    if isinstance(source, pl.DataFrame):
        return from_polars(source)
    if "pandas" in library and hasattr(source, "columns"):
        return from_pandas(source)
    raise InputError(
        f"Cannot read a table from a {type(source).__name__}. "
        "Give a file's path, or a polars or pandas data frame."
    )


def _read_bytes(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the path of a file in it.")
        limits.check_bytes(path.stat().st_size, str(path))
        with path.open("rb") as file:
            # A pipe has no size to check beforehand.
            raw = file.read() if path.is_file() else file.read(limits.MAX_BYTES + 1)
        limits.check_bytes(len(raw), str(path))
        return raw
    except FileNotFoundError:
        near = get_close_matches(path.name, [other.name for other in path.parent.glob("*")], n=1)
        hint = f"Did you mean {path.with_name(near[0])}?" if near else "Check the path."
        raise InputError(f"There is no file {path}. {hint}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _unpacked(raw: bytes, name: str) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(raw)) as file:
            size = 0
            while part := file.read(2**20):  # A first pass keeps nothing, whatever the size.
                size += len(part)
                limits.check_bytes(size, f"Unpacked, {name}")
            file.seek(0)
            return file.read(size)
    except (OSError, EOFError, zlib.error):
        raise InputError(f"{name} is a damaged or unfinished gzip file. Copy it again.") from None


def _parse(raw: bytes, path: Path, settings: ReadSettings) -> Cells:
    name = path.name
    if raw.startswith(b"\x1f\x8b"):
        raw = _unpacked(raw, name)
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    if raw.startswith(b"PAR1") and (raw.endswith(b"PAR1") or suffix == ".parquet"):
        return read_parquet(raw, name)
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(raw, name, settings)

    data, notes = to_utf8(raw, settings.encoding, name)
    if fenced := re.fullmatch(rb"(?s)```\w*(\n.*\n)```\s*", data):  # Copied from Markdown.
        data = fenced[1]
    if re.match(rb"(?i)\s*<(?:!doctype|html|\?xml)", data):
        raise InputError(f"{name} is a web page or XML, not a table. Save the table as CSV.")
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(rb'\s*(?:\[\s*)?\{\s*"', data):
        cells = read_json(data, name, settings)
    else:
        cells = read_delimited(data, name, suffix, settings)
    cells.notes[:0] = notes
    return cells
