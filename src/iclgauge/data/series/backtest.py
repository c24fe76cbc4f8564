"""The rolling backtest: the horizon, each series' cutoffs, and where fitting must stop.

All of it follows from names, dates and lengths. Only the period is inferred from values, and never
from the holdout's.
"""

from dataclasses import dataclass

import numpy as np

from iclgauge.arrays import Flags, Floats, Ints
from iclgauge.data.series.grid import Grid
from iclgauge.data.series.panel import Panel
from iclgauge.errors import InputError
from iclgauge.settings.data import DataSettings
from iclgauge.words import counted

_LONGEST_SEASONAL_HORIZON = 48
_SHORTEST_HISTORY = 2
_PARTS = 3  # By default a holdout takes at most the last of three parts of a series.
_MOST_LISTED = 5


@dataclass(frozen=True, kw_only=True, eq=False)
class Backtest:
    """The arrays have an entry for each series, and hold positions on the grid."""

    panel: Panel
    grid: Grid
    has_target: bool
    horizon: int
    period: int | None
    first: Ints
    """The first value that could be scored: the target's, or else the series' own."""
    end: Ints
    """Just after the last one."""
    cutoffs: Ints
    """How many holdout cutoffs there are, `horizon` apart and counted back from `end`."""
    earliest: Ints
    """No forecast starts before this, unless it is the series' only one."""
    fit_stop: Ints
    """Nothing from here on may be fitted."""
    notes: list[str]


