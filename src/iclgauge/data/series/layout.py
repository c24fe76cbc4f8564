"""Which columns of a table name the series, give the time and hold the values."""

from itertools import combinations

from iclgauge.data.series.clock import (
    ROW_ORDER,
    read_times,
    refuse_countdown,
    time_columns,
    unparsed_time_column,
    unparsed_time_error,
)
from iclgauge.data.series.covariates import is_categorical
from iclgauge.data.series.headers import parts_of_rows, step_columns
from iclgauge.data.series.keys import (
    ONE_SERIES,
    check_keys,
    distinct,
    is_remark,
    key_columns,
    plain_header,
)
from iclgauge.data.series.values import check_complete, clear_targets, measurements, unparsed_target
from iclgauge.data.tables import Table
from iclgauge.data.tables.cells import listed
from iclgauge.errors import InputError
from iclgauge.records.data import SeriesLayout
from iclgauge.settings.data import DataSettings, LayoutSettings

_ROWS_SAMPLED = 1000
_WORDS_IN_A_TEXT = 3


def infer_layout(
    table: Table, settings: LayoutSettings, like: SeriesLayout | None, reserved: list[str | None]
) -> tuple[SeriesLayout, list[str]]:
    """Return the layout and notes. Options come first, then `like`'s columns, then inference.

    The `reserved` columns select the target or group the errors, so they are not taken for values.
    """
    in_order = (settings.time or "").lower() == ROW_ORDER
    single = (settings.series or "").lower() == ONE_SERIES
    keys = [] if single else _find_columns(table, settings.series, "--series")
    clock = [] if in_order else _find_columns(table, settings.time, "--time")
    values = _find_columns(table, settings.values, "--values")
    covariates = _covariates(table, settings, like)
    shape: str | None = settings.layout
    if like is not None:
        keys, clock = keys or columns_in(table, like.series), clock or columns_in(table, like.time)
        in_order |= like.in_order and not clock
        single |= like.single and not keys
        if like.values and set(like.values) <= set(table.columns):
            values = values or like.values
            shape = shape or like.shape
        elif like.shape == "wide-rows" and keys and not clock and not values:
            one_a_row = len(table.columns) > 2 and distinct(table, keys) == table.height
            shape = shape or (like.shape if one_a_row else None)
    roles = {"--series": keys, "--time": clock, "--values": values}
    roles |= {"--known": covariates["known"], "--past": covariates["past"]}
    for (one, ours), (other, theirs) in combinations(roles.items(), 2):
        if both := [column for column in ours if column in theirs]:
            raise InputError(f"{one} and {other} both name {both[0]!r}. Give it one role.")

    taken = {column for each in (*roles.values(), like.unread if like else []) for column in each}
    taken = {table.matching(column) or column for column in taken}
    free = [column for column in table.columns if column not in taken]
    if shape != "wide-rows" and not clock and not in_order:
        clock = time_columns(table, free)
        if not clock and (column := unparsed_time_column(table, free)):
            _refuse_texts(table)
            raise unparsed_time_error(table, column)
    if in_order and (column := unparsed_time_column(table, free)):
        free.remove(column)
    if inferred := shape != "wide-columns" and not keys and not single:
        others = [column for column in free if column not in clock]
        keys = key_columns(table, others, clock)
        if clock and like is None:
            others = [column for column in others if column not in reserved]
            check_keys(table, others, keys, clock, lambda: read_times(table, clock, True))
    free = [column for column in free if column not in (*keys, *clock, *reserved)]
    wide = like is not None and like.shape == "wide-columns"
    if len(clock) == 1 and not (shape or values or wide):
        shape, values = parts_of_rows(table, clock[0], free)
    if not values and shape in (None, "long") and (like is None or like.values):
        values = unparsed_target(table, free)
    numeric = values or [column for column in free if table.kind(column) in ("number", "empty")]
    if not any(table.kind(column) != "empty" for column in numeric):
        _refuse_texts(table)
        raise InputError(
            f"{table.name} has no column of numbers to forecast among {listed(table.columns)}. "
            "Name the columns with --series, --time and --values."
        )
    if shape is None and not (clock or in_order or values) and _is_wide_rows(table, keys, numeric):
        shape = "wide-rows"
    # A layout with no values leaves the choice among the variables to the caller.
    choosing = like is None or bool(like.values) or like.shape != "long"
    plain = not values and shape in (None, "long") and not wide and choosing
    measured = measurements(table, numeric, sparse=True) if plain or shape is None else []
    remark = inferred and len(keys) == 1 and is_remark(table, keys[0])
    keyed = shape == "long" or bool(keys and not remark)
    targets = clear_targets(table, measured, keyed) if plain else []
    if shape is None:
        several = wide or len(targets or measured) > 1
        if several and remark and not values:
            keys, free = [], [*free, *keys]
        elif several and inferred and len(keys) == 1 and not values:
            check_complete(table, keys[0], targets or measured)
        shape = "wide-columns" if several and not keys and not values else "long"
    untimed = shape != "wide-rows" and not clock
    labelled = {"text", "label"} <= set(map(plain_header, table.columns))
    if (untimed or labelled) and not (settings.series or settings.layout or values):
        _refuse_texts(table)  # Their labels would else pass for series.
    if untimed and not in_order:
        refuse_countdown(table, [c for c in free if len(numeric) > 1 or c not in numeric], keys)
    if shape.endswith("-rows") and (covariates["known"] or covariates["past"]):
        raise InputError(
            f"{table.name} has several time steps in a row, so a column cannot be a covariate. "
            "Give a table with one time step a row, or leave out --known and --past."
        )
    if not values and shape == "wide-rows":
        values = step_columns(numeric)
    layout = SeriesLayout.model_validate(
        {
            "shape": shape,
            "series": None if shape == "wide-columns" else ",".join(keys) or None,
            "time": None if shape == "wide-rows" else ",".join(clock) or None,
            "values": values or targets or measurements(table, numeric, shape != "long"),
            "in_order": in_order,
            "single": single,
            **covariates,
        }
    )
    chosen = settings.values or (like and like.values == layout.values)
    unused = [] if chosen else [column for column in free if column not in layout.values]
    return layout, _layout_notes(table, layout, unused)


