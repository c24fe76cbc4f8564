"""Every model's errors and bounds, the choice among them, and whether requirements are met."""

from typing import Literal

from iclgauge.records.base import Interval, Kind, Record
from iclgauge.records.certificate import Certificate, Horizon, NextPeriod, UnitsWanted

Role = Literal["model", "baseline", "floor"]


class Risks(Record):
    """Unclipped means over units, in the deciding metric. All but `rollout` are teacher-forced,
    unless the model feeds nothing back. It then has no `target`."""

    train: Interval | None = None
    source: Interval | None = None
    """On source data that training never saw."""
    target: Interval | None = None
    rollout: Interval
    accuracy: Interval | None = None
    """For text. With --match f1, it is the mean score."""
    source_accuracy: Interval | None = None

    @property
    def teacher_forced(self) -> list[Interval]:
        """Train, source and target. A model that was trained here has all three."""
        return [each for each in (self.train, self.source, self.target or self.rollout) if each]


class Assessment(Record):
    """One model's error in the deciding metric, and its bounds."""

    risk: Risks
    certificate: Certificate
    """Its delta is this model's share."""
    next_period: NextPeriod | None = None
    horizon: Horizon
    units_wanted: list[UnitsWanted] = []


class ModelResult(Assessment):
    """A row of the leaderboard."""

    role: Role = "model"
    description: str = ""
    covariates: list[str] = []
    """The covariates that the model reads."""
    metrics: dict[str, float | None] = {}
    """Unclipped estimates. WQL and coverage are None for a model that has no quantiles."""
    interval_level: float | None = None
    """The nominal percent of the model's own interval, whose share of hits is `coverage`."""
    failed: int = 0
    """Predicted values that are missing. Each counts as the cap, or as the model's worst loss."""
    error: str | None = None
    """Why the first of them failed."""
    calls: int = 0
    """Queries that this run sent to the model, diagnostics included. Cached ones are not sent."""
    seconds: float = 0.0
    """Spent in this run on fitting and calling it."""


class Comparison(Record):
    """Two models on the same rows. `a` is the one that stands higher on the leaderboard."""

    a: str
    b: str
    difference: Interval
    """a's error minus b's, so negative where a is better. It is widened for all the pairs."""
    win_rate: float
    """The share of the certificate's units on which a has the lower error. A tie counts half.
    On a panel those are the series, although the interval is across periods."""
    ahead: str | None
    """The model whose lead is unlikely to be chance, if either's is."""
    across: str = "series"
    """What the interval treats as its sample, in the singular: period, series, episode or row."""
    units: int = 0
    more_needed: int | None = None
    """About how many more of those would settle it, if the observed difference is real. On dated
    data these are always periods."""
    periods: int | None = None
    """On dated data, the periods that do not overlap. With fewer than 6, nobody is ahead."""


class Lead(Record):
    """The mean loss of `ahead` is below that of `behind` by at least `margin`."""

    kind: Kind
    ahead: str
    behind: str
    margin: float


class Leaderboard(Assessment):
    """The inherited fields are the chosen model's or, from `certify`, the first model's."""

    delta: float = 0.05
    """For all eligible models together."""
    chosen: str | None = None
    """The model to use: the best of `eligible`."""
    eligible: list[str] = []
    """The models that the user named, or else every row that is not a floor."""
    models: dict[str, ModelResult] = {}
    """In the order in which they were named. Baselines follow."""
    order: list[str] = []
    """The same names, from the best to the worst."""
    failures: dict[str, str] = {}
    """Why a model has no row."""
    comparisons: list[Comparison] = []
    ranking: list[Lead] = []
    """The comparisons in which one model is ahead."""
    best: str | None = None
    """The model that is ahead of every other, if there is one."""
    required_horizon: int | None = None
    required_risk: float | None = None
    unmet: list[str] = []
    """The requirements that were not met, in sentences."""
