"""One worksheet of an Excel workbook. calamine reads it; its XML tells what calamine does not."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any

import python_calamine as calamine

from iclgauge.data.tables import limits
from iclgauge.data.tables.cells import Cells, folded, listed
from iclgauge.data.tables.frames import from_grid
from iclgauge.errors import InputError
from iclgauge.settings.data import ReadSettings

CELL = rb'<c r="([A-Z]+)([0-9]+)"'
FORMULA = CELL + rb"([^>]*)><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v>([^<]*))?"


def read_workbook(raw: bytes, name: str, settings: ReadSettings) -> Cells:
    try:
        parts = _parts(raw, name)
        book = calamine.load_workbook(io.BytesIO(raw))
        sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        sheet = _choose(book, sheets, name, settings.sheet)
        grid = book.get_sheet_by_name(sheet)
        rows: list[list[Any]] = grid.to_python(skip_empty_area=False)
        _fill_merged(rows, grid.merged_cell_ranges or [])
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError, IndexError):
        raise InputError(
            f"{name} is not a workbook that can be opened: it may be damaged, protected by a "
            "password, or another kind of archive. Save the table as xlsx or CSV."
        ) from None
    xml = parts.get(f"xl/worksheets/sheet{[s.name for s in sheets].index(sheet) + 1}.xml", b"")
    # A program that cannot calculate leaves no value, or writes 0 and asks Excel to calculate.
    asks = re.search(rb'fullCalcOnLoad="(?:1|true)"', parts.get("xl/workbook.xml", b""))
    formulas = re.findall(FORMULA, xml) if b"<f" in xml else []
    valued = {column for column, _, _, value in formulas if value not in (b"", b"0")}
    for column, row, attributes, value in formulas:
        if (asks and column not in valued) or not (value or b't="str"' in attributes):
            raise InputError(
                f"{name}, cell {(column + row).decode()} holds a formula that was never "
                "calculated. Open the workbook in a spreadsheet and save it again."
            )
    # calamine drops the blank cells below the last value, which may be failed predictions.
    ends = _last_rows(CELL, xml)
    rows += [[]] * (ends.get(max(map(len, rows), default=0), 0) - len(rows))
    cells = from_grid(rows, name, settings)
    cells.notes[:0] = [f"Read the sheet {sheet!r}."] * (len(sheets) > 1)
    return cells


def _fill_merged(rows: list[list[Any]], ranges: Sequence[Any]) -> None:
    """Copy a key that is merged over several rows, as pandas writes an index, into each."""
    tall = [(top, bottom, left) for (top, left), (bottom, right) in ranges if left == right]
    columns = {column for _, _, column in tall}
    for top, bottom, column in tall:
        if top + 1 >= len(rows) or column >= len(rows[top]):
            continue
        value, leading = rows[top][column], columns.issuperset(range(column))
        # A header that is merged down has no numbers beside it.
        cells = (cell for row in rows[top : min(bottom, top + 9) + 1] for cell in row)
        if (leading or isinstance(value, str)) and any(type(c) in (int, float) for c in cells):
            for row in range(top + 1, min(bottom + 1, len(rows))):
                if rows[row][column] != "":
                    break
                rows[row][column] = value


def _parts(raw: bytes, name: str) -> dict[str, bytes]:
    if not raw.startswith(b"PK"):
        return {}
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        limits.check_bytes(sum(part.file_size for part in archive.infolist()), f"Unpacked, {name}")
        parts = {n: archive.read(n) for n in archive.namelist() if n.startswith("xl/work")}
    for xml in parts.values():  # A sheet is loaded as a full grid, up to its farthest value.
        if ends := _last_rows(CELL + rb"[^>/]*>", xml):
            limits.check_shape(max(ends.values()), max(ends), name, ", counting any stray value")
    return parts


def _last_rows(cell: bytes, xml: bytes) -> dict[int, int]:
    """Find each column's last row that has such a cell. Column A is 1, and AA is 27."""
    ends = {found[1]: found[2] for found in re.finditer(cell, xml)}
    return {sum((c - 64) * 26**k for k, c in enumerate(at[::-1])): int(ends[at]) for at in ends}


def _choose(book: Any, sheets: list[Any], name: str, wanted: str | None) -> str:
    names: list[str] = [sheet.name for sheet in sheets]
    if wanted is not None:
        if found := [n for n in names if n == wanted or folded(n) == folded(wanted)]:
            return wanted if wanted in found else found[0]
        raise InputError(f"--sheet: {name} has no sheet {wanted!r}. It has {listed(names)}.")
    shown = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
    used = [
        sheet for sheet in map(book.get_sheet_by_name, shown * (len(names) > 1)) if sheet.height
    ]
    # A cover sheet or a page of notes has one column; a table beside it has more.
    tables = [sheet.name for sheet in [s for s in used if min(s.width, s.height) > 1] or used]
    if len(tables) > 1:
        raise InputError(f"{name} has several sheets: {listed(tables)}. Choose one with --sheet.")
    return str((tables or names)[0])
