"""What every format is reduced to: columns of cells, and where each row came from."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from iclgauge.arrays import Ints
from iclgauge.words import caseless

MISSING = [
    *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "none", "nil", "missing", "\\n"),
    *("-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?", ".", "..", "..."),
    *("#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
    *(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "\N{INFINITY}")),
]
# Text pasted from web pages brings invisible characters that do not count as white space.
PADDING = " \t\n\r\x0b\x0c\x85\xa0\u2002\u2003\u2007\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"
_UNTIDY = f"^$|^[{PADDING}]|[{PADDING}]$"
_LONG = 10_000

Locate = Callable[[int], str]
"""Says where the cell at an index stands, for a message."""


@dataclass
class Cells:
    frame: pl.DataFrame
    """Text columns are trimmed, and null where blank. Their names here mean nothing."""
    header: list[str | None] | None
    lines: Ints | None = None
    """Each row's line or worksheet row. Without them rows count from 1."""
    line_word: str = "row"
    separator: str | None = None
    notes: list[str] = field(default_factory=list)


def trimmed(frame: pl.DataFrame) -> pl.DataFrame:
    """Trim the text columns, and make their blank cells null."""
    texts = (column for column in frame if column.dtype == pl.String)
    # Looking is cheaper than copying, and most long files are tidy.
    if frame.height > _LONG and not any(column.str.contains(_UNTIDY).any() for column in texts):
        return frame
    text = pl.col(pl.String).str.strip_chars(PADDING)
    return frame.with_columns(pl.when(text != "").then(text))


def is_missing(cells: pl.Series) -> pl.Series:
    """Blank, or a word that stands for no number or no date."""
    return cells.str.to_lowercase().is_in(MISSING).fill_null(True)


def folded(name: str) -> str:
    """A name without its letter case and spacing."""
    return re.sub(r"[\s_]+", "", caseless(name))


def plain_labels(labels: pl.Series) -> pl.Series:
    """Labels without their letter case and repeated spaces."""
    return labels.str.to_lowercase().str.replace_all(r"\s+", " ")


def lookalike_notes(names: pl.Series, column: str) -> list[str]:
    """Identifiers may differ by case alone, so such distinct `names` are shown and not merged."""
    alike = names.filter(plain_labels(names).is_duplicated())
    if alike.is_empty():
        return []
    alike = alike.gather(plain_labels(alike).arg_sort())
    return [
        f"Names in {column!r} that differ only in case or spacing count as different: "
        f"{listed(alike.to_list())}. Write them alike if they mean the same."
    ]


def shown(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(names: list[str]) -> str:
    more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
    return ", ".join(map(shown, names[:12])) + more
