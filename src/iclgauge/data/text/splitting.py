"""From files of labelled text to an audit's splits. Each distinct text is one unit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from iclgauge.data.splits import Splits
from iclgauge.data.tables.cells import listed
from iclgauge.data.text.answers import read_answers
from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.data.text.files import TextFile, distinctly_named, rows_where
from iclgauge.data.text.reading import read_source, read_target
from iclgauge.data.text.rows import Row, deal_rows
from iclgauge.errors import InputError
from iclgauge.records.data import DataSummary, SplitSize
from iclgauge.records.text_audit import Coverage
from iclgauge.settings.audit import StabilitySettings
from iclgauge.words import counted

_SOURCE_SHARES = {"train": 0.8, "spare": 0.05, "source_holdout": 0.15}
_SHARE_AS_TARGET = 0.35
_FEWEST_SOURCE, _FEWEST_TARGET = 20, 8


@dataclass(frozen=True)
class TextData:
    splits: Splits[TextEpisodes]
    """The episodes have no demonstrations yet."""
    labels: list[str]
    """Empty if rows have answers to write, not labels."""
    text_columns: list[str]
    """The target's first."""
    coverage: Coverage
    held_out_from: list[str]
    """SHA-256 of the files that the holdout comes from."""


def text_splits(
    sources: Sequence[object], targets: Sequence[object], settings: StabilitySettings
) -> TextData:
    files = _read(sources, targets, settings)
    source_files, target_files = files[: len(sources)], files[len(sources) :]
    source = [row for file in source_files for row in file.labelled]
    target = [row for file in target_files for row in file.labelled]
    target_name = ", ".join(file.name for file in target_files) or settings.target_where
    unlabelled = [r for file in target_files or files for r in file.rows if r.text and not r.label]
    if settings.target_where is not None:
        chosen = rows_where(sources, source_files, settings.target_where, settings)
        unlabelled = [row for row in unlabelled if row in chosen]
        target = [row for row in source if row in chosen]
        source = [row for row in source if row not in chosen]

    notes = [note for file in files for note in file.notes]
    meant = target if target_name else source
    coverage = Coverage(
        rows=len(meant) + len(unlabelled),
        repeats=len(meant) - len({row.unit for row in meant}),
        unlabelled=len(unlabelled),
    )
    target = _distinct(target, "target", notes)
    source = _not_in(target, _distinct(source, "source", notes), notes)
    seed = settings.split_seed
    if target_name is None:
        shares = {"source": 1 - _SHARE_AS_TARGET, "target": _SHARE_AS_TARGET}
        source, target = deal_rows(source, shares, seed).values()
    source_units, target_units = len(source), len(target)
    if "target_samples" in settings.model_fields_set and len(target) > settings.target_samples:
        notes.append(f"Drew {settings.target_samples:,} of the {len(target):,} target rows.")
        target = _in_random_order(target, seed)[: settings.target_samples]
    _check_enough(source, "source", _FEWEST_SOURCE)
    _check_enough(target, "target", _FEWEST_TARGET)

    dealt = deal_rows(source, _SOURCE_SHARES, seed) | deal_rows(
        target, settings.target_shares, seed
    )
    # Files often come sorted by label, and neighbours in a weighted batch share a prompt.
    parts = {name: _in_random_order(rows, seed) for name, rows in dealt.items()}
    parts["train"] = parts["train"][: settings.samples]
    for name in ("validation", "holdout"):
        if len(parts[name]) < 2:
            raise InputError(
                f"--split {settings.split} leaves {counted(len(parts[name]), 'row')} of the "
                f"target's {len(target):,} for {name}. Give it a larger share, or more rows."
            )

    read = sum(len(file.rows) for file in files)
    answers = settings.completion is not None
    summary = DataSummary(
        origin="text",
        source=", ".join(file.name for file in source_files),
        target=target_name,
        rows_read=read,
        rows_dropped=read - source_units - target_units,
        source_units=source_units,
        target_units=target_units,
        unit="text",
        splits={
            name: SplitSize(units=len(rows), episodes=len(rows))
            for name, rows in parts.items()
            if name != "spare"
        },
        context=0,
        horizon=1,
        variables=[],
        loss="log loss per token of the answer" if answers else "log loss of the right label",
        hashes={file.name: file.sha256 for file in files},
        notes=notes,
    )
    episodes = {name: TextEpisodes.of(rows) for name, rows in parts.items()}
    columns = list(dict.fromkeys(file.text_column for file in (*target_files, *source_files)))
    homes = [file.sha256 for file in target_files or files]
    return TextData(Splits(**episodes, summary=summary), files[0].labels, columns, coverage, homes)


def _read(
    sources: Sequence[object], targets: Sequence[object], settings: StabilitySettings
) -> list[TextFile]:
    if not sources:
        raise InputError("There is no source. Give a file of labelled texts.")
    if targets and settings.target_where is not None:
        raise InputError("--target and --target-where each choose the target. Give only one.")
    files: list[TextFile] = []
    for position, given in enumerate((*sources, *targets)):
        is_target = position >= len(sources)
        if settings.completion is not None:
            file = read_answers(given, settings, is_target=is_target)
        elif is_target:
            file = read_target(given, settings, files[0])
        else:
            file = read_source(given, settings, like=files[0] if files else None)
        if file.label_column is None:
            raise InputError(
                f"Found no labels in {file.name}, and an audit needs them to count errors. Name "
                "their column with --target-label, or label new texts with `iclgauge predict`."
            )
        if any(file.sha256 == earlier.sha256 for earlier in files):
            raise InputError(
                f"The content of {file.name} is given twice. Give it once: without a target, "
                "part of the source is held out."
            )
        files.append(distinctly_named(file, files))
    return files


def _distinct(rows: Iterable[Row], side: str, notes: list[str]) -> list[Row]:
    first: dict[str, Row] = {}
    repeats = [row for row in rows if first.setdefault(row.unit, row) is not row]
    if repeats:
        notes.append(
            f"A text counts once: left out {counted(len(repeats), 'repeat')} "
            f"in the {side}, first at {repeats[0].place}."
        )
    if clashes := [row.place for row in repeats if row.label != first[row.unit].label]:
        notes.append(f"These copies disagree with the first one's label: {listed(clashes)}.")
    return list(first.values())


def _not_in(target: Iterable[Row], source: Sequence[Row], notes: list[str]) -> list[Row]:
    units = {row.unit for row in target}
    if shared := [row for row in source if row.unit in units]:
        notes.append(
            f"Left out of the source {counted(len(shared), 'text')} that the target also holds, "
            f"first at {shared[0].place}."
        )
    return [row for row in source if row.unit not in units]


def _in_random_order(rows: Iterable[Row], seed: int) -> list[Row]:
    ordered = sorted(rows, key=lambda row: row.digest)
    return [ordered[i] for i in np.random.default_rng([seed, 1]).permutation(len(ordered))]


def _check_enough(rows: Sequence[Row], side: str, fewest: int) -> None:
    if len(rows) < fewest:
        raise InputError(
            f"The {side} has {counted(len(rows), 'distinct labelled text')} of its own, and an "
            f"audit needs {fewest} or more. Give more rows, or use `iclgauge score`."
        )
