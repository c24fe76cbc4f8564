"""Windows of a panel as episodes, each scaled by its own context."""

import numpy as np

from iclgauge.arrays import Floats, Ints, Names
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.series.panel import Panel

RANGE_SHARE = 0.005
FLATNESS_POWER = 8
LARGEST = 1e12
"""Scaled values are limited to this, so that squared errors stay finite in float32."""
_VALUES_AT_ONCE = 2**20


def centre_and_scale(contexts: Floats, ranges: Floats) -> tuple[Floats, Floats]:
    """Return the mean and floored standard deviation of [episode, position, variable] contexts.

    `ranges` is the distance from the lowest to the highest value that each series has had so far.
    A context whose values mostly repeat says little about the size of the next move, so the floor
    rises from a small share of that range to all of it as the repeats take over.

    >>> [part.item() for part in centre_and_scale(np.full((1, 8, 1), 500.0), np.array([[3.0]]))]
    [500.0, 3.0]
    """
    size = np.abs(contexts).max(axis=1)
    size = np.where(size < 1e-300, 1.0, size)
    relative = contexts / size[:, None]
    repeats = (contexts[:, 1:] == contexts[:, :-1]).mean(axis=1)
    floor = ranges * np.maximum(RANGE_SHARE, repeats**FLATNESS_POWER)
    return size * relative.mean(axis=1), np.maximum(size * relative.std(axis=1), floor)


def scaled(windows: Floats, context: int, ranges: Floats) -> tuple[Floats, Floats, Floats]:
    """Standardise [episode, position, variable] windows. Return centres and scales too."""
    centre, scale = centre_and_scale(windows[:, :context], ranges)
    with np.errstate(over="ignore"):
        values = (windows - centre[:, None]) / scale[:, None]
    return values.clip(-LARGEST, LARGEST).astype(np.float32), centre, scale


def scaled_episodes(
    panel: Panel, rows: Ints, context: int, horizon: int, *, unit: Names, label: Names
) -> NumericEpisodes:
    """Cut the episodes whose contexts end just before `rows`."""
    dim, offsets = panel.values.shape[1], np.arange(-context, horizon)
    values = np.empty((len(rows), len(offsets), dim), dtype=np.float32)
    centre, scale = np.empty((2, len(rows), dim))
    # Where a series has not moved yet, only the window's outputs can give it a unit.
    before, after = panel.ranges[rows - 1], panel.ranges[rows + horizon - 1]
    ranges = np.where(before > 0, before, np.where(after > 0, after, 1.0))
    chunk = max(1, _VALUES_AT_ONCE // (len(offsets) * dim))
    for start in range(0, len(rows), chunk):
        part = slice(start, start + chunk)
        windows = panel.values[rows[part, None] + offsets]
        values[part], centre[part], scale[part] = scaled(windows, context, ranges[part])
    return NumericEpisodes(
        unit=unit,
        group=panel.names[panel.series[rows - 1]],
        label=label,
        time=panel.steps[rows - 1] + 1.0,
        values=values,
        centre=centre,
        scale=scale,
        prompt_len=context,
    )
