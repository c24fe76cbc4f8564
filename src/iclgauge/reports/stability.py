"""The summary of a stability study for the terminal, and the notes that the page shares."""

from rich.console import Console
from rich.table import Table

from iclgauge.records.audit import AuditResult
from iclgauge.records.base import Interval
from iclgauge.records.stability import Influence, StabilityResult, TwinStep
from iclgauge.reports.console import new_grid, new_table, plain, print_heading, print_items
from iclgauge.reports.wording import number, sample_name, sentence, shortened, signed, with_ends
from iclgauge.words import counted

_STEP_ROWS = 8
_SAMPLE_ROWS = 5


def _why_absent(result: StabilityResult, key: str) -> str:
    return f"Not measured: {sentence(result.not_measured.get(key, 'No reason was recorded'))}"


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
        console.print(plain(_why_absent(result, "influence")))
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
        line = _why_absent(result, "demonstration_sensitivity")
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
        console.print(plain(_why_absent(result, "stability")))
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


def twins_note(result: AuditResult | StabilityResult) -> str:
    """Say how many twins there were, and whether their training was shorter than the model's."""
    twins = result.stability
    note = (
        f"{counted(twins.twins, 'twin')}, {counted(twins.seeds, 'seed')} each, compared on "
        f"{counted(twins.probes, 'probe')}."
    )
    if twins.shortened and result.model:
        note += (
            f" Shortened twins: {counted(twins.steps, 'step')} on "
            f"{counted(twins.samples, 'sample')}, where the model had {result.model.steps:,} on "
            f"{result.model.samples:,}. The model's own beta may differ."
        )
    return note


def screen_note(influence: Influence) -> str:
    """Say how well the estimated influences agree with those found by retraining."""

    def correlation(value: float | None) -> str:
        return "undefined" if value is None else f"{value:.2f}"

    note = (
        f"The screen's rank correlation with {counted(len(influence.confirmed), 'exact twin')} is "
        f"{correlation(influence.agreement)} ({correlation(influence.agreement_random)} among "
        "those chosen at random). "
    )
    if influence.ranked_by == "screen":
        note += f"It ranks all {counted(influence.samples, 'sample')}."
    else:
        note += "It was not trusted, so only retrained samples are ranked."
    if influence.shortened:
        note += f" It ran on a shortened training of {counted(influence.steps, 'step')}."
    return note
