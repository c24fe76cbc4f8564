"""Several files, or several models in one file's rows, joined with a column for each model.

Rows are paired by what they are about, and never by their place in a file.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from iclgauge.data.tables import Table, read_table
from iclgauge.data.tables.cells import folded, listed, lookalike_notes, shown
from iclgauge.errors import InputError
from iclgauge.problems.predictions.columns import Columns
from iclgauge.problems.predictions.models import ModelColumns
from iclgauge.problems.predictions.rivals import (
    COLUMN,
    FILE,
    JUDGE,
    MODEL,
    NAME,
    NAMES_RIVALS,
    PROMPT,
    RUN,
    SOURCE,
    VALUE,
    crossed,
    name_models,
    not_compared,
    overlaps,
    stack,
)
from iclgauge.problems.predictions.sources import ITEM, TARGET, Source
from iclgauge.settings.certify import CertifySettings
from iclgauge.words import counted

_DESCRIBES_ITEM = re.compile(
    r"(?i)question|input|text|sentence|query|doc(ument|_hash|\..+)?|target|reference|expected|gold"
    r"|truth|task|dataset|subject"
)


@dataclass(frozen=True, eq=False)
class Paired:
    file: Table
    columns: Columns
    origins: dict[str, dict[str, str]] = field(default_factory=dict)
    """What marks each model's rows in a newer file. Empty for a table that is used as it is."""
    averaged: bool = False
    notes: list[str] = field(default_factory=list)


def pair(sources: list[Source], settings: CertifySettings, rivals: Sequence[str] = ()) -> Paired:
    """Join the sources by item. `rivals` are columns of --by known to tell models apart."""
    first, log = sources[0], sources[0].origin is not None
    columns = first.columns
    if columns.holds == "scores" and columns.unit and not (settings.time or columns.cutoff):
        columns = replace(columns, time=None)  # It would be when each answer was given.
    keys = [k for k in (*columns.unit, columns.cutoff, columns.time, columns.step) if k]
    plain = len(sources) == 1 and not log
    possible = len(columns.models) == 1 or any(map(NAMES_RIVALS.fullmatch, columns.by))
    if plain and not (keys and columns.by and possible):
        return Paired(first.file, first.columns, notes=not_compared(columns.by))
    if not keys:
        raise InputError(
            f"Nothing says which rows of {listed([s.file.name for s in sources])} are about the "
            "same item. Give --unit COL, the column that names the items."
        )
    facts = [TARGET, *(name for name in columns.unit if name != ITEM)]
    if log:
        keys = [ITEM]
    else:
        shared = [c for c in first.columns.unused(first.file) if _DESCRIBES_ITEM.fullmatch(c)]
        shared = [c for c in shared if all(_has(s.file, c) for s in sources)]
        facts = [c for c in (columns.actual, *shared) if c and c not in columns.by]
    labels = (settings.metric or "").lower() == "zero-one"
    labels |= bool(columns.actual and first.file.kind(columns.actual) != "number")
    parts = [stack(source, columns, [*keys, *facts], labels=labels) for source in sources]
    rows = pl.concat(parts, how="diagonal_relaxed")

    apart = [name for name in (SOURCE, MODEL, PROMPT, COLUMN) if name in rows]
    for name in columns.by:
        if log or NAMES_RIVALS.fullmatch(name):
            found = overlaps(rows, name, apart, keys)
        else:
            found = len(columns.models) == 1 and crossed(rows, name, apart, [*keys, *facts])
        apart += [name] * (found or name in rivals)
    slices = [name for name in columns.by if name not in apart]
    if plain and slices == columns.by:
        return Paired(first.file, first.columns, notes=not_compared(slices))
    marks = [name for name in apart if name != SOURCE]
    for name in (RUN, FILE) if log else (FILE,):
        # Tables with nothing else to tell them apart are models, even if they share no item.
        alone = apart == [COLUMN] and rows.n_unique([FILE, COLUMN]) > rows.n_unique(COLUMN)
        apart += [name] * (alone or overlaps(rows, name, apart, keys))
    rows, origins = name_models(rows, apart, marks)
    remarks = [note for source in sources for note in source.file.notes]
    for name in (name for name in columns.by if name in apart):
        remarks.append(f"The values of {name!r} have the same items, so they are compared.")
        remarks += lookalike_notes(rows[name].drop_nulls().unique(), name)

    facts = list(dict.fromkeys(facts + ([] if log else [c for c in slices if c not in keys])))
    _require_same_items(rows, keys, facts)
    # A row that failed may leave out what the other models' rows say of its item.
    once = pl.len().over(NAME, *keys).max().over(keys) == 1
    filled = (pl.coalesce(fact, pl.when(once).then(pl.max(fact).over(keys))) for fact in facts)
    rows = rows.with_columns(filled)
    about, slices = [*keys, *facts], [c for c in slices if not log or rows.n_unique(c) > 1]
    rows, averaged, notes = _average_repeats(rows, about, slices, columns, log=log)
    file, models = _pivot(rows, about, slices, list(origins), columns)
    file.name = first.file.name if len(sources) == 1 else f"{len(sources):,} files"
    if len(sources) == 1:
        file.sha256 = first.file.sha256
    notes += remarks
    opinion = any(source.columns.opinion for source in sources)
    columns = replace(columns, by=slices, models=models, opinion=opinion)
    return Paired(file, columns, origins, averaged, list(dict.fromkeys(notes)))


