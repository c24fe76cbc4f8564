"""Long windows of series that may have gaps, in the units of the metric that decides."""

from dataclasses import dataclass

import numpy as np

from iclgauge.arrays import Floats, Ints
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.series.scaling import LARGEST

_VALUES_AT_ONCE = 2**20
POWERS = {"mase": 1, "mae": 1, "squared": 2, "scaled-squared": 2}
"""The metrics that training can lower, and the power of the error in each."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Histories(NumericEpisodes):
    """Prompts hold NaN where a value is missing, and before a series starts.

    The centre is the latest value. The scale is what the metric divides an error by.
    """

    period: int | None
    metric: str


def cut(
    values: Floats, start: Ints, end: Ints, context: int, horizon: int, scale: Floats
) -> tuple[Floats, Floats]:
    """Cut a scaled window of [position, variable] values at each `end`. Return centres too.

    A prompt that falls wholly within a gap gets the last value before it.

    >>> one = np.ones((1, 1))
    >>> found = cut(np.array([[5], [7], [np.nan], [8]]), np.array([0]), np.array([3]), 4, 1, one)
    >>> [part.ravel().tolist() for part in found]
    [[nan, -2.0, 0.0, nan, 1.0], [7.0]]
    """
    places = np.where(np.isnan(values[:, 0]), 0, np.arange(len(values)))
    latest = np.maximum.accumulate(places)[end - 1]
    centre, offsets = values[latest], np.arange(-context, horizon)
    windows = np.empty((len(end), len(offsets), values.shape[1]), dtype=np.float32)
    size = max(1, _VALUES_AT_ONCE // (len(offsets) * values.shape[1]))
    for first in range(0, len(end), size):
        part = slice(first, first + size)
        positions = end[part, None] + offsets
        with np.errstate(over="ignore"):
            own = (values[positions.clip(0)] - centre[part, None]) / scale[part, None]
        own[positions < start[part, None]] = np.nan
        windows[part] = own.clip(-LARGEST, LARGEST)
    windows[latest < end - context, 0] = 0
    return windows, centre
