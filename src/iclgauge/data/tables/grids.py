"""Finding the table within a grid of text. Only rows that cannot be records are skipped."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from iclgauge.arrays import Flags, Ints, Names
from iclgauge.data.tables.cells import Cells, folded, is_missing, shown
from iclgauge.data.tables.numbers import looks_like_number, parse_numbers
from iclgauge.data.tables.spellings import PACKED, WRITTEN, spelt_as
from iclgauge.errors import InputError
from iclgauge.settings.data import ReadSettings
from iclgauge.words import counted

SAMPLED_ROWS, SAMPLED_COLUMNS = 200, 60
USUAL_NAME = re.compile(
    r"(?:unique|series|item)?(?:id|name)|series|item|text|label|category|class|sentence|"
    r"country|region|store|shop|product|sku|date|time"
)
REMARK = r"(?i)^(?:[#*©†]+ ?\pL+\W+\w|(?:data )?(?:sources?|(?:foot)?notes?|quelle|fuente) ?:)"
PROSE = r"\pL{2}\S*\s+\S+\s+\S"


def find_table(grid: Cells, name: str, settings: ReadSettings, widths: Ints | None = None) -> Cells:
    """Split off the header, with a note on each row that is skipped.

    `widths` are the cells written on each row of a text file, blank ones included.
    """
    assert isinstance(grid.lines, np.ndarray)
    lines, word, notes, given = grid.lines, grid.line_word, grid.notes, settings.header_line
    filled = grid.frame.select(pl.all().is_not_null()).to_numpy()
    rows: Ints = np.flatnonzero(filled.any(axis=1))
    if not len(rows):
        raise InputError(f"{name} is empty. Give a file with at least one row of data.")
    if given and given not in lines[rows]:
        raise InputError(f"--header-line {given}: no row of {name} starts there. Check the {word}.")
    left, empty = int(filled.any(axis=0).argmax()), np.flatnonzero(~filled.any(axis=1))
    frame, filled = grid.frame[:, left:], filled[:, left:]

    def skip(which: Ints, what: str) -> Ints:
        if len(which):
            notes.append(f"Skipped {counted(len(which), what)}, from {word} {lines[which[0]]}.")
        return rows[~np.isin(rows, which)] if len(which) else rows

    found = (np.searchsorted(lines[rows], given), given > 0) if given is not None else None
    titles, has_header = found or _find_header(frame, rows)
    rows = skip(rows[:titles], "title row")
    top, last, header = int(rows[0]), rows[-1], None
    rows = skip(_footnotes(frame, filled, rows, widths), "footnote")
    width = int(np.flatnonzero(filled[top : rows[-1] + 1].any(axis=0))[-1]) + 1
    frame = frame[:, :width]
    if has_header:
        header, more = _header(frame, rows)
        rows = rows[1:]
        rows = skip(rows[:more], "further header row")
        same = pl.all_horizontal(pl.all().eq_missing(pl.all().get(top)))
        rows = skip(rows[frame.select(same).to_series().to_numpy()[rows]], "repeated header")
        if len(rows) > 2 and _is_total(frame, rows, f"{name}, {word} {lines[rows[-1]]}"):
            rows = skip(rows[-1:], "totals row")
    else:
        notes.append(
            f"{word.capitalize()} {lines[top]} was read as data, so columns go by position. "
            f"If it is the header, give --header-line {lines[top]}."
        )
    if header and widths is not None and width > (named := int(widths[top]) - left) and len(rows):
        row_names = frame[rows, 0].cast(pl.Int64, strict=False).to_numpy()  # As R writes them.
        if width > named + 1 or (row_names != np.arange(len(rows)) + 1).any():
            row = rows[filled[rows, named:].any(axis=1).argmax()]
            raise InputError(
                f"{name}, line {lines[row]} has {widths[row]} cells, but the header on line "
                f"{lines[top]} has {widths[top]}. Put quotes round any cell that holds the "
                "separator, or check --separator and --header-line."
            )
        header = [None, *header[:-1]]
    if widths is not None and (short := widths[rows] < width + left).any():
        notes.append(f"Blanks fill the end of short rows, from line {lines[rows[short][0]]}.")

    # An empty row may be a failed prediction, unless it lies outside the table or is a bare line.
    end = rows[-1] if len(rows) and rows[-1] != last else frame.height
    start = top if header or titles or left or (width > 1 and widths is None) else -1
    empty = empty[(empty > start) & (empty < end)]
    written = empty if width == 1 or widths is None else empty[widths[empty] > 1]
    keep = settings.empty_rows == "keep"
    if settings.empty_rows is None and len(written) and (keep := _only_scores(frame, rows)):
        spaced = width == 1 and len(empty) <= len(rows) + 1 > 4 and (np.diff(rows) == 2).all()
        if spaced and (widths is None or not widths[empty].any()):
            raise InputError(
                f"Every other {word} of {name} is empty, from {word} {lines[empty[0]]}. Give "
                "--empty-rows keep if those are missing values, or --empty-rows skip."
            )
    if keep and len(written):
        rows, empty = np.union1d(rows, written), np.setdiff1d(empty, written)
        notes.append(
            f"Read {counted(len(written), 'empty row')} as missing values, from {word} "
            f"{lines[written[0]]}. If they are only spacing, give --empty-rows skip."
        )
    skip(empty[(empty > top) & (empty < rows.max(initial=0))], "empty row")
    unbroken = len(rows) and rows[-1] - rows[0] + 1 == len(rows)  # A slice spares the copy.
    frame = frame.slice(int(rows[0]), len(rows)) if unbroken else frame[rows]
    kept = lines[rows]
    rising = len(kept) and kept[-1] - kept[0] + 1 == len(kept)  # A range takes no memory.
    places = range(kept[0], kept[-1] + 1) if rising else kept
    return replace(grid, frame=frame, header=header, lines=places)


def _profile(frame: pl.DataFrame, rows: Ints) -> tuple[Names, Flags, Flags]:
    """Classify the cells of the first rows, and mark the columns of numbers and of dates."""
    corner = frame[rows[:SAMPLED_ROWS], :SAMPLED_COLUMNS]
    cells = pl.concat(corner.get_columns())
    tests = [is_missing(cells), looks_like_number(cells), spelt_as(cells, WRITTEN)]
    kinds = np.select([test.to_numpy() for test in tests], ["blank", "number", "time"], "text")
    kinds = kinds.reshape(corner.width, corner.height).T
    body = kinds[len(kinds) // 2 :]
    numbers, times, texts = ((body == kind).sum(axis=0) for kind in ("number", "time", "text"))
    return kinds, numbers > times + texts, times > numbers + texts


def _find_header(frame: pl.DataFrame, rows: Ints) -> tuple[int, bool]:
    """Count the title rows, and say whether the next row is a header.

    The header is the best row of names that has no record above it.
    """
    kinds, numeric, dated = _profile(frame, rows)
    cells = frame[rows[:SAMPLED_ROWS], :SAMPLED_COLUMNS].to_numpy()
    filled = np.not_equal(cells, np.array(None))
    reach = (filled * np.arange(1, filled.shape[1] + 1)).max(axis=1)
    usual = np.quantile(reach[len(reach) // 2 :], 0.75, method="nearest")
    full, nearly = reach >= usual, filled.sum(axis=1) >= max(usual - 1, 2)
    misfit = ((kinds == "text") & (numeric | dated) | (kinds == "time") & numeric).any(axis=1)
    remark = np.array([bool(re.search("^# |^.{1,30}:$", cell or "")) for cell in cells[:, 0]])
    record = full & ~misfit & ~remark
    above = range(record.argmax() + 1 if record.any() else 1)
    named = [row for row in above if misfit[row] and (full[row] or nearly[row])]
    if not (full & ~remark)[named].any():
        named += [r for r in above if (full | nearly)[r] and _is_header_row(cells[r:], kinds[r])]

    def merit(row: int) -> tuple[Any, ...]:
        words = {*cells[row][kinds[row] != "number"]} - {None}
        usual_name = any(USUAL_NAME.fullmatch(folded(word).lstrip("#")) for word in words)
        # Without dates, a row of words after a gap could as well be a failed prediction.
        after_gap = dated.any() and row > 0 and rows[row] > rows[row - 1] + 1
        return full[row], ~remark[row], len(words) + (not filled[row, 0]), usual_name, after_gap

    if named:
        return max(named, key=merit), True
    return int(((misfit & ~full) | (remark & misfit)).argmin()), False


def _is_header_row(cells: Names, kinds: Names) -> bool:
    """True if the first row, which fits its columns as a record would, is a header even so."""
    words = {i: cells[0, i] for i in np.flatnonzero(kinds == "text")}
    fresh = [word for i, word in words.items() if word not in cells[1:, i]]
    if any(USUAL_NAME.fullmatch(folded(word)) for word in fresh):
        return True
    if np.isin(kinds, ("number", "time")).any():
        steps = [_has_step_headers(row) for row in cells[:2]]
        return len(fresh) == len(words) and steps == [True, False]
    longest = 3 if len(kinds) == 1 else 6
    return len(words) == sum(len(w.split()) <= longest and w[-1] not in ".!" for w in fresh)


def _has_step_headers(row: Names) -> bool:
    """True if the row ends with the labels of a wide table: 1, 2, 3, ... or years or dates."""
    cells = pl.Series(row.tolist(), dtype=pl.String).drop_nulls()
    cells = cells.filter(looks_like_number(cells).cum_max())
    steps = cells.cast(pl.Int64, strict=False).to_numpy()
    if len(steps) < 2:
        return list(row) == [None, "0"]  # pandas' header for a series without a name.
    gaps = {*np.diff(steps)}
    if 20_000 <= steps[0] < 70_000 and len(steps) > 4:  # Excel's numbers of days.
        return any(gaps <= usual for usual in ({1, 3}, {7}, {28, 29, 30, 31}))
    if 1700 <= steps[0] <= 2100:
        return gaps in ({-1}, {1}, {5}, {10})
    counts = gaps == {1} and (steps[0] == 0 or (steps[0] == 1 and len(steps) > 2))
    return bool(counts or (min(gaps) > 0 and spelt_as(cells, PACKED).all()))


def _header(frame: pl.DataFrame, rows: Ints) -> tuple[list[str | None], int]:
    """Return the header's names, and how many more rows hold only units or parts of names."""
    kinds, numeric, dated = _profile(frame, rows)
    names, more = list(frame.row(int(rows[0]))), 0
    for row, kind in zip(frame[rows[1:4]].rows(), kinds[1:-1], strict=False):
        text = (kind == "text") | (numeric & [cell == "-" for cell in row[: len(kind)]])
        bare = text & [not re.fullmatch(r"[(\[].*[)\]]", c or "") for c in row[: len(kind)]]
        # A failed prediction has a name or a date, or stands among columns of numbers only.
        nameless = not bare[~numeric].any() and not (numeric.all() and bare.any())
        units = nameless and text[numeric].any() and (dated.any() or text[numeric].all())
        if (kind[~text] != "blank").any() or not (units or text[dated].any()):
            break
        more += 1
        if not text[numeric].any():  # pandas names the index on a row of its own.
            names = [below or name for name, below in zip(names, row, strict=True)]
        elif len(set(names)) < len(names):
            names = [" ".join(filter(None, pair)) for pair in zip(names, row, strict=True)]
    return [names[0] and names[0].removeprefix("# "), *names[1:]], more


