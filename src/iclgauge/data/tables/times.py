"""Dates and times from text, with the order of day and month settled by the whole column."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from iclgauge.arrays import Floats, Ints
from iclgauge.data.tables import spellings
from iclgauge.data.tables.cells import PADDING, Describe, shown
from iclgauge.data.tables.spellings import ORDERS, PACKED, PLAIN, WRITTEN, YEARS
from iclgauge.errors import InputError
from iclgauge.settings.data import ReadSettings

Times = NDArray[np.datetime64]

ISO = r"^[12][0-9]{3}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9]{2}:[0-5][0-9])?$"
SEASON = r"^[12][0-9]{3}[-/][0-9]{2}$"
# Counts that stand for a time: (what they are, origin, milliseconds each, lowest, highest).
COUNTS = (
    ("Excel day numbers", "1899-12-30", 86_400e3, 1e4, 8e4),
    ("Unix seconds", "1970-01-01", 1e3, 1e8, 5e9),
    ("Unix milliseconds", "1970-01-01", 1, 1e11, 5e12),
)


def parse_times(texts: Sequence[str], settings: ReadSettings, what: str) -> Times | None:
    """Read `texts` as dates, or return None unless all are spelt so. Errors call them `what`.

    >>> parse_times(["Q3 2024", "13/01/2025"], ReadSettings(), "the header").astype("M8[D]")
    array(['2024-07-01', '2025-01-13'], dtype='datetime64[D]')
    """
    cells = pl.Series(list(texts), dtype=pl.String).str.strip_chars(PADDING)
    if cells.is_empty() or not spellings.spelt_as(cells, WRITTEN + PACKED + YEARS).all():
        return None
    return to_times(settings.date_order, None, cells, lambda i: f"{what}: {shown(cells[i])}")[0]


def counts_to_times(counts: Floats) -> tuple[Times, list[str]] | None:
    """Read Excel day numbers or Unix times, if all counts lie in the range of one of them."""
    known = counts[np.isfinite(counts)]
    for name, origin, each, low, high in COUNTS:
        if len(known) and low <= known.min() and known.max() <= high:
            times = np.datetime64(origin, "us") + np.round(counts * each).astype("m8[ms]")
            return times, [f"Dates were read as {name}."]
    return None


def days_apart(times: Times, series: Ints | None = None) -> bool:
    """True if each series' times lie at least a day apart, or an hour less when clocks change."""
    if series is not None:
        order = np.lexsort((times, series))
        moves = np.diff(times[order])[np.diff(series[order]) == 0]
    if series is None or not len(moves):
        moves = np.diff(np.unique(times))
    return not ((moves > np.timedelta64(0, "h")) & (moves < np.timedelta64(23, "h"))).any()


def to_times(
    order: str | None, local: bool | None, cells: pl.Series, describe: Describe
) -> tuple[Times, list[str]]:
    """Parse cells that are not missing, as `Table.times` describes. Return notes too."""
    if cells.str.contains(ISO).all():  # The usual case, at a tenth of the cost.
        full = (cells.str.replace("T", " ", literal=True) + " 00:00:00").str.slice(0, 19)
        if not (plain := full.str.to_datetime("%F %T", time_unit="us", strict=False)).has_nulls():
            return plain.to_numpy(), []
    if cells.str.contains(SEASON).all() and cells.n_unique() > 1:
        first, second = (cells.str.slice(*at).cast(pl.Int32) for at in ((0, 4), (5, 2)))
        if ((first + 1) % 100 == second).all():
            note = f"Seasons such as {cells[0]} were dated 1 January of their first year."
            return (first.to_numpy() - 1970).astype("M8[Y]").astype("M8[us]"), [note]
    parts = spellings.date_parts(cells)
    days, notes = _days(parts, order, describe)
    clock = pl.col("hour", "minute", "second").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    hour, minute, second = parts.select(clock).to_numpy().T
    half = parts["half"].replace_strict({"a": 0.0, "p": 12.0}, default=None).to_numpy()
    seconds = (np.where(np.isnan(half), hour, hour % 12 + half) * 60 + minute) * 60 + second
    if (wrong := np.isnat(days) | (seconds > 86_400) | ((hour > 12) & (half >= 0))).any():
        raise InputError(
            f"{describe(int(wrong.argmax()))} is not a date. Write it like 2024-01-31 or "
            "2024-01-31 14:30, or check --date-order and --header-line."
        )
    times = days + np.round(seconds * 1e6).astype("m8[us]")
    if days_apart(times) if local is None else local:
        return times, notes
    if (named := parts["zone"].is_not_null() & parts["offset"].is_null()).any():
        raise InputError(
            f"{describe(named.arg_true()[0])} gives its zone by name, which does not settle the "
            "hour when clocks change. Write its offset, such as +01:00, or leave the zone out."
        )
    offsets = parts["offset"].str.replace(":", "").str.pad_end(5, "0").cast(pl.Int64).fill_null(0)
    minutes = (offsets.sign() * (offsets.abs() // 100 * 60 + offsets.abs() % 100)).to_numpy()
    notes += ["Times with an offset were converted to UTC."] * bool(minutes.any())
    return times - minutes.astype("m8[m]"), notes


def _days(parts: pl.DataFrame, order: str | None, describe: Describe) -> tuple[Times, list[str]]:
    """Parse dates in the order of day and month that fits best, with NaT for invalid ones."""
    words, parsed = parts["words"], {}
    for form in WRITTEN + PACKED + YEARS:
        if (fits := words.str.contains(spellings.format_pattern(form))).any():
            # A week, month or year stands for its first day.
            rest = "%u" if "%V" in form else "%j" if form == "%Y" else "%d"
            text = pl.when(fits).then(words + " 1" * (rest not in form))
            day = text.str.to_date(form if rest in form else f"{form} {rest}", strict=False)
            early = (day.dt.year() == 2069) & ("%y" in form)
            parsed[form] = pl.when(early).then(day.dt.offset_by("-100y")).otherwise(day)
    notes = ["Two-digit years were read as 1969 to 2068."] * any("%y" in form for form in parsed)
    readings = {}
    for name in [order] if order else ORDERS:
        days = [parsed[form] for form in PLAIN + PACKED + YEARS + ORDERS[name] if form in parsed]
        first = pl.coalesce(*days, pl.repeat(None, len(words), dtype=pl.Date))
        readings[name] = pl.select(first).to_series().to_numpy().astype("M8[us]")
    fewest = min(np.isnat(days).sum() for days in readings.values())
    best = [name for name, days in readings.items() if np.isnat(days).sum() == fewest]
    dotted = parts["date"].str.contains(r"^\d+\.").any()  # No country writes month.day.year.
    gap = {name: np.diff(np.unique(readings[name])).view(np.int64).max(initial=0) for name in best}
    for rival in best[1:] * (not fewest):
        # 13/01/24, 14/01/24 could be two years' 24 January, but that leaves far wider gaps.
        sparse = gap[rival] >= (0.5 if dotted else 2) * gap[best[0]]
        differ = readings[rival] != readings[best[0]]
        if differ.any() and not (sparse if rival == "year-first" else dotted):
            raise InputError(
                f"{describe(int(differ.argmax()))} could be {best[0]} or {rival}, and no other "
                f"date settles it. Give --date-order with one of {', '.join(best)}."
            )
    ordered = not order and any(form in parsed for form in ORDERS[best[0]])
    return readings[best[0]], notes + [f"Dates were read {best[0]}."] * ordered
