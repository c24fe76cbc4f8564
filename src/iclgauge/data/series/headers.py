"""Tables whose headers give the time, or the part of it that a row's year or date leaves open."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from iclgauge.arrays import Ints
from iclgauge.data.series.calendar import Moments
from iclgauge.data.series.clock import YEAR_HEADERS, month_number
from iclgauge.data.series.keys import plain_header
from iclgauge.data.tables import Table, parse_times
from iclgauge.data.tables.spellings import PACKED, WRITTEN, YEARS, spelt_as
from iclgauge.data.tables.times import counts_to_times
from iclgauge.errors import InputError
from iclgauge.settings.data import LayoutSettings, ReadSettings

_HOUR = re.compile(r"(?i)([0-9]{1,2}:[0-9]{2}(?::00)?(?: ?[ap]m)?)(?: ?- ?[0-9]{1,2}:[0-9]{2})?")
_NUMBERED = re.compile(r"(?:m|month|w|wk|week|d|day|h|he|hr|hour|p|period)?_?([0-9]{1,3})")
_WEEKDAY = re.compile(r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?")
_PARTS_OF_A_YEAR, _PARTS_OF_A_DATE = (4, 12, 13, 52, 53, 365, 366), (24, 25, 31, 48, 96)
_ONE_STEP_A_ROW = "a table with one time step a row and a column of dates"


def header_times(table: Table, columns: Sequence[str], settings: LayoutSettings) -> Moments | None:
    """Parse the dates or years that head the columns of a table with one series a row."""
    if not table.has_header:
        return None
    if all(re.fullmatch("(1[6-9]|2[01])[0-9]{2}", column) for column in columns):
        return np.array(columns, dtype=float)
    if all(re.fullmatch("[2-6][0-9]{4}", column) for column in columns):  # Excel's numbers of days
        found = counts_to_times(np.array(columns, dtype=float))
        return found[0] if found else None
    if any(re.fullmatch(r"[A-Za-z_]*[0-9]{1,5}", column) for column in columns[:1]):
        return None
    return parse_times(list(columns), settings, f"the header of {table.name}")


def step_columns(columns: list[str]) -> list[str]:
    """Keep the dated or numbered headers if most are so, dropping such as price or total."""
    headers = pl.Series(columns)
    for is_step in (spelt_as(headers, WRITTEN + PACKED + YEARS), headers.str.contains("[0-9]")):
        if 4 * is_step.sum() >= 3 * len(columns):
            return headers.filter(is_step).to_list()
    return columns


def parts_of_rows(table: Table, clock: str, free: list[str]) -> tuple[str | None, list[str]]:
    """Detect a table with a year or a day in each row, and return its shape and columns."""
    years, dated = _holds_years(table, clock), table.kind(clock) == "time"
    numbered = {c: int(m[1]) for c in free if (m := _NUMBERED.fullmatch(plain_header(c)))}
    numbers = sorted(numbered.values()) if table.has_header else []
    if years and (months := _month_columns(table)):
        return "year-rows", months
    if years and numbers == [*range(1, 13)]:
        return "year-rows", sorted(numbered, key=numbered.__getitem__)
    if dated and len(hours := [column for column in free if _HOUR.fullmatch(column)]) > 2:
        if (np.diff(_times_of_day(hours)).astype(np.int64) <= 0).any():
            raise InputError(
                f"The rows of {table.name} run from {hours[0]!r} to {hours[-1]!r}, so each may "
                f"span two days. Write a last midnight as 24:00, or give {_ONE_STEP_A_ROW}."
            )
        return "day-rows", hours
    counts = numbers in ([*range(len(numbers))], [*range(1, len(numbers) + 1)])
    cycle = counts and len(numbers) in (_PARTS_OF_A_YEAR if years else _PARTS_OF_A_DATE * dated)
    days = [column for column in free if _WEEKDAY.fullmatch(plain_header(column))]
    if parts := list(numbered) if cycle else days * (len(days) >= 5):
        raise InputError(
            f"The columns {parts[0]!r} to {parts[-1]!r} of {table.name} could be time steps within "
            f"each {clock!r}. If so, give {_ONE_STEP_A_ROW}. Otherwise give --layout wide-columns "
            "for one series a column, or --layout long for variables."
        )
    return None, []


def times_in_rows(shape: str, starts: Moments, columns: list[str], places: Ints) -> Moments:
    """Return each value's time, from its row's year or date and its place among the columns."""
    if shape == "day-rows":
        return np.asarray(starts.astype("M8[D]") + _times_of_day(columns)[places])
    years = starts - 1970 if starts.dtype.kind == "f" else starts.astype("M8[Y]")
    months = 12 * years.astype(np.int64) + places * (12 // len(columns))
    return np.asarray(months.astype("M8[M]").astype("M8[us]"))


def _times_of_day(columns: list[str]) -> Moments:
    texts = [_HOUR.sub(r"1970-01-01 \1", column) for column in columns]
    if (times := parse_times(texts, ReadSettings(), "the header")) is None:
        raise InputError(
            f"The headers {columns[0]!r} to {columns[-1]!r} are not all times of day. Give "
            "--layout wide-columns if they name series."
        )
    return times - np.datetime64("1970-01-01")


def _holds_years(table: Table, column: str) -> bool:
    if column == "index" and table.kind(column) == "number":  # The reader's name for unnamed years.
        return bool((table.numbers(column) >= 1700).all())
    return bool(re.fullmatch(YEAR_HEADERS, plain_header(column)))


def _month_columns(table: Table) -> list[str]:
    """Find the headers January to December, or Q1 to Q4, in calendar order."""
    months = [[c for c in table.columns if month_number(c) == number] for number in range(1, 13)]
    if not any(months):
        months = [[c for c in table.columns if re.fullmatch(f"(?i)q(tr)? ?{n}", c)] for n in "1234"]
    if any(len(each) != 1 for each in months):
        return []
    columns = [each[0] for each in months]
    written = [column for column in table.columns if column in columns]
    if (first := columns.index(written[0])) and written == columns[first:] + columns[:first]:
        raise InputError(
            f"The rows of {table.name} run from {written[0]!r} to {written[-1]!r}, so each spans "
            f"two calendar years. Give {_ONE_STEP_A_ROW}."
        )
    return columns
