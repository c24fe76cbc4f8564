"""A table whose columns are typed only when asked for, with errors that name the cell."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from iclgauge.arrays import Floats, Ints
from iclgauge.data.tables.cells import DASH, Cells, folded, is_missing, listed, shown
from iclgauge.data.tables.numbers import looks_like_number, to_numbers
from iclgauge.data.tables.spellings import PACKED, WRITTEN, YEARS, spelt_as
from iclgauge.data.tables.times import Times, counts_to_times, days_apart, to_times
from iclgauge.errors import InputError
from iclgauge.settings.data import ReadSettings

Kind = Literal["number", "time", "text", "empty"]

SAMPLE_SIZE = 1000
DATE_HEADER = re.compile(r"(?:^|[\W_])(?:date|datetime|timestamp|ds)(?:$|[\W_])", re.IGNORECASE)
TOTAL_HEADER = re.compile(r"(?i)(?<!valid)(?<!effective)[\W_](?:to|per)[\W_]?date")
ZONED = r"(?i):[0-9]{2}[0-9:.]* ?(?:[ap]m ?)?(?:[+-][0-9]{2}|\W?[a-z]{3})"
MONTH_HEADER = re.compile(r"period|(?:year[\W_]?)?month|yyyymm", re.IGNORECASE)
ONLY_DECIMAL = r"\.(?:[0-9]{0,2}|[0-9]{4,})$|^0\."  # This point cannot group thousands.
EUROSTAT_HEADER = re.compile(r"\\time(?:_period)?$", re.IGNORECASE)
FLAGGED = r"^(-?[0-9.]+|:) +@?[A-Za-z]{1,4}$"
INDEX_HEADER = re.compile(r"Unnamed: 0(?:\.[0-9]+)*|__index_level_[0-9]+__")


class Coded(NamedTuple):
    """A column's distinct texts in order, and each row's place among them, or -1 where blank."""

    names: pl.Series
    codes: Ints


class Table:
    """Named columns of cells. `notes` grows as `numbers` and `times` infer how cells are spelt."""

    def __init__(self, name: str, sha256: str, cells: Cells, settings: ReadSettings) -> None:
        self.name, self.sha256, self.notes = name, sha256, list(cells.notes)
        self.has_header, self.height = cells.header is not None, cells.frame.height
        self._cells, self._settings = cells, settings
        named = _without_index(cells)
        if cells.frame.is_empty():
            raise InputError(
                f"There are no rows of data in {name}. Add some or, if its only row is data and "
                "not a header, give --header-line 0."
            )
        if cells.separator and len(named) < cells.frame.width:
            self.notes.append("Left out a column of row numbers that has no name.")
        self._headers = [" ".join(h.split()) or str(n) for n, (h, _) in enumerate(named, 1)]
        self.columns = self._headers
        while len(counts := Counter(self.columns)) < len(self.columns):
            self.columns = [h + f" ({n})" * (counts[h] > 1) for n, h in enumerate(self.columns, 1)]
        if renamed := [a for a, b in zip(self.columns, self._headers, strict=True) if a != b]:
            self.notes.append(f"Repeated headers are told apart by position: {listed(renamed)}.")
        self._data = {column: pair[1] for column, pair in zip(self.columns, named, strict=True)}
        if EUROSTAT_HEADER.search(self.columns[0]):
            self._drop_flags()
        marks = [mark.strip() for mark in (settings.missing or "").split(",")]
        for column in filter(self.is_flat, self.columns if settings.missing else ()):
            text = self._written(column)
            # A column of fractions writes the mark -999 as -999.0 or -999,00.
            whole = text.str.replace(r"^(-?[0-9]+)[.,]0{1,2}$", "$1")
            marked = (text.is_in(marks) | whole.is_in(marks)).fill_null(False)
            self._data[column] = self._data[column].clone().scatter(marked.arg_true(), None)
        self._kinds: dict[str, Kind] = {}
        self._coded: dict[str, Coded] = {}

    def place(self, row: int) -> str:
        """Name the file and line of the row with this 0-based index, for a message."""
        lines = self._cells.lines
        return f"{self.name}, {self._cells.line_word} {row + 1 if lines is None else lines[row]}"

    def find(self, name_or_position: str, option: str) -> str:
        """Find a column by its header, ignoring case and spacing, or by 1-based position."""
        wanted = name_or_position.strip()
        if wanted in self._data:
            return wanted
        matches = [
            column
            for column, header in zip(self.columns, self._headers, strict=True)
            if folded(wanted) in (folded(column), folded(header))
        ]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(
                f"{option} {wanted!r} fits several columns of {self.name}: {listed(matches)}. "
                "Give the position of the one you mean."
            )
        if re.fullmatch("[0-9]{1,9}", wanted) and 1 <= int(wanted) <= len(self.columns):
            return self.columns[int(wanted) - 1]
        known = (
            f"Its columns are {listed(self.columns)}. Give one of these or its position."
            if self.has_header
            else f"No header was found, so give a position from 1 to {len(self.columns)}, "
            "or the header's line with --header-line."
        )
        raise InputError(f"{option}: {self.name} has no column {wanted!r}. {known}")

    def matching(self, name: str) -> str | None:
        """Find the one column with this header, ignoring case and spacing. None otherwise."""
        if name in self._data:
            return name
        matches = [column for column in self.columns if folded(column) == folded(name)]
        return matches[0] if len(matches) == 1 else None

    def kind(self, column: str) -> Kind:
        """Say what most of the column's cells hold, judged from a sample."""
        if column not in self._kinds:
            self._kinds[column] = _kind(self._data[column], column)
        return self._kinds[column]

    def is_flat(self, column: str) -> bool:
        """True if each cell is one number, date or text."""
        dtype = self._data[column].dtype
        return not (dtype.is_nested() or dtype in (pl.Binary, pl.Object, pl.Duration))

    def has_zone(self, column: str) -> bool:
        """True if the column's times have an offset or a zone, judged from a sample."""
        cells = self._data[column]
        if cells.dtype == pl.String:
            return _sample(cells).str.contains(ZONED).any()
        return isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone is not None

    def stored_as(self, column: str) -> pl.DataType | None:
        """Return the column's type in its source, or None if it has none, as in a CSV file."""
        cells = self._data[column]
        typed = self._cells.typed.get(cells.name)
        untyped = self._cells.separator or (typed is not None and typed.count())
        return None if untyped else cells.dtype

    def text(self, column: str) -> pl.Series:
        """Return the cells trimmed, and null where blank. `NA` is text like any other."""
        # macOS stores accents as separate characters; equal names must compare equal.
        return self._written(column).str.normalize("NFC").alias(column)

    def coded(self, column: str) -> Coded:
        """Encode `text` as integers. Texts that differ only in white space share a code."""
        if column not in self._coded:
            cells = self._data[column] if self.is_flat(column) else self._written(column)
            distinct = cells.drop_nulls().unique()
            texts = _as_text(distinct).str.normalize("NFC")
            single = texts.str.replace_all(r"\s+", " ")
            texts = single.zip_with(single.is_duplicated(), texts)
            places = (texts.rank("dense").cast(pl.Int64) - 1).fill_null(-1)
            codes = cells.replace_strict(distinct, places, default=-1, return_dtype=pl.Int64)
            self._coded[column] = Coded(texts.drop_nulls().unique().sort(), codes.to_numpy())
        return self._coded[column]

    def numbers(self, column: str) -> Floats:
        """Read the column as float64, with NaN where the value is missing or not finite."""
        return self.number_matrix([column])[:, 0]

    def number_matrix(self, columns: Sequence[str]) -> Floats:
        """Read columns as [row, column] float64. They share one decimal mark."""
        matrix = np.empty((len(columns), self.height))
        texts = {}
        for index, column in enumerate(columns):
            matrix[index], text = self._typed_and_text(column)
            if text is not None:
                texts[index] = text
        if written := list(texts):
            read = self._text_as_numbers(pl.concat(texts.values()), [columns[i] for i in written])
            for index, values in zip(written, read, strict=True):
                np.fmax(matrix[index], values, out=matrix[index])  # One of the two is NaN.
        matrix[np.isinf(matrix)] = np.nan
        return matrix.T

    def times(self, column: str, *, local: bool | None = None) -> Times:
        """Read the column as datetime64[us], with NaT where missing.

        Times in a zone are read off its `local` clock, or else converted to UTC. By default they
        are local if they lie a day or more apart, so that a date keeps its place in the calendar.
        """
        cells = self._data[column]
        if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
            as_written = cells.dt.replace_time_zone(None)
            if days_apart(as_written.unique().to_numpy()) if local is None else local:
                cells = as_written
        if cells.dtype in (pl.Date, pl.Datetime):
            return cells.dt.epoch("us").cast(pl.Datetime("us")).to_numpy(writable=True)
        sample = _sample(text := self._written(column))
        counts = looks_like_number(sample).all() and not spelt_as(sample, PACKED).all()
        if counts and (found := counts_to_times(self.numbers(column))):
            self._note(found[1])
            return found[0]
        read = partial(to_times, self._settings.date_order, local)
        return self._parse(text, [column], read).to_numpy(writable=True)

    def _drop_flags(self) -> None:
        """Strip the flags that Eurostat writes after a value, such as p for provisional."""
        for column in self.columns[1:]:
            cells = self._data[column]
            if cells.dtype == pl.String and cells.str.contains(FLAGGED).any():
                self._data[column] = cells.str.replace(FLAGGED, "$1")
                self._note(["Eurostat's flags, such as the p in '6.0 p', were ignored."])

    def _text_as_numbers(self, text: pl.Series, columns: list[str]) -> Floats:
        """Parse `text`, which holds one column after another, into [column, row] numbers."""
        decimal, dash = self._settings.decimal, self._settings.dash
        plain = text.cast(pl.Float64, strict=False)
        settled = decimal != "," and text.str.contains(ONLY_DECIMAL).any()
        if settled and plain.null_count() == text.null_count():
            return plain.to_numpy().reshape(len(columns), -1)
        read = partial(to_numbers, decimal, self._cells.separator, self._numbers_as_text)
        values = self._parse(text, columns, read).to_numpy(writable=True).reshape(len(columns), -1)
        dashes = text.str.contains(f"^{DASH}$").fill_null(False).to_numpy().reshape(values.shape)
        # Accountants write zero as a dash, so it is missing only beside a written zero.
        doubtful = dashes & ~(values == 0).any(axis=1, keepdims=True)
        if dash is None and doubtful.any():
            raise InputError(
                f"{self._describe(text, columns, int(doubtful.argmax()))} could mean zero or a "
                "missing value. Give --dash zero or --dash missing."
            )
        values[dashes] = 0 if dash == "zero" else np.nan
        return values

    def _parse(
        self, text: pl.Series, columns: list[str], read: Callable[..., tuple[Any, list[str]]]
    ) -> pl.Series:
        """Read the columns' cells. Where they repeat, as in a panel, each is read only once."""
        repeats = text.head(100_000).drop_nulls().is_duplicated().any()
        cells = text.unique(maintain_order=True) if repeats else text
        cells = cells.filter(known := ~is_missing(cells))
        read_values, notes = read(cells, lambda i: self._describe(text, columns, cells[i]))
        self._note(notes)
        values = pl.Series(read_values)
        if repeats:
            return text.replace_strict(cells, values, default=None, return_dtype=values.dtype)
        return values if known.all() else values.clear(len(text)).scatter(known.arg_true(), values)

    def _written(self, column: str) -> pl.Series:
        if not self.is_flat(column):
            raise InputError(
                f"Column {column!r} of {self.name} holds {self._data[column].dtype.base_type()} "
                "values. Give each cell one number, date or text."
            )
        return _as_text(self._data[column])

    def _typed_and_text(self, column: str) -> tuple[Floats | float, pl.Series | None]:
        """Separate the cells that the source holds as numbers from those to be parsed."""
        cells = self._data[column]
        if cells.dtype.is_numeric():
            return cells.cast(pl.Float64).to_numpy(), None
        if (typed := self._cells.typed.get(cells.name)) is None:
            return np.nan, self._written(column)
        rest = pl.select(pl.when(typed.is_null()).then(cells)).to_series()
        return np.where(cells.is_null(), np.nan, typed.to_numpy()), rest

    def _numbers_as_text(self) -> pl.Series:
        texts = (self._typed_and_text(c)[1] for c in self.columns if self.kind(c) == "number")
        samples = [_sample(text) for text in texts if text is not None]
        sample = pl.concat([pl.Series(dtype=pl.String), *samples])
        return sample.filter(looks_like_number(sample))

    def _describe(self, text: pl.Series, columns: list[str], cell: int | str) -> str:
        """Name the place and text of a cell, given by its index or as the first with that text."""
        index = cell if isinstance(cell, int) else text.index_of(cell) or 0
        column, row = divmod(index, self.height)
        return f"{self.place(row)}, column {columns[column]!r}: {shown(text[index])}"

    def _note(self, notes: list[str]) -> None:
        self.notes.extend(note for note in notes if note not in self.notes)


