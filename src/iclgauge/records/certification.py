"""The record of `certify`: certificates from a table of any models' predictions."""

from typing import Literal

from iclgauge.records.base import FORMAT_VERSION, Interval, Kind, Record
from iclgauge.records.certificate import Certificate, Horizon, HorizonStep


class PredictionsSummary(Record):
    origin: Literal["predictions"] = "predictions"
    source: str
    rows_read: int
    rows_dropped: int
    source_units: int = 0
    """No training data is seen."""
    target_units: int
    """Units with a scored row, including those set aside."""
    units_set_aside: int
    unit: str
    """What counts as independent: series, unit, or row where no column names the units."""
    horizon: int
    metric: str
    """squared, absolute, zero-one, or given for a column of losses of no declared metric."""
    loss: str
    """The loss and its scale, in words."""
    assumption: str | None
    hashes: dict[str, str]
    notes: list[str]


class TableRisks(Record):
    """A table shows neither training nor teacher-forced risk."""

    rollout: Interval
    """Unclipped mean loss over the certified units, with each gap counted as the cap."""


class TableStep(HorizonStep):
    teacher_forced: None = None  # type: ignore[assignment]
    gaps: int
    """Forecasts with no prediction or no observation at this step, which count as the cap."""


class TableHorizon(Horizon):
    steps: list[TableStep]  # type: ignore[assignment]


class UnitsWanted(Record):
    """How many certified units in all would bring a bound down to `level`."""

    kind: Kind = "estimate"
    step: int | None
    """The first step that is not certified, or None for the bound over all steps."""
    level: float
    minimum: int
    """Even at zero loss."""
    estimate: int | None
    """If further units have losses like those seen. None if their mean is not below `level`."""
    more: int | None
    """The estimate, less the units certified now."""


class ModelCertificate(Record):
    risk: TableRisks
    certificate: Certificate
    """Its delta is this model's share."""
    horizon: TableHorizon
    units_wanted: list[UnitsWanted]


class Lead(Record):
    """The mean clipped loss of `ahead` is below that of `behind` by at least `margin`."""

    kind: Kind
    ahead: str
    behind: str
    margin: float


class CertifyResult(ModelCertificate):
    """The inherited fields repeat those of the first model, whatever its rank."""

    format_version: int = FORMAT_VERSION
    data: PredictionsSummary
    delta: float
    """For all models together."""
    models: dict[str, ModelCertificate]
    ranking: list[Lead]
    """The pairs that the evidence separates. They all hold together, at `delta`."""
    best: str | None
    """The model that is ahead of every other, if there is one."""
    required_horizon: int | None
    required_risk: float | None
    unmet: list[str]
    """The requirements that were not met, in sentences."""
