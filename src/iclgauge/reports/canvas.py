"""The look that all figures share, and axes that one exploding value cannot flatten."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from iclgauge.records.base import Interval
from iclgauge.reports.wording import number, shortened, signed
from iclgauge.words import printable

# Okabe and Ito's colour-blind safe hues. Lines differ in dashes too.
BLUE, ORANGE, GREEN = "#0072b2", "#d55e00", "#009e73"
PINK, AMBER, SKY = "#cc79a7", "#e69f00", "#56b4e9"
PALE_BLUE, PALE_ORANGE, PALE_GREY = "#9ccae6", "#f2b68c", "#ccd3da"
INK, GREY, RULE = "#1c2733", "#5b6875", "#e6eaee"
STYLES = [
    *[(GREEN, "--"), (GREY, ":"), (PINK, "-."), (AMBER, "-"), (INK, "--"), (SKY, "-.")],
    *[(ORANGE, ":"), (GREY, "-"), (GREEN, ":"), (INK, "-.")],
]
"""The colour and dashes of each baseline's line."""

# Narrow, so that 10-point text stays legible when a figure is scaled to a phone.
_WIDTH_INCHES = 5.0
_DPI = 160
_LOG_SPAN = 30
_LINE_REACH = 1000


def new_axes(height: float = 3.2) -> Axes:
    figure = Figure((_WIDTH_INCHES, height), dpi=_DPI, facecolor="white", layout="constrained")
    axes = figure.add_subplot(facecolor="white", axisbelow=True)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(PALE_GREY)
    axes.tick_params(length=0, pad=5, labelsize=10, labelcolor=GREY)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set(color=GREY, fontsize=10)
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(_tick))
    return axes


def step_axes(x_label: str, y_label: str, height: float = 3.2) -> Axes:
    axes = new_axes(height)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axes.grid(axis="y", color=RULE)
    return axes


def _tick(value: float, _position: int) -> str:
    # Ticks can be close together relative to their size, so three figures would not do.
    brief = number(value)
    exact = np.isclose(float(brief.replace(",", "")), value, rtol=1e-9, atol=0)
    return brief if exact else f"{value:,.9g}"


def in_percent(axis: XAxis | YAxis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda share, _: f"{round(100 * share, 6):g}%"))


