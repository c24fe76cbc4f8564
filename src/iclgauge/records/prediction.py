"""Forecasts from a saved run."""

from iclgauge.records.base import FORMAT_VERSION, Kind, Record


class ForecastRow(Record):
    series: str
    time: str
    step: int
    variable: str
    forecast: float
    low: float
    high: float
    beyond_safe_horizon: bool


class Prediction(Record):
    format_version: int = FORMAT_VERSION
    kind: Kind = "estimate"
    level: int
    """Nominal percent coverage of `low` to `high`, from the run's validation errors."""
    holdout_coverage: float | None
    """The share of the run's holdout values that such intervals held."""
    safe_horizon: int
    forecasts: list[ForecastRow]
    notes: list[str]
