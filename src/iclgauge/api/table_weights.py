"""Weights for the rows of a plain table, which may hold texts."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from iclgauge import progress
from iclgauge.api.sample_weights import sample_weights
from iclgauge.arrays import Floats, Ints, Names
from iclgauge.data.tables import Table, read_table
from iclgauge.data.tables.cells import listed, lookalike_notes, plain_labels
from iclgauge.data.tables.limits import check_shape
from iclgauge.data.text.rows import normalise_text
from iclgauge.data.text.similarity import topics
from iclgauge.errors import InputError
from iclgauge.records.weights import KeyedWeights
from iclgauge.settings.weights import WeightsSettings
from iclgauge.words import counted

_MOST_CATEGORIES = 100
_TOPICS = 32


class WeightedTable:
    """Reads and checks the tables, so that `keys` is known before `solve` does the work."""

    def __init__(self, source: object, targets: Sequence[object], settings: WeightsSettings):
        if not targets:
            raise InputError("Give --target: a table with the same columns as the source.")
        self._settings, self._notes = settings, list[str]()
        self._tables = [read_table(each, settings) for each in (source, *targets)]
        self._source = table = self._tables[0]
        if small := [each.name for each in self._tables if each.height < 2]:
            raise InputError(f"{small[0]} has one row only. Give 2 or more.")

        self.keys = {"row": [str(row + 1) for row in range(table.height)]}
        if settings.id is not None:
            column = table.find(settings.id, "--id")
            self.keys = {column: _identifiers(table, column).tolist()}
        tie = "unit" if settings.weight_by == "unit" else "group"
        self._ties = None
        if (wanted := getattr(settings, tie)) is not None:
            column = table.find(wanted, f"--{tie}")
            self._ties = _labels(table, column)
            self.keys[column] = self._ties.tolist()
            self._notes += lookalike_notes(table.text(column).unique().sort(), column)

    def solve(self) -> KeyedWeights:
        settings, source = self._settings, self._source
        n, text = source.height, settings.features or ""
        names = [text] if text in source.columns else text.split(",")
        parts = [
            self._encoded(name, "--features") for name in names if settings.features is not None
        ]
        units = None
        if settings.text is not None:
            texts = [x for each in self._columns(settings.text, "--text") for x in _filled(*each)]
            parts.append(topics(texts, _TOPICS))
            # Copies of a text are one unit, so that the test does not count them as evidence.
            units = np.unique(np.array([*map(normalise_text, texts)], object), return_inverse=True)[
                1
            ]
        X = np.hstack(parts)
        y, y_target = self._responses()
        if settings.unit is not None:
            found = self._columns(settings.unit, "--unit")
            units = np.concatenate([_labels(*each) for each in found])
        times = None if settings.time is None else _times(source, settings.time)
        notes = [note for table in self._tables for note in table.notes] + self._notes
        notes = list(dict.fromkeys(notes))
        progress.note(*notes)
        result = sample_weights(
            X[:n],
            y,
            X[n:],
            y_target,
            method=settings.method,
            groups=self._ties,
            effective_share=settings.effective_share,
            source_units=None if units is None else units[:n],
            target_units=None if units is None else units[n:],
            times=times,
            force=settings.force,
            seed=settings.seed,
        )
        return KeyedWeights(**dict(result), per="row", keys=self.keys, notes=notes)

    def _columns(self, wanted: str, option: str) -> list[tuple[Table, str]]:
        """The source's column, and each target's of the same header, or else the same position."""
        source = self._source
        column = source.find(wanted, option)
        position = str(source.columns.index(column) + 1)
        return [
            (each, each.find(column if each.has_header and source.has_header else position, option))
            for each in self._tables
        ]

    def _encoded(self, wanted: str, option: str) -> Floats:
        """[row of any table, 1] numbers, or one indicator for each category."""
        found = self._columns(wanted, option)
        column = found[0][1]
        if (kind := self._source.kind(column)) != "text" and option != "--label":
            read = _times if kind == "time" else _numbers
            return np.concatenate([read(*each) for each in found])[:, None]
        labels = plain_labels(pl.concat([_filled(*each) for each in found]))
        categories = labels.unique().sort().to_list()
        if len(categories) > _MOST_CATEGORIES:
            raise InputError(
                f"{option}: {column!r} holds {len(categories):,} different texts; the limit is "
                f"{_MOST_CATEGORIES}. Leave it out, or encode it as numbers."
            )
        check_shape(len(labels), len(categories), f"{column!r}, as categories,")
        self._notes.append(f"{column!r} is read as categories: {listed(categories)}.")
        return np.column_stack([(labels == each).to_numpy() for each in categories]).astype(float)

    def _responses(self) -> tuple[Floats, Floats | None]:
        """Read both sides' responses. If the target has none, the source's only set the scale."""
        source, label = self._source, self._settings.label
        wanted, option = (
            (self._settings.response, "--response") if label is None else (label, "--label")
        )
        if wanted is None:
            return np.zeros(source.height), None
        column = source.find(wanted, option)
        try:
            found = self._columns(wanted, option)
        except InputError:
            found = []
        if not found or any(table.kind(name) == "empty" for table, name in found[1:]):
            self._notes.append(f"The target lacks {column!r}, so only the features are matched.")
            is_text = label is not None or source.kind(column) == "text"
            return np.zeros(source.height) if is_text else _numbers(source, column), None
        y = self._encoded(wanted, option)
        if label is not None and not (y[: source.height].any(0) & y[source.height :].any(0)).any():
            raise InputError(
                f"The source and the target share no label in {column!r}. Write the labels alike "
                "in both, or leave out --label to match the texts alone."
            )
        return y[: source.height], y[source.height :]


def _numbers(table: Table, column: str) -> Floats:
    values = table.numbers(column)
    _require(table, column, np.flatnonzero(np.isnan(values)), "number")
    return values


def _labels(table: Table, column: str) -> Names:
    return np.array(_filled(table, column).to_list())


def _filled(table: Table, column: str) -> pl.Series:
    cells = table.text(column)
    _require(table, column, cells.is_null().arg_true().to_numpy(), "value")
    return cells


def _identifiers(table: Table, column: str) -> Names:
    names, seen = _labels(table, column), dict[str, int]()
    for row, name in enumerate(names.tolist()):
        if (first := seen.setdefault(name, row)) != row:
            raise InputError(
                f"--id {column!r} has {name!r} twice: at {table.place(first)} and at "
                f"{table.place(row)}. Choose a column that tells rows apart, or use --group."
            )
    return names


def _times(table: Table, wanted: str) -> Floats:
    column = table.find(wanted, "--time")
    if table.kind(column) == "number":
        return _numbers(table, column)
    times = table.times(column)
    _require(table, column, np.flatnonzero(np.isnat(times)), "time")
    return times.astype(np.int64).astype(float)


def _require(table: Table, column: str, lacking: Ints, what: str) -> None:
    if len(lacking):
        raise InputError(
            f"{table.place(int(lacking[0]))} has no {what} in column {column!r} "
            f"({counted(len(lacking), 'row')} in all). Fill it in, or leave the row or column out."
        )
