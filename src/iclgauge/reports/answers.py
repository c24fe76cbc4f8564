"""An audit's seven questions, answered in plain words for the report and the terminal alike."""

from dataclasses import dataclass

from iclgauge.records.audit import AuditResult
from iclgauge.records.base import Kind
from iclgauge.records.stability import Influence, SampleEffect, SampleLoss, StabilityResult
from iclgauge.reports.findings import (
    Certified,
    error_parts,
    feeds_back,
    mode_name,
    modes,
    rivals,
    says_nothing,
    standing,
    total_name,
)
from iclgauge.reports.wording import (
    capitalised,
    confidence,
    listed,
    number,
    percent,
    sentence,
    shortened,
    spaced,
    upper_bound,
    why_absent,
    with_ends,
)
from iclgauge.words import counted, plural

QUESTIONS = {
    "context": "Does it learn from its context?",
    "promise": "What error can I promise on the target?",
    "horizon": "How many steps can I roll out?",
    "sources": "Where does the error come from?",
    "stability": "How stable is training, and which samples does it hinge on?",
    "reweighting": "Does reweighting toward the target help?",
    "advice": "What should I change?",
}

RETUNING = "Retuning after reading these figures voids the certificate."
# A gain from the context below this share of the error can be certain, and still not matter.
_SLIGHT = 0.05


@dataclass(frozen=True)
class Answer:
    headline: str
    """Complete without the detail, because the terminal shows nothing else."""
    detail: str
    kind: Kind | None = "estimate"
    """None when nothing was measured."""


def audit_answers(result: AuditResult) -> dict[str, Answer]:
    """The answers, keyed and ordered like `QUESTIONS`."""
    certified = certificate_answers(result)
    if not feeds_back(result):
        reason = why_absent(result.not_measured, "horizon")
        certified = {
            "promise": _promise(result, "losses"),
            "horizon": Answer(f"Not measured: {reason}", "", kind=None),
        }
    return {
        "context": _context(result),
        **certified,
        "sources": _sources(result),
        "stability": stability_answer(result),
        "reweighting": _reweighting(result),
        "advice": _advice(result),
    }


def certificate_answers(result: Certified) -> dict[str, Answer]:
    return {"promise": _promise(result), "horizon": _horizon(result)}


def _context(result: AuditResult) -> Answer:
    control = result.context_control
    errors = f"error {number(result.risk.target.mean)}, or {number(control.swapped.mean)} swapped"
    standings = {standing(rival.gain) for mode in modes(result) for rival in rivals(result, mode)}
    yes = "Yes" if control.gain.mean >= _SLIGHT * control.swapped.mean else "Only slightly"
    if not control.gain.surely_positive:
        helps = "helps, but not clearly" if control.gain.mean > 0 else "is no help"
        headline = f"Not shown: its own context {helps} ({errors})."
    elif "behind" in standings:
        headline = f"{yes} ({errors}), but a baseline does better."
    elif "unclear" in standings:
        headline = f"{yes} ({errors}), but not clearly ahead of all baselines."
    else:
        headline = f"{yes} ({errors}){', and it beats every baseline' if standings else ''}."

    detail = ["Swapped means given another episode's context."]
    for mode in modes(result):
        for best in rivals(result, mode)[:1]:
            detail.append(
                f"{capitalised(mode_name(result, mode))}, the best baseline is {best.name} at "
                f"{number(best.risk.mean)}, and the model's advantage is {with_ends(best.gain)}."
            )
    return Answer(headline, " ".join(detail))


def _promise(result: Certified, losses: str = "rollout losses") -> Answer:
    certificate = result.certificate
    beside = (
        f"unclipped mean {number(certificate.unclipped_mean)}, "
        f"{percent(certificate.share_clipped)} clipped"
    )
    bound = upper_bound(certificate.risk_upper)
    if says_nothing(certificate):
        headline = f"Nothing useful (clipped bound {bound}); {beside}."
    else:
        headline = f"Mean clipped error at most {bound}; {beside}."
    detail = (
        f"The bound holds with {confidence(certificate.delta)} confidence, from "
        f"{counted(certificate.units, f'held-out {result.data.unit}')}, for {losses} clipped "
        f"at {upper_bound(certificate.cap)}. It bounds average error, not each forecast."
    )
    return Answer(headline, detail, certificate.kind)


def _horizon(result: Certified) -> Answer:
    horizon = result.horizon
    tested, tolerance = len(horizon.steps), upper_bound(horizon.tolerance)
    headline = f"{horizon.safe:,} of {counted(tested, 'step')} certified at tolerance {tolerance}"
    detail = []
    if horizon.safe:
        detail.append(
            f"With {confidence(result.certificate.delta)} confidence, mean clipped error is "
            "within the tolerance at each certified step."
        )
    if horizon.safe >= tested:
        detail.append("Later steps were not tested.")
    else:
        step = horizon.steps[horizon.safe]
        if step.rollout_clipped > horizon.tolerance:
            headline += f"; the error at step {step.step} is above it"
        elif horizon.too_few_units:
            headline += f"; too few {plural(result.data.unit)} for step {step.step}"
        detail.append(
            f"At step {step.step} the observed clipped error is {number(step.rollout_clipped)} "
            f"and its bound is {upper_bound(step.upper)}."
        )
    return Answer(f"{headline}.", " ".join(detail), horizon.kind)


