"""Reading texts that have no labels: those with answers to write, and those to predict."""

from collections.abc import Sequence

from iclgauge.data.tables import read_table
from iclgauge.data.tables.cells import folded
from iclgauge.data.text.columns import text_column
from iclgauge.data.text.files import (
    TextFile,
    as_table,
    blank_notes,
    check_apart,
    for_target,
    only_column,
    text_file,
)
from iclgauge.data.text.rows import Row
from iclgauge.data.text.templates import BETWEEN_EXAMPLES
from iclgauge.errors import InputError
from iclgauge.settings.data import ReadSettings
from iclgauge.settings.text import TextSettings


def read_unlabelled(
    source: object, column: str | None, settings: ReadSettings, usual: Sequence[str] = ()
) -> TextFile:
    """Read texts alone: from `column`, else the first of the `usual` that the table has."""
    table = read_table(as_table(source), settings)
    if column is None and len(table.columns) > 1:
        headers = {folded(header): header for header in table.columns}
        column = next((headers[folded(name)] for name in usual if folded(name) in headers), None)
    if column is None and len(table.columns) == 1:
        text = only_column(table, source, column, settings, "--header-line")
    else:
        text = text_column(table, column, "--text")
    rows = [
        Row(cell or "", None, table.name, table.place(i)) for i, cell in enumerate(table.text(text))
    ]
    notes = [f"Texts are in column {text!r}."]
    notes += blank_notes("text", [row for row in rows if not row.text])
    return text_file(table, rows, (text, None), notes)


def read_answers(source: object, settings: TextSettings, *, is_target: bool) -> TextFile:
    """Read rows whose "label" is an answer of their own, from the column `--completion`."""
    table = read_table(source, for_target(settings) if is_target else settings)
    if is_target and settings.target_label is not None:
        answer = table.find(settings.target_label, "--target-label")
    else:
        answer = table.find(settings.completion or "", "--completion")
    given = settings.target_text if is_target and settings.target_text else settings.text
    text = text_column(table, given, "--target-text" if is_target else "--text", answer)
    check_apart(table, text, answer)
    rows = [
        Row(content or "", cell or None, table.name, table.place(i))
        for i, (content, cell) in enumerate(zip(table.text(text), table.text(answer), strict=True))
    ]
    if broken := next((row for row in rows if BETWEEN_EXAMPLES in (row.label or "")), None):
        raise InputError(
            f"The answer at {broken.place} holds a blank line, which is what ends an answer. "
            "Use single line breaks."
        )
    notes = [f"Texts are in column {text!r}, with answers in column {answer!r}."]
    notes += blank_notes("text", [row for row in rows if not row.text])
    notes += blank_notes("answer", [row for row in rows if not row.label])
    return text_file(table, rows, (text, answer), notes)
