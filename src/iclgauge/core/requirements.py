"""The tolerance that steps are judged by, and the requirements that a model does not meet."""

from collections.abc import Mapping
from dataclasses import dataclass

from iclgauge.core.losses import (
    as_figure,
    as_loss,
    is_zero_one,
    loss_cap,
    observed_figure,
    raw_losses,
)
from iclgauge.core.protocols import Metric
from iclgauge.core.table import Predictions, PredictionTable
from iclgauge.errors import InputError
from iclgauge.records.leaderboard import ModelResult
from iclgauge.settings.scoring import ScoringSettings
from iclgauge.stats.certificate import UNITS_WITHOUT_CAP
from iclgauge.stats.intervals import EXPLODED
from iclgauge.words import counted

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Tolerance:
    level: float | None
    """In the metric's own units."""
    origin: str
    given: bool = False


def within(level: float, *figures: float | None) -> bool:
    """True if every figure that exists is at most `level`, but for rounding."""
    return all(each <= level * (1 + _ROUNDING) for each in figures if each is not None)


def check_limits(metric: Metric, settings: ScoringSettings) -> None:
    """Refuse a cap, tolerance or requirement that makes no sense for the metric."""
    cap = settings.cap
    if metric.bound == 1:
        if cap not in (None, 1):
            raise InputError(f"A zero-one loss has cap 1, not {cap:g}. Leave --cap out.")
        if max(settings.tolerance or 0, settings.require_risk or 0) >= 1:
            raise InputError(
                "For a zero-one loss, --tolerance and --require-risk are shares below 1. "
                "Give 0.05 for 5%."
            )
    if cap is not None and as_loss(cap, metric) > EXPLODED:
        raise InputError(
            f"The cap {cap:g} is above {as_figure(EXPLODED, metric):g}, the largest loss that is "
            "counted. Give the data in larger units, or a lower --cap and --tolerance."
        )


def given_tolerance(metric: Metric, settings: ScoringSettings) -> Tolerance:
    if settings.tolerance is not None:
        return Tolerance(settings.tolerance, "set by --tolerance", given=True)
    if is_zero_one(metric) and settings.require_risk is not None:
        return Tolerance(settings.require_risk, "set by --require-risk", given=True)
    return Tolerance(None, "no --tolerance was given")


def choose_tolerance(
    table: PredictionTable,
    metric: Metric,
    settings: ScoringSettings,
    naive: Mapping[str, Predictions],
) -> Tolerance:
    """Take the given tolerance, or else the best naive forecast's error."""
    if (tolerance := given_tolerance(metric, settings)).given:
        return tolerance
    errors = {
        name: error
        for name, predicted in naive.items()
        if (error := observed_figure(table, raw_losses(table, predicted, metric), metric))
        is not None
    }
    obstacle, cap = "there is no naive forecast", loss_cap(metric, settings.cap)
    if errors:
        name = min(errors, key=errors.__getitem__)
        if not errors[name]:
            obstacle = f"{name} makes no error"
        elif cap is not None and cap <= as_loss(errors[name], metric):
            # Clipping alone would bring every bound within it.
            obstacle = f"the error of {name}, {errors[name]:.4g}, is not below the cap"
        else:
            return Tolerance(errors[name], f"the error of {name}")
    if settings.require_horizon is not None:
        raise InputError(
            f"--require-horizon needs a tolerance, and {obstacle}. Give --tolerance, the largest "
            "mean error that is acceptable at a step."
        )
    return Tolerance(None, f"{tolerance.origin}, and {obstacle}")


def list_unmet(
    name: str, model: ModelResult, figure: float, settings: ScoringSettings
) -> list[str]:
    """Write a sentence for each requirement that the model is not shown to meet."""
    certificate, unmet = model.certificate, []
    missing = None
    if model.failed and certificate.cap_observed:
        missing = (
            f"{name} lacks {counted(model.failed, 'prediction')}, and with no --cap nothing limits "
            "the error there"
        )
    if (steps := settings.require_horizon) and (why := missing or _short(name, model, steps)):
        unmet.append(f"--require-horizon {steps} is not met: {why}.")
    if (risk := settings.require_risk) and (why := missing or _risky(name, model, figure, risk)):
        unmet.append(f"--require-risk {risk:g} is not met: {why}.")
    return unmet


def list_unscored(name: str, settings: ScoringSettings) -> list[str]:
    """Write a sentence for each requirement, for a model that made no prediction."""
    asked = {"horizon": settings.require_horizon, "risk": settings.require_risk}
    return [
        f"--require-{option} {level:g} is not met: {name} made no prediction."
        for option, level in asked.items()
        if level is not None
    ]


def _short(name: str, model: ModelResult, steps: int) -> str | None:
    horizon = model.horizon
    if horizon.safe >= steps:
        return None
    why = f"{name} has {counted(horizon.safe, 'certified step')}"
    if not horizon.tolerance_given:
        why = f"{name} has {counted(horizon.safe, 'step')} shown to be within"
        why += f" {horizon.tolerance_origin}"
    if steps > len(horizon.steps):
        why += f". The table has only {len(horizon.steps):,}"
    return why


def _risky(name: str, model: ModelResult, figure: float, level: float) -> str | None:
    certificate, following = model.certificate, model.next_period
    figures = {
        f"the bound for {name}": certificate.risk_upper,
        f"the observed error of {name}": max(figure, model.risk.rollout.mean),
        f"the bound for {name} in the next period": following.upper if following else 0.0,
    }
    for what, value in figures.items():
        if not within(level, value):
            digits = next(k for k in range(4, 18) if float(f"{value:.{k}g}") > level)
            return f"{what} is {value:.{digits}g}"
    if certificate.too_few_units and following is None:
        return (
            f"{name} was scored on {counted(certificate.units, certificate.unit or 'unit')}, and "
            f"with no --cap it takes {UNITS_WITHOUT_CAP}, or 3 cutoffs that have some error and "
            "do not overlap"
        )
    return None
