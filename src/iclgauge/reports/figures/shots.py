"""Error against the number of demonstrations."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from iclgauge.records.audit import baseline_name
from iclgauge.records.base import Interval
from iclgauge.records.shots import ErrorByShots
from iclgauge.reports.figures import canvas
from iclgauge.reports.figures.canvas import Line
from iclgauge.reports.wording import capitalised

_STYLES = {
    "zero": (canvas.GREY, ":"),
    "bayes": (canvas.INK, "--"),
    "least_squares": (canvas.ORANGE, "-"),
    "ridge_in_context": (canvas.INK, "-."),
    "lasso": (canvas.PINK, "-."),
    "nearest_neighbours": (canvas.GREEN, "--"),
    "averaging": (canvas.AMBER, ":"),
    "greedy_tree": (canvas.SKY, "-."),
    "memorising": (canvas.GREY, "-"),
    "last_value": (canvas.GREEN, "--"),
    "ridge": (canvas.AMBER, ":"),
}


def error_by_shots(curves: ErrorByShots) -> Axes:
    """The scale follows the model and predicting zero: least squares can be far above both."""
    y_label = "Error rate" if curves.metric == "error rate" else "Error"
    axes = canvas.step_axes("Demonstrations", y_label)
    axes.figure.figure.set_figheight(4.0)
    drawn = [("The model", curves.model, canvas.BLUE, "-")]
    if curves.model_on_source:
        drawn.append(("The model, on source", curves.model_on_source, canvas.BLUE, "--"))
    for name, curve in curves.baselines.items():
        label = capitalised(canvas.drawable(baseline_name(name)))
        drawn.append((label, curve, *_STYLES.get(name, (canvas.GREY, "-."))))

    zero = _means(curves.baselines.get("zero", curves.model))
    _, top = canvas.limits([1.25 * max(zero), *_means(curves.model)], reach=5 * max(zero))
    for position, (label, curve, colour, dashes) in enumerate(drawn):
        first = len(axes.lines)
        line = Line(label, _means(curve), colour, dashes)
        canvas.draw_lines(axes, curves.shots, [line], (0, top))
        width, order = (2.4, 3) if position == 0 else (1.2, 4)
        axes.lines[first].set(marker="" if len(curve) > 1 else "o", lw=width, zorder=order)
        ends = np.array([(point.low, point.high) for point in curve], dtype=float).clip(0, 9 * top)
        axes.fill_between(curves.shots, *ends.T, color=colour, alpha=0.15, lw=0)
    axes.margins(x=0.02)
    canvas.add_legend(axes, columns=3)
    return axes


def _means(curve: Sequence[Interval]) -> list[float]:
    return [point.mean for point in curve]
