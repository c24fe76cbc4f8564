"""The column, or the several columns, that name each row's series."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from iclgauge.arrays import Ints
from iclgauge.data.series.calendar import Moments
from iclgauge.data.series.ordering import count_repeats
from iclgauge.data.tables import Table
from iclgauge.data.tables.spellings import PACKED, WRITTEN, YEARS, spelt_as
from iclgauge.errors import InputError

SERIES_HEADERS = re.compile(
    r"(.*_)?(id|series)|(name|item|store|shop|sku|station|sensor|unit|group|dept|market|ticker)"
    r"(_?(id|nbr|no|number|code))?"
)
_CODE_HEADERS = re.compile(
    r"(region|country|state|county|city|district|zone|site|location|branch|outlet|warehouse|plant"
    r"|department|product|category|customer|client|account|meter|machine|device|zip|postcode)"
    r"(_?(nbr|no|number|code))?"
)
"""Columns of whole numbers with these headers name series only where a key is needed."""
_ANY_ID = re.compile(r"(?!(unique|series|item|store|shop|sku|station|sensor)_id$).*_(id|series)")
_CALENDAR_LABEL = re.compile(r"(.*_)?(year|yr|quarter|qtr|month|week|wk|day|season)(_name)?")
ONE_SERIES = "none"
"""The --series that says that no column names series."""
Keys = dict[str, dict[str, str]]
"""By the name of each series, its value in each key column."""

# A further key must tell this share of the rows apart, so that it hides no accidental repeat.
_LEAST_SHARE = 0.1
_SEVERAL_VALUES = 8
_SHORTEST_STRETCH = 8


def plain_header(column: str) -> str:
    return re.sub(r"[\W_]+", "_", column.lower()).strip("_")


def key_candidates(table: Table, free: Sequence[str]) -> list[str]:
    named = [column for column in free if SERIES_HEADERS.fullmatch(plain_header(column))]
    texts = [column for column in free if table.kind(column) == "text" and table.is_flat(column)]
    return [c for c in dict.fromkeys(named + texts) if 2 * distinct(table, [c]) <= table.height]


def key_columns(table: Table, free: Sequence[str], clock: Sequence[str]) -> list[str]:
    """Find the fewest columns that explain why times repeat, or one that clearly names series."""
    named = [column for column in free if SERIES_HEADERS.fullmatch(plain_header(column))]
    codes = [c for c in free if _CODE_HEADERS.fullmatch(plain_header(c)) and _is_code(table, c)]
    if not clock:
        return _untimed_keys(table, free, named + codes) or _refuse_pattern(table, free)
    candidates = key_candidates(table, free)

    def repeats(keys: Sequence[str]) -> int:
        return count_repeated(table, [*clock, *keys])

    keys, left = list[str](), repeats([])
    while left and (others := [column for column in candidates + codes if column not in keys]):
        after = {column: repeats([*keys, column]) for column in others}
        best = min(others, key=lambda c: (after[c], c not in named, distinct(table, [c])))
        if left - after[best] < (1 if best in named else _LEAST_SHARE * table.height):
            break
        keys, left = [*keys, best], after[best]
    for key in list(keys):
        if len(keys) > 1 and repeats([column for column in keys if column != key]) == left:
            keys.remove(key)
    if left >= _LEAST_SHARE * table.height:
        fits = [c for c in free if _is_code(table, c) and not repeats([*keys, c])]
        if column := min(fits, key=lambda c: distinct(table, [c]), default=""):
            raise InputError(
                f"Times repeat in {table.name}, and the numbers in {column!r} (such as "
                f"{table.coded(column).names[0]}) tell those rows apart. If they name series, give "
                f"--series {','.join([*keys, column])}. Otherwise keep one row for each time."
            )
    if not keys:
        plain = [c for c in candidates if c in named or distinct(table, [c]) == 1]
        return sorted(plain, key=lambda column: distinct(table, [column]))[:1]
    for key, other in ((k, c) for k in keys for c in candidates if c not in keys and not left):
        rival = [other if column == key else column for column in keys]
        # More series than these keys make would mean that the other column cuts a series up.
        alike = (other in named) >= (key in named) and not repeats(rival)
        if alike and distinct(table, rival) == distinct(table, keys) < distinct(
            table, keys + rival
        ):
            raise InputError(
                f"Either {key!r} (such as {table.coded(key).names[0]!r}) or {other!r} (such as "
                f"{table.coded(other).names[0]!r}) could name the series of {table.name}, and "
                "they group the rows differently. Choose with --series."
            )
    return [column for column in free if column in keys]


def is_remark(table: Table, column: str) -> bool:
    """True for a column that has one value, such as kg, and is not headed like a key."""
    named = SERIES_HEADERS.fullmatch(header := plain_header(column)) and header != "unit"
    return not named and distinct(table, [column]) == 1 < table.height


def _is_code(table: Table, column: str) -> bool:
    if table.kind(column) != "number" or (table.numbers(column) % 1 > 0).any():
        return False
    return 2 * distinct(table, [column]) <= table.height


def _refuse_pattern(table: Table, free: Sequence[str]) -> list[str]:
    """Refuse whole numbers that repeat in long blocks or in a cycle: they may name series."""
    numeric = [column for column in free if table.kind(column) == "number"]
    for column in numeric if 1 < len(numeric) <= _SEVERAL_VALUES else ():
        if _CALENDAR_LABEL.fullmatch(plain_header(column)) or not _is_code(table, column):
            continue
        names, codes = table.coded(column)
        count = len(names)
        blocks = np.count_nonzero(np.diff(codes)) + 1 == count
        in_turn = (codes[count:] == codes[:-count]).all()
        if (blocks or in_turn) and 1 < count <= table.height / _SHORTEST_STRETCH:
            raise InputError(
                f"{table.name} has no times, and the numbers in {column!r} (such as {names[0]}) "
                f"repeat as the names of series would. Give --series {column} or --series "
                f"{ONE_SERIES}."
            )
    return []


def check_keys(
    table: Table,
    free: Sequence[str],
    keys: list[str],
    clock: list[str],
    times: Callable[[], Moments],
) -> None:
    """Refuse a column that could name series which never overlap in time."""
    vague = len(keys) == 1 and _ANY_ID.fullmatch(plain_header(keys[0]))
    if vague and distinct(table, keys) > 1 and not count_repeated(table, clock):
        raise _unclear_key_error(table, keys[0], [])
    others = [c for c in free if c not in keys and not _CALENDAR_LABEL.fullmatch(plain_header(c))]
    others = [
        column
        for column in key_candidates(table, others)
        if distinct(table, [*keys, column]) > (distinct(table, keys) if keys else 1)
    ]
    if not others or count_repeated(table, [*clock, *keys]):
        return  # A repeat is reported with its lines.
    series = _joint_codes(table, keys)
    order = np.lexsort((times(), series))
    begins = np.diff(series[order]) != 0
    for column in others:
        codes = table.coded(column).codes[order]
        changes = np.flatnonzero(begins | (np.diff(codes) != 0)) + 1
        lengths = np.diff(np.r_[0, changes, table.height])
        # A flag or an event comes back, is mostly blank, or lasts a short time.
        lasting = codes.min() >= 0 and lengths.min() >= _SHORTEST_STRETCH
        if lasting and len(lengths) == distinct(table, [*keys, column]):
            raise _unclear_key_error(table, column, keys)


def _unclear_key_error(table: Table, column: str, keys: list[str]) -> InputError:
    return InputError(
        f"In {table.name}, {column!r} (such as {table.coded(column).names[0]!r}) could name series "
        "that never overlap in time, or mark parts of one series. Give --series "
        f"{','.join([*keys, column])} or --series {','.join(keys) or ONE_SERIES}."
    )


def _untimed_keys(table: Table, free: Sequence[str], named: list[str]) -> list[str]:
    texts = [column for column in free if table.kind(column) == "text"]
    counters = [c for c in named if c not in texts and distinct(table, [c]) == table.height]
    dated = spelt_as(pl.Series(free, dtype=pl.String), WRITTEN + PACKED + YEARS)
    wide = len(free) > _SEVERAL_VALUES or dated.sum() > 2
    usable = [c for c in named + texts if c not in counters or wide]
    keys = usable[:1]
    for column in usable[1:]:
        size = distinct(table, [*keys, column])
        one_a_row = size == table.height and len(free) > _SEVERAL_VALUES
        if size == distinct(table, keys) or not (one_a_row or 2 * size <= table.height):
            continue
        if one_a_row or column in named:
            keys.append(column)
        # Rows that follow one another share a key, which they would not for a flag or a remark.
        elif size == 1 + np.count_nonzero(np.diff(_joint_codes(table, [*keys, column]))):
            raise InputError(
                f"{table.name} has no times, so {column!r} (such as "
                f"{table.coded(column).names[0]!r}) could mark further series or stretches of one. "
                f"Give --series {','.join([*keys, column])} or --series {','.join(keys)}."
            )
    return [column for column in free if column in keys]


def named_series(table: Table, columns: Sequence[str]) -> tuple[Keys, Ints]:
    """Return each series' keys, and each row's series number: -1 where a key is blank."""
    coded = [table.coded(column) for column in columns]
    if len(columns) == 1:
        return {name: {columns[0]: name} for name in coded[0].names}, coded[0].codes
    whole = np.flatnonzero(np.all([each.codes >= 0 for each in coded], axis=0))
    _, first, places = np.unique(
        _joint_codes(table, columns)[whole], return_index=True, return_inverse=True
    )
    codes = np.full(table.height, -1)
    codes[whole] = places
    parts = list(zip(*(each.names.gather(each.codes[whole[first]]) for each in coded), strict=True))
    counts, keys = Counter(map("/".join, parts)), Keys()
    for own in parts:
        name = "/".join(own)
        name = "/".join(map(repr, own)) if counts[name] > 1 else name  # a/b and c, or a and b/c
        keys[name] = dict(zip(columns, own, strict=True))
    return keys, codes


def count_repeated(table: Table, columns: Sequence[str]) -> int:
    """Count the rows that equal an earlier one in all of these columns."""
    return count_repeats(_joint_codes(table, columns))


def distinct(table: Table, columns: Sequence[str]) -> int:
    """Count the distinct combinations of values in the columns. A blank is a value."""
    if len(columns) > 1:
        return table.height - count_repeated(table, columns)
    names, codes = table.coded(columns[0])
    return len(names) + int(codes.min() < 0)


def _joint_codes(table: Table, columns: Sequence[str]) -> Ints:
    keys = np.zeros(table.height, dtype=np.int64)
    for column in columns:
        names, codes = table.coded(column)
        if keys.max() > table.height:  # Renumbering keeps the product within 64 bits.
            keys = np.unique(keys, return_inverse=True)[1]
        keys *= len(names) + 1
        keys += codes + 1  # A blank is -1.
    return keys