def add_legend(axes: Axes, columns: int = 2) -> None:
    legend = axes.figure.legend(
        loc="outside upper center",
        ncols=columns,
        frameon=False,
        fontsize=9.5,
        labelcolor=INK,
        columnspacing=1.2,
        handlelength=1.8,
        borderpad=0,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def to_png(axes: Axes) -> bytes:
    buffer = io.BytesIO()
    # `savefig` would draw everything twice, and heed the user's own export settings.
    FigureCanvasAgg(axes.figure.figure).print_png(buffer, metadata={"Software": None})
    return buffer.getvalue()


def drawable(name: str, limit: int = 20) -> str:
    """Cut `name` to fit a figure. Return "" if the font would draw it as empty boxes."""
    text = shortened(printable(name), limit)
    font = get_font(findfont(FontProperties()))
    return text if all(font.get_char_index(ord(letter)) for letter in text) else ""


def typical_size(values: Iterable[float]) -> float:
    return median_low([abs(value) for value in values if value] or [0.0])


def limits(values: Iterable[float], reach: float) -> tuple[float, float]:
    """Return axis limits that cover zero and those `values` that are within `reach` of it.

    >>> limits([0.5, 1.0, 1e30], reach=10)
    (0.0, 1.06)
    """
    kept = [0.0, *(value for value in values if abs(value) <= reach)]
    low, high = min(kept), max(kept)
    margin = 0.06 * (high - low)
    return (low - margin if low < 0 else 0.0, high + margin) if margin else (0.0, 1.0)


@dataclass(frozen=True)
class Line:
    label: str
    values: Sequence[float | None]
    """None stands for a value past the range of floats."""
    colour: str
    dashes: str = "-"


def draw_lines(
    axes: Axes,
    steps: Sequence[int],
    lines: Sequence[Line],
    span: tuple[float, float] | None = None,
) -> None:
    """Draw curves, with a triangle at the edge for each point beyond `span`.

    By default the span leaves out values far above the first line's typical size, and the scale
    is logarithmic if the rest are positive and range widely.
    """
    low, high = span or _fit_scale(axes, lines)
    axes.set_ylim(low, high)
    x = np.asarray(steps)
    for line in lines:
        y = np.array([np.inf if value is None else value for value in line.values])
        # Agg overflows on points that lie many orders of magnitude outside the axes.
        near = np.clip(y, low - 100 * (high - low), high + 100 * (high - low))
        marker = "o" if len(x) <= 12 else ""
        axes.plot(x, near, line.dashes, color=line.colour, label=line.label, marker=marker, ms=4)
        for beyond, edge, arrow in [(y > high, high, "^"), (y < low, low, "v")]:
            if beyond.any():
                at_edge = np.full(beyond.sum(), edge)
                axes.plot(x[beyond], at_edge, arrow, color=line.colour, ms=5, clip_on=False)


def curves(
    x_label: str, y_label: str, steps: Sequence[int], lines: Mapping[str, Sequence[float | None]]
) -> Axes:
    """Draw up to three curves by their labels. The first one sets the scale."""
    axes, styles = step_axes(x_label, y_label), [(BLUE, "-"), (GREY, "--"), (ORANGE, "-.")]
    drawn = [Line(*line, *style) for line, style in zip(lines.items(), styles, strict=False)]
    draw_lines(axes, steps, drawn)
    add_legend(axes)
    return axes


def _fit_scale(axes: Axes, lines: Sequence[Line]) -> tuple[float, float]:
    values = [value for line in lines for value in line.values if value is not None]
    typical = typical_size(value or 0 for value in lines[0].values) or typical_size(values)
    kept = [value for value in values if abs(value) <= _LINE_REACH * typical]
    if not kept or min(kept) <= 0 or max(kept) < _LOG_SPAN * min(kept):
        return limits(kept, reach=_LOG_SPAN * typical)
    axes.set_yscale("log")
    axes.set_ylabel(f"{axes.get_ylabel()} (log scale)")
    axes.yaxis.set_major_locator(LogLocator(numticks=7))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(FuncFormatter(_tick))
    return max(min(kept), typical / _LINE_REACH**2) / 1.5, max(kept) * 1.5


@dataclass(frozen=True)
class Bar:
    label: str
    length: float
    text: str
    colour: str
    low: float | None = None
    high: float | None = None
    """With `low`, the whisker's ends, as positions on the axis."""
    start: float = 0.0


def _whisker(interval: Interval, offset: float) -> tuple[float | None, float | None]:
    if interval.low is None or interval.high is None:
        return None, None
    return interval.low + offset, interval.high + offset


def draw_bars(bars: Sequence[Bar], x_label: str, reach: float) -> Axes:
    """Draw horizontal bars with their values in a column. One beyond `reach` ends in an arrow."""
    rows = len(bars)
    axes = new_axes(height=0.75 + 0.34 * rows)
    axes.set_xlabel(x_label)
    axes.grid(axis="x", color=RULE)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    ends = [bar.start + bar.length for bar in bars]
    whiskers = [point for bar in bars for point in (bar.low, bar.high) if point is not None]
    # A bar that runs off the scale needs room to show its direction.
    stubs = [np.sign(end) * reach / 10 for end in ends if abs(end) > reach]
    low, high = limits([*ends, *whiskers, *stubs], reach)

    def visible(point: float) -> float:
        return min(max(point, low), high)

    for row, (bar, end) in enumerate(zip(bars, ends, strict=True)):
        start = visible(bar.start)
        axes.barh(row, visible(end) - start, left=start, height=0.62, color=bar.colour)
        if visible(end) != end:
            axes.plot(visible(end), row, ">" if end > high else "<", color=INK, clip_on=False)
        elif bar.low is not None and bar.high is not None:
            axes.plot([visible(bar.low), visible(bar.high)], [row, row], color=INK, lw=1.3)
        axes.text(1.04, row, bar.text, transform=axes.get_yaxis_transform(), va="center", color=INK)
    axes.axvline(0, color=GREY, lw=0.8)
    axes.set(xlim=(low, high), ylim=(rows - 0.5, -0.6))
    labels = [bar.label for bar in bars]
    axes.set_yticks(range(len(bars)), labels, color=INK, parse_math=False, usetex=False)
    return axes


def waterfall(parts: Mapping[str, Interval], total: str, x_label: str) -> Axes:
    """Draw bars that each start where the last one ends, and then their sum."""
    bars: list[Bar] = []
    reached = 0.0
    for name, part in parts.items():
        colour = PALE_BLUE if part.mean >= 0 else PALE_ORANGE
        text = signed(part.mean) if bars else number(part.mean)
        bars.append(Bar(name, part.mean, text, colour, *_whisker(part, reached), start=reached))
        reached += part.mean
    bars.append(Bar(total, reached, number(reached), BLUE))
    return draw_bars(bars, x_label, 50 * typical_size(bar.start + bar.length for bar in bars))


def intervals_over(x_label: str, y_label: str, points: Mapping[int, Interval]) -> Axes:
    """Draw means with their intervals, against counts on a log scale."""
    axes = step_axes(f"{x_label} (log scale)", y_label)
    axes.set_xscale("log")
    axes.set_xticks(list(points), [f"{count:,}" for count in points], fontsize=9)
    axes.xaxis.set_minor_locator(NullLocator())
    means = [each.mean for each in points.values()]
    whiskers = {x: (y.low, y.high) for x, y in points.items() if None not in (y.low, y.high)}
    ends = [end or 0 for pair in whiskers.values() for end in pair]
    span = limits([*means, *ends], 4 * max(map(abs, means)))
    for x, pair in whiskers.items():
        axes.plot([x, x], np.clip(np.array(pair), *span), color=INK, lw=1.3)
    draw_lines(axes, list(points), [Line("", means, BLUE)], span)
    axes.axhline(0, color=GREY, lw=0.8)
    return axes
