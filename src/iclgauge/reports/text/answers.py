"""The seven questions and the warnings, as they read for labels and written answers."""

import math
from collections.abc import Iterator
from dataclasses import replace

from iclgauge.records.base import Interval
from iclgauge.records.stability import SampleEffect, SampleLoss
from iclgauge.records.text_audit import TextAuditResult
from iclgauge.reports.alerts import Alert
from iclgauge.reports.answers import Answer, audit_answers
from iclgauge.reports.findings import standing
from iclgauge.reports.wording import capitalised, confidence, listed, number, percent, with_ends
from iclgauge.words import counted

BASELINE_NAMES = {
    "zero_shot": "zero-shot",
    "shuffled_labels": "shuffled labels",
    "majority": "majority class",
    "bag_of_words": "bag of words",
    "untuned": "untuned model",
    "fine_tuned": "fine-tuned model",
}
_CHEAP_RIVALS = ("majority", "bag_of_words")
_NOTABLE_SHARE = 0.05
_TEXT_SHOWN = 90


def rate(share: float) -> str:
    return f"{share:.1%}"


def rate_bound(share: float) -> str:
    """Rounded up, so that the figure shown is still a bound.

    >>> rate_bound(0.12301), rate_bound(0.1 + 0.2)
    ('12.4%', '30.0%')
    """
    return rate(math.ceil(round(1000 * share, 9)) / 1000)


def rate_ends(interval: Interval) -> str:
    if interval.low is None or interval.high is None:
        return "no interval"
    return f"{100 * interval.low:.1f} to {100 * interval.high:.1f}"


def points(gain: Interval) -> str:
    return f"{100 * gain.mean:+.1f} points ({rate_ends(gain)})"


def text_answers(result: TextAuditResult) -> dict[str, Answer]:
    found = audit_answers(result)
    sources, weights = found["sources"], found["reweighting"]
    return found | {
        "context": _context(result),
        "promise": _promise(result),
        "horizon": _length(result),
        "sources": Answer(f"In log loss, {_lowered(sources.headline)}", sources.detail),
        # "Error" could be taken for the error rate.
        "reweighting": replace(weights, headline=weights.headline.replace("error", "log loss")),
    }


def with_row_texts(result: TextAuditResult) -> TextAuditResult:
    """For display: training rows are named by their text and label, as well as their place."""
    rows = {row.place: row for row in result.text.rows}

    def named(samples: list[SampleEffect] | list[SampleLoss]) -> list[SampleEffect | SampleLoss]:
        renamed = []
        for sample in samples:
            row = rows[sample.label]
            text = row.text if len(row.text) <= _TEXT_SHOWN else f"{row.text[:_TEXT_SHOWN]}..."
            name = f"\u201c{text}\u201d ({row.label}; {row.place})"
            renamed.append(sample.model_copy(update={"group": "", "label": name}))
        return renamed

    found = result.influence
    if found:
        lists = {"helpful": named(found.helpful), "harmful": named(found.harmful)}
        found = found.model_copy(update=lists)
    return result.model_copy(
        update={"influence": found, "worst_fitted": named(result.worst_fitted)}
    )


def text_alerts(result: TextAuditResult) -> list[Alert]:
    checks = (_assumption, _coverage, _rivals, _tuning, _prompts, _few_rows)
    return [alert for check in checks for alert in check(result)]


def _context(result: TextAuditResult) -> Answer:
    own = rate(result.risk.accuracy.mean)
    shuffled, bare = (result.baselines.get(name) for name in ("shuffled_labels", "zero_shot"))
    if shuffled is None or bare is None:
        return Answer(f"The prompt has no demonstrations. Accuracy is {own}.", "")
    figures = (
        f"accuracy {own}, {rate(shuffled.accuracy.mean)} shuffled, {rate(bare.accuracy.mean)} "
        "zero-shot"
    )
    if shuffled.target_gain.surely_positive:
        rise = number(shuffled.target_gain.mean)
        headline = f"Yes: shuffled labels in the prompt raise its log loss by {rise} ({figures})."
    elif bare.target_gain.surely_positive:
        headline = (
            f"Only their form: demonstrations lower its log loss by {number(bare.target_gain.mean)}"
            f", but right labels are not clearly better than shuffled ({figures})."
        )
    else:
        headline = f"Not shown: demonstrations do not clearly lower its loss ({figures})."
    detail = (
        f"Log loss changes by {with_ends(shuffled.target_gain)} with shuffled labels, and by "
        f"{with_ends(bare.target_gain)} with no demonstrations."
    )
    if bare.rows < result.certificate.units:
        detail += f" Those two were scored on {bare.rows:,} of the held-out rows."
    return Answer(headline, detail)


