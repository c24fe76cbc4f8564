"""Forecasting the newer values of a run's series."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import bdtrc

from iclgauge.arrays import Floats
from iclgauge.checking.baseline import COVARIATE, as_moments, as_ticks, covariate_columns
from iclgauge.checking.ledger import BY, Ledger, as_rows
from iclgauge.core.levels import at_levels
from iclgauge.core.protocols import Predictor
from iclgauge.core.table import Groups, PredictionTable
from iclgauge.data.series.backtest import rolling_origins
from iclgauge.data.series.calendar import format_times
from iclgauge.data.series.covariates import records_of
from iclgauge.data.series.grid import Grid, seasons
from iclgauge.data.series.observations import Observations
from iclgauge.data.series.panel import Panel, build_panel, check_variables
from iclgauge.errors import InputError
from iclgauge.problems.forecasting.future import Latest
from iclgauge.records.data import DataSummary
from iclgauge.words import counted

_COMPARED_SERIES, _COMPARED_VALUES = 50, 64


def add_series(ledger: Ledger, file: Observations, model: Predictor, *, renamed: bool) -> None:
    """Forecast and score the new values. `renamed` is True if the user named the columns."""
    promise, result = ledger.promise, ledger.promise.result
    run = result.data.for_covariates(result.models[promise.model].covariates)
    if file.variables != run.variables and sorted(file.variables) == sorted(run.variables):
        order = [file.variables.index(name) for name in run.variables]
        file = replace(file, values=file.values[:, order], variables=run.variables)
    if not renamed or len(file.variables) != len(run.variables):
        check_variables(file, run.variables, "The model")
    panel = _merge_values(ledger, file)
    grid, horizon = Grid.of(panel), run.horizon

    counted_to = dict(ledger.members().select("member", "end").iter_rows())
    ends = np.repeat([counted_to[name] for name in grid.names.tolist()], np.diff(grid.bounds))
    fresh = np.add.reduceat(as_ticks(grid.times) > ends, grid.bounds[:-1])
    origins, later = rolling_origins(grid.bounds[1:] - fresh % horizon, fresh // horizon, horizon)
    answers = grid.values[origins[:, None] + np.arange(horizon)]
    kept = ~np.isnan(answers).all(axis=(1, 2))
    origins, later, answers = origins[kept], later[kept], answers[kept]
    if not len(origins):
        return ledger.add_dated(ledger.rows.clear())

    queries = Latest(grid, run, promise.asked["context"], run.variables, []).queries(origins, later)
    query, step, variable = np.nonzero(observed := ~np.isnan(answers))
    positions, scale = origins[query] + step, grid.naive_errors(origins, run.period)
    spread = scale
    if run.metric == "scaled-squared":
        moved = grid.ranges[grid.rows[origins - 1]] > 0
        spread = np.where(moved, queries.episodes().scale, scale)
    groups = {name: own.take(grid.rows[positions]) for name, own in panel.labels.items()}
    if season := seasons(grid.times[positions], grid.calendar):
        groups["season"] = season
    if len(run.variables) > 1:
        groups["variable"] = Groups(np.array(run.variables), variable)
    table = PredictionTable(
        series=Groups(grid.names, grid.series_at(positions)),
        noun="series",
        step=step,
        actual=answers[observed],
        scale=scale[query, variable],
        spread=spread[query, variable],
        groups=groups,
    )
    levels = promise.about.levels.get(promise.model)
    predicted = at_levels(model.predict(queries).take(observed), levels)
    if predicted.error:
        ledger.notes.append(f"Some forecasts failed. {predicted.error}")
    rows = as_rows(table, promise.losses(table, predicted, promise.metric), by_series=True)
    times, cutoffs = as_ticks(grid.times[positions]), as_ticks(grid.times[origins[query] - 1])
    return ledger.add_dated(rows.with_columns(time=times, cutoff=cutoffs, ended=True))


def check_clock(origin: str, calendar: bool, step: str | None, ledger: Ledger) -> None:
    """Refuse times of another kind or frequency than the run's."""
    if calendar != ledger.promise.about.calendar:
        has, had = ("dates", "step numbers") if calendar else ("step numbers", "dates")
        raise InputError(f"The run's times are {had}, but {origin} has {has}. Give it {had}.")
    usual = ledger.promise.result.data.step
    # A few days cannot show whether weekends are skipped.
    daily = all((each or "").startswith(("1 day", "1 working day")) for each in (step, usual))
    if step and usual and step != usual and not daily:
        raise InputError(
            f"One step of {origin} is {step}, but the run was made on steps of {usual}. Give "
            "every step since the run, or make a new run at this frequency."
        )


