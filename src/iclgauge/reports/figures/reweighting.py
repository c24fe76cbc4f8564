"""Pictures of what reweighting gained, and where it moved the weight."""

import numpy as np
from matplotlib.axes import Axes

from iclgauge.records.reweighting import GroupShift, Reweighting
from iclgauge.reports.figures import canvas
from iclgauge.reports.figures.canvas import Bar
from iclgauge.reports.findings import moved_most
from iclgauge.reports.wording import capitalised, signed, spaced


def candidate_gains(reweighting: Reweighting) -> Axes:
    bars = []
    for name, candidate in reweighting.candidates.items():
        if name != "uniform":
            gain = candidate.validation_gain
            colour = canvas.PALE_BLUE if name == reweighting.chosen else canvas.PALE_GREY
            label = capitalised(canvas.drawable(spaced(name)))
            bars.append(Bar(label, gain.mean, signed(gain.mean), colour, gain.low, gain.high))
    reach = 2 * reweighting.candidates["uniform"].validation.mean
    return canvas.draw_bars(bars, "Validation gain over uniform", reach)


def largest_moves(groups: list[GroupShift]) -> Axes:
    """Rows are numbered like the report's table, which can show names that no font here can."""
    bars = []
    for row, group in enumerate(moved_most(groups), start=1):
        points = 100 * (group.after - group.before)
        colour = canvas.BLUE if points >= 0 else canvas.ORANGE
        label = f"{row}. {canvas.drawable(group.group) or '(see table)'}"
        bars.append(Bar(label, points, signed(points), colour))
    return canvas.draw_bars(bars, "Change in share, % points", reach=100)


def all_moves(groups: list[GroupShift]) -> Axes:
    axes = canvas.step_axes(f"All {len(groups):,} groups, in order", "Change in share, % points")
    points = np.sort([100 * (group.after - group.before) for group in groups])[::-1]
    edges = np.arange(len(points) + 1) + 0.5
    axes.stairs(points.clip(min=0), edges, fill=True, color=canvas.BLUE, label="Went up")
    axes.stairs(points.clip(max=0), edges, fill=True, color=canvas.ORANGE, label="Went down")
    canvas.add_legend(axes)
    return axes
