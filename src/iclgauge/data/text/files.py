"""A file of texts as it was read, and what its readers share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike

import polars as pl

from iclgauge.data.conditions import among, check_known, parse_condition
from iclgauge.data.tables import Table, read_table
from iclgauge.data.text.columns import names_texts
from iclgauge.data.text.fields import SEPARATOR
from iclgauge.data.text.rows import Row
from iclgauge.errors import InputError
from iclgauge.settings.data import ReadSettings
from iclgauge.settings.text import LabelSettings
from iclgauge.words import counted


@dataclass(frozen=True)
class TextFile:
    name: str
    sha256: str
    rows: list[Row]
    """Every row, in order. A blank text is empty; a blank or unmapped label is None."""
    labels: list[str]
    """The names of the task's labels."""
    codes: list[str]
    """The labels as the file writes them."""
    text_column: str
    label_column: str | None
    notes: list[str]

    @property
    def labelled(self) -> list[Row]:
        """The rows that can be demonstrated, trained on and marked."""
        return [row for row in self.rows if row.text and row.label is not None]


def as_table(texts: object) -> object:
    """Turn a list of strings into a table of one column, and pass anything else through."""
    if isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts):
        return pl.DataFrame({"text": texts}, schema={"text": pl.String})
    return texts


def distinctly_named(file: TextFile, earlier: Sequence[TextFile]) -> TextFile:
    if all(file.name != other.name for other in earlier):
        return file
    name = f"{file.name} ({len(earlier) + 1})"
    rows = [replace(r, origin=name, place=r.place.replace(file.name, name, 1)) for r in file.rows]
    return replace(file, name=name, rows=rows)


def rows_where(
    sources: Sequence[object], files: Sequence[TextFile], condition: str, settings: ReadSettings
) -> set[Row]:
    """Return the rows of `files`, read from `sources`, that meet `--target-where`."""
    column, wanted = parse_condition(condition)
    cells = column_cells(sources, files, column, "--target-where", settings)
    check_known(column, wanted, set(filter(None, cells.values())))
    return {row for row, picked in zip(cells, among(cells.values(), wanted), strict=True) if picked}


def only_column(
    table: Table, source: object, named: str | None, settings: ReadSettings, option: str
) -> str:
    (text,) = table.columns
    guessed = isinstance(source, str | PathLike) and settings.header_line is None
    if guessed and table.has_header and text != named and not names_texts(text):
        table.notes.append(f"{text!r} was read as the header. If it is a text, give {option} 0.")
    return text


def for_target(settings: LabelSettings) -> LabelSettings:
    if settings.target_header_line is None:
        return settings
    return settings.model_copy(update={"header_line": settings.target_header_line})


def check_different_columns(table: Table, text: str, label: str | None) -> None:
    if text == label:
        raise InputError(
            f"Column {text!r} of {table.name} cannot hold both the texts and the labels. "
            "Name a different column for each, and keep the labels out of the prompt."
        )


def blank_notes(what: str, rows: Sequence[Row]) -> list[str]:
    if not rows:
        return []
    return [f"The {what} is blank in {counted(len(rows), 'row')}, first at {rows[0].place}."]


def texts_of(table: Table, text: str, label: str | None, fields: Sequence[str]) -> list[str]:
    """Join each row's fields into one text. Column `text` holds the first."""
    columns = [text, *(field_column(table, name) for name in fields[1:])]
    for column in columns:
        check_different_columns(table, column, label)
    cells = [table.text(column).fill_null("") for column in columns]
    if len(cells) == 1:
        return cells[0].to_list()
    for column, own in zip(columns, cells, strict=True):
        if blank := int((own == "").sum()):
            table.notes.append(f"The field {column!r} is blank in {counted(blank, 'row')}.")
    cells = [each.str.replace_all(SEPARATOR, " ") for each in cells]
    return [SEPARATOR.join(row) if any(row) else "" for row in zip(*cells, strict=True)]


def field_column(table: Table, name: str) -> str:
    try:
        return table.find(name, f"The prompt's field {{{name}}}")
    except InputError as error:
        raise InputError(f"{error} If the braces are meant as text, double them.") from None


def first_field(table: Table, fields: Sequence[str], given: str | None) -> str | None:
    """Find the first field's column. For {text} that is `given`, whatever its header."""
    return given if fields[0] == "text" else field_column(table, fields[0])


def column_cells(
    sources: Sequence[object],
    files: Sequence[TextFile],
    column: str,
    option: str,
    settings: ReadSettings,
) -> dict[Row, str | None]:
    """Read one more column of `sources`, and key its cells by the rows of `files`."""
    tables = (read_table(source, settings) for source in sources)
    cells = [cell for table in tables for cell in table.text(table.find(column, option))]
    return dict(zip((row for file in files for row in file.rows), cells, strict=True))


def text_file(
    table: Table,
    rows: list[Row],
    columns: tuple[str, str | None],
    notes: Sequence[str],
    labels: Sequence[str] = (),
    codes: Sequence[str] = (),
) -> TextFile:
    """Build a `TextFile`. `columns` are those of the texts and of any labels."""
    named = [f"{table.name}: {note}" for note in (*table.notes, *notes)]
    return TextFile(table.name, table.sha256, rows, list(labels), list(codes), *columns, named)
