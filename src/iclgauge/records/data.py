"""What was read, and how it was split."""

from typing import Literal

from iclgauge.records.base import Record


class SplitSize(Record):
    units: int
    episodes: int


class SeriesLayout(Record):
    """How a table was read as series, so that `predict` reads new files alike."""

    shape: Literal["long", "wide-rows", "wide-columns"]
    series: str | None
    time: str | None
    values: list[str]


class DataSummary(Record):
    origin: Literal["series", "task", "text"]
    source: str
    """The files or task, for display."""
    target: str | None
    """None when the target is held-out source units."""
    rows_read: int
    rows_dropped: int
    source_units: int
    target_units: int
    unit: str
    """What counts as independent, as a singular noun: series, time block or episode."""
    source_unit: str | None = None
    """The source's kind of unit, where it differs from the target's."""
    splits: dict[str, SplitSize]
    """Sizes of train, source_holdout, adapt, validation and holdout."""
    context: int
    """Values in a prompt; for text, demonstrations."""
    horizon: int
    variables: list[str]
    period: int | None = None
    """Seasonal period in steps, inferred from the training data."""
    dated: bool = False
    step: str | None = None
    """The time between two values, in words, if the series have calendar dates."""
    loss: str
    """The loss, in words."""
    assumption: str | None = None
    """What a certificate on these units needs. None if they are independent by construction."""
    noise_floor: float | None = None
    """Teacher-forced risk of a predictor that knows each episode's true coefficients."""
    layout: SeriesLayout | None = None
    hashes: dict[str, str] = {}
    """SHA-256 of each input."""
    notes: list[str] = []
    """Inferences made, and data left out, in sentences."""
