"""The coverage study's data: simulated panels, and rolling-origin backtests of public sets."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from iclgauge.core import registry
from iclgauge.core.leaderboard import Entry, build_leaderboard
from iclgauge.core.table import DECILES, Groups, Predictions, PredictionTable
from iclgauge.settings.scoring import ScoringSettings
from iclgauge.stats.prediction_intervals import ForecastArrays

MODELS = ("naive", "chronos-bolt-tiny")
CONTEXT = 336


@dataclass(frozen=True)
class DataSet:
    file: str
    keys: tuple[str, ...]
    time: str
    value: str
    season: int
    horizon: int
    cutoffs: int
    held_out: bool = False
    """True if no rule was developed on it."""


SETS = {
    "M4 hourly": DataSet("m4_hourly", (), "", "", 24, 24, 18),
    "Exchange rates": DataSet(
        "exchange_rates/monthly.csv", ("Country",), "Date", "Exchange rate", 1, 6, 78
    ),
    "NYC temperatures": DataSet(
        "nyc_weather/weather.csv", ("origin",), "time_hour", "temp", 24, 24, 350
    ),
    "Tourism": DataSet(
        "tourism/tourism.csv", ("Region", "Purpose"), "Quarter", "Trips", 4, 4, 14, True
    ),
    "M5 sample": DataSet(
        "m5_sample/m5_sales_exog_small.csv", ("unique_id",), "ds", "y", 7, 7, 200, True
    ),
    "Electricity prices": DataSet(
        "electricity_prices/electricity-short-with-ex-vars.csv",
        ("unique_id",), "ds", "y", 24, 24, 56, True,
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Backtest:
    forecasts: ForecastArrays
    actual: np.ndarray
    spread: np.ndarray
    """[forecast]: the context's standard deviation."""

    def table(self):
        forecasts, horizon = self.forecasts, self.actual.shape[1]
        scale = np.repeat(forecasts.scale, horizon)
        return to_table(forecasts.series, forecasts.period, self.actual, scale=scale)

    def frame(self, **others):
        """A table of losses for `certify`: the errors of this model and of others, in MASE."""
        points = {"model": self.forecasts.point, **others}
        scale = self.forecasts.scale[:, None]
        losses = {name: np.abs(point - self.actual) / scale for name, point in points.items()}
        return to_frame(self.forecasts.series, self.forecasts.period, **losses)


def leaderboard(table, metric, **points):
    """The record that `audit` and `certify` build from these forecasts, with default settings."""
    scoring = registry.metric(metric), ScoringSettings()
    return build_leaderboard(table, entries(**points), *scoring, reported=[], naive={})


def entries(**points):
    return {name: Entry(Predictions(point.ravel())) for name, point in points.items()}


def to_table(series, period, actual, **fields):
    """The pipeline's table, from [forecast] labels and [forecast, step] actual values."""
    horizon = actual.shape[1]
    return PredictionTable(
        series=Groups.of(np.repeat(series, horizon)),
        noun="series",
        step=np.tile(np.arange(horizon), len(series)),
        actual=actual.ravel(),
        period=Groups.of(np.repeat(period, horizon)),
        **fields,
    )


def to_frame(series, period, **columns):
    """Nixtla's layout, from [forecast] labels and [forecast, step] columns."""
    horizon = next(iter(columns.values())).shape[1]
    cutoff = np.repeat(period * horizon, horizon)
    labels = {
        "unique_id": np.char.add("s", np.repeat(series, horizon).astype(str)),
        "ds": cutoff + np.tile(np.arange(1, horizon + 1), len(series)),
        "cutoff": cutoff,
    }
    return pl.DataFrame(labels | {name: values.ravel() for name, values in columns.items()})


def shared_shocks(rng, series, cutoffs, rho=0.3):
    """[series, cutoff, 8 steps] errors with an MSE of 1, of which `rho` is common to a cutoff."""
    common, own = rng.normal(size=(1, cutoffs, 1)), rng.normal(size=(series, cutoffs, 8))
    return np.sqrt(2 * np.arange(1, 9) / 9) * (np.sqrt(rho) * common + np.sqrt(1 - rho) * own)


def read_values(folder, name):
    """[series, time] values, with NaN before a series starts and after it ends."""
    data = SETS[name]
    path = Path(folder) / data.file
    if name == "M4 hourly":
        files = [path / "Hourly-train.csv", path / "Hourly-test.csv"]
        parts = [pl.read_csv(file, infer_schema=False) for file in files]
        rows = np.hstack([part[:, 1:].cast(pl.Float64, strict=False).to_numpy() for part in parts])
        return _end_together(rows)
    table = pl.read_csv(path, null_values="NA", infer_schema_length=None)
    wide = table.pivot(list(data.keys), index=data.time, values=data.value).sort(data.time)
    if name == "NYC temperatures":  # an absent hour repeats the one before it
        wide = wide.with_columns(pl.col(data.time).str.to_datetime(time_zone="UTC"))
        wide = wide.upsample(data.time, every="1h").fill_null(strategy="forward")
    rows = wide.drop(data.time).cast(pl.Float64).to_numpy().T
    return _end_together(rows) if name == "Electricity prices" else rows


def backtest(folder, name, model, out):
    """Forecasts at cutoffs that do not overlap. The pretrained model's are kept in `out`."""
    data, values = SETS[name], read_values(folder, name)
    lag, horizon, rows, contexts, actual = data.season, data.horizon, [], [], []
    for series, row in enumerate(values):
        for period in range(data.cutoffs):
            cutoff = len(row) - (data.cutoffs - period) * horizon
            past, future = row[:cutoff][np.isfinite(row[:cutoff])], row[cutoff : cutoff + horizon]
            if len(past) < 24 or np.isnan(future).any():
                continue
            if scale := np.abs(past[lag:] - past[:-lag]).mean():
                rows.append((series, period, scale, 0.0 if past.min() >= 0 else -np.inf))
                contexts.append(past[-CONTEXT:])
                actual.append(future)
    series, period, scale, floor = map(np.array, zip(*rows, strict=True))
    point = np.array([np.resize(context[-lag:], horizon) for context in contexts])
    forecasts = ForecastArrays(point, None, (), scale, series, period, floor)
    if model != "naive":
        cache = Path(out) / f"{name} {model}.npy".replace(" ", "_")
        if not cache.exists():
            np.save(cache, _pretrained_quantiles(model, contexts, horizon))
        quantiles = np.load(cache)
        forecasts = replace(forecasts, point=quantiles[..., 4], quantiles=quantiles, levels=DECILES)
    spread = np.array([context.std() for context in contexts])
    return Backtest(forecasts, np.array(actual), np.where(spread > 0, spread, scale))


def _end_together(rows):
    kept = [row[np.isfinite(row)] for row in rows]
    longest = max(map(len, kept))
    return np.array([np.r_[np.full(longest - len(row), np.nan), row] for row in kept])


def _pretrained_quantiles(model, contexts, horizon):
    import torch
    from chronos import BaseChronosPipeline

    pipeline = BaseChronosPipeline.from_pretrained(f"amazon/{model}", device_map="cpu")
    tensors = [torch.tensor(context, dtype=torch.float32) for context in contexts]
    batches = [tensors[start : start + 128] for start in range(0, len(tensors), 128)]
    quantiles = [pipeline.predict_quantiles(batch, horizon)[0] for batch in batches]
    return torch.cat(quantiles).double().numpy()
