"""Line charts for the page. They are SVG, so they need no plotting library and fit any width."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from iclgauge.reports.wording import amount

Values = Sequence[float | None]
# Colour, width and dashes. Lines differ in dashes too, for print and for colour-blind readers.
_STYLES = {
    "main": ("#1765a6", 2.2, ""),
    "actual": ("#27313b", 1.2, ""),
    "rival": ("#7d8893", 1.3, "5 3"),
    "other": ("#7d8893", 1.3, "1.5 3"),
    "bound": ("#c2570c", 1.6, "7 4"),
    "dots": ("#1765a6", 0, ""),
}
_MOST_DOTS = 24


@dataclass(frozen=True)
class SvgLine:
    label: str
    x: Sequence[float]
    y: Values
    """None leaves a gap."""
    style: str = "main"

    @property
    def stroke(self) -> tuple[str, float, str]:
        return _STYLES[self.style]


@dataclass(frozen=True)
class SvgChart:
    """Positions are percentages of the plot's width and height."""

    lines: Sequence[SvgLine]
    ticks: Mapping[float, str]
    """The labels of the x axis."""
    x_label: str
    reach: tuple[float, float]
    """A value beyond this is marked at the edge, so that it cannot flatten the others."""
    from_zero: bool = True
    in_percent: bool = False
    shaded: tuple[float, float] | None = None
    band: Sequence[SvgLine] = field(default_factory=list)
    """The lower and the upper edge of an interval."""

    @cached_property
    def _width(self) -> tuple[float, float]:
        xs = [*self.ticks, *(x for line in self.lines for x in line.x), *(self.shaded or ())]
        margin = (max(xs) - min(xs)) / 50 or abs(xs[0]) or 1
        return min(xs) - margin, max(xs) + margin

    @cached_property
    def span(self) -> tuple[float, float]:
        values = (y for line in (*self.lines, *self.band) for y in line.y if y is not None)
        kept = [y for y in values if self.reach[0] <= y <= self.reach[1]]
        kept += [0.0] * (self.from_zero or not kept)
        low, high = min(kept), max(kept)
        margin = 0.07 * ((high - low) or abs(high) or 10)
        return low if self.from_zero and not low else low - margin, high + margin

    def x(self, value: float) -> float:
        low, high = self._width
        return round(100 * (value - low) / (high - low), 2)

    def y(self, value: float) -> float:
        low, high = self.span
        return round(100 * (high - min(max(value, low), high)) / (high - low), 2)

    @cached_property
    def levels(self) -> dict[float, str]:
        """The labels of the y axis."""
        return round_ticks(*self.span, in_percent=self.in_percent)

    def path(self, line: SvgLine) -> str:
        """Return the line's SVG path, without the stretches that lie wholly beyond the scale."""
        path, before = "", None
        for x, value in zip(line.x, line.y, strict=True):
            if value is not None:
                joined = before is not None and min(value, before) <= self.span[1]
                path += f"{'L' if joined else 'M'}{self.x(x)} {self.y(value)}"
            before = value
        return path

    @property
    def outline(self) -> str:
        """The corners of the band."""
        low, high = (
            [f"{self.x(x)},{self.y(y)}" for x, y in zip(own.x, own.y, strict=True) if y is not None]
            for own in self.band
        )
        return " ".join([*low, *high[::-1]])

    def marks(self, line: SvgLine) -> Iterator[tuple[float, float, str]]:
        """Yield where to put a dot, or an arrowhead for a value beyond the scale."""
        dotted = line.style == "dots" or (line.style == "main" and len(line.y) <= _MOST_DOTS)
        around = zip(line.x, line.y, [None, *line.y], [*line.y[1:], None], strict=False)
        for x, y, before, after in around:
            if y is not None:
                arrow = "▲" * (y > self.span[1]) + "▼" * (y < self.span[0])
                if arrow or dotted or before is after is None:
                    yield self.x(x), self.y(y), arrow


def round_ticks(
    low: float, high: float, *, whole: bool = False, in_percent: bool = False
) -> dict[float, str]:
    """Choose up to six round numbers from `low` to `high`, with their labels.

    >>> list(round_ticks(1, 24, whole=True).values()), round_ticks(0, 0.12, in_percent=True)[0.1]
    (['5', '10', '15', '20'], '10%')
    """
    rough = max((high - low) / 5.5, whole) or 1
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * k for k in (1, 2, 5, 10) if power * k >= rough)
    ticks = {}
    for count in range(math.ceil(low / step), math.floor(high / step) + 1):
        value = float(f"{count * step:.12g}")
        text = amount(value)
        if float(text.replace(",", "")) != value:  # Three figures do not tell the ticks apart.
            text = f"{value:,.12g}"
        ticks[value] = f"{100 * value:.9g}%" if in_percent else text
    return ticks
