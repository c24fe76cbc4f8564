"""Which column holds the texts, and which the labels."""

from collections.abc import Sequence

from iclgauge.data.tables import Table
from iclgauge.data.tables.cells import folded, listed
from iclgauge.errors import InputError

_TEXT_HEADERS = {"text", "sentence", "review", "utterance", "message", "comment"}
_LABEL_HEADERS = {"label", "labels", "category", "class", "intent", "sentiment"}
# A column is taken for the texts if it is this many times as long as any other.
_LONGER = 2


def text_column(table: Table, given: str | None, option: str, label: str | None = None) -> str:
    """Find the column named, else the one headed like a text, else by far the wordiest."""
    if given is not None:
        return table.find(given, option)
    columns = [column for column in table.columns if column != label]
    if headed := _headed(columns, _TEXT_HEADERS):
        return headed
    lengths = {
        column: table.text(column).str.len_chars().sum()
        for column in columns
        if table.kind(column) == "text"
    }
    ranked = sorted(lengths, key=lengths.__getitem__, reverse=True)
    if ranked and all(lengths[ranked[0]] >= _LONGER * lengths[other] for other in ranked[1:]):
        return ranked[0]
    raise unclear_error(table, "texts", option)


def names_texts(header: str) -> bool:
    return folded(header) in _TEXT_HEADERS


def label_column(table: Table, text: str, fields: Sequence[str] = ()) -> str | None:
    """Find the column headed like a label, else the only other one that can hold labels."""
    if headed := headed_label_column(table, text):
        return headed
    taken = {folded(name) for name in (text, *fields[1:])}
    others = [c for c in table.columns if folded(c) not in taken and table.kind(c) != "empty"]
    # Row numbers and identifiers never repeat; labels in a very short file need not either.
    repeating = [c for c in others if table.text(c).n_unique() < table.height]
    possible = repeating or (others if table.height <= 10 else [])
    return possible[0] if len(possible) == 1 else None


def headed_label_column(table: Table, text: str) -> str | None:
    return _headed([column for column in table.columns if column != text], _LABEL_HEADERS)


def unclear_error(table: Table, what: str, option: str) -> InputError:
    return InputError(
        f"It is not clear which column of {table.name} holds the {what}. "
        f"Its columns are {listed(table.columns)}. Name one with {option}."
    )


def _headed(columns: list[str], headers: set[str]) -> str | None:
    matches = [column for column in columns if folded(column) in headers]
    return matches[0] if len(matches) == 1 else None
