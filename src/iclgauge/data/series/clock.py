"""The column, or the several columns, that give each row's time."""

import re

import numpy as np
import polars as pl

from iclgauge.arrays import Floats
from iclgauge.data.series.calendar import DAY, HOUR, MONTHS, Moments
from iclgauge.data.series.keys import SERIES_HEADERS, count_repeated, key_candidates, plain_header
from iclgauge.data.tables import Table, parse_times
from iclgauge.data.tables.cells import listed
from iclgauge.data.tables.spellings import MONTH_WORDS, PACKED, WRITTEN, YEARS, spelt_as
from iclgauge.errors import InputError
from iclgauge.settings.data import ReadSettings

ROW_ORDER = "none"
"""The --time that says that the rows are in time order."""
YEAR_HEADERS = "(calendar_?)?year|yr|jahr|année|año"
STEP_HEADERS = re.compile(
    rf"t|ds|date|(time_?)?(step|stamp|idx|index)?|{YEAR_HEADERS}"
    r"|(year|yr|yyyy)_?(week|wk|ww)"
    r"|(fiscal_?|iso_?)?(period|year|yr|quarter|qtr|month|week|wk|day|hour)(_?(no|nbr|num|number))?"
)
_FIELDS = {
    "year": YEAR_HEADERS,
    "quarter": "quarter|qtr",
    "month": "month|mon",
    "week": "week|wk",
    "day": "day",
    "hour": "hour|hr|time|time_of_day",
    "minute": "minute|min",
}
_TIME_OF_DAY = r"^[0-9]{1,2}:[0-9]{2}"
_WITH_A_YEAR = r"(^|[^0-9])(19|20)[0-9]{2}([^0-9]|$)"
_LIKE_A_TIME = (
    "(?i)" + _WITH_A_YEAR + r"|[0-9][-/.:][0-9]|\b(q[1-4]|wk? ?[0-9]{1,2})\b"
    rf"|\b(fy|week|day|month|period) ?[0-9]|\b({'|'.join(MONTHS)})[a-z]*\W*[0-9]"
)
_WORDS_IN_A_REMARK = 3
_FEWEST_MOVES = 5
_FEW_COLUMNS = 12


def time_columns(table: Table, free: list[str]) -> list[str]:
    """Find the columns that give the time. Empty if there are none that can be parsed."""
    found = [c for c in free if table.kind(c) == "time" and not _is_time_of_day(table, c)]
    fields = _date_fields(table, free)
    if set(found) < set(fields):  # Such as "Jan" or "Q1", which say little on their own.
        return fields
    if not found:
        named = [c for c in free if plain_header(c) and STEP_HEADERS.fullmatch(plain_header(c))]
        found = [column for column in named if table.kind(column) == "number"]
    if not found and len(free) <= _FEW_COLUMNS:
        found = [c for c in free if table.kind(c) == "number" and _year_and_period(table, c)]
    if len(found) > 1:
        raise InputError(
            f"Several columns of {table.name} could give the time: {listed(found)}. Choose one "
            "with --time or, if it takes several, put commas between them."
        )
    if not found or table.kind(found[0]) != "time":
        return found
    hours = [c for c in free if _field(c) in ("hour", "minute") and table.kind(c) == "number"]
    clock = [c for c in free if _is_time_of_day(table, c)][:1] or hours
    if clock:
        keys = key_candidates(table, [c for c in free if c not in (*found, *clock)])
        # A time of day that tells no rows apart is only a remark on a daily reading.
        if count_repeated(table, [*found, *keys]) > count_repeated(table, [*found, *keys, *clock]):
            return [*found, *clock]
    return found


