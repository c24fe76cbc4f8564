"""From tables to rows whose labels have the names that a model reads."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from iclgauge.data.tables import Table, read_table
from iclgauge.data.tables.cells import listed
from iclgauge.data.text.columns import headed_label_column, label_column, text_column, unclear_error
from iclgauge.data.text.files import (
    TextFile,
    blank_notes,
    first_field,
    for_target,
    only_column,
    text_file,
    texts_of,
)
from iclgauge.data.text.rows import Row
from iclgauge.errors import InputError
from iclgauge.settings.text import LabelSettings, parse_label_names
from iclgauge.words import caseless, counted


def read_source(
    source: object,
    settings: LabelSettings,
    like: TextFile | None = None,
    fields: Sequence[str] = ("text",),
) -> TextFile:
    """Read labelled rows. They set the task's labels, unless an earlier file (`like`) has."""
    table = read_table(source, settings)
    text, label = _columns(table, settings, fields)
    names = _names(settings.label_names)
    if not names:
        names = {code: code for code in (like.labels if like else _codes(table, label))}
    labels = list(dict.fromkeys(names.values()))
    if len(labels) < 2:
        raise InputError(
            f"The only label for {table.name} is {listed(labels) or 'blank'}. Give rows with two "
            "labels or more, or list them all with --label-names."
        )
    file = _rows(table, text, label, names, labels, settings, "--label-names", like, fields)
    if not file.labelled:
        raise InputError(
            f"No row of {table.name} has both a text and one of the labels {listed(list(names))}. "
            "Check --text, --label and --label-names."
        )
    return file


def labels_of(
    sources: Sequence[object], settings: LabelSettings, fields: Sequence[str]
) -> TextFile:
    """Collect the labels of all these files, since a few demonstrations may lack some."""
    tables = [read_table(source, settings) for source in sources]
    found = [_codes(table, _columns(table, settings, fields)[1]) for table in tables]
    codes = _ordered({_normalise(code): code for own in found[::-1] for code in own}.values())
    return TextFile(tables[0].name, "", [], codes, codes, "", None, [])


def labels_without_source(
    target: object, settings: LabelSettings, fields: Sequence[str]
) -> TextFile:
    """Return a file of no rows with the labels that were named, or else the target's own."""
    names = _names(settings.label_names or settings.target_label_names)
    if len(labels := list(dict.fromkeys(names.values()))) > 1:
        return TextFile("--label-names", "", [], labels, list(names), "", None, [])
    own = {
        key: getattr(settings, f"target_{key}") or getattr(settings, key)
        for key in ("text", "label")
    }
    try:
        found = read_source(target, for_target(settings).model_copy(update=own), None, fields)
    except InputError as error:
        raise InputError(
            f"{error} Without --demos, the labels are the file's own, or those of --label-names, "
            "as in yes=yes,no=no."
        ) from None
    return replace(found, rows=[])


def _columns(table: Table, settings: LabelSettings, fields: Sequence[str]) -> tuple[str, str]:
    label = None if settings.label is None else table.find(settings.label, "--label")
    text = text_column(table, first_field(table, fields, settings.text), "--text", label)
    if (label := label or label_column(table, text, fields)) is None:
        raise unclear_error(table, "labels", "--label")
    return text, label


def read_target(
    target: object, settings: LabelSettings, source: TextFile, fields: Sequence[str] = ("text",)
) -> TextFile:
    """Read rows to be given the source's labels. Their own labels may be absent."""
    settings = for_target(settings)
    table = read_table(target, settings)
    label = None
    if settings.target_label is not None:
        label = table.find(settings.target_label, "--target-label")
    if (named := first_field(table, fields, settings.target_text)) is not None:
        text = text_column(table, named, "--target-text")
    elif len(table.columns) == 1:
        text = only_column(table, target, settings.text, settings, "--target-header-line")
    else:
        text = text_column(table, settings.text, "--target-text", label)
    label = label or _find_labels(source, table, text, settings)

    names = _names(settings.target_label_names)
    if foreign := [name for name in names.values() if name not in source.labels]:
        raise InputError(
            f"--target-label-names gives {listed(foreign)}, but the labels of {source.name} are "
            f"named {listed(source.labels)}. Use those names, or change them with --label-names."
        )
    names = names or _names(settings.label_names) or {name: name for name in source.labels}
    return _rows(
        table, text, label, names, source.labels, settings, "--target-label-names", source, fields
    )


def _find_labels(source: TextFile, table: Table, text: str, settings: LabelSettings) -> str | None:
    """Find the target's column of labels, if any, without taking such as authors for one."""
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
    fields: Sequence[str],
) -> TextFile:
    texts = texts_of(table, text, label, fields)
    cells = table.text(label).to_list() if label else [None] * table.height
    codes = _codes(table, label) if label else []
    lookup = {name: name for name in labels} | names
    respelt = _spelling_variants(filter(None, cells), lookup)
    lookup |= {spelling: lookup[known] for spelling, known in respelt.items()}
    where = f"labels in column {label!r}" if label else "no labels"
    notes = [f"Texts are in column {text!r}, with {where}."]
    if not (source and source.rows) and not any(char.isalpha() for name in labels for char in name):
        notes.append(
            f"The model will read the labels as {listed(labels)}, which say nothing of their "
            "meaning. Give them words with --label-names."
        )
    if respelt:
        pairs = [f"{spelling}={known}" for spelling, known in respelt.items()]
        notes.append(
            f"Labels that differ only in case, spacing or .0 were read alike: {listed(pairs)}."
        )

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
        Row(content, lookup.get(cell or ""), table.name, table.place(i))
        for i, (content, cell) in enumerate(zip(texts, cells, strict=True))
    ]
    notes += blank_notes("text", [row for row in rows if not row.text])
    if label:
        notes += blank_notes(
            "label", [row for row, cell in zip(rows, cells, strict=True) if not cell]
        )
    return text_file(table, rows, (text, label), notes, labels, codes)


def _names(option: str | None) -> dict[str, str]:
    return parse_label_names(option) if option else {}


def _codes(table: Table, column: str) -> list[str]:
    """List the labels, each in its commonest spelling."""
    counts = Counter(map(_strip_decimal, table.text(column).drop_nulls()))
    rarest_first = sorted(counts, key=lambda code: (counts[code], code))
    return _ordered({_normalise(code): code for code in rarest_first}.values())


def _spelling_variants(cells: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Map each unknown spelling of exactly one known label to that label."""
    forms = Counter(map(_normalise, known))
    alone = {_normalise(code): code for code in known if forms[_normalise(code)] == 1}
    strangers = sorted(set(cells).difference(known))
    return {cell: alone[_normalise(cell)] for cell in strangers if _normalise(cell) in alone}


def _normalise(code: str) -> str:
    return " ".join(caseless(_strip_decimal(code)).split())


def _strip_decimal(code: str) -> str:
    """Strip the .0 that pandas adds to whole numbers in a column that has a blank."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", code)


def _ordered(codes: Iterable[str]) -> list[str]:
    """Sort whole numbers by value, then words."""
    return sorted(
        codes, key=lambda c: (0, int(c), c) if re.fullmatch(r"-?\d{1,9}", c) else (1, 0, c)
    )
