"""Series that are the sum of others, and so are no further evidence about a model."""

import numpy as np
import polars as pl

from iclgauge.arrays import Flags, Ints
from iclgauge.data.series.keys import Keys
from iclgauge.data.series.panel import Panel

_TIMES_SCREENED = 12
_FEWEST_VALUES = 4
# Rounding may leave these shares of a total's spread and of its size unexplained.
_OF_SPREAD, _OF_SIZE = 0.05, 0.01


def find_totals(panel: Panel, keys: Keys) -> Flags:
    """Mark each series that sums all others, or all that differ from it in one key only."""
    totals = np.zeros(len(panel.names), dtype=bool)
    if len(panel.names) < 3:
        return totals
    # A few times rule out nearly every series, so that all rows are seldom read.
    longest = int(np.diff(panel.bounds).argmax())
    steps = panel.steps[panel.bounds[longest] : panel.bounds[longest + 1]]
    some = np.flatnonzero(np.isin(panel.steps, steps[:: -(-len(steps) // _TIMES_SCREENED)]))
    own = [keys.get(name, {}) for name in panel.names.tolist()]
    columns = list(own[0]) if len(own[0]) > 1 else []
    groupings = [[repr([v for k, v in each.items() if k != c]) for each in own] for c in columns]
    for labels in [*groupings, [""] * len(own)]:
        groups = np.unique(labels, return_inverse=True)[1]
        # The subtotals of one key are still needed to see those of the next.
        groups = groups if any(labels) else np.where(totals, -1, groups)
        if len(likely := _sums(panel, some, groups, _FEWEST_VALUES // 2)):
            rows = np.flatnonzero(np.isin(groups, groups[likely])[panel.series])
            totals[_sums(panel, rows, groups, _FEWEST_VALUES)] = True
    return totals


def _sums(panel: Panel, rows: Ints, groups: Ints, fewest: int) -> Ints:
    """Find the series that equal the sum of the rest of their group in these rows."""
    values, series = panel.values[rows, 0], panel.series[rows]
    columns = {"series": series, "group": groups[series], "step": panel.steps[rows]}
    frame = pl.DataFrame(columns | {"y": values / (np.abs(values).max() or 1.0)})
    y, miss = pl.col("y"), pl.col("miss").pow(2).mean().sqrt()
    close = (miss < _OF_SPREAD * y.std()) & (miss < _OF_SIZE * y.abs().mean())
    found = (
        frame.with_columns(miss=y.sum().over("group", "step") - 2 * y)
        .group_by("series", "group")
        .agg(is_sum=close & (y.n_unique() >= fewest))
        .filter("is_sum")
        .filter(pl.len().over("group") == 1)  # Two such series are copies of each other.
    )
    return found["series"].to_numpy()
