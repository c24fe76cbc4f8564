"""Pieces of terminal output. All of it is `Text`, so nothing is read as markup."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from iclgauge.words import printable


def plain(content: str, style: str = "") -> Text:
    return Text(printable(content), style=style)


def print_lines(lines: Iterable[str], console: Console) -> None:
    for line in lines:
        console.print(plain(line))


def print_heading(title: str, console: Console) -> None:
    console.print()
    console.print(plain(title, "bold"))


def print_items(
    items: Iterable[tuple[str, str]], console: Console, style: str = "", width: int | None = None
) -> None:
    """Print each line after its mark, such as a bullet, with a hanging indent."""
    grid = new_grid()
    for mark, line in items:
        grid.add_row(plain(mark, style), plain(line, style))
    if grid.row_count:
        console.print(grid, width=width)


def new_grid() -> Table:
    """Make a grid with a column of short names, and one that wraps."""
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    return grid


def new_table(headers: Iterable[str | Text], labels: int = 0) -> Table:
    """Make a table whose first `labels` columns hold words, and the rest numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, header in enumerate(headers):
        table.add_column(header, justify="left" if position < labels else "right", overflow="fold")
    return table
