"""Pictures of the paper's formulas, fed with measurements, beside what was observed."""

from matplotlib.axes import Axes

from iclgauge.records.probes import GapTerms, RolloutForecast
from iclgauge.reports.figures import canvas
from iclgauge.reports.figures.canvas import Bar, Line
from iclgauge.reports.wording import number


def gap_terms(gap: GapTerms) -> Axes:
    terms = {
        "Discrepancy": gap.discrepancy,
        "Stability": gap.stability,
        "Concentration": gap.concentration,
    }
    bars = [
        Bar(name, value or 0, "not measured" if value is None else number(value), canvas.PALE_GREY)
        for name, value in terms.items()
    ]
    seen = gap.observed
    bars += [
        Bar("Their sum", gap.total, number(gap.total), canvas.GREY),
        Bar("Observed gap", seen.mean, number(seen.mean), canvas.PALE_BLUE, seen.low, seen.high),
    ]
    reach = 50 * canvas.typical_size(bar.length for bar in bars)
    return canvas.draw_bars(bars, "Target minus training error", reach)


def rollout_forecast(forecast: RolloutForecast) -> Axes:
    axes = canvas.step_axes("Steps ahead", "Rollout error")
    lines = [
        Line("Observed", forecast.observed, canvas.BLUE),
        Line("Typical gains", forecast.from_typical_gains, canvas.GREY, "--"),
        Line("Largest gains", forecast.from_largest_gains, canvas.ORANGE, "-."),
    ]
    canvas.draw_lines(axes, range(1, len(forecast.observed) + 1), lines)
    canvas.add_legend(axes, columns=3)
    return axes
