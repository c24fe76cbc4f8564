"""Pictures of a text model: against baselines, by mix of demonstrations, and by token."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from iclgauge.records.base import Interval
from iclgauge.records.certificate import Horizon
from iclgauge.records.text_audit import Answers, PromptStudy, TextAuditResult
from iclgauge.reports.figures import canvas
from iclgauge.reports.figures.canvas import Bar, Line
from iclgauge.reports.text.answers import BASELINE_NAMES, rate
from iclgauge.reports.wording import capitalised

_RULES = {
    "zero_shot": (canvas.GREEN, "--"),
    "shuffled_labels": (canvas.GREEN, ":"),
    "bag_of_words": (canvas.GREY, "-."),
    "majority": (canvas.GREY, ":"),
}


def text_figures(result: TextAuditResult) -> dict[str, Axes | None]:
    answers = result.text.answers
    return {
        "accuracy": accuracies(result),
        "mixes": mix_curve(result.text.study),
        "tokens": by_token(answers) if answers else None,
        "length": certified_length(result.horizon) if answers else None,
    }


def accuracies(result: TextAuditResult) -> Axes:
    def bar(label: str, accuracy: Interval, colour: str) -> Bar:
        return Bar(label, accuracy.mean, rate(accuracy.mean), colour, accuracy.low, accuracy.high)

    ranked = sorted(result.baselines.items(), key=lambda item: -item[1].accuracy.mean)
    rivals = [
        bar(capitalised(BASELINE_NAMES[name]), each.accuracy, canvas.PALE_GREY)
        for name, each in ranked
    ]
    own = bar("The model", result.risk.accuracy, canvas.PALE_BLUE)
    axes = canvas.draw_bars([own, *rivals], "Holdout accuracy", reach=1)
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(FuncFormatter(_percent))
    return axes


def mix_curve(study: PromptStudy) -> Axes:
    axes = canvas.step_axes("Demonstrations, source : target", "Validation accuracy")
    mixes = study.mixes
    at = np.array([mix.target for mix in mixes])
    means = np.array([mix.accuracy.mean for mix in mixes])
    ends = np.array([[mix.accuracy.low, mix.accuracy.high] for mix in mixes], dtype=float).T
    axes.errorbar(at, means, np.abs(ends - means), fmt="o-", color=canvas.BLUE, label="Mean draw")
    if len(mixes[0].accuracies) > 1:
        worst = [min(mix.accuracies) for mix in mixes]
        axes.plot(at, worst, "v--", color=canvas.ORANGE, lw=1, label="Worst draw")
    for name, (colour, dashes) in _RULES.items():
        if name in study.baselines:
            label = capitalised(BASELINE_NAMES[name])
            axes.axhline(study.baselines[name].mean, color=colour, ls=dashes, lw=1.3, label=label)
    axes.set_xticks(at, [f"{mix.source}:{mix.target}" for mix in mixes])
    axes.set_ylim(max(0, axes.get_ylim()[0] - 0.01), min(1.005, axes.get_ylim()[1] + 0.01))
    axes.yaxis.set_major_formatter(FuncFormatter(_percent))
    canvas.add_legend(axes, columns=3)
    return axes


def by_token(answers: Answers) -> Axes:
    tokens = answers.by_token
    lines = [
        Line("Free-running", [each.free_running for each in tokens], canvas.BLUE),
        Line("Teacher-forced", [each.teacher_forced for each in tokens], canvas.GREY, "--"),
    ]
    axes = _rates_by_token([each.token for each in tokens], lines, "Wrong at this token", 0)
    canvas.add_legend(axes)
    return axes


def certified_length(horizon: Horizon) -> Axes:
    steps = horizon.steps
    lines = [
        Line("Observed", [step.rollout for step in steps], canvas.BLUE),
        Line("Bound", [step.upper for step in steps], canvas.BLUE, ":"),
    ]
    at = [step.step for step in steps]
    axes = _rates_by_token(at, lines, "Gone wrong by this token", horizon.tolerance)
    axes.axhline(horizon.tolerance, color=canvas.ORANGE, ls="-.", lw=1.3, label="Tolerance")
    if horizon.safe:
        axes.axvspan(
            0.5, horizon.safe + 0.5, color=canvas.GREEN, alpha=0.15, lw=0, label="Certified"
        )
    canvas.add_legend(axes, columns=4)
    return axes


def _rates_by_token(tokens: list[int], lines: list[Line], y_label: str, least: float) -> Axes:
    axes = canvas.step_axes("Token of the answer", y_label)
    rates = [value or 0 for line in lines for value in line.values]
    canvas.draw_lines(axes, tokens, lines, canvas.limits([least, *rates], reach=1))
    axes.yaxis.set_major_formatter(FuncFormatter(_percent))
    return axes


def _percent(share: float, _position: int) -> str:
    return f"{round(100 * share, 6):g}%"
