"""Finding the table within a grid of text: past titles and empty rows, above footnotes."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from iclgauge.arrays import Ints
from iclgauge.data.tables.cells import Cells, shown
from iclgauge.data.tables.headers import count_titles, is_header, is_units, kinds_of
from iclgauge.errors import InputError
from iclgauge.words import counted


def find_table(
    grid: Cells, name: str, header_line: int | None, widths: Ints | None = None
) -> Cells:
    """Split off the header and drop what is not data, with a note for each thing dropped.

    `widths` are the cells written on each row of a text file, blank ones included.
    """
    assert grid.lines is not None
    word, notes = grid.line_word, list(grid.notes)
    filled = np.column_stack([column.is_not_null().to_numpy() for column in grid.frame])
    rows = np.flatnonzero(filled.any(axis=1))
    if not len(rows):
        raise InputError(f"{name} is empty. Give a file with at least one row of data.")
    left = int(filled.any(axis=0).argmax())
    frame, filled, lines = grid.frame[:, left:], filled[:, left:], grid.lines

    if header_line is None:
        titles = count_titles(frame[rows[:200]])
    elif header_line and header_line not in lines[rows]:
        raise InputError(
            f"--header-line {header_line}: no row of {name} starts there. "
            f"Give the header's {word}, or 0 if there is none."
        )
    else:
        titles = int(np.searchsorted(lines[rows], header_line))
    if titles:
        title = shown(next(filter(None, frame.row(int(rows[0])))))
        notes.append(f"Skipped {counted(titles, 'title row')} above the table, from {title}.")
    rows = rows[titles:]
    if footnotes := _count_footnotes(frame, filled, rows):
        where = f"{word} {lines[rows[-footnotes]]}"
        notes.append(f"Skipped {counted(footnotes, 'footnote')} below the table, from {where}.")
        rows = rows[:-footnotes]

    top, header = int(rows[0]), None
    width = int(np.flatnonzero(filled[top : rows[-1] + 1].any(axis=0))[-1]) + 1
    frame = frame[:, :width]
    empty = top + np.flatnonzero(~filled[top : rows[-1]].any(axis=1))
    spaced = _double_spaced(rows, empty, widths)
    repeats = _repeats(frame, rows)
    if is_header(_taken(frame, rows[~repeats])) if header_line is None else header_line:
        header = list(frame.row(top))
        header[0] = header[0] and header[0].removeprefix("# ")
        if repeats.any():
            notes.append(f"Skipped {counted(int(repeats.sum()), 'repeat')} of the header.")
        rows = rows[~repeats][1:]
        if len(rows) > 1 and is_units(frame[rows[:200]]):
            notes.append(f"Skipped {word} {lines[rows[0]]}, which holds units and no data.")
            rows = rows[1:]
        if len(rows) > 2 and _ends_with_totals(frame, rows):
            notes.append(f"Skipped {word} {lines[rows[-1]]}, which holds totals.")
            rows = rows[:-1]
        if widths is not None and len(rows):
            named = int(widths[top]) - left
            if width == named + 1 and filled[rows, named].all() and _row_names(frame[rows, 0]):
                header = [None, *header[:-1]]
                notes.append("The header is one cell short, so the first column is row names.")
            elif width > named:
                row = rows[filled[rows, named:].any(axis=1).argmax()]
                raise InputError(
                    f"{name}, line {lines[row]} has {widths[row]} cells, but the header on line "
                    f"{lines[top]} has {widths[top]}. Put quotes round any cell that holds the "
                    "separator, or check --separator and --header-line."
                )
    else:
        notes.append(
            f"{word.capitalize()} {lines[top]} was read as data, so columns go by position. "
            f"If it is the header, give --header-line {lines[top]}."
        )

    if width == 1 and not spaced and len(rows) and _holds_numbers(frame[rows[:200]]):
        # With one column, an empty row is how a missing number is saved.
        if widths is not None and grid.frame.width == 1:
            after = np.flatnonzero((widths > 0) & ~filled[:, 0])
            empty = np.r_[empty, after[after > rows[-1]]]
        if len(empty):
            notes.append(
                f"Read {counted(len(empty), 'empty row')} as missing values, from {word} "
                f"{lines[empty[0]]}. Remove any that are only spacing."
            )
            rows = np.union1d(rows, empty)
        widths = None
    elif len(empty):
        notes.append(f"Skipped {counted(len(empty), 'empty row')}, from {word} {lines[empty[0]]}.")
    if widths is not None and len(short := rows[widths[rows] < width + left]):
        notes.append(
            f"Blanks fill the end of {counted(len(short), 'short row')}, "
            f"from line {lines[short[0]]}."
        )
    return replace(grid, frame=_taken(frame, rows), header=header, lines=lines[rows], notes=notes)


def _taken(frame: pl.DataFrame, rows: Ints) -> pl.DataFrame:
    """These rising rows; without a copy, where they are unbroken."""
    unbroken = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
    return frame.slice(int(rows[0]), len(rows)) if unbroken else frame[rows]


def _double_spaced(rows: Ints, empty: Ints, widths: Ints | None) -> bool:
    """Whether one empty line follows every row."""
    bare = widths is None or not widths[empty].any()
    return len(rows) > 3 and bare and bool((np.diff(rows) == 2).all())


def _holds_numbers(frame: pl.DataFrame) -> bool:
    kinds = kinds_of(frame.to_series())
    return bool((kinds == "number").sum() > np.isin(kinds, ("text", "time")).sum())


def _repeats(frame: pl.DataFrame, rows: Ints) -> np.typing.NDArray[np.bool_]:
    """Which later rows equal the first, as where files were joined end to end."""
    same = pl.Series(values=np.arange(frame.height) > rows[0])
    for column in frame:
        same &= column.eq_missing(column[int(rows[0])])
        if not same.any():
            break
    return np.asarray(same.to_numpy()[rows])


def _ends_with_totals(frame: pl.DataFrame, rows: Ints) -> bool:
    """Whether the last row is the only one called Total, and has only numbers besides."""
    (position, label), *rest = [(i, c) for i, c in enumerate(frame.row(int(rows[-1]))) if c]
    return bool(
        re.fullmatch(r"(?i)(?:grand )?totals?:?|sum:?", label)
        and (frame[rows, position] == label).sum() == 1
        and rest
        and np.isin(kinds_of(pl.Series([cell for _, cell in rest])), ("number", "blank")).all()
    )


def _row_names(cells: pl.Series) -> bool:
    """Whether cells count the rows, as the unnamed first column of R's tables does."""
    return bool((cells.cast(pl.Int64, strict=False).to_numpy() == np.arange(len(cells)) + 1).all())


def _count_footnotes(frame: pl.DataFrame, filled: np.typing.NDArray[np.bool_], rows: Ints) -> int:
    """Last rows that hold one remark each, set off by a gap or standing under dates or numbers."""
    last = rows[-20:]
    lone = filled[last, 0] & (filled[last].sum(axis=1) == 1)
    if lone.all() or not lone[-1]:
        return 0
    kinds = kinds_of(frame[last, 0])
    count = int((lone & (kinds == "text"))[::-1].argmin())
    if count == 0:
        return 0
    gaps = np.diff(last) > 1
    if kinds[-count - 1] != "text" or (gaps[-count] and not gaps[:-count].all()):
        return count
    return 0