def plan_backtest(
    panel: Panel, has_target: bool, settings: DataSettings, budget: tuple[int, int]
) -> Backtest:
    """Plan the backtest. `budget` is (usual cutoffs, most forecasts if series are few)."""
    grid = Grid.of(panel)
    start, stop = grid.bounds[:-1], grid.bounds[1:]
    first, end = _scored_range(panel, grid) if has_target else (start, stop)
    share = settings.target_shares["holdout"] if has_target else 1.0
    room = np.minimum((end - start) // _PARTS, np.ceil(share * (end - first)).astype(np.int64))
    typical = _lower_quartile(room, end - first)
    horizon = settings.horizon or _default_horizon(grid, end, room, typical, settings)

    scorable = end - np.maximum(first, start + _SHORTEST_HISTORY)
    possible, longest = scorable.clip(0) // horizon, int(scorable.max())
    if not possible.any():
        raise InputError(
            f"No series has {counted(horizon, 'value')} to score after at least "
            f"{_SHORTEST_HISTORY} earlier ones. "
            + (f"Give --horizon {longest} or less." if longest > 0 else "Give longer series.")
        )
    usual, forecasts = budget
    many = min(forecasts // int((possible > 0).sum()), forecasts // usual)
    wanted = settings.cutoffs or np.minimum(max(usual, many), room.clip(max=typical) // horizon)
    # A series that can fill --context loses the cutoffs at which it would not.
    context = settings.context or _SHORTEST_HISTORY
    earliest = start + np.where(end - start >= context + horizon, context, _SHORTEST_HISTORY)
    cutoffs = np.minimum(np.maximum(np.minimum(wanted, (end - earliest) // horizon), 1), possible)

    holdout_start = np.where(cutoffs > 0, end - cutoffs * horizon, stop)
    fit_stop, notes = holdout_start, _short_notes(grid, end - start, end > first, cutoffs, horizon)
    if settings.cutoffs and cutoffs.max() < settings.cutoffs:
        notes.append(f"The series have room for only {counted(cutoffs.max(), 'cutoff')}.")
    if panel.dated:
        stubs = _early_stubs(grid, holdout_start, end - start < _PARTS * horizon)
        cutoffs, holdout_start = cutoffs * ~stubs, np.where(stubs, stop, holdout_start)
        fit_stop = _fit_stops(grid, holdout_start)
        notes += _stub_notes(grid, stubs, end - start, horizon)
        notes += _little_fitted_notes(grid, holdout_start, fit_stop)
    period = settings.period or grid.find_period(holdout_start)
    return Backtest(
        panel=panel,
        grid=grid,
        has_target=has_target,
        horizon=horizon,
        period=period if period and period > 1 else None,
        first=first,
        end=end,
        cutoffs=cutoffs,
        earliest=earliest,
        fit_stop=fit_stop,
        notes=notes,
    )


def rolling_origins(end: Ints, counts: Ints, horizon: int) -> tuple[Ints, Ints]:
    """Return each window's first position, and how many windows follow it in its series.

    >>> [part.tolist() for part in rolling_origins(np.array([10, 30]), np.array([2, 1]), 3)]
    [[4, 7, 27], [1, 0, 0]]
    """
    series = np.repeat(np.arange(len(counts)), counts)
    later = np.cumsum(counts)[series] - np.arange(len(series)) - 1
    return end[series] - horizon * (later + 1), later


def some_of(items: list[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _scored_range(panel: Panel, grid: Grid) -> tuple[Ints, Ints]:
    """Return each series' range of target positions, empty if it is not in the target."""
    flagged = np.flatnonzero(panel.flagged[grid.rows] & grid.observed)
    places = np.searchsorted(flagged, grid.bounds)
    present, padded = np.diff(places) > 0, np.r_[flagged, 0]
    first = np.where(present, padded[places[:-1]], grid.bounds[:-1])
    return first, np.where(present, padded[places[1:] - 1] + 1, first)


def _lower_quartile(values: Ints, weights: Ints) -> int:
    """Weight by length, so that many short series do not shrink the backtest of long ones."""
    return int(np.quantile(values, 0.25, weights=weights, method="inverted_cdf"))


def _default_horizon(
    grid: Grid, end: Ints, room: Ints, typical: int, settings: DataSettings
) -> int:
    # Whatever horizon is chosen, the holdout of a series with typical room lies within that room.
    early = np.where(room >= typical, end - room, grid.bounds[:-1])
    period = settings.period or grid.find_period(np.where(room > 0, early, grid.bounds[1:]))
    seasonal = period is not None and 4 <= period <= _LONGEST_SEASONAL_HORIZON
    horizon = period if period and seasonal else grid.calendar.usual_horizon
    return max(1, min(horizon, settings.context or horizon, typical // (settings.cutoffs or 2)))


def _first_holdout_steps(grid: Grid, holdout_start: Ints) -> Floats:
    """Return the step of each series' first holdout value, or infinity if none is scored."""
    return np.where(holdout_start < grid.bounds[1:], np.r_[grid.steps, 0][holdout_start], np.inf)


def _fit_stops(grid: Grid, holdout_start: Ints) -> Ints:
    """Stop fitting where an overlapping series' holdout starts: shared shocks would leak it."""
    start, stop = grid.bounds[:-1], grid.bounds[1:]
    begins, ends = np.r_[grid.steps, 0][start], grid.steps[stop - 1]
    # Sorted by their ends, the series that last into a time are a suffix of the list.
    order = np.argsort(ends)
    soonest = np.minimum.accumulate(_first_holdout_steps(grid, holdout_start)[order][::-1])[::-1]
    limit = np.r_[soonest, np.inf][np.searchsorted(ends[order], begins)]
    return np.asarray(np.minimum(holdout_start, start + (limit - begins).clip(0)), dtype=np.int64)


def _early_stubs(grid: Grid, holdout_start: Ints, short: Flags) -> Flags:
    """Find short series whose holdouts come so early that they halve what can be fitted."""
    held_from, start = _first_holdout_steps(grid, holdout_start), grid.bounds[:-1]
    others = held_from[~short].min(initial=np.inf)
    stubs = short & (held_from < others) & np.isfinite(others)
    with_them, without = (
        (_fit_stops(grid, each) - start).sum()
        for each in (holdout_start, np.where(stubs, grid.bounds[1:], holdout_start))
    )
    return np.asarray(stubs & (2 * with_them < without))


def _little_fitted_notes(grid: Grid, holdout_start: Ints, fit_stop: Ints) -> list[str]:
    share = (fit_stop - grid.bounds[:-1]).sum() / (holdout_start - grid.bounds[:-1]).sum()
    name = str(grid.names[_first_holdout_steps(grid, holdout_start).argmin()])
    return [
        f"Models are fitted on only {share:.0%} of the earlier values, since they may see no date "
        f"on which an overlapping series, such as {name!r}, is already scored. To fit on more, "
        "score only current series with --target-after."
    ] * bool(share < 0.8)


def _stub_notes(grid: Grid, stubs: Flags, lengths: Ints, horizon: int) -> list[str]:
    return [
        f"Left out {stubs.sum():,} series that end early and lack the {_PARTS * horizon} values of "
        f"a full backtest, since no model could be fitted past their ends: "
        f"{_lengths(grid, stubs, lengths)}."
    ] * bool(stubs.any())


def _short_notes(
    grid: Grid, lengths: Ints, wanted: Flags, cutoffs: Ints, horizon: int
) -> list[str]:
    short = (wanted | (np.diff(grid.bounds) == 0)) & (cutoffs == 0)
    return [
        f"Left out {short.sum():,} series without the {horizon + _SHORTEST_HISTORY} values that a "
        f"backtest needs, of which {horizon} must be scorable: {_lengths(grid, short, lengths)}."
    ] * bool(short.any())


def _lengths(grid: Grid, chosen: Flags, lengths: Ints) -> str:
    return some_of([f"{str(grid.names[k])!r} has {lengths[k]}" for k in np.flatnonzero(chosen)])