def _only_scores(frame: pl.DataFrame, rows: Ints) -> bool:
    """True if no column identifies rows, so that an empty row may be a failed prediction."""
    scores = frame[rows[:SAMPLED_ROWS]].select(pl.all().str.replace("(?i)^(?:true|false)$", "0"))
    kinds = _profile(scores, np.arange(scores.height))[0]
    worded = np.isin(kinds, ("text", "time")).sum(axis=0) > (kinds == "number").sum(axis=0)
    counts = (np.diff(scores.cast(pl.Int64, strict=False).to_numpy(), axis=0) == 1).all(axis=0)
    return not (worded.any() or (frame.width > 1 and scores.height > 3 and counts.any()))


def _is_total(frame: pl.DataFrame, rows: Ints, place: str) -> bool:
    """True if the last row is the only one called Total, and lacks a date or sums a column."""
    label = next(cell for cell in frame.row(int(rows[-1])) if cell)
    if not re.fullmatch(r"(?i)(?:grand )?totals?:?|sum:?", label):
        return False
    (kinds, _, dated), column = _profile(frame, rows[::-1]), frame.row(int(rows[-1])).index(label)
    if (frame[rows, column] == label).sum() > 1 or "time" in kinds[0] or "number" not in kinds[0]:
        return False
    parts = (parse_numbers(cells, mark) for cells in frame[rows, :SAMPLED_COLUMNS] for mark in ".,")
    sums = (np.isclose(v[-1], np.nansum(v[:-1]), rtol=0.01) for v in parts)
    if not dated.any() and not any(sums):
        raise InputError(
            f"{place} is called {shown(label)}, but is not the sum of the rows above it. "
            "Delete it, or rename it if it is a record."
        )
    return True


def _footnotes(frame: pl.DataFrame, filled: Flags, rows: Ints, widths: Ints | None) -> Ints:
    """Find the trailing rows of one cell that are remarks, not records with blank values."""
    lone = filled[rows[-20:], 0] & (filled[rows[-20:]].sum(axis=1) == 1)
    if not (count := int(lone[::-1].argmin())):
        return rows[:0]
    last, above = rows[-count:], frame[rows[:-count][-1000:], 0]
    apart = (np.diff(rows[-count - 1 :]) > 1) | spelt_as(above[1:], WRITTEN).all()
    if widths is not None:
        apart |= widths[last] == 1
    remark, prose = (
        frame[last, 0].str.contains(form).to_numpy() & (not above[1:].str.contains(form).any())
        for form in (REMARK, PROSE)
    )
    return last[np.logical_or.accumulate(remark | (prose & apart))]
