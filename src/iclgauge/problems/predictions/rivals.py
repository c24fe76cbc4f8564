"""Which rows belong to which model, among files, columns and the values of --by."""

import re
from pathlib import PurePosixPath

import polars as pl

from iclgauge.data.tables.cells import listed
from iclgauge.errors import InputError
from iclgauge.problems.predictions.columns import MAX_MODELS, Columns
from iclgauge.problems.predictions.sources import Source
from iclgauge.problems.predictions.steps import refuse_rows
from iclgauge.problems.predictions.values import read_numbers, read_scores

NAMES_RIVALS = re.compile(
    r"(?i)(model|(system[\W_])?prompt|provider|template|variant|checkpoint)"
    r"[\W_]?(id|name|label|version|variant|template)?"
)
# A header of the user's cannot start with a space, so these cannot clash with one.
FILE, COLUMN, VALUE, JUDGE, NAME = " file", " column", " value", " judge", " name"
SOURCE, MODEL, PROMPT, RUN = " source", " model", " prompt", " run"


def stack(source: Source, like: Columns, about: list[str], *, labels: bool) -> pl.DataFrame:
    """Make a row for each of the file's rows and models, under the first file's headers."""
    file, own = source.file, source.columns

    def cells(name: str) -> pl.Series:
        clock = file.kind(name) if name in (own.time, own.cutoff, own.step) else None
        if clock == "number" or (name in (own.actual, *own.scored) and not labels):
            return pl.Series(file.numbers(name), nan_to_null=True)
        return pl.Series(file.times(name)) if clock == "time" else file.text(name)

    for name in own.unit:
        refuse_rows(file, file.coded(name).codes < 0, f"column {name!r} names no unit. Fill it in.")
    roles = [(getattr(like, k), getattr(own, k)) for k in ("actual", "step", "cutoff", "time")]
    if (
        own.holds != like.holds
        or len(own.unit) != len(like.unit)
        or (own.cutoff and not like.cutoff)
    ):
        raise InputError(f"{file.name} is laid out unlike the first file. Give both the same keys.")
    renamed = {a: b for a, b in [*roles, *zip(like.unit, own.unit, strict=True)] if a and b}
    frame = pl.DataFrame(
        {
            name: cells(found)
            for name in dict.fromkeys([*about, *like.by])
            if (found := renamed.get(name) or file.find(name, "To match the files' rows"))
        }
    ).with_columns(pl.lit(file.name).alias(FILE))
    if source.origin is not None:
        frame = frame.with_columns(source.origin.rename(lambda name: f" {name}"))
    parts = []
    for name, model in own.models.items():
        read = read_scores if own.holds == "scores" else read_numbers
        values = {VALUE: cells(model.point) if own.actual else read(file, model.point)}
        values |= {f" q{level}": file.numbers(c) for level, c in model.quantiles.items()}
        values |= {JUDGE: read_scores(file, model.judge)} if model.judge else {}
        part = pl.DataFrame(values, nan_to_null=True)
        parts.append(frame.with_columns(*part, pl.lit(name).alias(COLUMN)))
    return pl.concat(parts, how="diagonal_relaxed")


def overlaps(rows: pl.DataFrame, name: str, within: list[str], keys: list[str]) -> bool:
    """True if, for some value of the column, other values have over half of its items too."""
    cells = rows.select(*within, *keys, name).unique()
    cells = cells.with_columns((pl.len().over(*within, *keys) > 1).alias(VALUE))
    return bool((cells.group_by(*within, name).agg(pl.mean(VALUE))[VALUE] > 0.5).any())


def crossed(rows: pl.DataFrame, name: str, within: list[str], keys: list[str]) -> bool:
    """True if nearly every item has each value of the column, and equally often."""
    counts = rows.group_by(FILE, *within, *keys, name).agg(pl.len().alias(VALUE))[VALUE]
    values, items = rows.n_unique(name), rows.n_unique([FILE, *within, *keys])
    return 1 < values <= MAX_MODELS and max(counts.unique_counts()) >= 0.9 * values * items


def name_models(
    rows: pl.DataFrame, apart: list[str], marks: list[str]
) -> tuple[pl.DataFrame, dict[str, dict[str, str]]]:
    """Name each model by what sets it apart from the others."""
    found = rows.select(apart).unique(maintain_order=True)
    if len(found) > MAX_MODELS:
        by = listed([name.strip() for name in apart if found.n_unique(name) > 1])
        raise InputError(f"By {by} there are {len(found):,} models, and the limit is {MAX_MODELS}.")
    telling = [name for name in apart if found.n_unique(name) > 1]
    telling = telling or [name for name in apart if found[name][0] is not None][:1]
    origins: dict[str, dict[str, str]] = {}
    for row in found.iter_rows(named=True):
        file = {FILE: str(PurePosixPath(row[FILE]).with_suffix(""))} if FILE in row else {}
        parts = filter(None, map((row | file).get, telling))
        name = " ".join(" / ".join(parts).split()) or "(blank)"
        name += f" ({len(origins) + 1})" * (name in origins)
        origins[name] = {key: row[key] for key in marks if row[key] is not None}
    found = found.with_columns(pl.Series(NAME, list(origins)))
    return rows.join(found, apart, nulls_equal=True, maintain_order="left"), origins


def not_compared(slices: list[str]) -> list[str]:
    return [
        f"The values of {name!r} are not known to share items, so they are not compared as models. "
        "If they do share them, give the items' column as --unit."
        for name in slices
        if NAMES_RIVALS.fullmatch(name)
    ]


def column_of(origin: dict[str, str]) -> str:
    return origin[COLUMN]


def find_model(wanted: dict[str, str], origins: dict[str, dict[str, str]], file: str) -> str:
    """Find the model in a newer file that has the same origin as the run's."""
    fits = [
        name
        for name, own in origins.items()
        if all(own.get(key, value) == value for key, value in wanted.items())
    ]
    if len(fits) != 1:
        raise InputError(
            f"{file} has {listed(list(origins))}, of which {len(fits) or 'none'} fit the run's "
            f"{listed(list(wanted.values()))}. Give that model's rows only, or choose with --model."
        )
    return fits[0]
