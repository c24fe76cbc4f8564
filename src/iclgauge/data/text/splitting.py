"""From files of labelled text to an audit's splits. Each distinct text is one unit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from iclgauge.data.splits import Splits
from iclgauge.data.tables.cells import listed
from iclgauge.data.text.answers import read_answers
from iclgauge.data.text.chat import Chat, read_prompts
from iclgauge.data.text.demonstrations import Shared, choose_demonstrations
from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.data.text.files import (
    TextFile,
    column_cells,
    distinctly_named,
    for_target,
    rows_where,
)
from iclgauge.data.text.mixing import Demonstrations, Retrieval
from iclgauge.data.text.reading import labels_of, read_source, read_target
from iclgauge.data.text.rows import Row, deal_rows
from iclgauge.data.text.templates import BETWEEN_EXAMPLES
from iclgauge.errors import InputError
from iclgauge.records.data import DataSummary, SplitSize
from iclgauge.records.frozen_prompt import TextLayout
from iclgauge.records.text import Coverage
from iclgauge.settings.audit import StabilitySettings
from iclgauge.settings.text import DEFAULT_SHOTS
from iclgauge.words import counted

_SOURCE_SHARES = {"train": 0.8, "spare": 0.05, "source_holdout": 0.15}
_ALL_TRAIN = {"train": 1, "spare": 0, "source_holdout": 0}
_ALL_HOLDOUT = {"adapt": 0, "validation": 0, "holdout": 1}
_SHARE_AS_TARGET = 0.35
_FEWEST_SOURCE, _FEWEST_TARGET = 20, 8


@dataclass(frozen=True)
class TextData:
    splits: Splits[TextEpisodes]
    """The episodes have no demonstrations yet. With no fine-tuning, parts may be empty."""
    layout: TextLayout
    chats: list[Chat]
    """The user's prompt files."""
    demonstrations: Demonstrations | None
    """Those of a fixed prompt. None if the audit is to choose them."""
    coverage: Coverage
    held_out_from: list[str]
    """SHA-256 of the files that the holdout comes from."""
    groups: dict[str, dict[Row, str | None]]
    """The cells of each column of --by."""


def text_splits(
    sources: Sequence[object],
    targets: Sequence[object],
    settings: StabilitySettings,
    demos: Sequence[object] = (),
    *,
    fixed_prompt: bool = False,
    chooses: bool = True,
    by: Sequence[str] = (),
) -> TextData:
    """Read and split the rows.

    Args:
        fixed_prompt: Nothing is fine-tuned, so with no target all of the source is the target.
        chooses: Something is chosen on the target's rows. Otherwise they are all holdout.
    """
    chats, fields = read_prompts(settings)
    files = _read(sources, targets, demos, settings, fields)
    source_files, target_files = files[: len(sources)], files[len(sources) + len(demos) :]
    given = [row for file in files[len(sources) :][: len(demos)] for row in file.labelled]
    source = [row for file in source_files for row in file.labelled]
    target = [row for file in target_files for row in file.labelled]
    target_name = ", ".join(file.name for file in target_files) or settings.target_where
    homes = target_files or source_files
    unlabelled = [row for file in homes for row in file.rows if row.text and row.label is None]
    if settings.target_where is not None:
        chosen = rows_where(sources, source_files, settings.target_where, settings)
        unlabelled = [row for row in unlabelled if row in chosen]
        target = [row for row in source if row in chosen]
        source = [row for row in source if row not in chosen]
    broken = [row for row in (*source, *target) if BETWEEN_EXAMPLES in (row.label or "")]
    if broken and not (fixed_prompt or chats):
        raise InputError(
            f"The answer at {broken[0].place} holds a blank line, which is what ends an example. "
            "Use single line breaks, or a chat --prompt."
        )
    if fixed_prompt and target_name is None:
        source, target = [], source

    notes = [note for file in files for note in file.notes]
    meant = target if target_name or fixed_prompt else source
    coverage = Coverage(
        rows=len(meant) + len(unlabelled),
        repeats=len(meant) - len({row.unit for row in meant}),
        unlabelled=len(unlabelled),
    )
    target = _distinct(target, "target" if target_name else "file", notes)
    source = _not_in(target, _distinct(source, "source", notes), notes)
    seed, shown = settings.split_seed, None
    if target_name is None and not fixed_prompt:
        shares = {"source": 1 - _SHARE_AS_TARGET, "target": _SHARE_AS_TARGET}
        source, target = deal_rows(source, shares, seed).values()
    for chat in (each for each in chats if each.demonstrated_texts):
        count, target = len(target), chat.without_demonstrated(target)
        notes.append(
            f"Left out {counted(count - len(target), 'row')} that {chat.name} demonstrates. The "
            "demonstrations in that file are neither counted nor varied, as those of --demos are."
        )
    if fixed_prompt or given:
        shown, source, target = _demonstrations(given, source, target, settings, notes)
    source_units, target_units = len(source), len(target)
    from_demos = len(set(source) & set(given))
    if "target_samples" in settings.model_fields_set and len(target) > settings.target_samples:
        notes.append(f"Drew {settings.target_samples:,} of the {len(target):,} target rows.")
        target = _in_random_order(target, seed)[: settings.target_samples]
    _check_enough(source, "source", 0 if fixed_prompt else _FEWEST_SOURCE)
    _check_enough(target, "target" if target_name else "file", _FEWEST_TARGET if chooses else 2)

    dealt = deal_rows(source, _ALL_TRAIN if fixed_prompt else _SOURCE_SHARES, seed)
    dealt |= deal_rows(target, settings.target_shares if chooses else _ALL_HOLDOUT, seed)
    if target_name is None and not fixed_prompt:
        dealt |= {"adapt": [], "validation": dealt["validation"] + dealt["adapt"]}
    # Files often come sorted by label, and neighbours in a weighted batch share a prompt.
    parts = {name: _in_random_order(rows, seed) for name, rows in dealt.items()}
    parts["train"] = parts["train"][: settings.samples]
    for name in ("validation", "holdout") * chooses:
        if len(parts[name]) < 2:
            raise InputError(
                f"--split {settings.split} leaves {counted(len(parts[name]), 'row')} of the "
                f"target's {len(target):,} for {name}. Give it a larger share, or more rows."
            )

    read = sum(len(file.rows) for file in (*source_files, *target_files))
    answers = settings.completion is not None
    summary = DataSummary(
        origin="text",
        source=", ".join(file.name for file in source_files),
        target=target_name,
        rows_read=read,
        rows_dropped=read - source_units - target_units + from_demos,
        source_units=source_units,
        target_units=target_units,
        unit="text",
        splits={
            name: SplitSize(units=len(rows), episodes=len(rows))
            for name, rows in parts.items()
            if name != "spare" and (rows or not fixed_prompt)
        },
        context=shown.shots if shown else 0,
        horizon=1,
        variables=[],
        loss="log loss per token of the answer" if answers else "log loss of the right label",
        hashes={file.name: file.sha256 for file in files},
        notes=notes,
    )
    episodes = {name: TextEpisodes.of(rows) for name, rows in parts.items()}
    columns = list(dict.fromkeys(file.text_column for file in (*target_files, *source_files)))
    reading = (targets, for_target(settings)) if targets else (sources, settings)
    return TextData(
        Splits(**episodes, summary=summary),
        TextLayout(text_columns=columns, fields=fields, labels=files[0].labels),
        chats,
        shown,
        coverage,
        [file.sha256 for file in homes],
        {name: column_cells(reading[0], homes, name, "--by", reading[1]) for name in by},
    )


