"""The models' replies to texts: each label's errors, unreadable replies and cut prompts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from iclgauge.arrays import Ints
from iclgauge.core.audit import Audit
from iclgauge.core.leaderboard import counted_losses, mean_loss
from iclgauge.core.protocols import Answer, Findings, Section
from iclgauge.core.registry import register
from iclgauge.data.text.fields import readable
from iclgauge.data.text.mixing import as_saved
from iclgauge.learners.prompted import PromptedModel
from iclgauge.problems.text import TextProblem, replies_of
from iclgauge.records.audit import AuditResult
from iclgauge.records.base import Interval
from iclgauge.records.scores import PromptUse
from iclgauge.records.text import Classes, ClassResult, Confusion, TextFindings, Written
from iclgauge.reports.wording import listed, percent, rate, shortened, with_ends
from iclgauge.stats.proportions import f1_scores, macro_f1, paired_share_gain, share_interval
from iclgauge.words import counted

_NOTABLE_SHARE = 0.05
_QUOTED, _CONFUSIONS = 10, 50


class TextSection(Section):
    def applies(self, audit: Audit) -> bool:
        return isinstance(audit.problem, TextProblem)


def text_of(audit: Audit) -> tuple[TextProblem, TextFindings]:
    """Return the problem, and what the sections have found so far."""
    assert isinstance(audit.problem, TextProblem)
    return audit.problem, audit.result.text or TextFindings(coverage=audit.problem.data.coverage)


def accuracy_of(error: Interval) -> Interval:
    low, high = (None if end is None else 1 - end for end in (error.high, error.low))
    return Interval(mean=1 - error.mean, low=low, high=high)


@register
class Replies(TextSection):
    name, title, order = "replies", "Its answers", 15
    template = '{% include "text-errors.html" %}'

    def measure(self, audit: Audit, model: str) -> Findings:
        (problem, text), result = text_of(audit), audit.result
        rows, labels = problem.holdout.labelled, problem.data.layout.labels
        settings = problem.settings
        replies = {k: [x or {} for x in replies_of(own)] for k, own in audit.predictions.items()}
        right = {
            k: 1 - counted_losses(audit.table, v, audit.metric)
            for k, v in audit.predictions.items()
        }
        own, predictor = replies[model], audit.runners[model].predictor
        unreadable = Counter(k for k in replies for x in replies[k] if x and x["answer"] is None)
        found: dict[str, Any] = {
            "unreadable": dict(unreadable),
            "cut_off": dict(Counter(k for k in replies for x in replies[k] if x.get("cut_off"))),
            "match": None if "logprobs" in own[0] else problem.holdout.matcher.rule,
            "quotes": settings.quote,
        }
        data = result.data
        if isinstance(predictor, PromptedModel):
            found |= predictor.saved.model_dump(
                include={"template", "scoring", "calibration", "max_tokens"}
            )
            found["prompts"] = _prompt_use(predictor, problem, own)
            data = data.model_copy(update={"context": predictor.shown.shots})
        if labels:
            truth = np.array([labels.index(row.label or "") for row in rows])
            named = np.array([[*labels, None].index(each.get("answer")) for each in own])
            found["classes"] = _classes(truth, named, labels)
        if settings.quote:
            found["quoted"] = [
                Written(
                    text=readable(rows[k].text),
                    answer=rows[k].label or "",
                    written=own[k].get("text", ""),
                )
                for k in np.flatnonzero(right[model] < 1)[:_QUOTED]
            ]
        searches = (getattr(audit.runners[k].predictor, "search", None) for k in result.order)
        found["search"] = next(filter(None, searches), None)
        baselines = {
            name: each.model_copy(
                update={
                    "accuracy": accuracy_of(each.rollout),
                    "accuracy_gain": paired_share_gain(right[model], right[name]),
                    "rows": len(rows),
                }
            )
            for name, each in result.baselines.items()
        }
        records = {"text": text.model_copy(update=found), "baselines": baselines, "data": data}
        accuracy = accuracy_of(mean_loss(audit.table, 1 - right[model], audit.metric))
        return Findings(records, risk={"accuracy": accuracy})

    def answer(self, result: AuditResult) -> Answer | None:
        if (text := result.text) is None:
            return None
        rule = f"Written replies were compared by --match {text.match}." if text.match else ""
        if text.classes is None:
            return Answer(rule, "replies.csv holds every reply.") if rule else None
        score = f"Averaged over the labels, its F1 score is {with_ends(text.classes.macro_f1)}."
        if not text.classes.confusions:
            return Answer(score, rule)
        most = text.classes.confusions[0]
        said = "no label" if most.predicted is None else f'"{shortened(most.predicted, 40)}"'
        return Answer(
            f'Its commonest mistake is to give {said} for "{shortened(most.label, 40)}", in '
            f"{counted(most.rows, 'row')}.",
            f"{score} {rule}".strip(),
        )

    def warnings(self, result: AuditResult) -> Iterator[str]:
        if (text := result.text) is None:
            return
        rows, use = text.coverage.rows, text.prompts
        base, calibrated, _ = (result.chosen or "").rpartition(" + calibration")
        if calibrated and (raw := result.models.get(base)):
            yield (
                f"As it stands, the prompt is {rate(1 - raw.risk.rollout.mean)} right. The bounds "
                "hold only with the calibration, which predict applies."
            )
        if text.coverage.unlabelled >= _NOTABLE_SHARE * rows:
            yield (
                f"{percent(text.coverage.unlabelled / rows)} of the rows were set aside, as their "
                "labels are blank or unmapped, and no figure covers rows like them."
            )
        if text.coverage.repeats >= _NOTABLE_SHARE * rows:
            yield (
                f"{percent(text.coverage.repeats / rows)} of the rows repeat another. The bound "
                "counts each text once, so the error rate by row can be far higher."
            )
        if counts := [f"{count:,} of {shortened(k, 48)}" for k, count in text.unreadable.items()]:
            yield (
                f"Some replies were refusals or could not be read, and count as wrong: "
                f"{listed(counts)}. replies.csv holds them."
            )
        if counts := [f"{count:,} of {shortened(k, 48)}" for k, count in text.cut_off.items()]:
            more = "" if text.classes else " Raise --horizon to allow more tokens."
            yield f"Some replies reached the limit on their length: {listed(counts)}.{more}"
        if use and text.max_tokens:
            lost, cut = use.rows_with_dropped_shots, use.rows_shortened
            changes = {
                f"{counted(lost, 'prompt')} lost whole demonstrations": lost,
                f"{counted(cut, 'text')} got cut short": cut,
            }
            if made := [change for change, count in changes.items() if count]:
                yield f"To fit {text.max_tokens:,} tokens, {listed(made)}."


def _prompt_use(model: PromptedModel, problem: TextProblem, replies: Sequence[Any]) -> PromptUse:
    shown, splits = model.shown, problem.data.splits
    shots = [each.get("shots", shown.shots) for each in replies]
    # A prompt that is too long loses its earliest demonstrations.
    held = (
        shown(text)[::-1][:count]
        for text, count in zip(problem.holdout.queries.texts, shots, strict=True)
    )
    files = Counter(row.place.rpartition(", ")[0] for rows in held for row in rows)
    return PromptUse(
        shots_asked=shown.shots,
        fewest_shots=min(shots),
        most_shots=max(shots),
        mean_shots_by_file={name: count / len(splits.holdout) for name, count in files.items()},
        rows_with_dropped_shots=sum(count < shown.shots for count in shots),
        rows_shortened=sum(each.get("shortened", False) for each in replies),
        rows_in_pool=0,
        demonstrations=None if shown.retrieved else as_saved(shown.shared),
    )


def _classes(truth: Ints, predicted: Ints, labels: Sequence[str]) -> Classes:
    """Score each label. The prediction `len(labels)` stands for a reply that is no label."""
    scores, results = f1_scores(truth, predicted, len(labels)), []
    for code, label in enumerate(labels):
        rows, named = int((truth == code).sum()), int((predicted == code).sum())
        hits = int(((truth == code) & (predicted == code)).sum())
        results.append(
            ClassResult(
                label=label,
                rows=rows,
                predicted=named,
                recall=share_interval(hits, rows) if rows else None,
                precision=share_interval(hits, named) if named else None,
                f1=scores[code] if rows or named else None,
            )
        )
    mistakes = Counter(zip(truth[truth != predicted], predicted[truth != predicted], strict=True))
    return Classes(
        macro_f1=macro_f1(truth, predicted, len(labels)),
        by_label=results,
        confusions=[
            Confusion(label=labels[right], predicted=[*labels, None][said], rows=rows)
            for (right, said), rows in mistakes.most_common(_CONFUSIONS)
        ],
    )
