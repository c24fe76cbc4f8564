"""Where windows fit, and which of them to take. Nothing here looks at a value."""

from dataclasses import dataclass, fields, replace
from math import gcd
from typing import NamedTuple, Self

import numpy as np

from iclgauge.arrays import Flags, Ints
from iclgauge.data.series.panel import Panel

EVALUATION_EPISODES = 2500
MIN_ORIGINS = 4


class Window(NamedTuple):
    context: int
    horizon: int


class Picks(NamedTuple):
    """Chosen windows: the panel row of each one's first output, and its unit."""

    rows: Ints
    units: Ints


@dataclass(frozen=True, eq=False)
class Spans:
    """Ranges of origins, the steps at which a window's first output can fall."""

    series: Ints
    unit: Ints
    """The series, or the first step of the time block."""
    first: Ints
    last: Ints
    to_row: Ints
    """What to add to a step to get its row in the panel."""

    def __len__(self) -> int:
        return len(self.series)

    @property
    def sizes(self) -> Ints:
        return self.last - self.first + 1

    @property
    def unit_count(self) -> int:
        return len(np.unique(self.unit))

    def take(self, index: Ints | Flags) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    def between(self, first: int | Ints, last: int | Ints) -> Self:
        cut = replace(self, first=np.maximum(self.first, first), last=np.minimum(self.last, last))
        return cut.take(cut.sizes > 0)

    def in_blocks(self, start: int, pitch: int, origins: int) -> Self:
        """Cut the spans into blocks of `origins` steps, one every `pitch` steps from `start`."""
        low, high = (self.first - start) // pitch, (self.last - start) // pitch
        index, offset = _ragged(high - low + 1)
        begins = start + pitch * (low[index] + offset)
        return replace(self.take(index), unit=begins).between(begins, begins + origins - 1)


@dataclass(frozen=True, eq=False)
class Runs:
    """Unbroken stretches of the source's rows, or of the target's."""

    steps: Spans
    reach: Ints
    """Unbroken values before each stretch that a context may use."""

    @classmethod
    def of(cls, panel: Panel, rows: Flags, reach_back: bool) -> Self:
        begins = np.flatnonzero(panel.breaks | np.r_[True, rows[1:] != rows[:-1]])
        ends = np.r_[begins[1:], len(rows)] - 1
        begins, ends = begins[rows[begins]], ends[rows[begins]]
        unbroken = np.flatnonzero(panel.breaks)
        reach = begins - unbroken[np.searchsorted(unbroken, begins, side="right") - 1]
        series, first = panel.series[begins], panel.steps[begins]
        steps = Spans(series, series, first, panel.steps[ends], begins - first)
        return cls(steps, reach * reach_back)

    def spans(self, window: Window) -> Spans:
        steps = self.steps
        first = steps.first + np.maximum(window.context - self.reach, 0)
        return steps.between(first, steps.last - window.horizon + 1)


def coprime(at_least: int, period: int | None) -> int:
    """Return the smallest stride from `at_least` up that visits every phase of the period."""
    while gcd(at_least, period or 1) > 1:
        at_least += 1
    return at_least


def draw_training(spans: Spans, count: int, spares: int, seed: int) -> tuple[Picks, Picks]:
    """Draw distinct windows evenly over series, shuffled, and spare ones drawn alike."""
    if not len(spans):
        return Picks(spans.first, spans.unit), Picks(spans.first, spans.unit)
    rng = np.random.default_rng([seed, 1])
    ends = np.cumsum(spans.sizes)
    begins = ends - spans.sizes
    firsts = begins[np.r_[True, np.diff(spans.series) != 0]]
    available = np.diff([*firsts, ends[-1]])
    quota = _even_shares(available, count, rng)
    spares = min(spares, int(quota.sum()))
    extra = _even_shares(available - quota, spares, rng)
    train, spare = [], []
    for k in np.flatnonzero(quota + extra):
        drawn = firsts[k] + rng.choice(available[k], quota[k] + extra[k], replace=False)
        train.append(drawn[: quota[k]])
        spare.append(drawn[quota[k] :])
    spare.append(rng.choice(np.concatenate(train), spares - extra.sum(), replace=False))

    def picks(groups: list[Ints]) -> Picks:
        index = rng.permutation(np.concatenate(groups))
        k = np.searchsorted(ends, index, side="right")
        return Picks(spans.first[k] + index - begins[k] + spans.to_row[k], spans.unit[k])

    return picks(train), picks(spare)


def spread_evenly(spans: Spans, period: int | None, by_series: bool) -> Picks:
    """Pick windows on one grid of times, at least one per unit, ordered by unit."""
    if not len(spans):
        return Picks(spans.first, spans.unit)
    stride = coprime(-(-int(spans.sizes.sum()) // EVALUATION_EPISODES), period)
    rank = np.unique(spans.unit, return_inverse=True)[1]
    while True:
        # With very few origins each, series on one grid would all see the same few phases.
        crowded = by_series and spans.unit_count * MIN_ORIGINS > EVALUATION_EPISODES
        anchor = spans.last.max() - (rank % 7 * stride // 7 if crowded else 0)
        first = spans.first + (anchor - spans.first) % stride
        index, offset = _ragged((spans.last - first) // stride + 1)
        missed = np.flatnonzero(~np.isin(spans.unit, spans.unit[index]))
        further, further_origins = _one_time_each(spans.take(missed))
        origins = np.r_[first[index] + stride * offset, further_origins]
        index = np.r_[index, missed[further]]
        if len(index) <= EVALUATION_EPISODES or offset.max(initial=0) == 0:
            break
        stride = coprime(stride + 1 + stride // 20, period)
    rows, units = origins + spans.to_row[index], spans.unit[index]
    order = np.lexsort((rows, units))
    return Picks(rows[order], units[order])


def _one_time_each(spans: Spans) -> tuple[Ints, Ints]:
    """Pick one origin for each unit, at scattered phases, and the spans that contain it."""
    order = np.lexsort((-spans.sizes, spans.unit))
    _, widest, counts = np.unique(spans.unit[order], return_index=True, return_counts=True)
    chosen = spans.take(order[widest])
    scatter = (0.5 + 0.6180339887 * np.arange(len(chosen))) % 1
    origins = np.repeat(chosen.first + (scatter * chosen.sizes).astype(np.int64), counts)
    inside = (spans.first[order] <= origins) & (origins <= spans.last[order])
    return order[inside], origins[inside]


def _even_shares(available: Ints, total: int, rng: np.random.Generator) -> Ints:
    """Deal `total` as evenly as the limits allow."""
    shares = np.zeros_like(available)
    while (left := total - shares.sum()) and len(open_ := np.flatnonzero(shares < available)):
        if left < len(open_):
            open_ = rng.choice(open_, left, replace=False)
        shares[open_] = np.minimum(shares[open_] + left // len(open_), available[open_])
    return shares


def _ragged(counts: Ints) -> tuple[Ints, Ints]:
    """List all pairs (k, j) with j below counts[k]."""
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (np.cumsum(counts) - counts)[index]