def _promise(result: TextAuditResult) -> Answer:
    certificate = result.certificate
    errors = round(certificate.clipped_mean * certificate.units)
    what = "Whole answers wrong" if result.text.answers else "Error rate"
    headline = (
        f"{what} at most {rate_bound(certificate.risk_upper)}; observed "
        f"{rate(certificate.clipped_mean)} ({errors:,} of {certificate.units:,})."
    )
    detail = (
        f"An exact binomial bound at {confidence(certificate.delta)} confidence, for the one "
        "predictor in prompt.json, on distinct texts drawn like the target's labelled ones."
    )
    return Answer(headline, detail, certificate.kind)


def _length(result: TextAuditResult) -> Answer:
    horizon = result.horizon
    if result.text.answers is None:
        return Answer("A label is one step, so nothing is rolled out.", "", kind=None)
    tolerance = rate_bound(horizon.tolerance)
    if horizon.safe == len(horizon.steps):
        headline = f"Whole answers are certified at tolerance {tolerance}."
        return Answer(headline, "At most that share of them has any wrong token.", horizon.kind)
    step = horizon.steps[horizon.safe]
    headline = f"The first {counted(horizon.safe, 'token')} certified at tolerance {tolerance}"
    if not horizon.safe:
        headline = f"No token is certified at tolerance {tolerance}"
    if step.rollout <= horizon.tolerance:
        headline += f"; too few texts for token {step.step}"
    detail = (
        f"By token {step.step}, {rate(step.rollout)} of answers have gone wrong, with a bound of "
        f"{rate_bound(step.upper)}."
    )
    return Answer(f"{headline}.", detail, horizon.kind)


def _coverage(result: TextAuditResult) -> Iterator[Alert]:
    rows, repeats, unlabelled = dict(result.text.coverage).values()
    if unlabelled >= _NOTABLE_SHARE * rows:
        yield Alert(
            f"{percent(unlabelled / rows)} of the target's rows were set aside, and no figure "
            "covers rows like them.",
            "Their labels are blank or unmapped. If such texts reach the model in use, it will "
            "give them one of its labels, and more of its answers will be wrong.",
        )
    if repeats >= _NOTABLE_SHARE * rows:
        yield Alert(
            f"{percent(repeats / rows)} of the target's rows repeat another. The bound counts "
            "each text once.",
            "Counted by row, the error rate can be far higher if a common text is got wrong.",
        )


def _rivals(result: TextAuditResult) -> Iterator[Alert]:
    own = rate(result.risk.accuracy.mean)
    for name in _CHEAP_RIVALS:
        rival = result.baselines.get(name)
        if rival is None or standing(rival.accuracy_gain) == "ahead":
            continue
        named = f"{BASELINE_NAMES[name]} ({rate(rival.accuracy.mean)})"
        claim = f"The model ({own}) is not clearly more accurate than the {named}"
        if standing(rival.accuracy_gain) == "behind":
            claim = f"The {named} is more accurate than the model ({own})"
        yield Alert(f"{claim}.", f"The model's paired advantage is {points(rival.accuracy_gain)}.")


def _tuning(result: TextAuditResult) -> Iterator[Alert]:
    tuning = result.text.fine_tuning
    if tuning and not tuning.kept:
        yield Alert(
            "Fine-tuning did not help on validation rows, so the model as it came was certified.",
            f"Log loss went from {number(tuning.loss_before.mean)} to "
            f"{number(tuning.loss_after.mean)}.",
        )


def _prompts(result: TextAuditResult) -> Iterator[Alert]:
    use, answers = result.text.prompts, result.text.answers
    changes = {
        f"{counted(use.rows_with_dropped_shots, 'prompt')} lost whole demonstrations": (
            use.rows_with_dropped_shots
        ),
        f"{counted(use.rows_shortened, 'text')} got cut short": use.rows_shortened,
    }
    if made := [change for change, rows in changes.items() if rows]:
        yield Alert(
            f"To fit {result.text.max_tokens:,} tokens, {listed(made)}.",
            "Those rows count in the certificate like any other, and predict treats them alike.",
        )
    if answers and answers.too_long:
        yield Alert(
            f"{capitalised(counted(answers.too_long, 'held-out answer'))} had more than the "
            f"{answers.longest:,} tokens that are written.",
            "They count as wrong. Raise --horizon to allow more.",
        )


def _few_rows(result: TextAuditResult) -> Iterator[Alert]:
    horizon, rows = result.horizon, result.certificate.units
    if rows < horizon.units_needed:
        yield Alert(
            f"Too few texts to certify {rate_bound(horizon.tolerance)} error: {rows:,} held out, "
            f"{horizon.units_needed:,} needed without a single error.",
            'That does not mean "unsafe".',
        )


def _assumption(result: TextAuditResult) -> Iterator[Alert]:
    if assumption := result.certificate.assumption:
        yield Alert(f"The certificate assumes: {assumption}", "")


def _lowered(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]
