"""Pictures of the model's error: against baselines, by step, by source and on examples."""

from matplotlib.axes import Axes

from iclgauge.records.audit import AuditResult, Example
from iclgauge.records.base import Interval
from iclgauge.records.certificate import Horizon
from iclgauge.reports.figures import canvas
from iclgauge.reports.figures.canvas import Bar, Line
from iclgauge.reports.findings import Mode, comparisons, error_parts, model_risk, total_name
from iclgauge.reports.wording import capitalised, number, signed


def _moved(interval: Interval, offset: float) -> tuple[float | None, float | None]:
    if interval.low is None or interval.high is None:
        return None, None
    return interval.low + offset, interval.high + offset


def against_baselines(result: AuditResult, mode: Mode) -> Axes:
    """Whiskers are paired intervals, so one that crosses the model's line shows no clear gap."""
    own = model_risk(result, mode).mean

    def bar(label: str, risk: Interval, gain: Interval, colour: str) -> Bar:
        return Bar(label, risk.mean, number(risk.mean), colour, *_moved(gain, own))

    bars = [Bar("The model", own, number(own), canvas.BLUE)]
    floors = []
    for other in comparisons(result, mode):
        label = capitalised(canvas.drawable(other.name))
        if other.is_floor:
            floors.append(bar(label, other.risk, other.gain, canvas.PALE_BLUE))
        else:
            bars.append(bar(label, other.risk, other.gain, canvas.PALE_GREY))
    reach = 10 * canvas.typical_size(bar.length for bar in bars)
    noise = result.data.noise_floor
    if mode == "teacher-forced":
        control = result.context_control
        bars.append(bar("Swapped context", control.swapped, control.gain, canvas.PALE_ORANGE))
        if noise is not None:
            floors.append(Bar("Noise floor", noise, number(noise), canvas.PALE_BLUE))
    rows = len(result.baselines) + 2 + (noise is not None)  # The same height in both modes.
    axes = canvas.draw_bars(bars + floors, "Error (lower is better)", reach, rows)
    if own <= reach:
        axes.axvline(own, color=canvas.BLUE, lw=1, ls="--")
    return axes


def by_step(horizon: Horizon) -> Axes:
    axes = canvas.step_axes("Steps ahead", "Error")
    steps = [step.step for step in horizon.steps]
    edges = [steps[0] - 0.5, *(step + 0.5 for step in steps)]
    band = [step.band for step in horizon.steps]
    lines = [
        Line("Rolled out", [step.rollout for step in horizon.steps], canvas.BLUE),
        Line("Teacher-forced", [step.teacher_forced for step in horizon.steps], canvas.GREY, "--"),
    ]
    lines = [line for line in lines if None not in line.values]
    certified = max(*band, horizon.tolerance)
    observed = [value or 0 for line in lines for value in line.values]
    canvas.draw_lines(axes, steps, lines, canvas.limits([certified, *observed], 3 * certified))
    axes.axhline(horizon.tolerance, color=canvas.ORANGE, ls="-.", lw=1.3, label="Tolerance")
    axes.stairs(band, edges, fill=True, color=canvas.PALE_BLUE, alpha=0.45, label="Certified band")
    upper = [step.upper for step in horizon.steps]
    axes.stairs(upper, edges, baseline=None, color=canvas.BLUE, ls=":", label="Bound, one step")
    if horizon.safe:
        safe = [edges[0], edges[horizon.safe]]
        axes.plot(
            safe,
            [0, 0],
            color=canvas.GREEN,
            lw=5,
            solid_capstyle="butt",
            clip_on=False,
            zorder=4,
            label="Safe horizon",
        )
    axes.set_xlim(edges[0], edges[-1])
    canvas.add_legend(axes, columns=3)
    return axes


def decomposition(result: AuditResult) -> Axes:
    """A waterfall: each part starts where the one before it ends."""
    bars: list[canvas.Bar] = []
    reached = 0.0
    for name, part in error_parts(result).items():
        colour = canvas.PALE_BLUE if part.mean >= 0 else canvas.PALE_ORANGE
        text = signed(part.mean) if bars else number(part.mean)
        bars.append(
            Bar(capitalised(name), part.mean, text, colour, *_moved(part, reached), start=reached)
        )
        reached += part.mean
    total = result.risk.rollout
    bars.append(Bar(capitalised(total_name(result)), total.mean, number(total.mean), canvas.BLUE))
    reach = 50 * canvas.typical_size(bar.start + bar.length for bar in bars)
    return canvas.draw_bars(bars, "Error, added up", reach)


def example(forecast: Example) -> Axes:
    """The scale follows the true values; the caption, not the figure, carries users' names."""
    axes = canvas.step_axes("Steps from the forecast's start", "")
    ahead = range(1, len(forecast.actual) + 1)
    context = forecast.context[-max(2 * len(ahead), 12) :]
    truth = [*context, *forecast.actual]
    spread = max(truth) - min(truth) or abs(truth[0]) or 1.0
    plausible = [
        value
        for value in (*truth, *forecast.teacher_forced, *forecast.rollout)
        if min(truth) - 3 * spread <= value <= max(truth) + 3 * spread
    ]
    span = min(plausible) - 0.08 * spread, max(plausible) + 0.08 * spread
    axes.plot(
        range(1 - len(context), len(ahead) + 1), truth, color=canvas.INK, lw=1.2, label="Actual"
    )
    lines = [
        Line("Rolled out", forecast.rollout, canvas.BLUE),
        Line("Teacher-forced", forecast.teacher_forced, canvas.ORANGE, "--"),
    ]
    canvas.draw_lines(axes, ahead, lines, span)
    axes.axvspan(0.5, len(ahead) + 0.5, color=canvas.RULE, alpha=0.5, lw=0, zorder=0)
    axes.margins(x=0.01)
    canvas.add_legend(axes, columns=3)
    return axes
