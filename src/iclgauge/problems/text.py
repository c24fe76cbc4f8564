"""Labelled texts, and questions with free answers, as a problem."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np

from iclgauge import progress
from iclgauge.arrays import Ints
from iclgauge.checkpoints import digest
from iclgauge.core import registry
from iclgauge.core.audit import Audit
from iclgauge.core.protocols import Development, Examples, Files, Problem, Queries
from iclgauge.core.table import Groups, Predictions, PredictionTable
from iclgauge.data.tables import csv_bytes
from iclgauge.data.text import Chooser, Row
from iclgauge.data.text.fields import readable
from iclgauge.data.text.matching import Matcher
from iclgauge.data.text.splitting import TextData
from iclgauge.run import folder
from iclgauge.run.layout import REPLIES
from iclgauge.run.prompts import LAYOUT
from iclgauge.settings.audit import AuditSettings
from iclgauge.settings.text import LabelSettings, parse_label_names

_SAMPLES = 8
_MOST_ANSWER_ERRORS = 0.1


class Reply(TypedDict, total=False):
    text: str
    """The label, or what the model wrote. Every reply has it."""
    logprobs: list[float]
    """Of each label, normalised over the labels."""
    as_label: bool
    """True if `text` is a label as it stands, as it is where there are `logprobs`."""
    shots: int
    shortened: bool
    tokens: int
    cut_off: bool
    refused: bool
    prompt_tokens: int
    served_by: str
    fingerprint: str


def as_predictions(replies: Sequence[Reply | None], error: str | None = None) -> Predictions:
    """Wrap replies, in which None marks a call that failed."""
    point = np.array([np.nan if each is None else 0.0 for each in replies]).reshape(-1, 1, 1)
    return Predictions(point, error=error, replies=np.array(replies, object).reshape(-1, 1, 1))


def replies_of(predicted: Predictions) -> list[Any]:
    return (
        [None] * len(predicted.point) if predicted.replies is None else list(predicted.replies.flat)
    )


def answer_of(reply: Reply | None, matcher: Matcher) -> str | None:
    if reply is None or reply.get("refused"):
        return None
    return (
        reply["text"]
        if "logprobs" in reply or "as_label" in reply
        else matcher.answer(reply["text"])
    )


@dataclass(frozen=True, eq=False)
class TextQueries(Queries):
    noun = "answer"
    texts: Sequence[str]
    shown: Sequence[Sequence[Row]] | None = None
    """Each text's demonstrations, in place of the model's own."""

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), 1, 1

    def take(self, index: Ints) -> Self:
        shown = None if self.shown is None else [self.shown[k] for k in index]
        return type(self)([self.texts[k] for k in index], shown)

    def keys(self) -> list[bytes]:
        shown: Sequence[Sequence[Row] | None] = self.shown or [None] * len(self)
        pairs = (None if rows is None else [(r.text, r.label) for r in rows] for rows in shown)
        asked = map(ascii, zip(self.texts, pairs, strict=True))
        return [blake2b(each.encode(), digest_size=16).digest() for each in asked]

    def with_context_of(self, donors: Ints) -> Self:
        return replace(self, shown=self.take(donors).shown)

    def with_demonstrations(self, chooser: Chooser) -> Self:
        return replace(self, shown=list(map(chooser, self.texts)))

    def prompts(self, own: Chooser) -> list[tuple[str, Sequence[Row]]]:
        """Each text with its demonstrations, which are the model's `own` unless it has others."""
        return list(zip(self.texts, self.shown or map(own, self.texts), strict=True))


@dataclass(frozen=True, eq=False)
class TextExamples(Examples):
    queries: TextQueries
    labelled: Sequence[Row]
    matcher: Matcher

    @classmethod
    def of(
        cls, rows: Sequence[Row], matcher: Matcher, groups: dict[str, Groups] | None = None
    ) -> Self:
        units, step = Groups.of([row.digest for row in rows]), np.zeros(len(rows), np.int64)
        table = PredictionTable(
            series=units, noun="row", step=step, actual=None, groups=groups or {}
        )
        queries = TextQueries([row.text for row in rows])
        return cls(queries, np.zeros(queries.shape), table, rows, matcher)

    def take(self, index: Ints) -> Self:
        return replace(super().take(index), labelled=[self.labelled[k] for k in index])

    def with_demonstrations(self, chooser: Chooser) -> Self:
        return replace(self, queries=self.queries.with_demonstrations(chooser))

    def rows(self, predicted: Predictions) -> Predictions:
        """Mark the replies. Each gains its `answer` and, with probabilities, its `log_loss`."""
        losses, marked = np.full(len(self.labelled), np.nan), np.full(len(self.labelled), None)
        for k, (row, reply) in enumerate(zip(self.labelled, replies_of(predicted), strict=True)):
            if reply is not None:
                marked[k] = own = {**reply, "answer": answer_of(reply, self.matcher)}
                losses[k] = 1 - self.matcher.score(own["answer"], (row.label or "", *row.also))
                if "logprobs" in reply:
                    own["log_loss"] = -reply["logprobs"][self.matcher.labels.index(row.label)]
        return Predictions(losses, error=predicted.error, replies=marked)


@dataclass(frozen=True, kw_only=True, eq=False)
class TextDevelopment(Development):
    validation: TextExamples | None
    samples: TextQueries
    data: TextData
    """Its holdouts are empty."""
    matcher: Matcher
    fixed_prompt: bool
    """True if prompts are audited as they were given, and nothing is fine-tuned."""
    commonest: str | None
    """The holdout's commonest label, only where there are no other rows to take one from."""
    shared: dict[str, Any] = field(default_factory=dict)
    """What learners have in common, such as a model that several prompts use."""

    @property
    def pool(self) -> list[Row]:
        """The rows that may be fitted on, or shown as demonstrations."""
        splits, shown = self.data.splits, self.data.demonstrations
        rows = [*(shown.shared if shown else ()), *splits.train.rows, *splits.adapt.rows]
        return list({row.unit: row for row in rows}.values())