def columns_in(table: Table, names: str | None) -> list[str]:
    """Return the columns that a layout's `series` or `time` lists, if the table has them all."""
    columns = [] if not names else [names] if names in table.columns else names.split(",")
    found = [column for name in columns if (column := table.matching(name))]
    return found if len(found) == len(columns) else []


def _refuse_texts(table: Table) -> None:
    for column in (column for column in table.columns if table.kind(column) == "text"):
        cells = table.text(column).head(_ROWS_SAMPLED)
        wordy = cells.filter(cells.str.count_matches(r"\p{L}{2,}") >= _WORDS_IN_A_TEXT)
        if 2 * wordy.n_unique() > len(cells):
            raise InputError(
                f"{table.name} looks like a table of texts, in column {column!r}. To audit a "
                "language model on it, give --text COL and --label COL. If it holds series, name "
                "their numbers with --values."
            )


def _find_columns(table: Table, given: str | None, option: str) -> list[str]:
    if not given:
        return []
    names = [given] if given in table.columns else given.split(",")
    return list(dict.fromkeys(table.find(name, option) for name in names))


def _covariates(
    table: Table, settings: LayoutSettings, like: SeriesLayout | None
) -> dict[str, list[str]]:
    if like is not None or not isinstance(settings, DataSettings):
        return {role: getattr(like, role, []) for role in ("known", "past", "categorical")}
    given = {"known": settings.known, "past": settings.past}
    roles = {role: _find_columns(table, names, f"--{role}") for role, names in given.items()}
    texts = [c for role, own in roles.items() for c in own if is_categorical(table, c, f"--{role}")]
    return roles | {"categorical": texts}


def _is_wide_rows(table: Table, keys: list[str], numeric: list[str]) -> bool:
    if keys:
        return len(numeric) > 2 and 2 * distinct(table, keys) > table.height
    return len(numeric) > table.height


def _layout_notes(table: Table, layout: SeriesLayout, unused: list[str]) -> list[str]:
    keys, clock = (listed(columns_in(table, each)) for each in (layout.series, layout.time))
    series = f"series named by {keys}" if layout.series else "one series"
    time = f"time from {clock}" if layout.time else "rows in time order"
    part = "quarter" if len(layout.values) == 4 else "month"
    reading = {
        "long": f"one observation a row: {series}, {time}, values {listed(layout.values)}",
        "wide-rows": "one series a row" + f", named by {keys}" * bool(layout.series),
        "wide-columns": f"one series a column, {time} (--values reads columns as one series' "
        "variables)",
        "year-rows": f"a year a row and a {part} a column: {series}",
        "day-rows": f"a day a row and a time of day a column: {series}",
    }
    notes = [f"Read {table.name} as {reading[layout.shape]}."]
    for role, when in (("known", "known in advance"), ("past", "known only up to each cutoff")):
        if names := getattr(layout, role):
            notes.append(f"Covariates that are {when}: {listed(names)}.")
    if unused and layout.shape.endswith("-rows"):
        notes.append(
            f"Left out as not being time steps: {listed(unused)}. Choose columns with --values."
        )
    elif unused:
        notes.append(
            f"Not used: {listed(unused)}. Give a column to the models with --known if its future "
            "values are known, or else with --past. To forecast it, name it with --values."
        )
    return notes
