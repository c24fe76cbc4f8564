"""Few-shot labels for a file of texts, with their log-likelihoods or the written replies."""

from __future__ import annotations

import math
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from iclgauge import progress
from iclgauge.api.score_replies import ask_endpoint
from iclgauge.data.sources import as_sources
from iclgauge.data.tables import write_table
from iclgauge.data.text import (
    Template,
    TextFile,
    choose_demonstrations,
    normalise_text,
    read_source,
    read_target,
)
from iclgauge.data.text.chat import Chat, read_prompts
from iclgauge.data.text.fields import readable
from iclgauge.data.text.files import as_table, distinctly_named
from iclgauge.data.text.reading import labels_without_source
from iclgauge.errors import InputError
from iclgauge.files import check_out
from iclgauge.measure.prompt_use import describe_prompts
from iclgauge.records.scores import LabelAccuracy, ScoredRow, Scores
from iclgauge.reports.scores import score_notes
from iclgauge.settings.base import flag
from iclgauge.settings.text import DEFAULT_SHOTS, ScoreSettings
from iclgauge.stats.proportions import share_interval
from iclgauge.words import counted

if TYPE_CHECKING:
    from iclgauge.nets.language import LanguageModel

_COLUMNS = ("text", "label", "predicted", "probability", "shots", "shortened")


def score(
    file: Any,
    *,
    model: str | Path | LanguageModel,
    demos: Any = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Scores:
    """Label every text behind demonstrations, by each label's score or by the model's reply.

    Args:
        file: The texts to label: a file, a data frame or a list of strings.
        model: A causal language model's name on the Hugging Face Hub or its folder, a
            `LanguageModel` that is already loaded, or `openai:NAME` with `base_url`.
        demos: Labelled rows to demonstrate: a file or data frame, or a list of them.
        out: A CSV file to write, with a column `logprob_LABEL` for each label, or `reply`.
        overwrite: Replace `out` even if it is not a file of scores. An input is never replaced.
        options: The command's other options, such as `shots=4`.
    """
    settings = ScoreSettings.checked(options)
    Template.parse(settings.template, settings.scoring)
    chats, fields = read_prompts(settings)
    if len(chats) > 1:
        raise InputError("score takes one --prompt. To compare several, use audit.")
    remote = isinstance(model, str) and model.lower().startswith("openai:")
    _check_options(settings, remote=remote)
    chat, file = next(iter(chats), None), as_table(file)
    sources = [] if demos is None else _read_sources(demos, settings, fields)
    like = sources[0] if sources else labels_without_source(file, settings, fields)
    target, labels = read_target(file, settings, like, fields), like.labels
    texts = [row.text for row in target.rows if row.text]
    if not texts:
        raise InputError(f"Every text in {target.name} is blank. Check --target-text.")
    pool = [row for source in sources for row in source.labelled]
    usual = len(pool) if chats else min(DEFAULT_SHOTS, len(pool))
    shots = usual if settings.shots is None else settings.shots
    chooser = choose_demonstrations(pool, shots, settings.selection, settings.seed)
    check_out(
        out,
        [file, model, *as_sources(demos), *settings.prompt],
        _COLUMNS,
        overwrite=overwrite,
        more_columns=True,
    )
    notes = list(dict.fromkeys(note for read in (*sources, target) for note in read.notes))
    progress.note(*notes)

    shown = {text: chooser(text) for text in dict.fromkeys(texts)}
    if remote:
        made = ask_endpoint(
            str(model), chat or Chat.default(labels, fields), labels, shown, settings
        )
    else:
        from iclgauge.api.score_local import ask_local  # An endpoint needs no torch.

        made = ask_local(model, chat, fields, labels, shown, settings)
    rows = [
        ScoredRow(
            text=readable(row.text),
            label=row.label,
            shots=len(made.held.get(row.text, ())),
            **made.by_text.get(row.text, {}),
        )
        for row in target.rows
    ]
    if out is not None:
        _write(out, rows, [] if remote or settings.match else labels)
    if made.stopped:
        kept = "" if out is None else f" The replies so far are in {out}."
        raise InputError(f"{made.stopped}{kept}")

    units = {row.unit for row in pool}
    fair = set(chat.without_demonstrated(target.labelled) if chat else target.labelled)
    scores = Scores(
        **settings.model_dump(include={"selection", "scoring", "calibration", "seed"}),
        **made.about,
        labels=labels,
        prompts=describe_prompts(
            [made.held[text] for text in texts],
            (len(shown[text]) - len(made.held[text]) for text in texts),
            (row.shortened for row in rows),
            files=(row.origin for row in pool),
            shots=shots,
            shared=settings.selection != "nearest" or shots in (0, len(pool)),
            rows_in_pool=sum(normalise_text(text) in units for text in texts),
        ),
        marks=_marks([row for row, given in zip(rows, target.rows, strict=True) if given in fair]),
        hashes={"file": target.sha256} | {f"demos: {read.name}": read.sha256 for read in sources},
        notes=[],
        rows=rows,
    )
    found = score_notes(scores) + made.notes
    if given_away := len(set(target.labelled) - fair):
        found.append(f"The accuracy leaves out {counted(given_away, 'row')} that the prompt shows.")
    progress.note(*found)
    return scores.model_copy(update={"notes": notes + found})


def _check_options(settings: ScoreSettings, *, remote: bool) -> None:
    for name in ("base_url", "max_calls", "model_option") * (not remote):
        if getattr(settings, name) not in (None, []):
            raise InputError(f"{flag(name)} is for an endpoint. Name it as --model openai:NAME.")
    if (remote or settings.match) and (settings.scoring, settings.calibration) != (
        "direct",
        "none",
    ):
        raise InputError(
            "--scoring and --calibration need the labels' probabilities, which a written reply "
            "lacks. Leave them out, or use a local model without --match."
        )


def _read_sources(demos: Any, settings: ScoreSettings, fields: list[str]) -> list[TextFile]:
    sources: list[TextFile] = []
    for given in as_sources(demos):
        source = read_source(given, settings, sources[0] if sources else None, fields)
        sources.append(distinctly_named(source, sources))
    if not sources:
        raise InputError("--demos is empty. Give a file of labelled texts.")
    return sources


def _write(out: str | Path, rows: list[ScoredRow], scored: list[str]) -> None:
    """Write a column for each `scored` label, or the replies if there are none."""
    names = _COLUMNS if scored else (*_COLUMNS, "reply", "error")
    columns = {name: [getattr(row, name) for row in rows] for name in names}
    for label in scored:
        columns[f"logprob_{label}"] = [row.logprobs.get(label, math.nan) for row in rows]
    write_table(out, columns)


def _marks(marked: list[ScoredRow]) -> LabelAccuracy | None:
    if not marked:
        return None
    total, correct = len(marked), sum(row.predicted == row.label for row in marked)
    units = len({normalise_text(row.text) for row in marked})
    return LabelAccuracy(
        rows=total,
        correct=correct,
        accuracy=share_interval(correct, total, units),
        majority_accuracy=max(Counter(row.label for row in marked).values()) / total,
    )
