"""What was read, and how it was split."""

from collections.abc import Sequence
from typing import Literal, Self

from iclgauge.records.base import Record


class SplitSize(Record):
    units: int
    episodes: int


class SeriesLayout(Record):
    """How a table was read as series, so that `predict` reads new files alike."""

    shape: Literal["long", "wide-rows", "wide-columns", "year-rows", "day-rows"]
    series: str | None
    time: str | None
    """Like `series`, with commas between the columns where it takes several."""
    values: list[str]
    in_order: bool = False
    """True if the user said that the order of the rows gives the time."""
    single: bool = False
    """True if the user said that no column names series."""
    known: list[str] = []
    """Covariates whose future values a model may see."""
    past: list[str] = []
    categorical: list[str] = []
    """The covariates, of either kind, that are not numbers."""
    unread: list[str] = []
    """Covariates that the model at hand does not read. They get no other role."""


class DataSummary(Record):
    origin: Literal["series", "task", "text", "predictions"]
    source: str
    """The files or task, for display."""
    target: str | None = None
    """None when the source's own latest values or rows are scored."""
    rows_read: int
    rows_dropped: int
    source_units: int = 0
    target_units: int
    unit: str
    """What counts as independent, as a singular noun: series, period, episode or row."""
    source_unit: str | None = None
    """The source's kind of unit, where it differs from the target's."""
    splits: dict[str, SplitSize] = {}
    """Sizes of train, source_holdout, adapt, validation and holdout."""
    context: int = 0
    """Values in a prompt; for text, demonstrations."""
    horizon: int
    cutoffs: int | None = None
    """The most holdout cutoffs that a series has."""
    variables: list[str] = []
    period: int | None = None
    """Seasonal period in steps, inferred from the training data."""
    dated: bool = False
    step: str | None = None
    """The time between two values, in words, if the series have calendar dates."""
    metric: str = "scaled-squared"
    """The name of the metric that decides."""
    loss: str
    """That metric, in words."""
    units_set_aside: int = 0
    """Units that chose the limits and were not certified, which only format 1 did."""
    assumption: str | None = None
    """What a certificate on these units needs. None if they are independent by construction."""
    noise_floor: float | None = None
    """Teacher-forced risk of a predictor that knows each episode's true coefficients."""
    layout: SeriesLayout | None = None
    hashes: dict[str, str] = {}
    """SHA-256 of each input."""
    notes: list[str] = []
    """Inferences made, and data left out, in sentences."""

    def for_covariates(self, read: Sequence[str]) -> Self:
        """Keep only the covariates that a model reads, so that a file need hold no others."""
        if self.layout is None:
            return self
        roles = self.layout.model_dump(include={"known", "past", "categorical"})
        kept = {role: [name for name in own if name in read] for role, own in roles.items()}
        kept["unread"] = [name for name in (*roles["known"], *roles["past"]) if name not in read]
        return self.model_copy(update={"layout": self.layout.model_copy(update=kept)})
