"""What a record's numbers support. Words, tables and figures all ask here, so they agree."""

from dataclasses import dataclass
from typing import Literal, Protocol

from iclgauge.records.audit import AuditResult, baseline_name
from iclgauge.records.base import Interval
from iclgauge.records.certificate import Certificate, Horizon
from iclgauge.records.certification import PredictionsSummary
from iclgauge.records.data import DataSummary
from iclgauge.records.reweighting import GroupShift

Mode = Literal["teacher-forced", "rolled out"]
Standing = Literal["ahead", "behind", "unclear"]

FLOOR = "bayes"
NAMED_GROUPS = 12
_NEARLY_THE_CAP = 0.95


class Certified(Protocol):
    """An audit, or one model in a table of predictions."""

    @property
    def data(self) -> DataSummary | PredictionsSummary: ...
    @property
    def certificate(self) -> Certificate: ...
    @property
    def horizon(self) -> Horizon: ...


def standing(gain: Interval) -> Standing:
    """A side is ahead only when the paired interval excludes zero."""
    if gain.surely_positive:
        return "ahead"
    return "behind" if gain.surely_negative else "unclear"


@dataclass(frozen=True)
class Comparison:
    name: str
    risk: Interval
    gain: Interval
    is_floor: bool


def modes(result: AuditResult) -> list[Mode]:
    """With a horizon of one step nothing is fed back, and the two modes are the same."""
    return ["teacher-forced", "rolled out"] if result.data.horizon > 1 else ["teacher-forced"]


def feeds_back(result: AuditResult) -> bool:
    """False where the outputs are labels, which leaves no horizon or feedback to speak of."""
    return "horizon" not in result.not_measured


def mode_name(result: AuditResult, mode: Mode) -> str:
    return mode if feeds_back(result) else "at the query"


def model_risk(result: AuditResult, mode: Mode) -> Interval:
    return result.risk.rollout if mode == "rolled out" else result.risk.target


def comparisons(result: AuditResult, mode: Mode) -> list[Comparison]:
    """Every baseline against the model, the lowest risk first."""
    rolled = mode == "rolled out"
    found = [
        Comparison(
            baseline_name(key),
            baseline.rollout if rolled else baseline.target,
            baseline.rollout_gain if rolled else baseline.target_gain,
            is_floor=key == FLOOR,
        )
        for key, baseline in result.baselines.items()
    ]
    return sorted(found, key=lambda comparison: comparison.risk.mean)


def rivals(result: AuditResult, mode: Mode) -> list[Comparison]:
    return [comparison for comparison in comparisons(result, mode) if not comparison.is_floor]


def says_nothing(certificate: Certificate) -> bool:
    """Clipped loss is at most the cap whatever the model does, so a bound near it is empty."""
    return certificate.risk_upper >= _NEARLY_THE_CAP * certificate.cap


def error_parts(result: AuditResult) -> dict[str, Interval]:
    parts = result.decomposition
    found = {
        "training risk": parts.training,
        "overfitting": parts.overfitting,
        "shift": parts.shift,
    }
    return found | {"feedback": parts.feedback} if feeds_back(result) else found


def total_name(result: AuditResult) -> str:
    """What the parts add up to."""
    return "rollout error" if feeds_back(result) else "target error"


def moved_most(groups: list[GroupShift]) -> list[GroupShift]:
    """The groups that gained and lost the most weight, from the largest gain down."""
    ranked = sorted(groups, key=lambda group: group.before - group.after)
    half = NAMED_GROUPS // 2
    return ranked if len(ranked) <= NAMED_GROUPS else ranked[:half] + ranked[-half:]
