"""What retraining without, or with another, sample changes."""

from typing import Literal

from iclgauge.records.base import FORMAT_VERSION, Interval, Kind, Record
from iclgauge.records.data import DataSummary
from iclgauge.records.training import ModelSummary, TrainingCurve


class TwinStep(Record):
    """The twins part-way through training."""

    step: int
    beta_max: float
    beta_mean: float
    distance_mean: float
    """Euclidean distance between a twin's parameters and the original's."""
    distance_max: float
    gap: float
    """Validation risk minus training risk of the original runs."""


class Stability(Record):
    """Replace-one twins. Sampled values are lower estimates of the paper's beta."""

    kind: Kind = "estimate"
    beta_max: float | None = None
    beta_mean: float | None = None
    twins: int = 0
    """Samples replaced; each is retrained once per seed. 0 when not measured."""
    seeds: int = 0
    probes: int = 0
    beta_max_interval: Interval | None = None
    beta_mean_interval: Interval | None = None
    expected_gap: Interval | None = None
    """How much a sample's own loss rises when training never saw it."""
    steps: int = 0
    samples: int = 0
    shortened: bool = False
    """The twins had fewer steps, and proportionally fewer samples, than the audited model."""
    over_steps: list[TwinStep] = []


class SampleEffect(Record):
    """The change in validation risk when a sample is left out: positive if the sample helps."""

    index: int
    group: str
    label: str
    screened: float
    """First-order prediction."""
    exact: float | None
    """From retraining, for the samples that were confirmed."""


class SampleLoss(Record):
    """A training sample's teacher-forced loss under the trained model."""

    group: str
    label: str
    loss: float


class Influence(Record):
    kind: Kind = "estimate"
    change: Literal["remove", "replace"]
    samples: int
    steps: int
    shortened: bool
    confirmed: list[SampleEffect]
    """Every sample retrained as an exact twin: the screen's largest and a random few."""
    agreement: float | None
    """Rank correlation between the screen and the exact twins; None if undefined."""
    agreement_random: float | None
    """The same among the randomly chosen twins alone, which is the harder test."""
    ranked_by: Literal["screen", "twins"]
    """With "twins" the screen was not trusted, and the lists hold confirmed samples only."""
    helpful: list[SampleEffect]
    harmful: list[SampleEffect]


class DemonstrationSensitivity(Record):
    """Change in loss when one demonstration is swapped, with no retraining. It is not beta."""

    mean: Interval
    largest: float
    by_position: list[float]


class StabilityResult(Record):
    format_version: int = FORMAT_VERSION
    data: DataSummary
    model: ModelSummary
    stability: Stability
    influence: Influence | None = None
    worst_fitted: list[SampleLoss] = []
    demonstration_sensitivity: DemonstrationSensitivity | None = None
    training: TrainingCurve
    advice: list[str] = []
    not_measured: dict[str, str] = {}
