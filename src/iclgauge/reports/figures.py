"""The page's own charts: forecasts against actual values, and errors by period and by step."""

from collections.abc import Sequence
from statistics import median

from iclgauge.records.audit import Example, Trace
from iclgauge.records.check import CheckResult
from iclgauge.reports.chart import SvgChart, SvgLine, Values, round_ticks
from iclgauge.reports.standings import Standings
from iclgauge.reports.wording import scale_of, shortened

LATEST_PERIODS = 400
_OLD_PERIODS = 40


def over_time(board: Standings) -> SvgChart | None:
    """Chart the error of the best models at each cutoff, and the bound that the page quotes."""
    if (found := board.result.breakdowns.get("cutoff")) is None:
        return None
    periods = found.slices[-LATEST_PERIODS:]
    count, following, own = len(periods), board.bounds.next_period, board.bounds.certificate
    lines = [
        SvgLine(row.short, range(count), [each.errors[row.name] for each in periods], style)
        for row, style in zip(board.compared, ("main", "rival", "other"), strict=False)
    ]
    if following:
        label = f"Bound on the next period, {board.scale.bound(following.upper)}"
        lines.append(SvgLine(label, [0, count], [following.upper] * 2, "bound"))
    elif own.kind != "estimate":
        label = f"Bound on the average, {board.scale.bound(own.risk_upper)}"
        lines.append(SvgLine(label, [0, count - 1], [own.risk_upper] * 2, "bound"))
    return SvgChart(
        lines,
        _named_ticks(range(count), [each.name for each in periods]),
        board.heading("cutoff").capitalize(),
        (0, 10 * max(board.chosen.error, board.leader.error)),
        in_percent=board.scale.in_percent,
        shaded=(count - 0.5, count + 0.5) if following else None,
    )


def by_step(board: Standings) -> SvgChart | None:
    horizon = board.bounds.horizon
    if (count := len(steps := horizon.steps)) < 2:
        return None
    at, level = range(1, count + 1), horizon.tolerance
    lines = [
        SvgLine(board.chosen.short, at, [step.rollout for step in steps]),
        SvgLine("Bound on the average", at, [step.upper for step in steps], "other"),
        SvgLine("Bound on the next period", at, [step.next_period for step in steps], "bound"),
    ]
    if level is not None:
        label = "Your tolerance" if horizon.tolerance_given else "Reference"
        lines.append(
            SvgLine(f"{label}, {board.scale.value(level)}", [1, count], [level] * 2, "actual")
        )
    typical = max(steps[0].upper, level or 0) or max(step.upper for step in steps)
    return SvgChart(
        [line for line in lines if any(y is not None for y in line.y)],
        round_ticks(1, count, whole=True) if count > 12 else {k: str(k) for k in at},
        "Token" if board.step == "token" else "Steps ahead",
        (0, 50 * typical),
        in_percent=board.scale.in_percent,
        shaded=(0.5, horizon.safe + 0.5) if horizon.safe else None,
    )


def forecast(example: Example) -> SvgChart:
    """Chart one forecast, after the values that led up to it."""
    ahead = range(1, len(example.actual) + 1)
    truth = [*example.context[-max(3 * len(ahead), 24) :], *example.actual]
    times = range(len(ahead) + 1 - len(truth), len(ahead) + 1)
    return SvgChart(
        [SvgLine("Actual", times, truth, "actual"), SvgLine("Forecast", ahead, example.rollout)],
        round_ticks(times[0], times[-1], whole=True),
        "Steps from the last value that the model saw",
        _range_around(truth),
        from_zero=False,
        shaded=(0.5, len(ahead) + 0.5),
    )


def backtest(trace: Trace) -> SvgChart:
    """Chart a series' forecasts in turn or, with no times, predictions against actual values."""
    reach, at = _range_around(trace.actual), range(len(trace.actual))
    if not trace.cutoffs:
        truth = [value or 0 for value in trace.actual]
        ends = [min(truth), max(truth)]
        lines = [
            SvgLine("Exact", ends, ends, "actual"),
            SvgLine("Predicted", truth, trace.point, "dots"),
        ]
        return SvgChart(lines, round_ticks(*ends), "Actual value", reach, from_zero=False)
    edges = [SvgLine(f"Its {trace.level or 0:g}% interval", at, own) for own in trace.interval]
    return SvgChart(
        [SvgLine("Actual", at, trace.actual, "actual"), SvgLine("Forecast", at, trace.point)],
        _named_ticks(range(-1, len(at) - 1, len(at) // len(trace.cutoffs)), trace.cutoffs),
        "",
        reach,
        from_zero=False,
        band=edges,
    )


def since_the_run(result: CheckResult) -> SvgChart:
    """Chart the run's periods, and then the new ones with their limits."""
    old, new = result.old_periods[-_OLD_PERIODS:], result.periods
    before, losses = [each.loss for each in old] or [result.old_loss], [each.loss for each in new]
    edges = [place + side for place in range(len(new)) for side in (-0.5, 0.5)]
    limits = [each.limit for each in new for _ in range(2)]
    names = [each.name for each in old] or ["The run"]
    return SvgChart(
        [
            SvgLine("In the run", range(-len(before), 0), before, "rival"),
            SvgLine("Since the run", range(len(new)), losses),
            SvgLine("Limit" if result.test == "periods" else "Certified", edges, limits, "bound"),
        ],
        _named_ticks(range(-len(before), len(new)), [*names, *(x.name for x in new)]),
        "Files that added rows" if result.test == "units" else "Period",
        (0, 30 * (median(before) or max(losses))),
        in_percent=scale_of(result.metric).in_percent,
        shaded=None if (at := result.broke_at) is None else (at - 0.5, at + 0.5),
    )


def _named_ticks(places: Sequence[float], names: Sequence[str]) -> dict[float, str]:
    """Label the first, the middle and the last place, which is all that fits on a phone."""
    names = [name.rpartition(" to ")[2] for name in names]
    middle = [len(names) // 2] * (max(map(len, names)) <= 10)
    return {places[k]: shortened(names[k], 22) for k in sorted({0, *middle, len(names) - 1})}


def _range_around(truth: Values) -> tuple[float, float]:
    known = [value for value in truth if value is not None] or [0.0]
    spread = max(known) - min(known) or abs(known[0]) or 1.0
    return min(known) - 3 * spread, max(known) + 3 * spread
