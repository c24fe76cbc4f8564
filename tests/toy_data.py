"""Small inputs that several test modules share."""

import numpy as np
import polars as pl
import torch

from iclgauge.data.episodes import NumericEpisodes

TINY = {
    "width": 8,
    "layers": 1,
    "heads": 2,
    "steps": 12,
    "batch_size": 8,
    "samples": 120,
    "effort": "quick",
    "twins": 2,
    "twin_seeds": 2,
    "twin_steps": 6,
    "device": "cpu",
}
NO_TWINS = TINY | {"twins": 0, "reweight": "off"}
UNDIAGNOSED = NO_TWINS | {"diagnostics": "off"}
WINDOW = {"context": 12, "horizon": 3, "cutoffs": 3}


def repeat_season(history):
    """The seasonal naive forecast of `seasonal_panel`, six steps at a time."""
    return history[-6:]


def episodes_of(values, prompt_len, units=None, **fields):
    count, _, dim = values.shape
    names = np.arange(count).astype(str)
    return NumericEpisodes(
        unit=names if units is None else np.asarray(units).astype(str),
        group=names,
        label=names,
        time=np.full(count, np.nan),
        values=values,
        centre=np.zeros((count, dim)),
        scale=np.ones((count, dim)),
        prompt_len=prompt_len,
        **fields,
    )


def seasonal_panel(series=110, length=48, seed=0):
    """[series, time]: a season of 6 steps with noise, at very different levels."""
    rng = np.random.default_rng(seed)
    wave = np.sin(2 * np.pi * (np.arange(length) / 6 + rng.random((series, 1))))
    size = 10 ** rng.uniform(0, 3, (series, 1))
    return size * (5 + wave + 0.2 * rng.normal(size=(series, length)))


def long_table(panel, prefix="s"):
    series, length = panel.shape
    days = np.datetime64("2024-01-01") + np.arange(length)
    return pl.DataFrame(
        {
            "shop": np.repeat([f"{prefix}{k:03}" for k in range(series)], length),
            "date": np.tile(days.astype(str), series),
            "sales": panel.ravel(),
        }
    )


class Recurrent(torch.nn.Module):
    def __init__(self, dim=1):
        super().__init__()
        self.cell = torch.nn.GRU(dim, 6, batch_first=True)
        self.read_out = torch.nn.Linear(6, dim)

    def forward(self, values):
        return self.read_out(self.cell(values)[0])


def forecasts_of(prediction):
    """[row, (forecast, low, high)], with NaN for a blank."""
    return np.array([[r.forecast, r.low, r.high] for r in prediction.forecasts], dtype=float)