def _without_index(cells: Cells) -> list[tuple[str, pl.Series]]:
    """Pair columns with headers, dropping the row numbers that pandas and R save by default."""
    headers, named, leading = cells.header or [], [], True
    for header, column in zip(headers or [""] * cells.frame.width, cells.frame, strict=True):
        leading &= not header
        if any(headers) and (leading or INDEX_HEADER.fullmatch(header or "")):
            sample = _sample(column) if not column.dtype.is_nested() else pl.Series([""])
            counts = len(sample) > 0 and sample.str.contains("^(?:0|[1-9][0-9]{0,7})$").all()
            if counts and not spelt_as(sample, PACKED + YEARS).all():
                if _names_rows(column, headers):
                    named.append(("id", column))
                continue
            dated = "time" not in headers and _kind(column, "date") == "time"
            header = "index" if counts and not dated else "time" if dated else header
        named.append((header or "", column))
    return named


def _names_rows(index: pl.Series, headers: list[str | None]) -> bool:
    """True if an unnamed column such as 10, 20, 30 identifies the rows under dated headers."""
    others = pl.Series(headers[1:], dtype=pl.String)
    counts = (index.cast(pl.Int64, strict=False).max() or 0) in (len(index) - 1, len(index))
    return not counts and len(others) > 1 and spelt_as(others, WRITTEN + PACKED + YEARS).all()


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        # One blank is enough to turn a frame's whole-number labels into floats.
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


