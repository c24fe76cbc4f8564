"""The paper's three terms, measured on a forecaster by calling it. Errors are in the metric."""

from iclgauge.records.base import Interval, Kind, Record


class Response(Record):
    """What one wrong value does to the forecast."""

    age: int
    """How far back the value is. The latest is 1."""
    move: Interval
    """The metric between the forecast with that value and the forecast without it."""
    gain: Interval
    """The largest move of any step, as a share of the mistake."""


class Sensitivity(Record):
    kind: Kind = "estimate"
    forecasts: int
    mistake: float
    """As a multiple of the series' naive error, which is MASE's scale."""
    error: float
    """The error of the same forecasts, with no mistake."""
    by_age: list[Response]
    failed: int = 0
    """Forecasts that failed only once a value was wrong. They are left out of `by_age`."""


class ShorterHistory(Record):
    length: int
    change: Interval
    """Its error minus that with the whole history. The intervals of all lengths hold together."""


class HistoryLengths(Record):
    """Measured on cutoffs before the holdout, so that acting on it spoils no bound."""

    kind: Kind = "estimate"
    forecasts: int
    whole: int
    """The median length of what the model was given."""
    error: float
    by_length: list[ShorterHistory]
    failed_at: list[int] = []
    """The lengths at which a forecast failed."""
    few_dates: bool = False
    """True if the intervals are across series, and speak of these dates only."""
    fitted: bool = False
    """True if --context would also change how the model is fitted, so that none is advised."""
    context: int | None = None
    """The --context to use, if a shorter history was clearly better."""


class Trait(Record):
    """One summary of the actual values, compared between source and target."""

    name: str
    variable: str
    larger: float
    """The chance that a window of the target has more of it than a window of the source."""
    p_value: float
    """Corrected for the number of traits."""


class Shift(Record):
    """With no target, the holdout's early periods are the source and its late ones the target."""

    kind: Kind = "estimate"
    forecasts: tuple[int, int]
    source: float
    target: float
    change: Interval
    inputs: Interval | None = None
    """The part of the change that the target's histories predict, by a fit on the source."""
    rest: Interval | None = None
    outside: float = 0.0
    """The share of the target's histories at which that fit extrapolates."""
    traits: list[Trait] = []
    """The clearest difference first. Empty if there is too little data for a test."""


class Feedback(Record):
    every: int
    """The steps that the model forecasts before it reads its own forecasts."""
    forecasts: int
    error: float
    cost: Interval
    """That error, minus the error with the true values in place of its own forecasts."""
    by_step: list[float]
    by_step_with_truth: list[float]


class Accumulation(Record):
    kind: Kind = "estimate"
    steps: int
    """How many steps at each end of the horizon are compared: one, or a whole season."""
    first: float
    last: float
    growth: Interval
    feedback: Feedback | None = None
    """None unless the model is known to read its own forecasts."""