def _sources(result: AuditResult) -> Answer:
    parts = error_parts(result)
    name, largest = max(parts.items(), key=lambda part: part[1].mean)
    total = number(result.risk.rollout.mean)
    if largest.mean <= 0:
        whole = capitalised(total_name(result))
        return Answer(f"{whole} is {total}, so there is nothing to split.", "")
    headline = f"{capitalised(name)} is the largest part: {number(largest.mean)} of {total}"
    negative = [name for name, part in parts.items() if part.mean < 0]
    if standing(largest) == "unclear":
        headline += ", though not clearly above 0"
    elif largest.mean > result.risk.rollout.mean and negative:
        headline += f"; {listed(negative)} {'is' if len(negative) == 1 else 'are'} negative"
    detail = capitalised(listed(f"{name} {number(part.mean)}" for name, part in parts.items()))
    detail += f" add up to the {total_name(result)}."
    unclear = [name for name, part in parts.items() if part.mean and standing(part) == "unclear"]
    if unclear:
        detail += f" {capitalised(listed(unclear))} cannot be told from zero."
    return Answer(f"{headline}.", detail)


def stability_answer(result: AuditResult | StabilityResult) -> Answer:
    stability, hinges = result.stability, _hinges(result.influence)
    if not stability.twins:
        reason = why_absent(result.not_measured, "stability")
        return Answer(f"Not measured: {reason}", hinges, kind=None)
    headline = (
        f"One sample moves losses by {number(stability.beta_mean)} "
        f"(worst seen {number(stability.beta_max)})"
        f"{'; shortened twins' if stability.shortened else ''}."
    )
    detail = (
        "Beta's mean and maximum, as lower estimates, from retraining with one sample replaced "
        f"({counted(stability.twins, 'twin')})."
    )
    return Answer(headline, f"{detail} {hinges}".strip())


def _hinges(influence: Influence | None) -> str:
    if influence is None:
        return ""
    ranked = {"helpful": influence.helpful, "harmful": influence.harmful}
    return " ".join(
        f"Most {way} sample found: {shortened(sample_name(samples[0]), 70)}."
        for way, samples in ranked.items()
        if samples
    )


def sample_name(sample: SampleEffect | SampleLoss) -> str:
    if not sample.label or not sample.group or sample.label.startswith(sample.group):
        return sample.label or sample.group
    return f"{sample.group}, {sample.label}"


def twins_note(result: AuditResult | StabilityResult) -> str:
    """What the twins were, and whether they are the audited model's equals."""
    twins = result.stability
    note = (
        f"{counted(twins.twins, 'twin')}, {counted(twins.seeds, 'seed')} each, compared on "
        f"{counted(twins.probes, 'probe')}."
    )
    if twins.shortened:
        note += (
            f" Shortened twins: {counted(twins.steps, 'step')} on "
            f"{counted(twins.samples, 'sample')}, where the model had {result.model.steps:,} on "
            f"{result.model.samples:,}. The model's own beta may differ."
        )
    return note


def screen_note(influence: Influence) -> str:
    """How far the all-sample screen can be trusted, by its agreement with exact twins."""

    def correlation(value: float | None) -> str:
        return "undefined" if value is None else f"{value:.2f}"

    note = (
        f"The screen's rank correlation with {counted(len(influence.confirmed), 'exact twin')} is "
        f"{correlation(influence.agreement)} ({correlation(influence.agreement_random)} among "
        "those chosen at random). "
    )
    if influence.ranked_by == "screen":
        note += f"It ranks all {counted(influence.samples, 'sample')}."
    else:
        note += "It was not trusted, so only retrained samples are ranked."
    if influence.shortened:
        note += f" It ran on a shortened training of {counted(influence.steps, 'step')}."
    return note


def _reweighting(result: AuditResult) -> Answer:
    reweighting = result.reweighting
    reason = sentence(reweighting.reason)
    tried = {name: found for name, found in reweighting.candidates.items() if name != "uniform"}
    if not tried:
        return Answer(reason, "", kind=None)
    if reweighting.chosen == "uniform":
        name, best = max(tried.items(), key=lambda item: item[1].validation_gain.mean)
        return Answer(
            f"No, uniform was kept. Best validation gain: {with_ends(best.validation_gain)}.",
            f'That was "{spaced(name)}", out of {counted(len(tried), "candidate")}. {reason}',
        )
    name, gain = f'"{spaced(reweighting.chosen)}"', tried[reweighting.chosen].target_gain
    headline = {
        "ahead": f"Yes: {name} lowers holdout error by {with_ends(gain)}.",
        "unclear": f"Unconfirmed: {name} was chosen; holdout gain {with_ends(gain)}.",
        "behind": f"No: {name} was chosen, but lost on the holdout; gain {with_ends(gain)}.",
    }[standing(gain)]
    size = f"{reweighting.effective_size:,.0f} of {counted(reweighting.samples, 'sample')}"
    return Answer(headline, f"{reason} The effective size is {size}.")


def _advice(result: AuditResult) -> Answer:
    if not result.advice:
        return Answer("This run's measurements point to no change.", "")
    first, *others = result.advice
    return Answer(first, f"See {counted(len(others), 'more suggestion')} below." if others else "")