def _demonstrations(
    given: list[Row],
    source: list[Row],
    target: list[Row],
    settings: StabilitySettings,
    notes: list[str],
) -> tuple[Demonstrations, list[Row], list[Row]]:
    """Take all of --demos, or --shots of them or of the rows. Return the rows left too."""
    shots = len(given) if settings.shots is None else settings.shots
    if settings.selection == "nearest" and settings.shots is None:
        shots = min(DEFAULT_SHOTS, len(given or source))
    pool = given or source
    if shots and not pool:
        # They are set aside whatever their labels, so that the rest stay a fair sample.
        target = _in_random_order(target, settings.split_seed)
        spared = len(target) // 2 if settings.selection == "nearest" else 2 * shots
        pool, target = target[:spared], target[spared:]
        notes.append(f"Set aside {counted(len(pool), 'row')} to draw the demonstrations from.")
    if settings.selection == "nearest" and shots:
        pool = _not_in(target, pool, notes)
    chooser = choose_demonstrations(pool, shots, settings.selection or "balanced", settings.seed)
    if not isinstance(chooser, Shared):
        return Demonstrations(retrieved=[Retrieval(pool, shots)]), source or pool, target
    units = {row.unit for row in chooser.rows}
    if copies := [row for row in target if row.unit in units]:
        notes.append(
            f"Left out {counted(len(copies), 'row')} that the prompt demonstrates, first at "
            f"{copies[0].place}."
        )
    target = [row for row in target if row.unit not in units]
    spare = source or _not_in(target, _distinct(chooser.spare and pool, "source", []), [])
    return Demonstrations(list(chooser.rows)), spare, target


def _read(
    sources: Sequence[object],
    targets: Sequence[object],
    demos: Sequence[object],
    settings: StabilitySettings,
    fields: Sequence[str],
) -> list[TextFile]:
    if not sources:
        raise InputError("There is no source. Give a file of labelled texts.")
    if targets and settings.target_where is not None:
        raise InputError("--target and --target-where each choose the target. Give only one.")
    files: list[TextFile] = []
    labelled = [*sources, *demos]
    like = labels_of(labelled, settings, fields) if demos and not settings.completion else None
    for position, given in enumerate((*labelled, *targets)):
        is_target = position >= len(labelled)
        if settings.completion is not None:
            file = read_answers(given, settings, fields, is_target=is_target)
        elif is_target:
            file = read_target(given, settings, files[0], fields)
        else:
            file = read_source(given, settings, files[0] if files else like, fields)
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