def unparsed_time_column(table: Table, free: list[str]) -> str | None:
    """Find a column of text that seems to give the time, by its header or by its cells."""
    headers = pl.Series(free, dtype=pl.String)
    if 2 * spelt_as(headers, WRITTEN + PACKED + YEARS).sum() > len(free):
        return None  # The headers give it.
    # Beside numbered headers, which may be steps, W1 or Q1 is more likely the name of a series.
    numbered = 2 * headers.str.contains("[0-9]").sum() > len(free)
    for column in (c for c in free if table.kind(c) in ("text", "time") and table.is_flat(c)):
        header, cells = plain_header(column), table.coded(column).names
        if len(cells) < 2 or SERIES_HEADERS.fullmatch(header):
            continue
        short = cells.str.count_matches(r"\p{L}{2,}") < _WORDS_IN_A_REMARK
        timely = cells.str.contains(_WITH_A_YEAR if numbered else _LIKE_A_TIME) & short
        named = header and any(map(STEP_HEADERS.fullmatch, [header, header.split("_")[-1]]))
        if named or 2 * timely.sum() > len(cells):
            return column
    return None


def unparsed_time_error(table: Table, column: str) -> InputError:
    row = int((table.coded(column).codes >= 0).argmax())
    return InputError(
        f"Column {column!r} of {table.name} seems to give the time, but "
        f"{table.text(column)[row]!r} is not a date or a step number. Write it like 2024-01-31, "
        "2024-W05 or 2024 Q1, or name other columns with --time. If the rows are in order, oldest "
        f"first, give --time {ROW_ORDER}."
    )


def refuse_countdown(table: Table, free: list[str], keys: list[str]) -> None:
    """Refuse a column that counts down evenly: it may be the time, newest first."""
    for column in (c for c in free if table.kind(c) == "number"):
        numbers = table.numbers(column)
        rows = pl.DataFrame([table.coded(key).codes for key in keys] or [np.zeros(table.height)])
        rows = rows.with_columns(move=pl.Series(numbers).fill_nan(None))
        moves = rows.select(pl.col("move").diff().over(rows.columns[:-1]))["move"].drop_nulls()
        if len(moves) < _FEWEST_MOVES or not ((moves < 0) & (moves % 1 == 0)).all():
            continue
        if 4 * (moves == moves.median()).sum() >= 3 * len(moves):
            raise InputError(
                f"Column {column!r} of {table.name} counts down from {numbers[0]:.15g}, so it may "
                f"give the time, newest first. Give --time {column} or, if the rows are in order, "
                f"oldest first, --time {ROW_ORDER}."
            )


