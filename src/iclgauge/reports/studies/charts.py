"""A chart's panels, drawn as PNG and PDF."""

import io
from itertools import cycle

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import ScaledTranslation

from iclgauge.arrays import Floats
from iclgauge.records.studies import Chart, ChartPanel, Curve
from iclgauge.reports.canvas import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE_GREY,
    PINK,
    RULE,
    SKY,
)
from iclgauge.reports.wording import number, shortened
from iclgauge.words import printable

_PANEL_INCHES = (4.0, 3.2)
_COLOURS = (BLUE, ORANGE, GREEN, PINK, AMBER, SKY, INK)
_MARKERS = "os^Dv"
# Each of these looks the same in every panel.
_OWN_DASHES = {"zero": (4, 2), "uniform": (4, 2), "bayes": (1, 1.5), "memorising": (1, 0)}
_DASHES = ((6, 1.5, 1, 1.5), (2, 2), (9, 3))
_LOG_SPAN = 50
_MOST_MARKED = 16
_LETTERS_ACROSS = 45
_FOOTNOTE = "Estimates: means over seeds, with 95% intervals where there is more than one seed."
_BOUNDS = "A plug-in is the sound formula fed with measured inputs, so it bounds nothing."


def render(chart: Chart) -> dict[str, bytes]:
    """Draw the chart, and return its PNG and PDF by file suffix."""
    columns = max(map(len, chart.rows))
    size = max(columns * _PANEL_INCHES[0], 5.5), len(chart.rows) * _PANEL_INCHES[1] + 0.3
    # A user's text may hold dollar signs. Type 42 fonts are what journals ask for.
    with rc_context({"text.parse_math": False, "font.size": 9, "pdf.fonttype": 42}):
        figure = Figure(size, facecolor="white", layout="constrained")
        places = figure.add_gridspec(len(chart.rows), columns)
        for row, panels in enumerate(chart.rows):
            for column, panel in enumerate(panels):
                _draw(figure.add_subplot(places[row, column], axisbelow=True), panel)
        bounded = any(c.role == "bound" for row in chart.rows for p in row for c in p.curves)
        figure.supxlabel(_FOOTNOTE + f"\n{_BOUNDS}" * bounded, fontsize=8, color=GREY)
        png, pdf = io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png", dpi=110, metadata={"Software": None})
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}


def _draw(axes: Axes, panel: ChartPanel) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(PALE_GREY)
    axes.tick_params(length=0, pad=4, labelcolor=GREY)
    axes.grid(axis="y", color=RULE)
    axes.set_title(_text(panel.title, 50), loc="left", fontsize=10, color=INK)
    axes.set(xlabel=_text(panel.x_label), ylabel=_text(panel.y_label))
    curves = [curve for curve in panel.curves if curve.x]
    if not curves:
        axes.text(0.5, 0.5, "no cell finished", ha="center", color=GREY, transform=axes.transAxes)
        return
    places = _x_axis(axes, panel, curves)
    low, high = _y_axis(axes, panel, curves)
    styles = zip(cycle(_COLOURS), cycle(_MARKERS))
    dashes, offsets = cycle(_DASHES), cycle((0, 1.5, -1.5, 3, -3))
    colours: dict[str, str] = {}
    for curve in curves:
        x = [places[each] for each in curve.x]
        mean = np.array([y.mean for y in curve.y])
        ends = np.array([[y.low, y.high] for y in curve.y], dtype=np.float64).T.clip(low, high)
        label = _text(curve.label) + f" [{curve.kind}]" * (curve.role == "bound")
        named = isinstance(curve.x[0], str)
        if curve.role == "bound":
            colour, alone = colours.get(curve.beside or "", INK), "_" * (len(x) == 1 or named)
            estimated = curve.kind == "estimate"
            style = "" if named else "--" if estimated else "-"
            (line,) = axes.plot(x, mean, color=colour, lw=1.2, ls=style, label=label)
            line.set(marker=alone, ms=20, mew=2 if named and not estimated else 1)
            continue
        if curve.role == "baseline":
            alone = "_" if len(x) == 1 else ""
            pattern = _OWN_DASHES.get(curve.label) or next(dashes)
            axes.plot(x, mean, dashes=pattern, color=GREY, lw=1.2, label=label, marker=alone, ms=20)
            axes.fill_between(x, *ends, color=GREY, alpha=0.1, lw=0)
            continue
        colour, marker = next(styles)
        colours[curve.label], marker = colour, marker if len(x) <= _MOST_MARKED or named else ""
        joined = "" if named else "-"
        axes.plot(x, mean, color=colour, ls=joined, marker=marker, ms=4, lw=1.5, label=label)
        # Set a little apart, so that one curve's whiskers do not hide another's.
        aside = ScaledTranslation(next(offsets) / 72, 0, axes.figure.dpi_scale_trans)
        axes.vlines(x, *ends, color=colour, lw=1, alpha=0.6, transform=axes.transData + aside)
    for label, place in panel.marks.items():
        axes.axvline(place, color=PALE_GREY, lw=1, zorder=0)
        edge = axes.get_xaxis_transform()
        axes.text(place, 1, label, transform=edge, ha="center", va="top", color=GREY, fontsize=8)
    if [curve.label for curve in curves] != ["model"]:
        _legend(axes, axes.get_legend_handles_labels()[1], panel.title)


