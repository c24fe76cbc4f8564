"""Putting observations in order, at a cost in proportion to their number."""

import numpy as np
import polars as pl

from iclgauge.arrays import Ints
from iclgauge.data.series.calendar import Moments

MOST_SLOTS_A_ROW = 4


def clock_of(times: Moments) -> tuple[Moments, Ints]:
    """Return the sorted distinct times, and the index of each of `times` among them."""
    plain = times.view(np.int64) if times.dtype.kind == "M" else times
    clock = pl.Series(plain).unique().sort().to_numpy()
    return clock.view(times.dtype), np.searchsorted(clock, plain)


def by_series_and_time(series: Ints, ticks: Ints) -> Ints:
    """Return the order that sorts rows by series, then by the index of their time.

    >>> by_series_and_time(np.array([1, 0, 1, 0]), np.array([1, 1, 0, 0])).tolist()
    [3, 1, 2, 0]
    """
    keys = series * (int(ticks.max()) + 1)
    keys += ticks
    if (count := int(keys.max()) + 1) <= MOST_SLOTS_A_ROW * len(keys):
        # Series mostly share their times, so each row can go straight to a slot of its own.
        narrow = np.int32 if len(keys) < 2**31 else np.int64
        slots: Ints = np.full(count, -1, narrow)
        slots[keys] = np.arange(len(keys), dtype=narrow)
        if len(order := slots[slots >= 0]) == len(keys):
            return order
    return np.argsort(keys)


def count_repeats(keys: Ints) -> int:
    """Count the keys, which must not be negative, that equal an earlier one."""
    if (count := int(keys.max(initial=0)) + 1) > MOST_SLOTS_A_ROW * len(keys):
        return int(np.count_nonzero(np.diff(np.sort(keys)) == 0))
    seen = np.zeros(count, dtype=bool)
    seen[keys] = True
    return len(keys) - int(np.count_nonzero(seen))
