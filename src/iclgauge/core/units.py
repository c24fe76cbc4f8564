"""What a table counts as independent, and means over those units."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from iclgauge.arrays import Floats, Ints
from iclgauge.core.losses import as_figure, cross, is_zero_one
from iclgauge.core.protocols import Metric
from iclgauge.core.table import PredictionTable
from iclgauge.records.base import Interval
from iclgauge.stats.bounds import clopper_pearson_upper
from iclgauge.stats.intervals import interval_over_units

_FEWEST_SERIES = 20


class UnitSteps:
    """The rows of each unit at each step, ordered by step. A unit may lack some steps."""

    def __init__(self, steps: Ints, units: Ints) -> None:
        self.codes, self.step, self.unit = cross(steps, units)
        self.rows = np.bincount(self.codes)
        self.counts = np.bincount(self.step)
        """[step]: the units that have it."""

    def means(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.codes, values) / self.rows)

    def by_step(self, means: Floats, weights: Floats | Ints | None = None) -> Floats:
        """[step] averages of [cell] values, NaN at a step that has no row."""
        totals = np.bincount(self.step, means if weights is None else means * weights)
        with np.errstate(invalid="ignore"):
            return np.asarray(totals / np.bincount(self.step, weights))


@dataclass(frozen=True, eq=False)
class Units:
    """A division of a table's rows."""

    noun: str
    codes: Ints
    """[row]"""
    steps: Ints
    """[row]"""
    sizes: Floats
    """[unit]: its weight in a mean. That is 1, or the overlapping periods that it pools."""
    ordered: bool = False
    """True if the units are periods, earliest first."""

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def rows(self) -> Ints:
        return np.bincount(self.codes)

    @cached_property
    def cells(self) -> UnitSteps:
        return UnitSteps(self.steps, self.codes)

    @property
    def shares(self) -> Floats:
        return np.asarray(self.sizes / self.sizes.sum())

    @property
    def single_rows(self) -> bool:
        return not self.ordered and len(self) == len(self.codes)

    def means(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.codes, values) / self.rows)


@dataclass(frozen=True, eq=False)
class Divisions:
    """The ways to divide one table, worked out once for all models."""

    series: Units
    periods: Units | None = None
    """Every cutoff on its own."""
    blocks: Units | None = None
    """Each separate period, with the earlier ones that overlap it."""

    @property
    def units(self) -> Units:
        """The units that the certificate counts as independent."""
        blocks, count = self.blocks, len(self.series)
        return blocks if blocks and count < min(_FEWEST_SERIES, len(blocks)) else self.series

    @property
    def sample(self) -> Units:
        """The units for comparing models: periods if there are any, as series share shocks."""
        return self.blocks if self.blocks and len(self.blocks) > 1 else self.series


_layouts: WeakKeyDictionary[PredictionTable, Divisions] = WeakKeyDictionary()


def layout_of(table: PredictionTable) -> Divisions:
    if table not in _layouts:
        series = Units(table.noun, table.series.codes, table.step, np.ones(len(table.series.names)))
        periods = blocks = None
        if table.period is not None:
            codes, count = table.period.codes, len(table.period.names)
            periods = blocks = Units("period", codes, table.step, np.ones(count), ordered=True)
            if table.separate is not None and not table.separate.all():
                block: Ints = np.cumsum(table.separate) - table.separate
                sizes = np.bincount(block).astype(float)
                blocks = Units("period", block[codes], table.step, sizes, ordered=True)
        _layouts[table] = Divisions(series, periods, blocks)
    return _layouts[table]


def period_means(table: PredictionTable, losses: Floats) -> Floats:
    """The mean of finite [row] losses in each period that overlaps no other, earliest first."""
    periods = layout_of(table).periods
    if periods is None:
        return np.empty(0)
    return periods.means(losses)[slice(None) if table.separate is None else table.separate]


def mean_loss(
    table: PredictionTable, losses: Floats, metric: Metric, weights: Floats | None = None
) -> Interval:
    """The mean over the table's units, with its interval, as `risk` holds it. Weights are [row]."""
    units = layout_of(table).units
    if weights is None and units.single_rows and is_zero_one(metric):
        wrong, rows = round(float(losses.sum())), len(losses)
        right, most = (clopper_pearson_upper(k, rows, 0.025) for k in (rows - wrong, wrong))
        return Interval(mean=wrong / rows, low=1 - right, high=most)
    means, masses = units.means(losses), units.sizes
    if weights is not None:
        kept = (own := units.means(weights)) > 0
        means, masses = units.means(losses * weights)[kept] / own[kept], (masses * own)[kept]
    found = interval_over_units(means, masses / masses.sum(), non_negative=metric.decides)
    largest = np.inf if metric.bound is None else max(metric.bound, found.mean)
    low, high = (
        None if end is None else as_figure(min(end, largest), metric)
        for end in (found.low, found.high)
    )
    return Interval(mean=as_figure(found.mean, metric), low=low, high=high)
