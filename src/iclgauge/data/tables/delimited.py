"""CSV and its relatives. Python's csv module undoes the quoting, and polars cuts the cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from iclgauge.data.tables import limits
from iclgauge.data.tables.cells import TRIMMED, Cells
from iclgauge.data.tables.grids import find_table
from iclgauge.errors import InputError
from iclgauge.settings.data import ReadSettings

SEPARATORS = "\t;|,"  # On equal evidence the one rarer in prose wins.
NO_SEPARATOR = "\x1f"
NUMBER = r" *[+-]?[\d.]+(?:,\d+)?(?:[eE][+-]?\d+)? *| *[+-]?\d{1,3}(?:,\d{3})+\.\d+ *"


def read_delimited(data: bytes, name: str, suffix: str, settings: ReadSettings) -> Cells:
    separator = settings.separator
    if declared := re.match(rb'"?sep=([\t -~])"?[,;]*(?=\n)', data):  # Excel's own hint.
        separator, data = separator or declared[1].decode(), data[declared.end() :]
    separator = separator or _separator(data, suffix, settings.decimal)
    if data.count(b"\n") + data.count(separator.encode()) > limits.MAX_CELLS:
        raise InputError(f"{name} has more than {limits.MAX_CELLS:,} cells. {limits.WAY_OUT}")
    line, notes, mark = pl.col("line"), [], separator
    records = pl.scan_lines(data or b"\n").select(line.replace("", None))
    if b'"' in data or separator == " ":
        try:
            unquoted = pl.Series("line", _unquoted(data, separator), pl.String)
            records, mark = unquoted.to_frame().lazy(), "\0"
        except csv.Error:
            notes.append("Quotation marks do not enclose cells here, so they are kept as text.")
    counts = (line.str.count_matches(c, literal=True).alias(repr(c)) + 1 for c in (mark, "\n"))
    widths, breaks = records.select(*counts).fill_null(0).collect().to_numpy().T
    lines = np.cumsum(np.r_[1, breaks[:-1].clip(1)], dtype=np.int32)
    width = int(widths.max(initial=1))
    limits.check_shape(len(widths), width, name, f" on line {lines[widths.argmax()]}")
    frame = records.select(line.str.splitn(mark, width)).unnest("line").select(TRIMMED).collect()
    del records
    return find_table(Cells(frame, None, lines, "line", separator, notes), name, settings, widths)


def _unquoted(data: bytes, separator: str) -> Iterator[str | None]:
    """Yield each record's cells joined by NUL, under the first way of quoting that fits it.

    Tab-separated and plain text is often not quoted at all, so there a misfit raises csv.Error.
    """
    csv.field_size_limit(2**31 - 1)
    file, loose = io.BytesIO(data), separator in ("\t", NO_SEPARATOR)
    dialect: dict[str, Any] = {"delimiter": separator, "strict": True, "skipinitialspace": True}
    lines = map(bytes.decode, file)
    unpadded = map(partial(re.sub, f'" +(?={re.escape(separator)}|$)', '"'), lines)
    readers = [
        csv.reader(lines, **dialect),
        csv.reader(unpadded, **dialect, escapechar="\\"),
        csv.reader(lines, **dialect, quoting=csv.QUOTE_NONE),
    ]
    while (start := file.tell()) < len(data):
        for reader in readers:
            try:
                row = next(reader)
                break
            except csv.Error:
                if loose or reader is readers[-1]:
                    raise
                file.seek(start)
        record = "\0".join(row)
        if loose and "\n" in record and "\t" in record:
            tabs = {line.count(b"\t") for line in data[start : file.tell()].splitlines() if line}
            if min(tabs) >= max(len(row) - 1, 1):
                raise csv.Error("Two stray quotes pair up across whole rows.")
        yield record if row else None


def _separator(data: bytes, suffix: str, decimal: str | None) -> str:
    """Find the mark that splits the first lines most evenly, or NO_SEPARATOR for one column."""
    sample = data[: 2**18].decode(errors="ignore").split("\n")[: -1 if len(data) > 2**18 else None]
    tabs = {line.count("\t") for line in sample if line}
    if len(tabs) == 1 and 0 not in tabs and not re.search("[,;]\t", sample[0]):
        return "\t"  # Stray quotes must not hide the tabs of a file that has as many on each line.
    text = re.sub(r'(?<![^\t;|, \n])"(?:[^"]|"")*+"(?![^\t;|, \n])', "0", "\n".join(sample))
    lines = [line for line in text.split("\n") if line.strip()][:300]
    lines = [line for line in lines if not line.startswith("# ")] or lines or [""]
    # One column of decimal commas: its header, unlike that of two columns, has no comma.
    alone = not re.search(r"[^\d],\S" if decimal == "," else ",", lines[0])
    if alone and all(re.fullmatch(NUMBER, line) for line in lines[1:]):
        return NO_SEPARATOR
    # Beside another separator, a comma between digits belongs to the number.
    bare = [re.sub(r"(?<=\d),(?=\d)", "", s) if re.search("[\t;|]", s) else s for s in lines]
    scores = {NO_SEPARATOR: 0.0}
    for mark in SEPARATORS:
        rows = [line.split(mark) for line in bare if mark in line]
        present = len(rows) / len(bare)
        even = max(Counter(map(len, rows)).values(), default=0) / len(bare)
        numeric = 2 * sum(bool(re.fullmatch(NUMBER, row[1])) for row in rows) > len(rows)
        named = mark + suffix in (",.csv", "\t.tsv") and mark in bare[0]
        below_titles = len(rows) > 1 and all(mark in line for line in bare[-len(rows) :])
        if even >= 0.7 or (present >= 0.5 and (numeric or named)) or below_titles:
            scores[mark] = present + even / 2
    rows = [line.split() for line in lines]
    if len(rows) > 1 and all(len(row) == len(rows[0]) > 1 for row in rows):
        scores[" "] = 0.1 * all(re.fullmatch(NUMBER, row[-1]) for row in rows[1:])
    return max(scores, key=scores.__getitem__)
