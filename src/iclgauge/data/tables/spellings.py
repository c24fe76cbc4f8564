"""The spellings of dates, as strptime formats over a date's words with one space between them."""

import re

import polars as pl

ORDERS = {
    "day-first": ["%d %m %Y", "%d %m %y"],
    "month-first": ["%m %d %Y", "%m %d %y"],
    "year-first": ["%y %m %d"],
}
PLAIN = ["%Y %m %d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y", "%Y %b %d", "%Y %b", "%b %Y"]
PLAIN += ["%b %y", "%Y %m", "%Y m %m", "%m %Y", "%G w %V", "%G w %V %u", "w %V %G"]
WRITTEN = PLAIN + [form for forms in ORDERS.values() for form in forms]
# These are numbers too, so they count as dates only where a whole column agrees.
PACKED, YEARS = ["%Y%m%d", "%Y%m"], ["%Y"]

_YEAR, _MONTH = r"(?:1[789]|2[01])\d\d", r"(?:0[1-9]|1[012])"
_FIELDS = {"%Y%m%d": rf"{_YEAR}{_MONTH}(?:0[1-9]|[12]\d|3[01])", "%Y%m": _YEAR + _MONTH}
_FIELDS |= {"^%Y$": _YEAR, "%[YG]": r"[12]\d{3}", "%y": r"\d\d", "%[mdVu]": r"\d\d?"}
_FIELDS |= {"%b": "[A-Z][a-z]{2}"}
# English, German, French and Spanish. Any start of three letters or more will do.
_MONTHS = (
    "january januar janvier enero,february februar février febrero,march märz mrz mars marzo,"
    "april avril abril,may mai mayo,june juni juin junio,july juli juillet julio,"
    "august août agosto,september septembre septiembre,october oktober octobre octubre,"
    "november novembre noviembre,december dezember décembre diciembre"
)
MONTH_WORDS = {
    name[:length]: names[:3].title()
    for names in _MONTHS.split(",")
    for name in names.split()
    for length in range(3 + name.startswith("jui"), len(name) + 1)
}
_WORDS = MONTH_WORDS | {"q1": "Jan", "q2": "Apr", "q3": "Jul", "q4": "Oct"}
_WORDS |= {"week": "w", "kw": "w", "cw": "w"}
_REWRITES = {
    r"\s+(?:(?:of|de|at) )?": " ",
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |(\d)(?:st|nd|rd|th)\b": "$1",
    "[年月日]": "-",
    "^([1-4])q": "q$1-",
    r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$": "$1",  # pandas writes a week as its first and last day.
    r"^(\d{8})[t _]?(\d\d)(\d\d)(\d\d)?": "$1 $2:$3:$4",
    r"(^\d+[-/.]\d+[-/.]\d+[t ]\d\d?)($|[^:\d])|( \d\d?)( ?[ap]m)": "$1$3:00$2$4",
}
_PARTS = (
    r"^(?<date>.+?)(?:[t_ ](?<hour>[01]?\d|2[0-4]):(?<minute>[0-5]\d)"
    r"(?::(?<second>[0-5]\d(?:[.,]\d+)?)?)? ?(?:(?<half>[ap])\.?m\b\.?)? ?(?:z|utc|gmt)?"
    r"(?<offset>[+-]\d\d(?::?\d\d)?)? ?(?<zone>[\[(]?[a-z][a-z_/ ]+[\])]?)?)?$"
).replace(r"\d", "[0-9]")
_NOT_A_DATE = r"^-|^\d+\.\d*$|^\d+[, ][\d, ]*$|^\pL+\.? ?\d{1,3}$"  # Jan 24 may be a day.


def date_parts(cells: pl.Series) -> pl.DataFrame:
    """Split each cell into its date, that date's words, and the parts of its time of day."""
    text = cells.str.slice(0, 100).str.normalize("NFKC").str.to_lowercase()
    for pattern, replacement in _REWRITES.items():
        text = text.str.replace_all(pattern, replacement)
    date = pl.col("date").str.strip_chars(", ")
    words = date.str.extract_all(r"q[1-4]|\pL+|\d+|[^-/.,' ]").list.eval(
        pl.element().replace(_WORDS)
    )
    words = pl.when(~date.str.contains(_NOT_A_DATE)).then(words.list.join(" "))
    return text.str.extract_groups(_PARTS).struct.unnest().with_columns(words=words)


def format_pattern(form: str) -> str:
    """Return a regex for a strptime format, since strptime alone takes 24 for a year."""
    for field, pattern in _FIELDS.items():
        form = re.sub(field, pattern.replace(r"\d", "[0-9]"), form)
    return f"^{form}$"


def spelt_as(cells: pl.Series, formats: list[str]) -> pl.Series:
    pattern = "|".join(map(format_pattern, formats))
    return date_parts(cells)["words"].str.contains(pattern).fill_null(False)