def _merge_values(ledger: Ledger, file: Observations) -> Panel:
    """Add the file's values to those already kept. Where both have one, the file's wins."""
    kept = ledger.values
    assert kept is not None
    run, calendar = ledger.promise.result.data, ledger.promise.about.calendar
    own = build_panel([file], [np.zeros(len(file.series), dtype=bool)])
    regular = np.median(np.diff(own.bounds)) > 2
    check_clock(
        file.origin, own.times.dtype.kind == "M", own.calendar.duration if regular else None, ledger
    )
    if file.dated != run.dated:
        had = "a" if run.dated else "no"
        raise InputError(
            f"The run had {had} column of times, unlike {file.origin}. Use the run's layout."
        )
    names = own.names
    if len(names) == 1 == run.target_units and not file.named:
        names = kept["series"].head(1).to_numpy().astype(str)  # It is named after its file.
    labels = {BY + name: each.names[each.codes] for name, each in own.labels.items()}
    columns = {"series": names[own.series], "time": as_ticks(own.times), "values": own.values}
    given = own.covariates
    covariates = covariate_columns(None if given is None else given.records[given.observed])
    new = ledger.drop_unknown_series(pl.DataFrame(columns | labels).with_columns(**covariates))
    if new.is_empty():
        raise InputError(f"{file.origin} has none of the run's series. Use the same names.")
    if not run.dated:
        new = _add_times(new, kept, file.origin, ledger.notes)
    _check_overlap(new, kept, file.origin, ledger.notes)

    both = pl.concat([kept, new], how="diagonal_relaxed").unique(["series", "time"], keep="last")
    ledger.values = both = both.sort("series", "time")
    series = Groups.of(both["series"].to_numpy().astype(str))
    read = [name.removeprefix(COVARIATE) for name in covariates]
    merged = replace(
        file,
        covariates=records_of(both, read, COVARIATE) if read else None,
        names=series.names.tolist(),
        series=series.codes,
        times=as_moments(both["time"].to_numpy(), calendar),
        values=both["values"].to_numpy(),
        place=lambda _: f"{file.origin}, after the run's values",
        labels={
            name: Groups.of(both[BY + name].fill_null("(blank)").to_numpy().astype(str))
            for name in own.labels
        },
    )
    panel = build_panel([merged], [np.zeros(len(both), dtype=bool)])
    _refuse_gap(panel, both, kept, new, run, file.origin)
    return panel


def _check_overlap(new: pl.DataFrame, kept: pl.DataFrame, origin: str, notes: list[str]) -> None:
    pairs = new.join(kept, ["series", "time"])
    now, before = (pairs[name].to_numpy() for name in ("values", "values_right"))
    if now.size >= 20 and np.isclose(now, before, rtol=0.2, atol=0).mean() < 0.5:
        raise InputError(
            f"Most values of {origin} differ by over 20% from those that the run has for the same "
            "series and times. Give the same series, in the same units and on the same clock."
        )
    if revised := int((~np.isclose(now, before, rtol=1e-6, atol=0)).sum()):
        notes.append(
            f"{origin} revises {counted(revised, 'earlier value')}. Later forecasts use the new "
            "ones, and periods that were counted stay as they were."
        )


def _refuse_gap(
    panel: Panel,
    both: pl.DataFrame,
    kept: pl.DataFrame,
    new: pl.DataFrame,
    run: DataSummary,
    origin: str,
) -> None:
    """Refuse a long gap before the file, since the model would be blamed for stale inputs."""
    steps = both.select("series", "time").with_columns(step=panel.steps)
    last, first = (
        steps.join(own.select("series", "time"), ["series", "time"]).group_by("series")
        for own in (kept, new)
    )
    gaps = first.agg(pl.min("step")).join(last.agg(pl.max("step", "time")), "series")
    if np.median(gaps["step"] - gaps["step_right"]) > max(run.horizon, 2):
        end = format_times(as_moments(gaps["time"].to_numpy(), panel.times.dtype.kind == "M"))[0]
        raise InputError(
            f"The values so far end at {end}, and {origin} starts much later. Check the values in "
            "between first or, if there are none, give a file that starts before the gap."
        )


def _add_times(
    new: pl.DataFrame, kept: pl.DataFrame, origin: str, notes: list[str]
) -> pl.DataFrame:
    """Give times to undated series, by finding where they overlap the values already kept."""
    some = new["series"].unique(maintain_order=True).head(_COMPARED_SERIES)
    pairs = [[_first_variable(own.filter(series=name)) for own in (kept, new)] for name in some]
    longest = max(len(old) for old, _ in pairs)
    # Entry k is for files that start k values before the end, and entry 0 for the whole history.
    equal, known, chance = np.zeros(longest + 1, int), np.zeros(longest + 1, int), []
    for old, start in pairs:
        start = start[:_COMPARED_VALUES]
        windows = sliding_window_view(np.r_[old, start[1:] * np.nan], len(start))[::-1]
        same, both = np.isclose(windows, start, 1e-4, 0).sum(1), np.isfinite(windows + start).sum(1)
        for total, own in ((equal, same), (known, both)):
            total[: len(old) + 1] += np.r_[own[-1], own]
        chance.append((same.sum() + 1) / (both.sum() + 1))
    luck = bdtrc(equal - 1, known, min(float(np.mean(chance)), 1))
    found = (equal >= 0.8 * known) & (luck < 0.01 / longest)
    found[0] |= equal[0] == known[0] >= 20  # Constant series match anywhere, and so never surely.
    if found[0]:
        return new
    back = int(np.where(found, luck, 1).argmin())
    notes.append(
        f"{origin} has no times. It was taken to "
        + (f"start {counted(back, 'step')} before the end of" if back else "follow on from")
        + " the values so far, judging by those that they share."
    )
    ends = kept.group_by("series").agg(end=pl.max("time"))
    placed = new.join(ends, "series").with_columns(time=pl.col("time") + pl.col("end") - back)
    return placed.filter(pl.col("time") > 0).drop("end")


def _first_variable(series: pl.DataFrame) -> Floats:
    """Return the first variable by position, with NaN in gaps."""
    places = series["time"].to_numpy().astype(int) - 1
    line = np.full(places.max() + 1, np.nan)
    line[places] = series["values"].to_numpy()[:, 0]
    return line
