"""The record of a whole audit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

from pydantic import JsonValue, PrivateAttr

from iclgauge.records.base import FORMAT_VERSION, Interval, Kind, Record
from iclgauge.records.data import DataSummary
from iclgauge.records.diagnosis import Accumulation, HistoryLengths, Sensitivity, Shift
from iclgauge.records.leaderboard import Leaderboard
from iclgauge.records.probes import TheoryCheck
from iclgauge.records.reweighting import Discrepancy, Reweighting
from iclgauge.records.shots import ErrorByShots
from iclgauge.records.stability import DemonstrationSensitivity, Influence, SampleLoss, Stability
from iclgauge.records.text import TextFindings
from iclgauge.records.training import ModelSummary, TrainingCurve
from iclgauge.records.tuning import Tuning

if TYPE_CHECKING:
    import polars as pl

_BASELINE_NAMES = {
    "zero": "the baseline zero",
    "seasonal": "seasonal naive",
    "ridge": "pooled ridge",
    "ridge_in_context": "in-context ridge",
    "untuned": "the untuned model",
    "bayes": "Bayes floor",
}


def baseline_name(key: str) -> str:
    """Name a key of `AuditResult.baselines` for sentences and figures."""
    return _BASELINE_NAMES.get(key, key.replace("_", " "))


class Baseline(Record):
    description: str
    target: Interval | None
    """Teacher-forced."""
    rollout: Interval
    target_gain: Interval | None
    """The baseline's risk minus the chosen model's, paired: positive where the model wins."""
    rollout_gain: Interval
    accuracy: Interval | None = None
    """For text, as are the next two."""
    accuracy_gain: Interval | None = None
    """The chosen model's accuracy minus the baseline's, paired by row."""
    rows: int | None = None


class ContextControl(Record):
    """The model given another query's context; teacher-forced where it can be."""

    swapped: Interval
    own: Interval | None = None
    """With its own context, on the same queries."""
    gain: Interval
    """Swapped minus true context, paired by unit: positive if the model uses its context."""


class Decomposition(Record):
    """Parts whose means add up to the rollout risk. All but the first can be negative."""

    training: Interval
    overfitting: Interval
    shift: Interval
    feedback: Interval | None = None
    """None if the model forecasts its whole horizon at once."""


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
    context: list[float | None]
    actual: list[float | None]
    """None, as in the context, where a value is missing."""
    teacher_forced: list[float | None] | None = None
    rollout: list[float | None]
    """None where the prediction failed."""


class Forecasts(Record):
    kind: Kind = "estimate"
    errors: list[VariableError]
    mase: dict[str, Interval] = {}
    """MASE of each baseline, and of the chosen one as "model". Empty for built-in tasks."""
    worst: list[SeriesError] = []
    examples: list[Example]
    interval_coverage: dict[int, float] = {}
    """Share of holdout values inside the prediction intervals of each nominal percentage."""


class Slice(Record):
    name: str
    rows: int
    errors: dict[str, float]
    """Each model's figure in the deciding metric."""


class Breakdown(Record):
    """The errors within the values of one column."""

    kind: Kind = "estimate"
    total: int
    """How many values the column has. If that is more than `slices`, each model's worst stay."""
    slices: list[Slice]


class ErrorMap(Record):
    """The chosen model's error for its worst series, in each period."""

    series: list[str]
    pooled: int
    """How many further series share the last row."""
    periods: list[str]
    errors: list[list[float | None]]
    """[series, period], None where nothing was scored."""


class Trace(Record):
    """One series' latest forecasts, end to end. With no `cutoffs`, it is a sample of all rows."""

    name: str = ""
    cutoffs: list[str] = []
    actual: list[float | None]
    point: list[float | None]
    level: float | None = None
    interval: list[list[float | None]] = []
    """The lower and the upper end of the model's own interval of `level` percent."""


class Case(Record):
    """One of the chosen model's predictions."""

    name: str
    cutoff: str | None
    step: int
    actual: float
    predicted: float
    error: float


@dataclass(frozen=True)
class _Tables:
    """Two results with the same record are equal, whatever files they carry."""

    files: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)


class AuditResult(Leaderboard):
    """The record of an audit, or of `certify`. Sections add the keys after `data`."""

    format_version: int = FORMAT_VERSION
    data: DataSummary
    model: ModelSummary | None = None
    """The model that was trained and diagnosed here, or else the chosen one."""
    measured_on: dict[str, str] = {}
    """The row of `models` that each section measured, by the section's name."""
    breakdowns: dict[str, Breakdown] = {}
    """By "series", "cutoff", "step", "season", "variable" and each column of --by."""
    error_map: ErrorMap | None = None
    traces: dict[str, Trace] = {}
    """Of the chosen model's "typical" and "worst" series."""
    worst_cases: list[Case] = []
    baselines: dict[str, Baseline] = {}
    """zero, last_value, seasonal, ridge, ridge_in_context, least_squares, lasso,
    nearest_neighbours, averaging, greedy_tree, memorising and bayes, where they apply. bayes knows
    the target's law, so it is a floor and not a rival."""
    sensitivity: Sensitivity | None = None
    history: HistoryLengths | None = None
    shift: Shift | None = None
    accumulation: Accumulation | None = None
    context_control: ContextControl | None = None
    error_by_shots: ErrorByShots | None = None
    """For tasks."""
    decomposition: Decomposition | None = None
    discrepancy: Discrepancy | None = None
    stability: Stability = Stability()
    influence: Influence | None = None
    worst_fitted: list[SampleLoss] = []
    """The training samples with the highest loss, where corrupted data tends to show."""
    demonstration_sensitivity: DemonstrationSensitivity | None = None
    reweighting: Reweighting | None = None
    tuning: Tuning | None = None
    """The fine-tuning of a pretrained forecaster."""
    theory: TheoryCheck | None = None
    training: TrainingCurve | None = None
    forecasts: Forecasts | None = None
    text: TextFindings | None = None
    advice: list[str] = []
    """What to change, from training and validation data only."""
    sections: dict[str, JsonValue] = {}
    """The findings of further sections, such as those of other packages."""
    not_measured: dict[str, str] = {}
    """Why a part is absent, by its key in this record. "horizon" is here when nothing is fed
    back: the one step is then the query, `risk.rollout` equals `risk.target`, and feedback is 0."""

    _tables: _Tables = PrivateAttr(_Tables())

    def leaderboard(self) -> "pl.DataFrame":
        """Return a row for each model, best first, with its metrics and bounds."""
        return _views().leaderboard(self)  # type: ignore[no-any-return]

    def predictions(self) -> "pl.DataFrame":
        """Return a row for each value that was scored, with a column for each model."""
        return _views().predictions(self)  # type: ignore[no-any-return]

    @property
    def tables(self) -> Mapping[str, bytes]:
        """The run's files that are too long for this record, by name."""
        return self._tables.files

    def with_tables(self, files: Mapping[str, bytes]) -> Self:
        copy = self.model_copy()
        copy._tables = _Tables(dict(files))
        return copy

    def _repr_html_(self) -> str:
        return str(_views().as_html(self))

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(_views().as_text(self))


def _views() -> ModuleType:
    from iclgauge.reports import notebook  # It imports this module.

    return notebook
