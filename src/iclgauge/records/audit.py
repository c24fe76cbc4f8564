"""The record of a whole audit."""

from iclgauge.records.base import FORMAT_VERSION, Interval, Kind, Record
from iclgauge.records.certificate import Certificate, Horizon
from iclgauge.records.data import DataSummary
from iclgauge.records.probes import TheoryCheck
from iclgauge.records.reweighting import Discrepancy, Reweighting
from iclgauge.records.shots import ErrorByShots
from iclgauge.records.stability import DemonstrationSensitivity, Influence, SampleLoss, Stability
from iclgauge.records.training import ModelSummary, TrainingCurve

_BASELINE_NAMES = {
    "zero": "predicting zero",
    "seasonal": "seasonal naive",
    "ridge": "pooled ridge",
    "ridge_in_context": "in-context ridge",
    "untuned": "the untuned model",
    "bayes": "Bayes floor",
}


def baseline_name(key: str) -> str:
    """A key of `AuditResult.baselines`, as sentences and figures give it."""
    return _BASELINE_NAMES.get(key, key.replace("_", " "))


class Risks(Record):
    """Unclipped mean losses. All but `rollout` are teacher-forced."""

    train: Interval
    source: Interval
    """On held-out source units."""
    target: Interval
    rollout: Interval


class Baseline(Record):
    description: str
    target: Interval
    rollout: Interval
    target_gain: Interval
    """The baseline's risk minus the model's, paired by unit: positive where the model wins."""
    rollout_gain: Interval


class ContextControl(Record):
    """The model given another episode's context, teacher-forced."""

    swapped: Interval
    gain: Interval
    """Swapped minus true context, paired by unit: positive if the model uses its context."""


class Decomposition(Record):
    """Four parts whose means add up to the rollout risk. All but the first can be negative."""

    training: Interval
    overfitting: Interval
    shift: Interval
    feedback: Interval


class VariableError(Record):
    """Rollout errors of one variable in the user's units."""

    variable: str
    mae: float
    rmse: float


class SeriesError(Record):
    series: str
    rollout: float
    mase: float | None


class Example(Record):
    """One holdout forecast of one variable, in the user's units."""

    group: str
    label: str
    variable: str
    rank: str
    """Where its loss falls among the holdout episodes: "good", "typical" or "worst"."""
    context: list[float]
    actual: list[float]
    teacher_forced: list[float]
    rollout: list[float]


class Forecasts(Record):
    kind: Kind = "estimate"
    errors: list[VariableError]
    mase: dict[str, Interval]
    """Rollout MASE of "model" and of each baseline, scaled by the (seasonal) naive error within
    each context. Empty for built-in tasks."""
    worst: list[SeriesError]
    examples: list[Example]
    interval_coverage: dict[int, float] = {}
    """Share of holdout values inside the prediction intervals of each nominal percentage."""


class AuditResult(Record):
    format_version: int = FORMAT_VERSION
    data: DataSummary
    model: ModelSummary
    risk: Risks
    baselines: dict[str, Baseline]
    """zero, last_value, seasonal, ridge, ridge_in_context, least_squares, lasso,
    nearest_neighbours, averaging, greedy_tree, memorising and bayes, where they apply. bayes knows
    the target's law, so it is a floor and not a rival."""
    context_control: ContextControl
    error_by_shots: ErrorByShots | None = None
    """For tasks that are trained at every length of prompt."""
    certificate: Certificate
    horizon: Horizon
    decomposition: Decomposition
    discrepancy: Discrepancy
    stability: Stability
    influence: Influence | None = None
    worst_fitted: list[SampleLoss] = []
    """The training samples with the highest loss, where corrupted data tends to show."""
    demonstration_sensitivity: DemonstrationSensitivity | None = None
    reweighting: Reweighting
    theory: TheoryCheck | None = None
    training: TrainingCurve | None = None
    forecasts: Forecasts | None = None
    advice: list[str]
    """What to change, from training and validation data only."""
    not_measured: dict[str, str] = {}
    """Why a part is absent, by its key in this record. "horizon" is here when nothing is fed
    back: the one step is then the query, `risk.rollout` equals `risk.target`, and feedback is 0."""
