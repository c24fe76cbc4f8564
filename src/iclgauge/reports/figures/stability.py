"""Pictures of training: its curves, its twins and the screen of all samples."""

from matplotlib.axes import Axes

from iclgauge.records.stability import DemonstrationSensitivity, Influence, Stability
from iclgauge.records.training import TrainingCurve
from iclgauge.reports.figures import canvas
from iclgauge.reports.figures.canvas import Line


def training_curves(curve: TrainingCurve) -> Axes:
    axes = canvas.step_axes("Training step", "Error")
    lines = [
        Line("Validation", [point.validation for point in curve.points], canvas.BLUE),
        Line("Training", [point.train for point in curve.points], canvas.GREY, "--"),
    ]
    canvas.draw_lines(axes, [point.step for point in curve.points], lines)
    axes.axvline(curve.supported_steps, color=canvas.GREEN, ls=":", label="Supported steps")
    canvas.add_legend(axes, columns=3)
    return axes


def _over_twin_steps(stability: Stability, y_label: str, lines: list[Line]) -> Axes:
    x_label = "Training step (shortened twins)" if stability.shortened else "Training step"
    axes = canvas.step_axes(x_label, y_label)
    canvas.draw_lines(axes, [at.step for at in stability.over_steps], lines)
    canvas.add_legend(axes)
    return axes


def beta(stability: Stability) -> Axes:
    steps = stability.over_steps
    lines = [
        Line("Largest seen", [at.beta_max for at in steps], canvas.ORANGE, "--"),
        Line("Mean", [at.beta_mean for at in steps], canvas.BLUE),
    ]
    return _over_twin_steps(stability, "Beta, lower estimate", lines)


def divergence(stability: Stability) -> Axes:
    steps = stability.over_steps
    lines = [
        Line("Largest seen", [at.distance_max for at in steps], canvas.ORANGE, "--"),
        Line("Mean", [at.distance_mean for at in steps], canvas.BLUE),
    ]
    return _over_twin_steps(stability, "Parameter distance", lines)


def gap(stability: Stability) -> Axes:
    gaps = [at.gap for at in stability.over_steps]
    line = Line("Validation minus training error", gaps, canvas.BLUE)
    return _over_twin_steps(stability, "Gap", [line])


def screen_against_twins(influence: Influence) -> Axes:
    axes = canvas.new_axes()
    axes.set(xlabel="Effect predicted by the screen", ylabel="Effect after retraining")
    axes.grid(color=canvas.RULE)
    axes.locator_params(axis="x", nbins=4)
    pairs = [(one.screened, one.exact) for one in influence.confirmed if one.exact is not None]
    screened, exact = zip(*pairs, strict=True)
    axes.plot(screened, exact, "o", color=canvas.BLUE, ms=5, alpha=0.8, label="A retrained sample")
    canvas.compress_outliers(axes.xaxis, screened)
    canvas.compress_outliers(axes.yaxis, exact)
    # The axes are scaled separately, since a failed screen can be wrong by orders of magnitude.
    x_range, y_range = axes.get_xlim(), axes.get_ylim()
    shared = [max(x_range[0], y_range[0]), min(x_range[1], y_range[1])]
    if shared[0] < shared[1]:
        diagonal = sorted({*shared, *screened, *exact})  # Enough points to bend with the scale.
        diagonal = [value for value in diagonal if shared[0] <= value <= shared[1]]
        axes.plot(diagonal, diagonal, "--", color=canvas.GREY, lw=1, label="Perfect agreement")
    axes.set(xlim=x_range, ylim=y_range)
    canvas.add_legend(axes)
    return axes


def demonstrations(sensitivity: DemonstrationSensitivity) -> Axes:
    axes = canvas.step_axes("Position of the swapped demonstration", "Change in loss")
    positions = range(1, len(sensitivity.by_position) + 1)
    canvas.draw_lines(axes, positions, [Line("Mean", sensitivity.by_position, canvas.BLUE)])
    axes.set_xlim(0.5, len(positions) + 0.5)
    return axes
