"""The rows to score, including those missing from a backtest, and the period of each."""

from dataclasses import dataclass

import numpy as np

from iclgauge.arrays import Flags, Floats, Ints
from iclgauge.core.periods import pool_cutoffs
from iclgauge.core.table import Groups
from iclgauge.data.series.calendar import Moments, format_times
from iclgauge.data.tables import Table
from iclgauge.errors import InputError
from iclgauge.problems.predictions.steps import Steps, group_min
from iclgauge.problems.predictions.values import Values
from iclgauge.words import counted


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows to score."""

    source: Ints
    """Each row's index in the file. An `absent` row has that of another in the same forecast."""
    absent: Flags
    ahead: Ints
    times: Moments | None

    def take(self, values: Floats) -> Floats:
        taken = values[self.source]
        taken[self.absent] = np.nan
        return taken


def choose_rows(
    file: Table, steps: Steps, unit: Ints, values: Values, horizon: int | None
) -> tuple[Rows, list[str]]:
    within, notes = steps.ahead <= (horizon or np.inf), []
    kept = np.flatnonzero(within & values.observed)
    if not len(kept):
        raise InputError(
            f"No row of {file.name} has an actual value to score. Check --actual and --horizon."
        )
    if beyond := int((~within).sum()):
        notes.append(f"Left out {counted(beyond, 'row')} beyond --horizon {horizon}.")
    if (blank := within & ~values.observed).any():
        notes.append(
            f"Left out {counted(int(blank.sum()), 'row')} with no actual value (first at "
            f"{file.place(int(blank.argmax()))}). The certificate does not cover such rows."
        )
    like, ahead, times = _absent_rows(steps, unit, int(steps.ahead[kept].max()))
    # A unit whose only rows lie beyond the horizon stays, so that --horizon cannot hide it.
    stays = (np.bincount(unit, within & values.observed) > 0) | (np.bincount(unit, within) == 0)
    due = stays[unit[like]]
    source, ahead = np.r_[kept, like[due]], np.r_[steps.ahead[kept], ahead[due]]
    if steps.times is not None and times is not None:
        times = np.r_[steps.times[kept], times[due]]
    # Sums then come out the same to the last bit, however the file was sorted.
    if steps.forecast is None:
        ties = [own[source] for own in values.columns] + ([] if times is None else [times])
        order = np.lexsort((*ties, ahead, unit[source]))
    else:
        order = np.lexsort((ahead, steps.forecast[source]))
    rows = Rows(
        source[order], order >= len(kept), ahead[order], None if times is None else times[order]
    )
    return rows, notes


def _absent_rows(steps: Steps, unit: Ints, horizon: int) -> tuple[Ints, Ints, Moments | None]:
    """Find the rows that are missing from a backtest.

    Returns:
        For each, a row of the file from the same forecast, its steps ahead, and its time. The time
        is that other row's if the file does not say.
    """
    forecast = unit if steps.forecast is None else steps.forecast
    order = np.lexsort((steps.ahead, forecast))
    first = order[np.r_[True, np.diff(forecast[order]) > 0]]
    within = steps.ahead <= horizon
    has = np.zeros((len(first), horizon), dtype=bool)
    has[forecast[within], steps.ahead[within] - 1] = True
    lacking, step = np.nonzero(~has)
    like, ahead = first[lacking], step + 1
    if steps.times is None or steps.start is None or not len(like):
        return like, ahead, None if steps.times is None else steps.times[like]

    ends, wanted = steps.start + steps.ahead, steps.start[like] + ahead
    known, where = np.unique(ends[within], return_index=True)
    at = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    times = np.where(known[at] == wanted, steps.times[within][where[at]], steps.times[like])
    if steps.forecast is None or steps.cutoffs is None:
        return like, ahead, times
    due = wanted <= -group_min(-ends, unit)[like]
    if steps.times.dtype.kind == "M":
        # A date that no series has is a holiday. A horizon that was given as a length of time,
        # as Prophet's is, holds fewer steps after some cutoffs than after others.
        longest = (steps.times - steps.cutoffs).max()
        due &= (known[at] == wanted) & (times - steps.cutoffs[like] <= longest)
    # Every series needs a row at every step, or long series would hide a short one's gaps.
    reached = np.zeros((int(unit.max()) + 1, horizon), dtype=bool)
    reached[unit[within], steps.ahead[within] - 1] = True
    reached[unit[like[due]], step[due]] = True
    first_of_cell = np.zeros(len(like), dtype=bool)
    first_of_cell[np.unique(unit[like] * horizon + step, return_index=True)[1]] = True
    due |= first_of_cell & ~reached[unit[like], step]
    return like[due], ahead[due], times[due]


def find_periods(
    steps: Steps,
    rows: Rows,
    series: Groups,
    times: Groups | None,
    cutoffs: Groups | None,
    noun: str,
) -> tuple[Groups | None, Flags | None]:
    """Return each row's period, and flags for the periods that do not overlap."""
    if steps.start is None:
        if noun != "row" or rows.times is None or rows.times.dtype.kind != "M":
            return times, None
        # The time stamps of a log would make a period of nearly every row.
        stamped = (rows.times != rows.times.astype("datetime64[h]")).any()
        return as_groups(rows.times.astype("datetime64[D]")) if stamped else times, None
    start = steps.start[rows.source]
    keys = series.codes * (np.ptp(start) + 1) + start - start.min()
    _, first, forecast = np.unique(keys, return_index=True, return_inverse=True)
    dates, clock = None, rows.times if steps.cutoffs is None else steps.cutoffs
    # Step numbers may count from each series' own start, unless all series have the same ones.
    alike = len(first) == len(series.names) * len(np.unique(start))
    if clock is not None and (clock.dtype.kind == "M" or alike) and (own := cutoffs or times):
        dates = np.strings.add("" if cutoffs else "before ", own.names[own.codes[first]])
    period, separate = pool_cutoffs(series.codes[first], start[first], dates, int(rows.ahead.max()))
    return period.take(forecast), separate


def as_groups(moments: Moments) -> Groups:
    distinct, codes = np.unique(moments, return_inverse=True)
    return Groups(format_times(distinct), codes)
