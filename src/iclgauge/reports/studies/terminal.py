"""What a sweep will cost, how it ended, and the verdicts of a reproduction."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from iclgauge.records.base import Interval
from iclgauge.records.studies import (
    ChartPanel,
    Curve,
    Difference,
    ReproduceResult,
    SweepResult,
    Unfinished,
)
from iclgauge.reports.console import plain
from iclgauge.reports.wording import number, signed, upper_bound, with_ends
from iclgauge.words import counted

_STYLES = {"supported": "green", "not supported": "red", "inconclusive": "yellow"}
_MOST_LISTED = 20
_MOST_POINTS = 40
_MOST_TABLES = 12
_BOUNDS = (
    "A sound bound is conditional on independent samples, and on a cap and starting weights that "
    "were fixed beforehand. A plug-in is its formula fed with measured inputs: an estimate."
)


def plan_notes(result: SweepResult) -> Iterator[str]:
    waiting = result.cells - result.reused - len(result.failed) - len(result.too_large)
    line = f"{result.name}: {counted(result.cells, 'cell')}, {result.reused:,} already stored."
    if waiting:
        line += (
            f" {waiting:,} to run: roughly {_duration(result.estimated_seconds)} on one core "
            f"of this machine, and up to {result.estimated_bytes / 1e9:.1f} GB each."
        )
    yield line
    if result.earlier_split:
        yield (
            "These results on series come from iclgauge 0.1, which split and scaled series in "
            "another way. Their errors cannot be compared with new ones, and their validation data "
            "may be a new audit's holdout. To compute them anew, choose another --out."
        )
    yield from _listed("Cannot fit", result.too_large)


def print_sweep(result: SweepResult, console: Console) -> None:
    _print_counts(result, console)
    panels = [panel for chart in result.charts for row in chart.rows for panel in row]
    shown = [panel for panel in panels if _points(panel) <= _MOST_POINTS][:_MOST_TABLES]
    for panel in shown:
        console.print()
        console.print(_table(panel))
    if result.comparisons:
        console.print()
        console.print(_differences(result.comparisons[:_MOST_POINTS]))
    notes = ["Estimates: means over seeds, with 95% intervals."] * bool(result.charts)
    if result.comparisons:
        notes.append("Differences are paired by seed. Each group's intervals hold together at 95%.")
    if any(curve.role == "bound" for panel in shown for curve in panel.curves):
        notes.append(_BOUNDS)
    if left := len(panels) - len(shown):
        notes.append(f"The plots have {counted(left, 'panel')} that this summary leaves out.")
    if (left := len(result.comparisons) - _MOST_POINTS) > 0:
        notes.append(f"comparisons.csv has {left:,} more differences in these metrics.")
    if notes := [*notes, *result.notes[:_MOST_LISTED]]:
        console.print(plain(""), *(plain(note, "dim") for note in notes), sep="\n")


def print_reproduction(result: ReproduceResult, console: Console) -> None:
    for experiment in result.experiments:
        _print_counts(experiment, console)
        if not experiment.verdicts:
            continue
        table = Table.grid(padding=(0, 2))
        table.add_column(no_wrap=True)
        for each in experiment.verdicts:
            claim = Text.assemble(each.claim, "\n", (each.evidence, "dim"))
            table.add_row(Text(each.verdict, _STYLES[each.verdict]), claim)
        for k, departure in enumerate(experiment.departures):
            table.add_row("" if k else "departures", Text(departure, "dim"))
        console.print(Padding(table, (0, 0, 1, 2), expand=False))
    for name, reason in result.skipped.items():
        console.print(Text(f"{name} was not run. {reason}"))
    tally = Counter[str](each.verdict for run in result.experiments for each in run.verdicts)
    if tally:
        counts = ", ".join(f"{tally[verdict]} {verdict}" for verdict in _STYLES)
        console.print(f"Claims: {counts}. The evidence is estimates, with 95% intervals.")


def _print_counts(result: SweepResult, console: Console) -> None:
    lines = list(plan_notes(result))
    if result.files:
        lines[0] = (
            f"{result.name}: {counted(result.cells, 'cell')}, {result.computed:,} computed, "
            f"{result.reused:,} reused, {len(result.failed):,} failed; "
            f"{_duration(result.cpu_seconds)} of CPU time."
        )
    console.print(plain(lines[0], "bold"))
    for line in [*lines[1:], *_listed("Failed", result.failed)]:
        console.print(plain(line, "red"))


def _listed(what: str, cells: Sequence[Unfinished]) -> Iterator[str]:
    """Yield one line for each grid point, with its seeds together."""
    seeds: dict[tuple[str, str], list[str]] = {}
    for each in cells:
        place, _, seed = each.cell.rpartition("seed=")
        seeds.setdefault((place, each.reason), []).append(seed)
    for (place, reason), each_seed in list(seeds.items())[:_MOST_LISTED]:
        yield f"{what}: {place}seed={','.join(each_seed)}. {reason}"
    if len(seeds) > _MOST_LISTED:
        yield f"{what}: {len(seeds) - _MOST_LISTED} more, which --json lists."


def _points(panel: ChartPanel) -> int:
    return sum(len(curve.x) for curve in panel.curves if curve.role == "model")


def _table(panel: ChartPanel) -> Table:
    """Make a row for each of the model's points, and a column for each baseline or bound."""
    models = [curve for curve in panel.curves if curve.role == "model"]
    columns: dict[str, list[Curve]] = {}
    for curve in panel.curves:
        if curve.role != "model":
            columns.setdefault(curve.label.removesuffix(f", {curve.beside}"), []).append(curve)
    heading = f"{panel.y_label}, {panel.title}" if panel.title else panel.y_label
    table = Table(box=None, pad_edge=False)
    for name in [panel.x_label, *[""] * (len(models) > 1), heading, *columns]:
        table.add_column(plain(name))
    for curve in models:
        for x, y in zip(curve.x, curve.y, strict=True):
            beside = [_beside(others, curve, x) for others in columns.values()]
            place = x if isinstance(x, str) else f"{x:g}"
            row = [place, *[curve.label] * (len(models) > 1), _with_any_ends(y), *beside]
            table.add_row(*(plain(cell) for cell in row))
    return table


def _beside(others: Sequence[Curve], model: Curve, x: float | str) -> str:
    for other in others:
        if other.beside in (None, model.label) and x in other.x:
            write = upper_bound if other.kind == "conditional" else number
            return write(other.y[other.x.index(x)].mean)
    return number(None)


def _differences(differences: Sequence[Difference]) -> Table:
    table = Table(box=None, pad_edge=False)
    for name in ("A minus B", "Paired difference", "Lower"):
        table.add_column(name, overflow="fold")
    for (metric, at), pairs in groupby(differences, lambda each: (each.metric, each.at)):
        table.add_row(plain(f"{metric}, {at}" if at else metric, "dim"))
        for each in pairs:
            size = _with_any_ends(each.difference, signed)
            table.add_row(*map(plain, [f"  {each.a} - {each.b}", size, each.lower or "not shown"]))
    return table


def _with_any_ends(interval: Interval, write: Callable[[float], str] = number) -> str:
    same = interval.low is None or interval.low == interval.high
    return write(interval.mean) if same else with_ends(interval, write)


def _duration(seconds: float) -> str:
    """
    >>> _duration(12.3), _duration(600), _duration(30000)
    ('12 s', '10 min', '8.3 h')
    """
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
