"""What every format is reduced to: columns of cells, and where each row came from."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from iclgauge.arrays import Ints
from iclgauge.words import caseless

DASH = r"(?:\p{Sc}\s*)?[-\u2013\u2014](?:\s*\p{Sc})?"
MISSING = (
    rf"(?i)^(?:{DASH}|#?n/?a|n\.a\.|<na>|-?nan|nat|null|none|nil|missing|\\n|--+|\.+|\*+|[?:]"
    r"|#(?:div/0|value|ref|num|null)!|#name\?|[+-]?(?:inf|infinity|\u221e))$"
)
# Text pasted from web pages brings invisible characters that do not count as white space.
PADDING = " \t\n\r\x0b\x0c\x85\xa0\u2002\u2003\u2007\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"
_STRIPPED = pl.col(pl.String).str.strip_chars(PADDING)
TRIMMED = pl.when(_STRIPPED != "").then(_STRIPPED)

Describe = Callable[[int], str]
"""Gives the place and the text of the cell at an index, for a message."""


@dataclass
class Cells:
    frame: pl.DataFrame
    """Text columns are trimmed, and null where blank. Their names are only keys."""
    header: list[str | None] | None
    lines: Ints | range | None = None
    """Each row's line or worksheet row. Without them rows count from 1."""
    line_word: str = "row"
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    typed: dict[str, pl.Series] = field(default_factory=dict)
    """For a text column, those of its cells that the source holds as numbers."""


def is_missing(cells: pl.Series) -> pl.Series:
    """True where a cell is blank, or a word that stands for no number or no date."""
    return cells.str.contains(MISSING).fill_null(True)


def folded(name: str) -> str:
    """Remove a name's letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", caseless(name))


def plain_labels(labels: pl.Series) -> pl.Series:
    """Lower the labels' case and collapse their spaces."""
    return labels.str.to_lowercase().str.replace_all(r"\s+", " ")


def lookalike_notes(names: pl.Series, column: str) -> list[str]:
    """Warn of names that differ only in case or spacing. Identifiers may, so none is merged."""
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