def _sample(cells: pl.Series) -> pl.Series:
    """Sample the cells that are not missing, from all over the column."""
    cells = cells.drop_nulls()
    sample = cells.sample(min(len(cells), SAMPLE_SIZE), seed=0).cast(pl.String)
    if is_missing(sample).all():
        sample = cells.cast(pl.String)
    return sample.filter(~is_missing(sample)).head(SAMPLE_SIZE)


def _kind(cells: pl.Series, header: str) -> Kind:
    if cells.dtype != pl.String and not cells.dtype.is_numeric() and cells.count():
        return "time" if cells.dtype in (pl.Date, pl.Datetime) else "text"
    if not cells.count() or (sample := _sample(cells)).is_empty():
        return "empty"
    values = sample.cast(pl.Float64, strict=False)
    padded = sample.str.contains("^0[0-9]{2,}$")  # Identifiers such as 007.
    if values.has_nulls():
        if 2 * (looks_like_number(sample) & ~padded).sum() >= len(sample):
            return "number"
        return "time" if 2 * spelt_as(sample, WRITTEN + PACKED).sum() >= len(sample) else "text"
    numbers = values.to_numpy()
    dated = DATE_HEADER.search(header) and not TOTAL_HEADER.search(header)
    # Six digits fit a year and month by chance too easily to go without a telling header.
    telling = dated or MONTH_HEADER.fullmatch(header)
    if numbers.min() >= (1e5 if telling else 1e7) and spelt_as(sample, PACKED).all():
        return "time"
    if dated and counts_to_times(numbers):
        return "time"
    codes = 20 * padded.sum() >= len(sample) and sample.str.contains("^[0-9]+$").all()
    return "text" if codes else "number"
