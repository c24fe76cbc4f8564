"""The windows on which the patch transformer trains: long, and scaled as the metric is."""

from dataclasses import replace

import numpy as np

from iclgauge.arrays import Floats, Ints, Names
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.series.backtest import Backtest
from iclgauge.data.series.calendar import format_times
from iclgauge.data.series.histories import POWERS, Histories, cut
from iclgauge.data.series.limits import MAX_LENGTH, check_values
from iclgauge.data.series.splitting import SeriesData
from iclgauge.data.splits import Splits
from iclgauge.problems.forecasting.queries import SeriesQueries

_SEASONS, _HORIZONS, _CONTEXTS = 16, 8, (64, 1024)
_FEWEST_SAMPLES = 1000
_WINDOWS_AT_ONCE = 4096
# These differ from the mean absolute or squared error by a constant or a root.
_LOSSES = {
    **dict.fromkeys(("mae", "absolute", "wape", "wql"), "mae"),
    **dict.fromkeys(("rmse", "squared"), "squared"),
    "scaled-squared": "scaled-squared",
}


def loss_for(metric: str | None) -> str:
    """The metric that training lowers so as to lower this one."""
    return _LOSSES.get(metric or "", "mase")


def naive_errors(plan: Backtest, origins: Ints) -> Floats:
    """[origin, variable]: what MASE divides by."""
    series = plan.grid.series_at(origins)
    # Choices are made on the cutoffs before the holdout, so their scale must not look into it.
    stops = plan.fit_stop[series]
    until = np.where(origins < stops, stops, plan.grid.bounds[series + 1])
    return plan.grid.naive_errors(origins, plan.period, until)


def spreads(data: SeriesData, origins: Ints, naive: Floats) -> Floats:
    """What the scaled squared error divides by: `naive`, until a series has moved."""
    grid, window = data.backtest.grid, data.window.context
    queries = SeriesQueries.at(
        grid,
        origins,
        0 * origins,
        horizon=1,
        period=None,
        window=window,
        context=data.settings.context,
    )
    parts = np.array_split(np.arange(len(origins)), 1 + len(origins) // _WINDOWS_AT_ONCE)
    spread = np.concatenate([queries.take(part).episodes().scale for part in parts])
    return np.where(grid.ranges[grid.rows[origins - 1]] > 0, spread, naive)


def history_splits(data: SeriesData, loss: str) -> Splits[NumericEpisodes]:
    """The parts of `data.splits`, with windows from every series that has a season's past."""
    plan, usual, grid = data.backtest, data.window.context, data.backtest.grid
    horizon, dim = plan.horizon, grid.values.shape[1]
    # Its batches are smaller, as a window gives several forecasts of each variable.
    samples = data.settings.samples or max(data.samples // (2 * dim), _FEWEST_SAMPLES)
    own = replace(data, context=min(usual, (plan.period or horizon) + 1), samples=samples)
    positions = np.flatnonzero(grid.observed)
    trained = positions[own.picks["train"].rows]
    longest = int((trained - grid.bounds[grid.series_at(trained)]).max(initial=0))
    wanted = np.clip(max(_SEASONS * (plan.period or 0), _HORIZONS * horizon), *_CONTEXTS)
    context = data.settings.context or max(usual, min(int(wanted), longest, MAX_LENGTH - horizon))
    check_values(sum(len(each.rows) for each in own.picks.values()), context + horizon, dim)

    def divisors(origins: Ints) -> Floats:
        if not len(origins):
            return np.empty((0, dim))
        naive = naive_errors(plan, origins)
        return spreads(data, origins, naive) if loss == "scaled-squared" else naive

    common = None
    if loss in ("mae", "squared") and len(trained):
        # All series share one unit. That of a series that never moves is its level, so no guide.
        moves = divisors(trained)[grid.ranges[grid.rows[trained - 1]] > 0]
        common = float(moves.mean()) if moves.size else 1.0
    # The source's windows must not show the target values that validation scores.
    source = np.where(plan.panel.flagged[grid.rows, None], np.nan, grid.values)

    def episodes(part: str, rows: Ints, unit: Names) -> Histories:
        origins = positions[rows]
        series = grid.series_at(origins)
        scale = np.full((len(rows), dim), common) if common else divisors(origins)
        values = source if part in ("train", "spare", "source_holdout") else grid.values
        windows, centre = cut(values, grid.bounds[series], origins, context, horizon, scale)
        return Histories(
            unit=unit,
            group=grid.names[series],
            label=format_times(grid.times[origins]),
            time=grid.steps[origins].astype(float),
            values=windows,
            centre=centre,
            scale=scale,
            prompt_len=context,
            loss_unit=(common or 1.0) ** -POWERS[loss],
            period=plan.period,
            metric=loss,
        )

    return replace(own.split_into(episodes), summary=data.summary)