def read_times(table: Table, columns: list[str], local: bool | None = None) -> Moments:
    """Read dates or step numbers, with NaT or NaN where a row has none."""
    dates = [c for c in columns if table.kind(c) == "time" and not _is_time_of_day(table, c)]
    if len(columns) == 1:
        if table.kind(columns[0]) != "number":
            return table.times(columns[0], local=local)
        packed = _year_and_period(table, columns[0])
        return _days(packed) if packed else table.numbers(columns[0])
    fields = {"hour" if _is_time_of_day(table, c) else _field(c): c for c in columns}
    if "year" in fields and None not in fields and len(fields) == len(columns):
        days = _days({f: _numbers(table, c, f) for f, c in fields.items() if f})
    elif len(dates) == 1 and all(
        c in (*dates, fields.get("hour"), fields.get("minute")) for c in columns
    ):
        days, fields = table.times(dates[0]), {k: c for k, c in fields.items() if c != dates[0]}
    else:
        raise InputError(
            f"--time cannot make one time of {listed(columns)}. Give a date and a time of day, or "
            "columns called year and quarter, month or week, and perhaps day, hour and minute."
        )
    elapsed = np.zeros(table.height)
    for field, unit in (("hour", HOUR), ("minute", HOUR // 60)):
        if field in fields:
            elapsed += unit * _numbers(table, fields[field], field)
    valid = (elapsed >= 0) & (elapsed < DAY + HOUR)
    times = days + np.rint(np.where(valid, elapsed, 0)).astype("timedelta64[us]")
    return np.where(valid, times, np.datetime64("NaT"))


def _field(column: str) -> str | None:
    header = re.sub(r"^iso_?|_?(no|nbr|num|number|name)$", "", plain_header(column))
    return next((field for field, names in _FIELDS.items() if re.fullmatch(names, header)), None)


def _date_fields(table: Table, free: list[str]) -> list[str]:
    """Find columns, such as year and month, that together spell a date."""
    found = {_field(column): column for column in free if table.kind(column) != "empty"}
    if "year" not in found or table.kind(found["year"]) != "number":
        return []
    if "day" in found and table.kind(found["day"]) != "number":
        del found["day"]  # The name of a weekday.
    chains = [("month", "day", "hour", "minute"), ("week",), ("month",), ("quarter",)]
    for chain in chains if "day" in found else chains[1:]:
        fields = [found["year"]]
        for field in chain:
            if field not in found:
                break
            fields.append(found[field])
        if len(fields) > 1 and not np.isnan(_numbers(table, fields[1], chain[0])).all():
            return fields
    return []


def _is_time_of_day(table: Table, column: str) -> bool:
    if table.kind(column) != "text" or not table.is_flat(column):
        return False
    cells = table.coded(column).names
    return 2 * cells.str.contains(_TIME_OF_DAY).sum() > len(cells)


def month_number(text: str) -> float:
    name = MONTH_WORDS.get(text.lower().removesuffix("."))
    return MONTHS.index(name) + 1 if name else np.nan


def _numbers(table: Table, column: str, field: str) -> Floats:
    """Read a date field as numbers, also from text such as Jan, Q1, W05 and 14:30."""
    if table.kind(column) == "number":
        return table.numbers(column)

    def number(text: str) -> float:
        if field == "hour":
            time = parse_times([f"1970-01-01 {text}"], ReadSettings(), f"Column {column!r}")
            return np.nan if time is None else float(time.astype(np.int64)[0] / HOUR)
        lettered = re.fullmatch(r"(?i)(?:q|m|w|wk|week)? ?([0-9]{1,2})", text)
        return (
            float(lettered[1]) if lettered else month_number(text) if field == "month" else np.nan
        )

    names, codes = table.coded(column)
    return np.array([*map(number, names), np.nan])[codes]


def _year_and_period(table: Table, column: str) -> dict[str, Floats]:
    """Split numbers such as 202352 or 20234 into year and period. Empty if they do not fit."""
    numbers = table.numbers(column)
    base = 100 if np.nanmin(numbers, initial=np.inf) > 1e5 else 10
    if not 1900 * base < np.nanmin(numbers, initial=np.inf) < 2100 * base:
        return {}
    year, part = np.divmod(numbers, base)
    parts = np.unique(part[~np.isnan(part)])
    if np.nanmax(year) >= 2100 or (parts % 1).any() or parts[-1] > (53 if base == 100 else 4):
        return {}
    if base == 100 and re.search("week|wk|ww|kw", plain_header(column)):
        return {"year": year, "week": part}
    if np.nanmin(year) == np.nanmax(year) or parts[0] > 1 or len(parts) < 4:
        return {}
    if field := {4: "quarter", 12: "month", 52: "week", 53: "week"}.get(int(parts[-1])):
        return {"year": year, field: part}
    raise InputError(
        f"Column {column!r} of {table.name} seems to hold a year and a period, as in "
        f"{np.nanmax(numbers):.0f}, but a year of {parts[-1]:.0f} periods has no dates. Give dates "
        f"or step numbers with --time or, if the rows are in order, --time {ROW_ORDER}."
    )


def _days(fields: dict[str, Floats]) -> Moments:
    def part(field: str) -> Floats:
        return fields.get(field, np.ones(len(fields["year"])))

    month = part("month") if "month" in fields else 3 * part("quarter") - 2
    parts = np.column_stack([part("year"), month, part("day"), part("week")])
    valid = np.asarray(((parts >= 1) & (parts <= [9999, 12, 31, 53])).all(axis=1))
    year, month, day, week = np.where(valid[:, None], parts, 1).astype(np.int64).T
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + day - 1
    valid &= days.astype("datetime64[M]") == months
    if "week" in fields and "day" not in fields:
        # ISO week 1 holds 4 January, and a week belongs to the year of its Thursday.
        fourth = pl.Series(months.astype("datetime64[Y]").astype("datetime64[D]") + 3)
        days = fourth.dt.truncate("1w").to_numpy() + 7 * (week - 1)
        valid &= (days + 3).astype("datetime64[Y]") == months.astype("datetime64[Y]")
    return np.where(valid, days.astype("datetime64[us]"), np.datetime64("NaT"))
