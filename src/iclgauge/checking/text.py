"""Scoring a text run's model on newly labelled rows."""

from collections.abc import Callable

import polars as pl

from iclgauge import progress
from iclgauge.checking.ledger import BY, Ledger
from iclgauge.checking.repeats import name_keys
from iclgauge.core.table import Predictions
from iclgauge.data.text import Row
from iclgauge.data.text.answers import read_answers
from iclgauge.data.text.files import TextFile
from iclgauge.data.text.reading import read_target
from iclgauge.errors import InputError
from iclgauge.run.prompts import layout_of
from iclgauge.settings.check import CheckSettings
from iclgauge.settings.data import ReadSettings
from iclgauge.settings.text import TextSettings

_READING = ("text", "label", "completion", "no_answer", "label_names", "drop_unmapped")
_OF_TARGET = ("target_text", "target_label", "target_label_names", "target_header_line")


def add_texts(
    ledger: Ledger,
    source: object,
    settings: CheckSettings,
    mark: Callable[[list[Row]], Predictions],
) -> None:
    """Read the file as the run read its target, and score the texts that are new."""
    promise, layout = ledger.promise, layout_of(ledger.promise.run)
    names = (*ReadSettings.model_fields, *_READING, *_OF_TARGET)
    given = settings.model_dump(include=set(ReadSettings.model_fields))
    given |= {"target_text": settings.text, "target_label": settings.actual}
    asked = {name: promise.asked[name] for name in names if name in promise.asked}
    asked |= {name: value for name, value in given.items() if value is not None}
    reading = TextSettings.model_construct(**asked)
    if layout.labels:
        like = TextFile("the run", "", [], layout.labels, layout.labels, "", None, [])
        file = read_target(source, reading, like, layout.fields)
    else:
        file = read_answers(source, reading, layout.fields, is_target=True)
    if not file.labelled:
        raise InputError(f"No text of {file.name} has a label. Give its column as --actual COL.")
    progress.note(*file.notes)
    rows = list({row.digest: row for row in reversed(file.labelled)}.values())[::-1]
    new = ledger.record_keys(name_keys(row.digest for row in rows))
    if not (rows := [row for row, kept in zip(rows, new, strict=True) if kept]):
        return
    marked = {"series": [row.digest for row in rows], "loss": mark(rows).point}
    labels = {f"{BY}label": [row.label for row in rows]} if layout.labels else {}
    ledger.add_batch(pl.DataFrame(marked | labels), file.name)
