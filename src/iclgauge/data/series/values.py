"""Which columns of numbers are forecast when --values does not say."""

import re

import numpy as np

from iclgauge.data.series.keys import distinct, plain_header
from iclgauge.data.tables import Table
from iclgauge.data.tables.cells import listed
from iclgauge.errors import InputError

_CALENDAR_HEADERS = re.compile(
    r"year|yr|quarter|qtr|month|week|wk|day|hour|hr|minute|second|weekday|dow|doy|date|time"
    r"|timestamp|(day|week|month|hour)_?of_?(day|week|month|year)|(is_?)?weekend|index|unnamed_0"
)
_TARGET_HEADERS = (
    re.compile(r"y|target"),
    re.compile(
        r"((daily|weekly|monthly|net|units?|qty|quantity)_?)?(sales|sold)|demand|units|quantity|qty"
    ),
    re.compile(r"values?"),
)
"""The clearest sign of a target comes first."""
_COVARIATE_HEADERS = re.compile(
    r"(.*_)?(is|on|has)?(promo|promotion|discount|markdown|coupon|holiday|event|flag)s?(_.*)?"
)
_PRICE_HEADERS = re.compile(r"(.*_|unit|sell|list|avg)?prices?(_.*)?")
_SALES_HEADERS = re.compile(r"(.*_)?(revenue|turnover|sales|sold|orders|bookings)(_.*)?")
_FEATURE_HEADERS = re.compile(
    r"(x|f|var)_?[0-9]+|(feat|exog|cov|regressor|lag|temp|humid|rain|precip|wind|weather).*"
)
_COUNTER_HEADERS = re.compile(r"|x|i|n|no|nr|s_?no|idx|level_0|(row|line|obs|record).*")
_FEW_LABELS = 5
_MOST_ROWS_LOST = 0.1


def clear_targets(table: Table, columns: list[str], keyed: bool) -> list[str]:
    """Pick the columns that are clearly the ones to forecast. Empty if none stands out."""
    headers = {column: plain_header(column) for column in columns}
    if len(columns) < 2 or set(headers.values()) <= {"x", "y", "z"}:
        return []
    others = [column for column in columns if not _COVARIATE_HEADERS.fullmatch(headers[column])]
    prices = [column for column in others if _PRICE_HEADERS.fullmatch(headers[column])]
    for pattern in _TARGET_HEADERS:
        if found := [column for column in columns if pattern.fullmatch(headers[column])]:
            if not keyed and len(found) == 1:
                _check_not_a_name(table, found[0], [c for c in others if c not in found + prices])
            return found
    if not keyed and len(others) > 1:  # Holiday Inn may be one hotel among others.
        named = [c for c in columns if c not in others and "_" in headers[c]]
        prices += [column for column in named if distinct(table, [column]) > table.height / 2]
        others = [column for column in columns if column in others + prices]
    others = _without_flags(table, others, keyed)
    if prices and (rest := [column for column in others if column not in prices]):
        if not all(_SALES_HEADERS.fullmatch(headers[column]) for column in rest):
            raise InputError(
                f"In {table.name}, {prices[0]!r} could be forecast, or only help to forecast "
                f"{listed(rest)}. Name the columns to forecast with --values"
                + ("." if keyed else ", or give --layout wide-columns if each is a series.")
            )
        others = rest
    return others if len(others) < len(columns) else []


def _without_flags(table: Table, columns: list[str], keyed: bool) -> list[str]:
    if len(columns) < 2:
        return columns
    numbers = table.number_matrix(columns)
    reach = (numbers == 0).any(axis=0) & (numbers == 1).any(axis=0)
    flags = reach & ((numbers == 0) | (numbers == 1) | np.isnan(numbers)).all(axis=0)
    # Among series of small counts, one that never passes 1 is a series too.
    if flags.all() or (not keyed and (reach & ~flags).any()):
        return columns
    return [column for column, flag in zip(columns, flags, strict=True) if not flag]


def _check_not_a_name(table: Table, target: str, others: list[str]) -> None:
    """Refuse a header that may also name a series: Target is a shop, and Value a fund."""
    header = plain_header(target)
    if header not in ("y", "target", "value", "sales") or {"ds", "y"} <= set(table.columns):
        return
    others = [column for column in others if not _FEATURE_HEADERS.fullmatch(plain_header(column))]
    if len(others) < (fewest := 2 if header == "sales" or target.islower() else 1):
        return
    rivals = [
        column for column in _without_flags(table, [target, *others], False) if column != target
    ]
    if header == "sales":
        size = {c: np.nanmean(np.abs(table.numbers(c))) for c in (target, *rivals)}
        rivals = rivals if max(size.values()) < 10 * min(size.values()) else []
    if len(rivals) >= fewest:
        raise InputError(
            f"In {table.name}, {target!r} could be the one column to forecast, or name a series "
            f"beside {listed(rivals)}. Give --values {target} or --layout wide-columns."
        )


def check_complete(table: Table, key: str, columns: list[str]) -> None:
    """Refuse columns with different blanks under a constant key: each may be a series."""
    if distinct(table, [key]) > 1:
        return
    blank = np.isnan(table.number_matrix(columns))
    if (blank.any(axis=1) & ~blank.all(axis=1)).mean() > _MOST_ROWS_LOST:
        raise InputError(
            f"In {table.name}, {key!r} is always {table.text(key)[0]!r}, and "
            f"{columns[blank.sum(axis=0).argmax()]!r} is blank where other columns are not. Give "
            f"--layout wide-columns if each column is a series, or --series {key} if they are the "
            "variables of one, whose incomplete rows are then gaps."
        )


def unparsed_target(table: Table, free: list[str]) -> list[str]:
    """Find a target column that is blank or holds such as "12 kg", so that no other is used."""
    named = [c for c in free if any(p.fullmatch(plain_header(c)) for p in _TARGET_HEADERS[:2])]
    if any(table.kind(column) == "number" for column in named):
        return []
    for column in filter(table.is_flat, named):
        cells = table.coded(column).names
        measured = 2 * cells.str.contains(r"^\W*[0-9]").sum() > len(cells) > _FEW_LABELS
        if measured or (table.kind(column) == "empty" and plain_header(column) != "units"):
            return [column]
    return []


def measurements(table: Table, numeric: list[str], sparse: bool) -> list[str]:
    """Drop calendar fields, identifiers and, unless `sparse`, mostly empty columns."""
    kept = [column for column in numeric if table.kind(column) == "number"]
    fields = re.compile(rf"{_CALENDAR_HEADERS.pattern}|(.*_)?id")
    named = [c for c in kept if fields.fullmatch(plain_header(c)) and not _is_name_code(table, c)]
    kept = [column for column in kept if column not in named] or kept
    kept = [column for column in kept if not _is_row_counter(table, column)] or kept
    if sparse or len(kept) == 1:
        return kept
    return [column for column in kept if np.isnan(table.numbers(column)).mean() <= 0.5] or kept


def _is_name_code(table: Table, column: str) -> bool:
    """True if a header such as HR or ID is above fractions, and so means Croatia or Idaho."""
    short = plain_header(column) in ("hr", "id", "dow", "index")
    return short and bool((table.numbers(column) % 1 > 0).any())


def _is_row_counter(table: Table, column: str) -> bool:
    """True for a saved index that was given a name."""
    if not _COUNTER_HEADERS.fullmatch(plain_header(column)):
        return False
    return bool((np.diff(np.sort(table.numbers(column))) == 1).all())
