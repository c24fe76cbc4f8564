"""Summaries for the terminal. Everything printed is a `Text`, so nothing is read as markup."""

from collections.abc import Iterable, Mapping

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from iclgauge.records.audit import AuditResult
from iclgauge.records.base import Interval
from iclgauge.records.certification import CertifyResult
from iclgauge.records.stability import Influence, StabilityResult, TwinStep
from iclgauge.reports.alerts import Alert, audit_alerts
from iclgauge.reports.answers import (
    RETUNING,
    Answer,
    audit_answers,
    sample_name,
    screen_note,
    stability_answer,
    twins_note,
)
from iclgauge.reports.certification import (
    confidence_note,
    limits_note,
    model_views,
    ranking_answer,
    table_alerts,
)
from iclgauge.reports.findings import error_parts
from iclgauge.reports.wording import confidence, number, shortened, signed, why_absent, with_ends
from iclgauge.words import counted, printable

_TOPICS = {
    "context": "In context",
    "promise": "Promise",
    "horizon": "Horizon",
    "sources": "Sources",
    "stability": "Stability",
    "reweighting": "Reweight",
    "advice": "Advice",
}
_STEP_ROWS = 8
_SAMPLE_ROWS = 5


def print_audit(result: AuditResult, console: Console) -> None:
    """Print the warnings, then one line for each of the audit's seven questions."""
    parts = (f"{name} {number(part.mean)}" for name, part in error_parts(result).items())
    asides = {"sources": ", ".join(parts)}
    print_answers(result, audit_alerts(result), audit_answers(result), console, asides)


def print_answers(
    result: AuditResult,
    alerts: list[Alert],
    answers: Mapping[str, Answer],
    console: Console,
    asides: Mapping[str, str] | None = None,
) -> None:
    """Print an audit of numbers or of text. An aside goes under the answer with its key."""
    data = result.data
    target = shortened(data.target, 42) if data.target else "held-out source"
    console.print(_text(f"Audit of {shortened(data.source, 42)} on {target}", "bold"))
    _print_alerts(alerts, console)

    grid = _grid()
    grid.add_column(no_wrap=True, justify="right")
    for key, answer in answers.items():
        topic = _TOPICS.get(key, key.capitalize())
        grid.add_row(_text(topic, "bold"), _text(answer.headline), _text(answer.kind or "", "dim"))
        if asides and key in asides:
            grid.add_row(_text(""), _text(asides[key], "dim"))
    console.print(grid)
    level = confidence(result.certificate.delta)
    console.print(_text(f"Bounds hold at {level}, for averages only. {RETUNING}", "dim"))


def print_certification(result: CertifyResult, console: Console) -> None:
    """Print each model's certificate and safe horizon, then the ranking."""
    console.print(_text(f"Certificate from {shortened(result.data.source, 60)}", "bold"))
    console.print(_text(limits_note(result)))
    _print_alerts(table_alerts(result), console)
    for view in model_views(result):
        _heading(view.name, console)
        _print_alerts(view.alerts, console)
        rows = [(_TOPICS[key], each.headline, each.kind) for key, each in view.answers.items()]
        answers = _grid()
        answers.add_column(no_wrap=True, justify="right")
        for topic, line, kind in [*rows, *(("Needs", need, "estimate") for need in view.needs)]:
            answers.add_row(_text(topic, "bold"), _text(line), _text(kind or "", "dim"))
        console.print(answers)
    if len(result.models) > 1:
        _heading("Ranking", console)
        console.print(_text(ranking_answer(result).headline))
    console.print()
    if (result.required_horizon or result.required_risk) and not result.unmet:
        console.print(_text("Every requirement is met.", "bold"))
    console.print(_text(confidence_note(result), "dim"))


def _print_alerts(alerts: list[Alert], console: Console) -> None:
    grid = _grid()
    for alert in alerts:
        grid.add_row(_text("!", "bold yellow"), _text(alert.headline, "yellow"))
    if alerts:
        console.print(grid)


