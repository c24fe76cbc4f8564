"""What a reader must know before acting on any number in an audit."""

from collections.abc import Iterator
from dataclasses import dataclass

from iclgauge.records.audit import AuditResult
from iclgauge.reports.findings import (
    Certified,
    feeds_back,
    mode_name,
    model_risk,
    modes,
    rivals,
    says_nothing,
    standing,
)
from iclgauge.reports.wording import (
    capitalised,
    listed,
    number,
    percent,
    sentence,
    upper_bound,
    with_ends,
)
from iclgauge.words import counted, plural

_LARGE_SHARE_CLIPPED = 0.05
_LAX = 3
_NOT_UNSAFE = 'That does not mean "unsafe".'


@dataclass(frozen=True)
class Alert:
    headline: str
    """Complete without the detail, because the terminal shows nothing else."""
    detail: str


def audit_alerts(result: AuditResult) -> list[Alert]:
    certified = certificate_alerts(result)
    if not feeds_back(result):
        certified = [*_empty_certificate(result), *_clipping(result, "the certificate")]
    return [*_baselines(result), *_lax_tolerance(result), *certified, *assumption_alerts(result)]


def certificate_alerts(result: Certified) -> list[Alert]:
    checks = (_too_few_units, _empty_certificate, _clipping)
    return [alert for check in checks for alert in check(result)]


def _baselines(result: AuditResult) -> Iterator[Alert]:
    for mode in modes(result):
        unbeaten = [rival for rival in rivals(result, mode) if standing(rival.gain) != "ahead"]
        if not unbeaten:
            continue
        winners = [rival for rival in unbeaten if standing(rival.gain) == "behind"]
        best, *others = winners or unbeaten
        errors = f"error {number(best.risk.mean)}"
        own = number(model_risk(result, mode).mean)
        if winners:
            claim = f"{best.name} beats the model ({errors} against the model's {own})"
            also = "The model is also behind"
        elif best.gain.mean < 0:
            claim = f"{best.name} ({errors}) does better than the model ({own}), if not clearly"
            also = "Nor is it clearly ahead of"
        else:
            claim = f"the model ({own}) is not clearly ahead of {best.name} ({errors})"
            also = "Nor is it clearly ahead of"
        detail = f"The model's paired advantage is {with_ends(best.gain)}."
        if others:
            detail += f" {also} {listed(rival.name for rival in others)}."
        yield Alert(f"{capitalised(mode_name(result, mode))}, {claim}.", detail)


def _lax_tolerance(result: AuditResult) -> Iterator[Alert]:
    """Such a tolerance was most likely meant in the data's own units."""
    tolerance, zero = result.horizon.tolerance, result.baselines.get("zero")
    if zero and 0 < _LAX * zero.rollout.mean < tolerance and feeds_back(result):
        yield Alert(
            f"The tolerance of {upper_bound(tolerance)} is far above the error of predicting zero "
            f"({number(zero.rollout.mean)}), so it asks very little of a model.",
            f"It is on the scale of the loss: {sentence(result.data.loss)}",
        )


def _too_few_units(result: Certified) -> Iterator[Alert]:
    horizon, units, unit = result.horizon, result.certificate.units, result.data.unit
    if not horizon.too_few_units or horizon.safe >= len(horizon.steps):
        return
    step = horizon.steps[horizon.safe]
    tolerance = upper_bound(horizon.tolerance)
    observed = f"The clipped error observed at step {step.step} is {number(step.rollout_clipped)}"
    if units < horizon.units_needed:
        within = step.rollout_clipped <= horizon.tolerance
        reading = _NOT_UNSAFE if within else "The observed error is above the tolerance too."
        yield Alert(
            f"Too few {plural(unit)} to certify any step: {units:,} held out, "
            f"{horizon.units_needed:,} needed. {reading}",
            f"Even a perfect model could not be certified at a tolerance of {tolerance}. "
            f"{observed}.",
        )
    else:
        yield Alert(
            f"Too few {plural(unit)} ({units:,}) to certify step {step.step}. {_NOT_UNSAFE}",
            f"{observed}, within the tolerance of {tolerance}, but with {counted(units, unit)} "
            f"its bound is {upper_bound(step.upper)}.",
        )


def _empty_certificate(result: Certified) -> Iterator[Alert]:
    certificate = result.certificate
    if says_nothing(certificate):
        where = "at" if certificate.risk_upper >= certificate.cap else "nearly at"
        yield Alert(
            f"The certificate says nothing useful: its bound is {where} the cap of "
            f"{upper_bound(certificate.cap)}.",
            "Clipped error cannot exceed the cap, whatever the model does. With "
            f"{counted(certificate.units, result.data.unit)}, a perfect model would get a bound of "
            f"{upper_bound(certificate.best_possible)}.",
        )


def _clipping(
    result: Certified, affected: str = "the certificate and the safe horizon"
) -> Iterator[Alert]:
    certificate = result.certificate
    clipped = f"{percent(certificate.share_clipped)} of losses were clipped"
    detail = (
        f"Losses above {upper_bound(certificate.cap)} count as that much in {affected}. "
        f"This lowers the mean from {number(certificate.unclipped_mean)} to "
        f"{number(certificate.clipped_mean)}; the difference is not covered."
    )
    if certificate.share_clipped > 0 and certificate.unclipped_mean > certificate.risk_upper:
        mean = number(certificate.unclipped_mean)
        yield Alert(f"{clipped}, and the unclipped mean ({mean}) is above the bound.", detail)
    elif certificate.share_clipped >= _LARGE_SHARE_CLIPPED:
        yield Alert(f"{clipped}: the certificate understates the largest errors.", detail)


def assumption_alerts(result: Certified) -> Iterator[Alert]:
    certificate = result.certificate
    if certificate.kind != "conditional":
        return
    assumption = certificate.assumption or result.data.assumption or "an unrecorded assumption"
    detail = "The error bound and the safe horizon both rest on this."
    correlations = {
        "across series": certificate.loss_correlation,
        "between neighbouring time blocks": certificate.block_correlation,
    }
    measured = [f"{value:.2f} {way}" for way, value in correlations.items() if value is not None]
    if measured:
        detail += f" Losses correlate at {listed(measured)}; independence would give about 0."
    yield Alert(f"The certificate assumes: {sentence(assumption)}", detail)
