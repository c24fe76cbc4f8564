"""Numbers as people write them: decimal commas, thousands marks, currency signs."""

from collections.abc import Callable

import numpy as np
import polars as pl

from iclgauge.arrays import Floats
from iclgauge.data.tables.cells import Locate, is_missing, shown
from iclgauge.errors import InputError

CURRENCY = r"(?:US|R|A|C)?\p{Sc}|USD|EUR|GBP|CHF|JPY"
SPACERS = r"[\s'\u2019]"
MARK_NAMES = {".": "point", ",": "comma"}
_ROWS_AT_ONCE = 100_000


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:(?:[{thousands}]|{SPACERS})[0-9]{{3}})+"
    lakhs = rf"[1-9][0-9]?(?:[{thousands}][0-9]{{2}})+[{thousands}][0-9]{{3}}"
    whole = rf"(?:[0-9]+|{grouped}|{lakhs})" if thousands == "," else rf"(?:[0-9]+|{grouped})"
    return rf"^[+-]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?$"


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def _bare(cells: pl.Series) -> pl.Series:
    """Without currency and per cent signs, and with any minus in front."""
    if not cells.str.contains(r"[^0-9.,+-]|-$").any():  # Nothing to remove, so spare the copies.
        return cells
    return (
        cells.str.replace(r"[\u2212\u2013]", "-")
        .str.replace(rf"\s*(?:{CURRENCY}|%$)\s*", "")
        .str.replace(r"^\((.+)\)$|^(.*[0-9])-$", "-${1}${2}")
    )


def looks_like_number(cells: pl.Series) -> pl.Series:
    return _bare(cells).str.contains("|".join(PATTERNS.values())).fill_null(False)


def evident_mark(cells: pl.Series) -> str | None:
    """The decimal mark, going by the cells that only one mark can explain."""
    bare = _bare(cells)
    point, comma = (bare.str.contains(PATTERNS[mark]) for mark in ".,")
    for_point, for_comma = int((point & ~comma).sum()), int((comma & ~point).sum())
    if for_point == for_comma == 0:
        return None
    return "." if for_point >= for_comma else ","


def to_numbers(
    cells: pl.Series,
    decimal: str | None,
    *,
    mark_elsewhere: Callable[[], str | None],
    point_is_usual: bool,
    locate: Locate,
) -> tuple[Floats, list[str]]:
    """The cells' values, NaN where missing, and notes on how they were read.

    Cells such as 1,234 fit either decimal mark. Their neighbours settle it, then the rest of
    the table. Failing both, 1.234 is a fraction if `point_is_usual`, and all else is an error.
    """
    plain = cells.cast(pl.Float64, strict=False)
    if decimal != "," and is_missing(cells.filter(plain.is_null())).all():
        either = cells.str.contains(r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$")
        settled = (cells.str.contains(r"[0-9]\.|\.[0-9]") & ~either).any()
        if decimal == "." or settled or not either.any():
            return finite(plain), []

    bare = _bare(cells)
    mark = decimal or evident_mark(cells)
    if mark is None:
        either = bare.str.contains("[.,]") & bare.str.contains(PATTERNS["."])
        mark = mark_elsewhere() if either.any() else "."
        if mark is None and point_is_usual and not (either & bare.str.contains(",")).any():
            mark = "."
        if mark is None:
            index = either.arg_true()[0]
            raise InputError(
                f"{locate(index)}: {shown(cells[index])} could have a decimal mark or a thousands "
                "mark, and no other value settles it. Give --decimal . or --decimal ,"
            )

    valid = bare.str.contains(PATTERNS[mark]).fill_null(False)
    wrong = ~valid & ~is_missing(cells)
    if wrong.any():
        index = wrong.arg_true()[0]
        mixed = looks_like_number(cells[index : index + 1]).all()
        rule = f" with a decimal {MARK_NAMES[mark]} (see --decimal)" if mixed else ""
        raise InputError(
            f"{locate(index)}: {shown(cells[index])} is not a number{rule}. "
            "Correct it, or leave the cell blank."
        )
    digits = pl.first().str.replace_all(rf"[^0-9eE+\-{mark}]", "")
    number = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    parts = (part.select(number) for part in bare.to_frame().iter_slices(_ROWS_AT_ONCE))
    values = finite(pl.concat(parts).to_series())
    values[~valid.to_numpy()] = np.nan
    percent = cells.str.contains(r"%\)?$").fill_null(False).to_numpy()
    values[percent] /= 100

    notes = ["Numbers were read with a decimal comma."] if mark == "," else []
    if percent.any():
        notes.append("Percentages were read as fractions: 5% is 0.05.")
    signs = (
        cells.filter(valid & cells.str.contains(CURRENCY))
        .str.extract(f"({CURRENCY})")
        .drop_nulls()
        .unique()
        .sort()
    )
    if len(signs):
        notes.append(f"Currency signs were ignored, with no conversion: {' '.join(signs)}.")
    return values, notes


def finite(column: pl.Series) -> Floats:
    """A numeric column as an array of its own, with NaN for all that is not finite."""
    values = column.cast(pl.Float64).to_numpy()
    return np.where(np.isfinite(values), values, np.nan)
