"""Summaries of an audit, a certification and a stability study, for the terminal."""

from collections.abc import Mapping

from rich.console import Console
from rich.table import Table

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
from iclgauge.reports.console import new_grid, new_table, plain, print_heading, print_items
from iclgauge.reports.findings import error_parts
from iclgauge.reports.wording import (
    confidence,
    number,
    sentence,
    shortened,
    signed,
    why_absent,
    with_ends,
)
from iclgauge.words import counted

_TOPICS = {
    "context": "In context",
    "promise": "Promise",
    "horizon": "Horizon",
    "sources": "Breakdown",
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
    console.print(plain(f"Audit of {shortened(data.source, 42)} on {target}", "bold"))
    _print_alerts(alerts, console)

    grid = new_grid()
    grid.add_column(no_wrap=True, justify="right")
    for key, answer in answers.items():
        topic = _TOPICS.get(key, key.capitalize())
        grid.add_row(plain(topic, "bold"), plain(answer.headline), plain(answer.kind or "", "dim"))
        if asides and key in asides:
            grid.add_row(plain(""), plain(asides[key], "dim"))
    console.print(grid)
    level = confidence(result.certificate.delta)
    proviso = ", if the assumption above is true" * (result.certificate.kind == "conditional")
    loss = "" if data.origin == "text" else f"Error is {sentence(data.loss)} "
    footer = f"{loss}Bounds hold at {level}, for averages only{proviso}. {RETUNING}"
    console.print(plain(footer, "dim"))


def print_certification(result: CertifyResult, console: Console) -> None:
    """Print each model's certificate and safe horizon, then the ranking."""
    console.print(plain(f"Certificate from {shortened(result.data.source, 60)}", "bold"))
    console.print(plain(limits_note(result)))
    _print_alerts(table_alerts(result), console)
    for view in model_views(result):
        print_heading(view.name, console)
        _print_alerts(view.alerts, console)
        rows = [(_TOPICS[key], each.headline, each.kind) for key, each in view.answers.items()]
        answers = new_grid()
        answers.add_column(no_wrap=True, justify="right")
        for topic, line, kind in [*rows, *(("Needs", need, "estimate") for need in view.needs)]:
            answers.add_row(plain(topic, "bold"), plain(line), plain(kind or "", "dim"))
        console.print(answers)
    if len(result.models) > 1:
        print_heading("Ranking", console)
        console.print(plain(ranking_answer(result).headline))
    console.print()
    if (result.required_horizon or result.required_risk) and not result.unmet:
        console.print(plain("Every requirement is met.", "bold"))
    console.print(plain(confidence_note(result), "dim"))


def _print_alerts(alerts: list[Alert], console: Console) -> None:
    print_items([("!", alert.headline) for alert in alerts], console, "yellow")


def print_stability(result: StabilityResult, console: Console) -> None:
    """Print beta and its course over training, the samples that matter, and the advice."""
    source = shortened(result.data.source, 40)
    console.print(plain(f"Stability of {result.model.name} on {source}", "bold"))
    console.print(plain("All figures are estimates. Brackets hold 95% intervals.", "dim"))
    _print_beta(result, console)

    print_heading("Samples that matter", console)
    if result.influence:
        _print_influence(result.influence, console)
    else:
        console.print(plain(f"Not measured: {why_absent(result.not_measured, 'influence')}"))
    if result.worst_fitted:
        print_heading("Highest training losses (look here for corrupted data)", console)
        table = new_table(["Sample", "Loss"], labels=1)
        for sample in result.worst_fitted[:_SAMPLE_ROWS]:
            table.add_row(plain(shortened(sample_name(sample), 56)), plain(number(sample.loss)))
        console.print(table)

    print_heading("Demonstration sensitivity (no retraining; this is not beta)", console)
    if sensitivity := result.demonstration_sensitivity:
        line = (
            f"Swapping one demonstration moves a loss by {with_ends(sensitivity.mean)} "
            f"on average; largest seen {number(sensitivity.largest)}."
        )
    else:
        line = f"Not measured: {why_absent(result.not_measured, 'demonstration_sensitivity')}"
    console.print(plain(line))

    print_heading("Advice", console)
    support = (
        f"Of {counted(result.model.steps, 'training step')}, the earliest that validation cannot "
        f"tell from the best is step {result.training.supported_steps:,}."
    )
    print_items([("-", line) for line in [support, *result.advice]], console)


def _print_beta(result: StabilityResult, console: Console) -> None:
    stability = result.stability
    print_heading("Beta: the change in a loss when one training sample is replaced", console)
    if not stability.twins:
        console.print(plain(stability_answer(result).headline))
        return
    figures = new_grid()
    for name, value, interval in [
        ("Beta, largest", stability.beta_max, stability.beta_max_interval),
        ("Beta, mean", stability.beta_mean, stability.beta_mean_interval),
    ]:
        figures.add_row(plain(name), plain(f"{_figure(value, interval)}, a lower estimate"))
    if stability.expected_gap:
        figures.add_row(plain("Expected gap"), plain(with_ends(stability.expected_gap)))
    console.print(figures)
    console.print(plain(twins_note(result)))
    if stability.over_steps:
        console.print()
        console.print(_steps_table(stability.over_steps))


def _figure(value: float | None, interval: Interval | None) -> str:
    return with_ends(interval) if interval else number(value)


def _steps_table(steps: list[TwinStep]) -> Table:
    table = new_table(
        ["Step", "Beta, largest", "Beta, mean", "Distance", "Largest distance", "Gap"]
    )
    last = len(steps) - 1
    for index in sorted({round(row * last / (_STEP_ROWS - 1)) for row in range(_STEP_ROWS)}):
        at = steps[index]
        values = (at.beta_max, at.beta_mean, at.distance_mean, at.distance_max, at.gap)
        table.add_row(plain(f"{at.step:,}"), *(plain(number(value)) for value in values))
    return table


def _print_influence(influence: Influence, console: Console) -> None:
    console.print(plain(screen_note(influence)))
    if not (influence.helpful or influence.harmful):
        return
    console.print(plain(f"Change in validation risk when the sample is {influence.change}d:"))
    table = new_table(["Effect", "Sample", "Screen", "Retrained"], labels=2)
    for effect, samples in [("helps", influence.helpful), ("harms", influence.harmful)]:
        for sample in samples[:_SAMPLE_ROWS]:
            exact = "-" if sample.exact is None else signed(sample.exact)
            cells = (effect, shortened(sample_name(sample), 56), signed(sample.screened), exact)
            table.add_row(*map(plain, cells))
    console.print()
    console.print(table)