def _legend(axes: Axes, labels: list[str], title: str) -> None:
    """Put the legend above the axes, where it hides nothing, and move the title into it."""
    axes.set_title("", loc="left")
    axes.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=int(np.clip(56 // (max(map(len, labels)) + 7), 1, 4)),
        title=_text(title, 50) or None,
        title_fontsize=10,
        alignment="left",
        frameon=False,
        fontsize=8,
        columnspacing=1,
        borderpad=0,
        borderaxespad=0.4,
    )


def _x_axis(axes: Axes, panel: ChartPanel, curves: list[Curve]) -> dict[float | str, float]:
    """Set up the x axis, and return where each x is drawn."""
    values = list(dict.fromkeys(x for curve in curves for x in curve.x))
    numbers = sorted(x for x in values if not isinstance(x, str))
    if len(numbers) < len(values):
        names = [_text(str(x), 20) for x in values]
        crowded = sum(map(len, names)) > 40
        axes.set_xticks(range(len(values)), names, rotation=30 * crowded)
        axes.set_xlim(-0.5, len(values) - 0.5)
        return {x: place for place, x in enumerate(values)}
    logarithmic = panel.log_x and numbers[0] > 0
    if logarithmic:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    spread = np.log(numbers) if logarithmic else np.array(numbers)
    widest = max(len(number(x)) for x in numbers) + 2
    if len(numbers) == 1 or np.diff(spread).min() >= np.ptp(spread) * widest / _LETTERS_ACROSS:
        axes.set_xticks(numbers)
    elif logarithmic and numbers[-1] < 100 * numbers[0]:
        # So short a range may hold only one power of ten.
        axes.set_xticks([numbers[0], numbers[np.abs(spread - spread.mean()).argmin()], numbers[-1]])
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    return {x: x for x in numbers}


def _y_axis(axes: Axes, panel: ChartPanel, curves: list[Curve]) -> tuple[float, float]:
    """Set limits that show every mean. An interval far wider than their range is cut off."""
    means = np.array([y.mean for curve in curves for y in curve.y])
    ends = np.array(
        [end for c in curves for y in c.y for end in (y.low, y.high) if end is not None]
    )
    if means.min() <= 0 < means.max() and any(curve.role == "bound" for curve in curves):
        return _symlog_axis(axes, means)
    # A log scale cannot show an interval that reaches 0, so it then takes a far wider range.
    span = _LOG_SPAN if (ends > 0).all() else _LOG_SPAN**2
    logarithmic = means.min() > 0 and (panel.log_y or means.max() > span * means.min())
    if logarithmic:
        means, ends = np.log10(means), np.log10(ends[ends > 0])
    # Without the usual interval in view, a flat curve's noise would fill the panel.
    usual = np.median(np.abs(ends - np.median(means))) if len(ends) else 0.0
    reach = max(np.ptp(means), 3 * usual) or abs(means[0]) or 1.0
    shown = np.append(means, ends.clip(means.min() - reach / 2, means.max() + reach / 2))
    margin = 0.06 * (np.ptp(shown) or reach)
    low, high = shown.min() - margin, shown.max() + 2 * margin
    if logarithmic:
        axes.set_yscale("log")
        axes.set_ylabel(f"{axes.get_ylabel()} (log scale)")
        marks = (1.0,) if high - low > 2.5 else (1.0, 2.0, 5.0)
        axes.yaxis.set_major_locator(LogLocator(subs=marks) if high - low > 0.7 else MaxNLocator(5))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
        low, high = 10**low, 10**high
    else:
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.ticklabel_format(axis="y", useOffset=False)
        if low < 0 < high:
            axes.axhline(0, color=PALE_GREY, lw=1, zorder=1)
    axes.set_ylim(low, high)
    return low, high


def _symlog_axis(axes: Axes, means: Floats) -> tuple[float, float]:
    """Use a symmetric log scale: bounds can be huge, and a noisy measured gap negative."""
    near = 10 ** np.ceil(np.log10(max(-means.min(), 1e-4 * means.max())))
    axes.set_yscale("symlog", linthresh=near)
    axes.set_ylabel(f"{axes.get_ylabel()} (log scale beyond {number(near)})")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    axes.axhline(0, color=PALE_GREY, lw=1, zorder=1)
    return axes.set_ylim(-2 * near, 3 * max(means.max(), near))


def _text(text: str, limit: int = 44) -> str:
    return shortened(printable(text), limit)