def matcher_for(labels: Sequence[str], asked: dict[str, Any]) -> Matcher:
    """Build the rule that marks replies, from an audit's settings."""
    codes = parse_label_names(asked["label_names"]) if asked.get("label_names") else {}
    return Matcher(asked.get("match") or "normalised", labels, asked.get("stop") or (), codes)


class TextProblem(Problem):
    development: TextDevelopment
    holdout: TextExamples
    naive = ("majority",)
    may_be_seen = True
    skipped = (
        *("forecasts", "context", "shots", "decomposition", "stability", "reweighting"),
        *("theory", "advice"),
    )

    def __init__(self, data: TextData, settings: AuditSettings, *, fixed_prompt: bool) -> None:
        self.data, splits, labels = data, data.splits, data.layout.labels
        if settings.require_horizon and settings.tolerance is None and not labels:
            settings = settings.model_copy(update={"tolerance": _MOST_ANSWER_ERRORS})
        self.settings, matcher = settings, matcher_for(labels, settings.model_dump())
        graded = matcher.rule == "f1" and not labels
        metric = registry.metric("shortfall" if graded else "zero-one")
        self.metrics = ("score",) if graded else ("accuracy", "log_loss")
        self.baselines = ("majority", "bag_of_words") * bool(labels)
        if not fixed_prompt:
            calibrated = ("calibrated",) * (settings.calibration is None and bool(labels))
            self.baselines = (*calibrated, "untuned", "fine_tuned", "zero_shot", *self.baselines)
        loss = "the share of wrong labels" if labels else "the share of wrong answers"
        about = {"metric": metric.name, "loss": "1 minus the token F1" if graded else loss}
        self.summary = splits.summary.model_copy(update=about)

        rows = splits.holdout.rows
        groups = {"label": Groups.of([row.label or "" for row in rows])} if labels else {}
        for name, cells in data.groups.items():
            groups[name] = Groups.of([cells[row] or "(blank)" for row in rows])
        self.holdout = TextExamples.of(rows, matcher, groups)
        none, others = splits.holdout.take(slice(0)), splits.validation.join(splits.train).rows
        commonest = (
            groups["label"].names[np.bincount(groups["label"].codes).argmax()] if labels else None
        )
        parts = (splits.train, splits.adapt, splits.validation)
        self.development = TextDevelopment(
            validation=TextExamples.of(splits.validation.rows, matcher)
            if len(splits.validation)
            else None,
            samples=TextQueries([row.text for row in (others or rows)[:_SAMPLES]]),
            digest=digest([self.summary.hashes, data.layout, *(part.rows for part in parts)]),
            metric=metric,
            data=replace(
                data, splits=replace(splits, source_holdout=none, holdout=none), groups={}
            ),
            matcher=matcher,
            fixed_prompt=fixed_prompt,
            commonest=None
            if len(splits.validation) or self.summary.target
            else commonest and str(commonest),
        )
        sizes = (f"{own.units:,} {k.replace('_', ' ')}" for k, own in self.summary.splits.items())
        sized = f"Distinct texts: {', '.join(sizes)}.".replace(" train", " source")
        progress.note(*self.summary.notes, sized)

    def files(self, audit: Audit) -> Files:
        rows, chosen = self.holdout.labelled, audit.predictions[audit.result.chosen or ""]
        units, marked = [row.digest for row in rows], [each or {} for each in replies_of(chosen)]
        episodes: dict[str, Any] = {
            "unit": units,
            "place": [row.place for row in rows],
            "text": [readable(row.text) for row in rows],
            "label": [row.label for row in rows],
            "predicted": [each.get("answer") for each in marked],
            "right": chosen.point == 0,
            "log_loss": np.array([each.get("log_loss", np.nan) for each in marked]),
        }
        every = [each or {} for own in audit.predictions.values() for each in replies_of(own)]
        replies: dict[str, Any] = {
            "model": np.repeat(list(audit.predictions), len(rows)),
            **{key: episodes[key] * len(audit.predictions) for key in ("unit", "place", "label")},
            "reply": [each.get("text") for each in every],
            "predicted": [each.get("answer") for each in every],
            "score": 1 - np.concatenate([own.point for own in audit.predictions.values()]),
        }
        return {
            LAYOUT: folder.record_bytes(self.data.layout),
            folder.EPISODES: csv_bytes(episodes),
            folder.UNITS: csv_bytes({"unit": units, "error": np.nan_to_num(chosen.point, nan=1)}),
            REPLIES: csv_bytes(replies),
        }


def assumption_of(run: Path | None, data: TextData, settings: AuditSettings) -> str | None:
    """Say what a certificate assumes if the weights come from an earlier audit."""
    if run is None:
        return None
    earlier = folder.load_result(run).data
    assumption = f"The weights from {run} must never have been trained or chosen on the holdout."
    decisive = {"split", "split_seed", "target_where", "target_samples", "completion"}
    alike = folder.split_alike(
        run, earlier, data.splits.summary, settings, decisive | set(LabelSettings.model_fields)
    )
    alike &= earlier.splits.get("holdout") == data.splits.summary.splits["holdout"]
    if not alike and set(data.held_out_from) & set(earlier.hashes.values()):
        assumption += (
            " That run used this same data under another split, so it has probably seen the "
            "holdout, which voids the certificate."
        )
    return assumption
