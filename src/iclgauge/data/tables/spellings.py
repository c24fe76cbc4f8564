"""The ways in which dates are spelt, as patterns whose groups name the parts."""

import re

import polars as pl

# English, German, French and Spanish. Any start of three letters or more will do.
MONTH_NAMES = (
    "january januar janvier enero",
    "february februar février febrero",
    "march märz mrz mars marzo",
    "april avril abril",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet julio",
    "august août agosto",
    "september septembre septiembre",
    "october oktober octobre octubre",
    "november novembre noviembre",
    "december dezember décembre diciembre",
)
MONTHS = {
    name[:length]: number
    for number, names in enumerate(MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"  # juin or juillet
}

_YEAR = r"(?<year>[12]\d{3})"
_SHORT_YEAR = r"(?<year>[12]\d{3}|\d\d)"
_RECENT_YEAR = r"(?<year>(?:1[789]|2[01])\d\d)"
_NAME = rf"(?<month>{'|'.join(MONTHS)})\.?"
_DAY = r"(?<day>\d\d?)(?:st|nd|rd|th|\.)?"
_GAP = r"(?:[-/ ]|,? | of | de )?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_ZONE = r"(?: ?(?<zone>z|utc|gmt|(?:utc|gmt)?[+-]\d\d(?::?\d\d)?))?"
_CLOCK = (
    r"(?:(?:t|_|,? | at )(?<hour>\d\d?)"
    r"(?::(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)?)?"
    rf"(?: ?(?<half>[ap])\.?m\.?)?{_ZONE})?"
)
_PACKED_CLOCK = rf"(?:[t _]?(?<hour>[012]\d)(?<minute>[0-5]\d)(?<second>[0-5]\d)?{_ZONE})?"


def _whole(*patterns: str) -> list[str]:
    return [f"^{pattern}$".replace(r"\d", "[0-9]") for pattern in patterns]


WRITTEN = _whole(
    rf"{_WEEKDAY}{_YEAR}[-/.] ?(?<month>\d\d?)[-/.] ?(?<day>\d\d?)\.?{_CLOCK}",
    rf"{_WEEKDAY}(?<first>\d\d?)(?<mark>[-/.]) ?(?<middle>\d\d?)[-/.] ?{_SHORT_YEAR}{_CLOCK}",
    rf"{_WEEKDAY}{_DAY}{_GAP}{_NAME}{_GAP}{_SHORT_YEAR}{_CLOCK}",
    rf"{_WEEKDAY}{_NAME}{_GAP}{_DAY}(?:[-/]|,? |,){_SHORT_YEAR}{_CLOCK}",
    rf"{_YEAR}{_GAP}{_NAME}(?:{_GAP}{_DAY}{_CLOCK})?",
    rf"{_NAME}{_GAP}{_YEAR}",
    rf"{_NAME}(?:-| ?')(?<year>\d\d)",
    rf"{_YEAR}(?:[-/]|[- ]?m)(?<month>\d\d?)",
    rf"(?<month>\d\d?)[-/]{_YEAR}",
    rf"{_YEAR}[-/ ]?q(?<quarter>[1-4])",
    rf"q(?<quarter>[1-4])[-/ ]?{_YEAR}",
    rf"{_YEAR}[- ]?w(?<week>\d\d)",
    rf"{_YEAR}年(?<month>\d\d?)月(?:(?<day>\d\d?)日{_CLOCK})?",
)
# These are numbers too, so they count as dates only where a whole column agrees.
PACKED = _whole(
    rf"{_RECENT_YEAR}(?<month>0[1-9]|1[012])(?:(?<day>0[1-9]|[12]\d|3[01]){_PACKED_CLOCK})?"
)
YEARS = _whole(_RECENT_YEAR)


def normalised(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().str.replace_all(r"\s{2,}|[^\S ]", " ")


def spelt_as(cells: pl.Series, patterns: list[str]) -> pl.Series:
    anonymous = re.sub(r"\?<\w+>", "?:", "|".join(patterns))
    return normalised(cells).str.contains(anonymous).fill_null(False)
