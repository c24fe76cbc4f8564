"""From tables to rows whose labels have the names that a model reads."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike

import polars as pl

from iclgauge.data.conditions import check_known, parse_condition
from iclgauge.data.tables import Table, read_table
from iclgauge.data.tables.cells import counted, listed
from iclgauge.data.text.columns import (
    headed_label_column,
    label_column,
    names_texts,
    text_column,
    unclear,
)
from iclgauge.data.text.rows import Row
from iclgauge.data.text.templates import BETWEEN_EXAMPLES
from iclgauge.errors import InputError
from iclgauge.settings.data import ReadSettings
from iclgauge.settings.text import LabelSettings, TextSettings, parse_label_names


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
    label_column: str | None
    notes: list[str]

    @property
    def labelled(self) -> list[Row]:
        """The rows that can be demonstrated, trained on and marked."""
        return [row for row in self.rows if row.text and row.label is not None]


def read_source(source: object, settings: LabelSettings, like: TextFile | None = None) -> TextFile:
    """Read labelled rows. They set the task's labels, unless an earlier file (`like`) has."""
    table = read_table(source, settings)
    label = None if settings.label is None else table.find(settings.label, "--label")
    text = text_column(table, settings.text, "--text", label)
    label = label or label_column(table, text)
    if label is None:
        raise unclear(table, "labels", "--label")
    names = _names(settings.label_names)
    if not names:
        names = {code: code for code in (like.labels if like else _codes(table, label))}
    labels = list(dict.fromkeys(names.values()))
    if len(labels) < 2:
        raise InputError(
            f"The only label for {table.name} is {listed(labels) or 'blank'}. Give rows with two "
            "labels or more, or list them all with --label-names."
        )
    file = _rows(table, text, label, names, labels, settings, "--label-names", like)
    if not file.labelled:
        raise InputError(
            f"No row of {table.name} has both a text and one of the labels {listed(list(names))}. "
            "Check --text, --label and --label-names."
        )
    return file


def read_target(target: object, settings: LabelSettings, source: TextFile) -> TextFile:
    """Read rows to be given the source's labels. Their own labels may be absent."""
    settings = _for_target(settings)
    table = read_table(target, settings)
    label = None
    if settings.target_label is not None:
        label = table.find(settings.target_label, "--target-label")
    if settings.target_text is not None:
        text = text_column(table, settings.target_text, "--target-text")
    elif len(table.columns) == 1:
        text = _only_column(table, target, settings.text, settings, "--target-header-line")
    else:
        text = text_column(table, settings.text, "--target-text", label)
    label = label or _label_like(source, table, text, settings)

    names = _names(settings.target_label_names)
    if foreign := [name for name in names.values() if name not in source.labels]:
        raise InputError(
            f"--target-label-names gives {listed(foreign)}, but the labels of {source.name} are "
            f"named {listed(source.labels)}. Use those names, or change them with --label-names."
        )
    names = names or _names(settings.label_names) or {name: name for name in source.labels}
    return _rows(table, text, label, names, source.labels, settings, "--target-label-names", source)


def read_unlabelled(source: object, column: str | None, settings: ReadSettings) -> TextFile:
    """Read texts alone, from a table or a list of strings. Any other column is left unread."""
    table = read_table(as_table(source), settings)
    if column is None and len(table.columns) == 1:
        text = _only_column(table, source, column, settings, "--header-line")
    else:
        text = text_column(table, column, "--text")
    rows = [
        Row(cell or "", None, table.name, table.place(i)) for i, cell in enumerate(table.text(text))
    ]
    notes = [*table.notes, f"Texts are in column {text!r}."]
    notes += _blanks("text", [row for row in rows if not row.text])
    notes = [f"{table.name}: {note}" for note in notes]
    return TextFile(table.name, table.sha256, rows, [], [], None, notes)


def as_table(texts: object) -> object:
    """A list of strings as a table of one column; anything else as it is."""
    if isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts):
        return pl.DataFrame({"text": texts}, schema={"text": pl.String})
    return texts


def read_answers(source: object, settings: TextSettings, *, is_target: bool) -> TextFile:
    """Read rows whose "label" is an answer of their own, from the column `--completion`."""
    table = read_table(source, _for_target(settings) if is_target else settings)
    if is_target and settings.target_label is not None:
        answer = table.find(settings.target_label, "--target-label")
    else:
        answer = table.find(settings.completion or "", "--completion")
    given = settings.target_text if is_target and settings.target_text else settings.text
    text = text_column(table, given, "--target-text" if is_target else "--text", answer)
    _check_apart(table, text, answer)
    rows = [
        Row(content or "", cell or None, table.name, table.place(i))
        for i, (content, cell) in enumerate(zip(table.text(text), table.text(answer), strict=True))
    ]
    if broken := next((row for row in rows if BETWEEN_EXAMPLES in (row.label or "")), None):
        raise InputError(
            f"The answer at {broken.place} holds a blank line, which is what ends an answer. "
            "Use single line breaks."
        )
    notes = [*table.notes, f"Texts are in column {text!r}, with answers in column {answer!r}."]
    notes += _blanks("text", [row for row in rows if not row.text])
    notes += _blanks("answer", [row for row in rows if not row.label])
    notes = [f"{table.name}: {note}" for note in notes]
    return TextFile(table.name, table.sha256, rows, [], [], answer, notes)


