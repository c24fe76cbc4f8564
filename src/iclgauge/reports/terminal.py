"""The summary of an audit or of `certify`, for the terminal."""

from itertools import groupby

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table

from iclgauge.records.audit import AuditResult
from iclgauge.reports.console import new_grid, new_table, plain, print_heading, print_items
from iclgauge.reports.outline import Outline, Part
from iclgauge.reports.standings import Standings
from iclgauge.reports.wording import shortened
from iclgauge.words import counted, printable

_WIDEST = 100
_MOST_ROWS = 10
_GAP = 2
_SAMPLED = "Some of these use a sample of forecasts, so their errors differ from the leaderboard's."
_UNFAMILIAR = ("mase", "scaled-squared", "shortfall")


def print_result(result: AuditResult, console: Console) -> None:
    """Print which model to use, the leaderboard, and a line for each finding."""
    outline, width = Outline(result), min(console.width, _WIDEST)
    console.print(plain(f"{outline.title}: {outline.extent}", "dim"), width=width)
    console.print(plain(outline.choice.headline, "bold"), width=width)
    if outline.choice.detail:
        console.print(plain(outline.choice.detail), width=width)
    console.print()
    console.print(_leaderboard(outline.board, width), width=width)
    if result.data.metric in _UNFAMILIAR:
        console.print(plain(outline.board.meaning, "dim"), width=width)
    if result.data.origin == "series" and "zero" in result.baselines:
        console.print(plain("The baseline zero forecasts the recent mean.", "dim"), width=width)
    print_items([("!", line) for line in outline.warnings], console, "yellow", width)
    console.print()
    findings = _lines(outline.findings, outline.assumptions)
    for place, line in enumerate(outline.requirements):
        findings.add_row(plain("" if place else "Required", "bold"), plain(line))
    console.print(findings, width=width)
    diagnostics = (part for part in outline.diagnostics if part.topic)
    for model, parts in groupby(diagnostics, outline.measured_on):
        print_heading(f"Diagnostics of {model}", console)
        console.print(_lines(list(parts)), width=width)
    if result.sensitivity or result.history:
        console.print(plain(_SAMPLED, "dim"), width=width)


def print_leaderboard(result: AuditResult, console: Console) -> None:
    width = min(console.width, _WIDEST)
    console.print(_leaderboard(Standings(result), width), width=width)


def _lines(parts: list[Part], assumptions: str = "") -> Table:
    grid = new_grid()
    for part in parts:
        if part.topic:
            tag = f" [{part.answer.kind}]" if part.answer.kind else ""
            line = plain(part.answer.headline) + plain(tag, "dim")
            grid.add_row(plain(part.topic, "bold"), line)
        if part.name == "average" and assumptions:
            grid.add_row(plain(""), plain(assumptions, "dim"))
    return grid


def _leaderboard(board: Standings, width: int) -> Table:
    """Tabulate the best models, with as many of the further metrics as fit."""
    kept = (board.leader, board.chosen)
    rows = [row for k, row in enumerate(board.rows) if k < _MOST_ROWS or row in kept]
    roles = [f" ({row.role})" * (row.role != "model") for row in rows]
    names = [
        printable(shortened(row.name, 40 - len(r))) + r for row, r in zip(rows, roles, strict=True)
    ]
    columns = [["Model", *names]]
    if len(board.rivals) > 1:
        columns.append(["Standing", *map(board.status, rows)])
    labels = len(columns)
    columns.append([board.scale.label, *(board.scale.cell(row.error) for row in rows)])
    if any(row.failed for row in rows):
        columns.append(["Missing", *(f"{row.failed:,}" for row in rows)])
    for name, scale in board.columns().items():
        column = [scale.label, *(board.cell(row, name) for row in rows)]
        if sum(max(map(cell_len, each)) + _GAP for each in [*columns, column]) - _GAP <= width:
            columns.append(column)
    headers, *lines = zip(*columns, strict=True)
    table = new_table(map(plain, headers), labels)
    table.box = None
    for row, line in zip(rows, lines, strict=True):
        table.add_row(*map(plain, line), style="bold" if row is board.leader else "")
    if hidden := len(board.rows) - len(rows):
        table.add_row(plain(f"and {counted(hidden, 'more model')}", "dim"))
    return table
