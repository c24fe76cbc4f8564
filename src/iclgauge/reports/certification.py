"""The result of `certify` in words, for the report and the terminal alike."""

import math
from dataclasses import dataclass, replace

from iclgauge.records.certificate import Certificate
from iclgauge.records.certification import (
    CertifyResult,
    ModelCertificate,
    PredictionsSummary,
    TableHorizon,
    UnitsWanted,
)
from iclgauge.reports.alerts import Alert, assumption_alerts, certificate_alerts
from iclgauge.reports.answers import RETUNING, Answer, certificate_answers
from iclgauge.reports.wording import confidence, listed, number, sentence, upper_bound
from iclgauge.words import counted, plural


@dataclass(frozen=True)
class ModelView:
    """One model, in the shape that an audit's wording and templates take."""

    name: str
    data: PredictionsSummary
    certificate: Certificate
    horizon: TableHorizon
    wanted: list[UnitsWanted]

    @property
    def answers(self) -> dict[str, Answer]:
        answers = certificate_answers(self)
        promise, horizon, safe = answers["promise"], answers["horizon"], self.horizon.safe
        if self.data.metric == "squared":
            root = upper_bound(math.sqrt(self.certificate.risk_upper))
            headline = f"{promise.headline} As a clipped RMSE, the bound is {root}."
            answers["promise"] = replace(promise, headline=headline)
        if self.data.metric == "zero-one" and self.data.unit == "row":
            bound, seen = upper_bound(self.certificate.risk_upper), self.certificate.clipped_mean
            headline = f"Error rate at most {bound}; observed {number(seen)}."
            answers["promise"] = replace(promise, headline=headline)
        if safe < self.data.horizon and (gaps := self.horizon.steps[safe].gaps):
            # The mean at this step is partly made of caps, so it is no measured error.
            certified = horizon.headline.partition(";")[0].removesuffix(".")
            headline = (
                f"{certified}; step {safe + 1} has {counted(gaps, 'gap')}, counted as the cap."
            )
            answers["horizon"] = replace(horizon, headline=headline)
        return answers

    @property
    def alerts(self) -> list[Alert]:
        alerts = certificate_alerts(self)
        if gappy := [step for step in self.horizon.steps if step.gaps]:
            gaps = counted(sum(step.gaps for step in gappy), "gap")
            headline = (
                f"Counted as the cap, in bounds and means: {gaps} with no prediction or no "
                f"observation, the first at step {gappy[0].step}."
            )
            remedy = "Fill them in, or give --horizon to leave out the later steps."
            alerts.insert(0, Alert(headline, remedy))
        return alerts

    @property
    def needs(self) -> list[str]:
        # With one step, the tolerance and the required risk can be the same goal.
        return list(dict.fromkeys(map(self._need, self.wanted)))

    def _need(self, wanted: UnitsWanted) -> str:
        unit, level = self.data.unit, upper_bound(wanted.level)
        of_a_step = wanted.step and self.data.horizon > 1
        goal = f"Step {wanted.step} at {level}" if of_a_step else f"A bound of {level}"
        if wanted.estimate is None:
            return (
                f"{goal}: more {plural(unit)} like these would not help, as the clipped mean is "
                f"not below it. Even zero loss needs {wanted.minimum:,}."
            )
        return (
            f"{goal}: about {wanted.more:,} more {unit if wanted.more == 1 else plural(unit)} "
            f"like these ({wanted.estimate:,} in all). Even zero loss needs {wanted.minimum:,}."
        )


def model_views(result: CertifyResult) -> list[ModelView]:
    return [_view(result, name, model) for name, model in result.models.items()]


def _view(result: CertifyResult, name: str, model: ModelCertificate) -> ModelView:
    return ModelView(name, result.data, model.certificate, model.horizon, model.units_wanted)


def table_alerts(result: CertifyResult) -> list[Alert]:
    """What holds for every model in the table."""
    data, alerts = result.data, list(assumption_alerts(result))
    if data.unit == "row":
        headline = (
            "With no --unit, every row is assumed to be an independent draw. If rows share a "
            "series, a customer or a text, the bound may be too low: give --unit."
        )
        alerts.append(Alert(headline, ""))
    if data.rows_dropped:
        headline = (
            f"Not covered: {counted(data.rows_dropped, 'row')} left out of {data.rows_read:,}."
        )
        alerts.append(Alert(headline, "The notes say why."))
    return alerts


def limits_note(result: CertifyResult) -> str:
    data, tolerance = result.data, result.horizon.tolerance
    root = f", an RMSE of {number(math.sqrt(tolerance))}" if data.metric == "squared" else ""
    note = (
        f"The loss is {data.loss}. Tolerance {upper_bound(tolerance)}{root}: "
        f"{sentence(result.horizon.tolerance_origin)} Cap {upper_bound(result.certificate.cap)}. "
        f"Certified on {counted(result.certificate.units, data.unit)}"
    )
    if data.unit != "row":
        note += ", which count equally however many rows they have"
    if data.units_set_aside:
        note += f"; {data.units_set_aside:,} more were set aside to choose the limits"
    return f"{note}."


def confidence_note(result: CertifyResult) -> str:
    models = len(result.models)
    together = f" for the {models} models together" if models > 1 else ""
    return (
        f"Bounds hold at {confidence(result.delta)}{together}, for averages only, if no model was "
        f"trained or tuned on these rows. {RETUNING}"
    )


def ranking_answer(result: CertifyResult) -> Answer:
    if result.best:
        headline = f"{result.best} has the lowest mean clipped error."
    elif result.ranking:
        headline = "No model is shown to be ahead of all others."
    else:
        headline = "No model is shown to be ahead of another."
    leads = [
        f"{name} is ahead of {listed(behind)}."
        for name in result.models
        if name != result.best
        and (behind := [lead.behind for lead in result.ranking if lead.ahead == name])
    ]
    detail = (
        f"Models are compared on the same {plural(result.data.unit)}, with "
        f"{confidence(result.delta)} confidence over all pairs. A pair that is not separated may "
        "still differ."
    )
    return Answer(" ".join([headline, *leads]), detail, result.certificate.kind)


def unmet_requirements(result: CertifyResult) -> list[str]:
    steps, risk, unmet = result.required_horizon, result.required_risk, []
    for name, model in result.models.items():
        if steps is not None and model.horizon.safe < steps:
            observed = f" The table has only {result.data.horizon:,}."
            unmet.append(
                f"--require-horizon {steps} is not met: {name} has "
                f"{counted(model.horizon.safe, 'certified step')}."
                + (observed if steps > result.data.horizon else "")
            )
        if risk is not None and model.certificate.risk_upper > risk:
            bound = upper_bound(model.certificate.risk_upper)
            unmet.append(f"--require-risk {risk:g} is not met: the bound for {name} is {bound}.")
    return unmet
