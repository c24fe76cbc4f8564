"""Which series and which times go to each part. Plans see where values lie, never what they are."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from iclgauge.data.series.observations import Flags
from iclgauge.data.series.panel import Panel
from iclgauge.data.series.windows import FOREVER, Runs, Spans, Window, coprime

SOURCE_PARTS = ("train", "source_holdout")
TARGET_PARTS = ("adapt", "validation", "holdout")
MAX_BLOCKS = 100


@dataclass(frozen=True, eq=False)
class Sides:
    """A panel's source and target. With no target, each is the whole panel."""

    panel: Panel
    has_target: bool

    @cached_property
    def source(self) -> Runs:
        return Runs.of(self.panel, ~self.panel.flagged, reach_back=False)

    @cached_property
    def target(self) -> Runs:
        if not self.has_target:
            return self.source
        return Runs.of(self.panel, self.panel.flagged, reach_back=True)

    @cached_property
    def ordered(self) -> bool:
        """Whether the holdout can come after the training data in time."""
        return self.panel.dated and self.target.quantile(1) > self.source.quantile(0.25)

    def series_in(self, spans: Spans) -> Flags:
        return np.bincount(spans.series, minlength=len(self.panel.names)) > 0


@dataclass(frozen=True, eq=False)
class Region:
    """Some series, and the steps from `start` up to `stop` in which their outputs may fall."""

    series: Flags
    start: int = -FOREVER
    stop: int = FOREVER
    blocks: bool = False


@dataclass(frozen=True, eq=False)
class Plan:
    sides: Sides
    regions: dict[str, Region]
    notes: tuple[str, ...] = ()

    @property
    def blocks(self) -> bool:
        return self.regions["holdout"].blocks

    def spans(self, part: str, window: Window, period: int | None = None) -> Spans:
        """The part's windows, each with its unit."""
        region, horizon = self.regions[part], window.horizon
        runs = self.sides.source if part in SOURCE_PARTS else self.sides.target
        spans = runs.spans(window)
        # A gap ends each block, and so parts it from the next, in this region or another.
        gap = horizon if region.blocks and part != "train" else 0
        spans = spans.take(region.series[spans.series])
        spans = spans.between(region.start, region.stop - gap - horizon)
        if not region.blocks or not len(spans):
            return spans
        first, last = int(spans.first.min()), int(spans.last.max())
        pitch = coprime(max(2 * horizon, -(-(last - first + 1) // MAX_BLOCKS)), period)
        return spans.in_blocks(first, pitch, pitch - 2 * horizon + 1 if gap else pitch)

    def units(self, window: Window, part: str = "holdout") -> int:
        return self.spans(part, window).unit_count

    def fits(self, window: Window) -> bool:
        return all(len(self.spans(part, window)) for part in self.regions if part != "adapt")

    def with_regions(self, **regions: Region) -> "Plan":
        return replace(self, regions=self.regions | regions)