def distinctly_named(file: TextFile, earlier: Sequence[TextFile]) -> TextFile:
    if all(file.name != other.name for other in earlier):
        return file
    name = f"{file.name} ({len(earlier) + 1})"
    return replace(file, name=name, rows=[replace(row, origin=name) for row in file.rows])


def rows_where(
    sources: Sequence[object], files: Sequence[TextFile], condition: str, settings: ReadSettings
) -> set[Row]:
    """The rows of `files`, read from `sources`, that meet `--target-where`."""
    column, wanted = parse_condition(condition)
    tables = (read_table(source, settings) for source in sources)
    cells = [cell for table in tables for cell in table.text(table.find(column, "--target-where"))]
    check_known(column, wanted, set(filter(None, cells)))
    rows = (row for file in files for row in file.rows)
    return {row for row, cell in zip(rows, cells, strict=True) if cell in wanted}


def _only_column(
    table: Table, source: object, named: str | None, settings: ReadSettings, option: str
) -> str:
    (text,) = table.columns
    guessed = isinstance(source, str | PathLike) and settings.header_line is None
    if guessed and table.has_header and text != named and not names_texts(text):
        table.notes.append(f"{text!r} was read as the header. If it is a text, give {option} 0.")
    return text


def _for_target(settings: LabelSettings) -> LabelSettings:
    if settings.target_header_line is None:
        return settings
    return settings.model_copy(update={"header_line": settings.target_header_line})


def _check_apart(table: Table, text: str, label: str | None) -> None:
    if text == label:
        raise InputError(
            f"Column {text!r} of {table.name} cannot hold both the texts and the labels. "
            "Name a different column for each."
        )


def _label_like(source: TextFile, table: Table, text: str, settings: LabelSettings) -> str | None:
    """The target's column of labels, if it has one. Others, such as authors, are no labels."""
    header = source.label_column or ""
    if name := settings.label or (not header.isdigit() and header):
        with suppress(InputError):
            if (column := table.find(name, "--label")) != text:
                return column
    if table.has_header and settings.target_label_names is None:
        return headed_label_column(table, text)
    return label_column(table, text)


def _rows(
    table: Table,
    text: str,
    label: str | None,
    names: dict[str, str],
    labels: list[str],
    settings: LabelSettings,
    option: str,
    source: TextFile | None,
) -> TextFile:
    _check_apart(table, text, label)
    cells = table.text(label).to_list() if label else [None] * table.height
    codes = _codes(table, label) if label else []
    lookup = {name: name for name in labels} | names
    where = f"labels in column {label!r}" if label else "no labels"
    notes = [*table.notes, f"Texts are in column {text!r}, with {where}."]

    if unmapped := [i for i, cell in enumerate(cells) if cell is not None and cell not in lookup]:
        strangers = [code for code in codes if code not in lookup]
        if not settings.drop_unmapped:
            first = cells[unmapped[0]]
            other = f"{source.name} has {listed(source.codes)}; " if source else ""
            named = f"names are given for {listed(list(names))}; " if not source else ""
            raise InputError(
                f"{table.place(unmapped[0])} has the unknown label {listed([str(first)])}: "
                f"{other}{named}{table.name} has {listed(codes)}. Say what each means with "
                f"{option} CODE=NAME,CODE=NAME (the names are {listed(labels)}), and add "
                "--drop-unmapped to set the other rows aside."
            )
        notes.append(f"Set aside {counted(len(unmapped), 'row')} labelled {listed(strangers)}.")
        # A 0 may be "negative" in one file and "neutral" in another.
        meanings = [f"{code}={lookup[code]}" for code in codes if code in lookup]
        if source and meanings and not settings.target_label_names:
            notes.append(
                f"Its labels differ from those of {source.name}, yet were read alike "
                f"({listed(meanings)}). If that is wrong, give {option}."
            )

    rows = [
        Row(content or "", lookup.get(cell or ""), table.name, table.place(i))
        for i, (content, cell) in enumerate(zip(table.text(text), cells, strict=True))
    ]
    notes += _blanks("text", [row for row in rows if not row.text])
    if label:
        notes += _blanks("label", [row for row, cell in zip(rows, cells, strict=True) if not cell])
    notes = [f"{table.name}: {note}" for note in notes]
    return TextFile(table.name, table.sha256, rows, labels, codes, label, notes)


def _blanks(what: str, rows: Sequence[Row]) -> list[str]:
    if not rows:
        return []
    return [f"The {what} is blank in {counted(len(rows), 'row')}, first at {rows[0].place}."]


def _names(option: str | None) -> dict[str, str]:
    return parse_label_names(option) if option else {}


def _codes(table: Table, column: str) -> list[str]:
    return _ordered(table.text(column).drop_nulls().unique())


def _ordered(codes: Iterable[str]) -> list[str]:
    """Whole numbers by value, then words."""
    return sorted(
        codes, key=lambda c: (0, int(c), c) if re.fullmatch(r"-?\d{1,9}", c) else (1, 0, c)
    )
