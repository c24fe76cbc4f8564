"""Sweeps: what one cell measured, the curves drawn from many, and verdicts on claims."""

from typing import Literal

from pydantic import JsonValue

from iclgauge.records.base import FORMAT_VERSION, Interval, Kind, Record

STORE_VERSION = 1
BY_SHOTS = "target_by_shots"
THEOREMS: dict[str, Kind] = {"bound": "conditional", "plug_in": "estimate", "printed": "printed"}
"""The `learner` of each row that a theorem gives, and its kind: a sound form, that form with
measured inputs, and the paper's formula with measured inputs."""


class Measurement(Record):
    """One number from one cell. The interval is over its episodes, for this one model."""

    metric: str
    learner: str = "model"
    position: int | None = None
    """The output that it is about, from 1; None for the mean over all outputs. For `BY_SHOTS`, the
    number of demonstrations."""
    step: int | None = None
    """The training step of a checkpoint; None for the finished model."""
    value: float
    low: float | None = None
    high: float | None = None


class TaskState(Record):
    """What a user's own task or model was when a cell was planned or run."""

    files: dict[str, str]
    """SHA-256 of its code and of the files that it read, by their paths from its module."""
    draws: list[float]
    """A summary of its episodes, or of its starting weights, under a fixed seed."""


class CellResult(Record):
    """One file of a sweep's store."""

    format_version: int = STORE_VERSION
    key: str
    source: list[str]
    target: list[str]
    settings: dict[str, JsonValue]
    """All of them, defaults included."""
    error: str | None = None
    measurements: list[Measurement] = []
    cpu_seconds: float = 0.0
    device: str | None = None
    versions: dict[str, str] = {}
    task: TaskState | None = None
    model: TaskState | None = None
    notes: list[str] = []
    """What its loss is, and why a figure is absent."""


class Curve(Record):
    label: str
    x: list[float | str]
    y: list[Interval]
    """Means over seeds."""
    role: Literal["model", "baseline", "bound"] = "model"
    kind: Kind = "estimate"
    beside: str | None = None
    """The label of the model's curve that it goes with. None if it goes with all of them."""


class ChartPanel(Record):
    title: str
    x_label: str
    y_label: str
    curves: list[Curve]
    log_x: bool = False
    log_y: bool = False
    marks: dict[str, float] = {}
    """Labelled places on the x axis."""


class Chart(Record):
    name: str
    rows: list[list[ChartPanel]]


class Verdict(Record):
    experiment: str
    claim: str
    verdict: Literal["supported", "not supported", "inconclusive"]
    evidence: str


class Difference(Record):
    """`a` minus `b`, paired by seed."""

    axis: str
    at: str
    """The values of the other axes."""
    metric: str
    a: str
    b: str
    seeds: int
    difference: Interval
    """Its interval holds together with those of the same axis, place and metric."""
    lower: str | None
    """The one whose figure is shown to be lower."""


class Unfinished(Record):
    key: str
    cell: str
    """Its place in the grid."""
    reason: str


class SweepResult(Record):
    format_version: int = FORMAT_VERSION
    kind: Kind = "estimate"
    name: str
    cells: int
    reused: int
    """Found in the store."""
    computed: int
    earlier_split: bool = False
    """True if the cells on files of series are all from version 0.1, which split and scaled series
    in another way. Their errors cannot be compared with new ones."""
    failed: list[Unfinished] = []
    too_large: list[Unfinished] = []
    """Not tried, since they would not fit in memory."""
    estimated_seconds: float
    """Rough time on one core for the cells that were not in the store."""
    estimated_bytes: float
    """Rough memory for the largest of those cells."""
    cpu_seconds: float
    """Measured over all finished cells, whenever they ran."""
    charts: list[Chart] = []
    comparisons: list[Difference] = []
    """In the metrics of the first plot. comparisons.csv has every metric."""
    notes: list[str] = []
    files: list[str] = []


class ExperimentResult(SweepResult):
    scale: str
    departures: list[str]
    """What the paper leaves open, and where this run differs from it."""
    verdicts: list[Verdict] = []


class ReproduceResult(Record):
    format_version: int = FORMAT_VERSION
    experiments: list[ExperimentResult]
    skipped: dict[str, str] = {}