def _has(file: Table, column: str) -> bool:
    same = [name for name in file.columns if folded(name) == folded(column)]
    return len(same) == 1 and file.is_flat(same[0])


def _require_same_items(rows: pl.DataFrame, keys: list[str], facts: list[str]) -> None:
    items = rows.select(NAME, *keys).unique(maintain_order=True)
    most = items[NAME].value_counts().sort("count", NAME)[NAME][-1]
    widest = items.filter(pl.col(NAME) == most)
    for (name,), own in items.group_by(NAME, maintain_order=True):
        shared = len(own.join(widest, keys, "semi", nulls_equal=True))
        if 2 * shared <= len(own):
            raise InputError(
                f"{name} and {most} did not answer the same items: they share {shared:,} of "
                f"{len(own):,} and {len(widest):,}, by {listed(keys)}. Certify each on its own."
            )
    for fact in facts:
        known = rows.select(NAME, *keys, fact).drop_nulls(fact).unique()
        own_count = pl.len().over(NAME, *keys).max().over(keys)
        if len(odd := known.filter(pl.n_unique(fact).over(keys) > own_count).sort(keys)):
            raise InputError(
                f"{listed(keys)} {listed([str(v) for v in odd.select(keys).row(0)])} has another "
                f"{shown(fact)} for one model than for another, so these are not the same items. "
                "Certify each model on its own or, if they are the same, give tables without that "
                "column."
            )


def _average_repeats(
    rows: pl.DataFrame, about: list[str], slices: list[str], columns: Columns, *, log: bool
) -> tuple[pl.DataFrame, bool, list[str]]:
    """Average a model's repeats of an item, where it is known that none is missing."""
    count, notes = pl.len().over(NAME, *about), list[str]()
    even = rows.select((count.n_unique().over(NAME) == 1).all()).item()
    repeats = rows.select(count.max()).item() > 1
    if not (repeats and (log or (even and columns.holds == "scores"))):
        return rows, False, notes
    notes.append("A model's repeats of an item (epochs, filters or samples) were averaged.")
    marks = [name for name in (VALUE, JUDGE) if name in rows]
    failed = pl.all_horizontal(pl.col(marks).is_null())
    if lost := rows.select(failed.sum()).item():
        notes.append(f"{counted(lost, 'repeat')} had no score, and took the worst.")
    # A loss has no worst value, so an item fails with any of its repeats.
    worst = 0.0 if columns.holds == "scores" else float("nan")
    means = [
        pl.when(pl.col(name).count() > 0)
        .then(pl.when(failed).then(worst).otherwise(name).sort().mean())
        .alias(name)
        for name in marks
    ]
    others = [name for name in slices if name not in about]
    return rows.group_by(NAME, *about).agg(*means, pl.col(others).min()), True, notes


def _pivot(
    rows: pl.DataFrame, about: list[str], slices: list[str], names: list[str], like: Columns
) -> tuple[Table, dict[str, ModelColumns]]:
    """Give each model a column. A missing row becomes a blank, which counts as a failure."""
    levels = {float(name[2:]): name for name in rows.columns if name.startswith(" q")}
    marks = [name for name in (VALUE, JUDGE, *levels.values()) if name in rows]
    on = [*about, " repeat"]
    rows = rows.with_columns(pl.int_range(pl.len()).over(NAME, *about).alias(" repeat"))
    others = [name for name in slices if name not in about]
    wide, models = rows.group_by(on).agg(pl.col(others).min()), {}
    for name in names:
        own = rows.filter(pl.col(NAME) == name)
        point = name + " (model)" * (name in wide)
        quantiles = {k: f"{point}-q{k}" for k, column in levels.items() if own[column].count()}
        judge = f"{point} (judge)" if JUDGE in marks else None
        headers = {VALUE: point, JUDGE: judge} | {levels[k]: c for k, c in quantiles.items()}
        kept = (pl.col(old).alias(new) for old, new in headers.items() if new)
        wide = wide.join(own.select(*on, *kept), on, "left", nulls_equal=True)
        models[name] = ModelColumns(point, quantiles, judge)
    roles = {*like.unit, like.cutoff, like.time, like.step, like.actual, *slices}
    return read_table(wide.sort(on).drop(name for name in on if name not in roles)), models