def print_stability(result: StabilityResult, console: Console) -> None:
    """Print beta and its course over training, the samples that matter, and the advice."""
    source = shortened(result.data.source, 40)
    console.print(_text(f"Stability of {result.model.name} on {source}", "bold"))
    console.print(_text("All figures are estimates. Brackets hold 95% intervals.", "dim"))
    _print_beta(result, console)

    _heading("Samples that matter", console)
    if result.influence:
        _print_influence(result.influence, console)
    else:
        console.print(_text(f"Not measured: {why_absent(result.not_measured, 'influence')}"))
    if result.worst_fitted:
        _heading("Highest training losses (look here for corrupted data)", console)
        table = _table(["Sample", "Loss"], labels=1)
        for sample in result.worst_fitted[:_SAMPLE_ROWS]:
            table.add_row(_text(shortened(sample_name(sample), 56)), _text(number(sample.loss)))
        console.print(table)

    _heading("Demonstration sensitivity (no retraining; this is not beta)", console)
    if sensitivity := result.demonstration_sensitivity:
        line = (
            f"Swapping one demonstration moves a loss by {with_ends(sensitivity.mean)} "
            f"on average; largest seen {number(sensitivity.largest)}."
        )
    else:
        line = f"Not measured: {why_absent(result.not_measured, 'demonstration_sensitivity')}"
    console.print(_text(line))

    _heading("Advice", console)
    supported = counted(result.training.supported_steps, "training step")
    advice = _grid()
    support = (
        f"Validation supports {supported} of {result.model.steps:,}: the earliest that it cannot "
        "tell from the best."
    )
    for line in [support, *result.advice]:
        advice.add_row(_text("-"), _text(line))
    console.print(advice)


def _print_beta(result: StabilityResult, console: Console) -> None:
    stability = result.stability
    _heading("Beta: the change in a loss when one training sample is replaced", console)
    if not stability.twins:
        console.print(_text(stability_answer(result).headline))
        return
    figures = _grid()
    for name, value, interval in [
        ("Beta, largest", stability.beta_max, stability.beta_max_interval),
        ("Beta, mean", stability.beta_mean, stability.beta_mean_interval),
    ]:
        figures.add_row(_text(name), _text(f"{_figure(value, interval)}, a lower estimate"))
    if stability.expected_gap:
        figures.add_row(_text("Expected gap"), _text(with_ends(stability.expected_gap)))
    console.print(figures)
    console.print(_text(twins_note(result)))
    if stability.over_steps:
        console.print()
        console.print(_steps_table(stability.over_steps))


def _figure(value: float | None, interval: Interval | None) -> str:
    return with_ends(interval) if interval else number(value)


def _steps_table(steps: list[TwinStep]) -> Table:
    table = _table(["Step", "Beta, largest", "Beta, mean", "Distance", "Largest distance", "Gap"])
    last = len(steps) - 1
    for index in sorted({round(row * last / (_STEP_ROWS - 1)) for row in range(_STEP_ROWS)}):
        at = steps[index]
        values = (at.beta_max, at.beta_mean, at.distance_mean, at.distance_max, at.gap)
        table.add_row(_text(f"{at.step:,}"), *(_text(number(value)) for value in values))
    return table


def _print_influence(influence: Influence, console: Console) -> None:
    console.print(_text(screen_note(influence)))
    if not (influence.helpful or influence.harmful):
        return
    console.print(_text(f"Change in validation risk when the sample is {influence.change}d:"))
    table = _table(["Effect", "Sample", "Screen", "Retrained"], labels=2)
    for effect, samples in [("helps", influence.helpful), ("harms", influence.harmful)]:
        for sample in samples[:_SAMPLE_ROWS]:
            exact = "-" if sample.exact is None else signed(sample.exact)
            cells = (effect, shortened(sample_name(sample), 56), signed(sample.screened), exact)
            table.add_row(*map(_text, cells))
    console.print()
    console.print(table)


def _text(content: str, style: str = "") -> Text:
    return Text(printable(content), style=style)


def _heading(title: str, console: Console) -> None:
    console.print()
    console.print(_text(title, "bold"))


def _grid() -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    return grid


def _table(headers: Iterable[str], labels: int = 0) -> Table:
    """A table whose first `labels` columns hold words, and the rest numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, header in enumerate(headers):
        table.add_column(header, justify="left" if position < labels else "right", overflow="fold")
    return table
