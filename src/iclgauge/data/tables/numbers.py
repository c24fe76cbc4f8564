"""Numbers as people write them: decimal commas, thousands marks, currency signs."""

from collections.abc import Callable

import numpy as np
import polars as pl

from iclgauge.arrays import Floats
from iclgauge.data.tables.cells import Describe
from iclgauge.errors import InputError

AS_FRACTIONS = "Numbers such as 1.234 were read as fractions (see --decimal)."
DECIMAL_COMMA = "Numbers were read with a decimal comma."
CURRENCY = r"(?:US|R|A|C)?\p{Sc}|USD|EUR|GBP|CHF|JPY"
PATTERNS = {
    mark: rf"^[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}\s'\u2019]\d{{3}})+{lakhs})(?:[{mark}]\d*)?"
    rf"|[{mark}]\d+)(?:[eE][+-]?\d+)?$".replace(r"\d", "[0-9]")
    for mark, other, lakhs in ((".", ",", r"|[1-9]\d?(?:,\d\d)+,\d{3}"), (",", ".", ""))
}


def _strip_symbols(cells: pl.Series) -> pl.Series:
    """Strip currency and per cent signs, and move any minus to the front."""
    cells = cells.str.replace(r"[\u2212\u2013]", "-").str.replace(rf"\s*(?:{CURRENCY}|%$)\s*", "")
    return cells.str.replace(r"^\((.+)\)$|^(.*[0-9])-$", "-${1}${2}")


def looks_like_number(cells: pl.Series) -> pl.Series:
    return _strip_symbols(cells).str.contains("|".join(PATTERNS.values())).fill_null(False)


def parse_numbers(cells: pl.Series, mark: str) -> Floats:
    """Parse the cells with this decimal mark, giving NaN where a cell does not fit it."""
    bare = _strip_symbols(cells)
    digits = bare.str.replace_all(rf"[^0-9eE+\-{mark}]", "").str.replace(",", ".", literal=True)
    values = digits.cast(pl.Float64, strict=False).to_numpy()
    scale = np.where(cells.str.contains(r"%\)?$").fill_null(False), 100, 1)
    return np.where(bare.str.contains(PATTERNS[mark]).fill_null(False), values / scale, np.nan)


def to_numbers(
    decimal: str | None,
    separator: str | None,
    elsewhere: Callable[[], pl.Series],
    cells: pl.Series,
    describe: Describe,
) -> tuple[Floats, list[str]]:
    """Return the values of cells that are not missing, and notes on how they were read.

    The decimal mark is the one that fits more of the cells, or else of the numbers `elsewhere`.
    """
    readings = {mark: parse_numbers(cells, mark) for mark in decimal or ".,"}
    misfits = {mark: np.isnan(values).sum() for mark, values in readings.items()}
    marks, notes = [mark for mark in readings if misfits[mark] == min(misfits.values())], []
    differ = ~np.isclose(readings[marks[0]], readings[marks[-1]], atol=0, equal_nan=True)
    if differ.any():
        others = elsewhere()
        marks = [m for m in ".," if not np.isnan(parse_numbers(others, m)).any()]
        # Those who write 1.100 for 1,100 separate cells with something else, and write 950 too.
        signs = r",|^-?[1-9][0-9]{2}$" + r"|\.[0-9]{2}0$" * (separator not in (",", None))
        if len(marks) == 2 and separator != ";" and not cells.str.contains(signs).any():
            marks, notes = ["."], [AS_FRACTIONS]
        if len(marks) != 1 or marks[0] == separator:
            raise InputError(
                f"{describe(int(differ.argmax()))} could have a decimal mark or a thousands mark, "
                "and no other value settles it. Give --decimal . or --decimal ,"
            )
    if np.isnan(values := readings[marks[0]]).any():
        index = int(np.isnan(values).argmax())
        if looks_like_number(cells[index : index + 1]).all():
            word = "point" if marks[0] == "." else "comma"
            raise InputError(
                f"{describe(index)} is not a number with a decimal {word} (--decimal)."
            )
        raise InputError(
            f"{describe(index)} is not a number. Correct it, or give it as --missing if it marks "
            "a missing value. If its row is the header, give --header-line."
        )
    said = {
        DECIMAL_COMMA: marks[0] == ",",
        "Percentages were read as fractions: 5% is 0.05.": cells.str.contains("%").any(),
        "Currency signs were ignored, with no conversion.": cells.str.contains(CURRENCY).any(),
    }
    return values, notes + [note for note, applies in said.items() if applies]
