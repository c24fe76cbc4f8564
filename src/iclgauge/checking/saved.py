"""Reading newer predictions as the run read its own."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from iclgauge.checking.baseline import as_ticks, saved_keys, times_from_names
from iclgauge.checking.ledger import Ledger, as_rows
from iclgauge.checking.promise import Promise
from iclgauge.checking.series import check_clock
from iclgauge.core.table import Groups, Predictions, PredictionTable
from iclgauge.data.series.calendar import DAY
from iclgauge.data.tables import Table
from iclgauge.data.tables.cells import listed
from iclgauge.errors import InputError
from iclgauge.problems.predictions import read_predictions
from iclgauge.problems.predictions.rivals import column_of, find_model
from iclgauge.settings.certify import CertifySettings
from iclgauge.settings.data import ReadSettings

_OPTION_OF = {"predictions": "predicted", "losses": "loss", "scores": "score"}
_FROM_PREDICT = {"series", "time", "step", "variable", "forecast"}


def holds_forecasts(file: Table, promise: Promise) -> bool:
    """True if a file for an audit of series is a backtest, or what `predict` wrote."""
    headers = {name.lower() for name in file.columns}
    layout = promise.result.data.layout
    own = {name.lower() for name in layout.values} if layout else set()
    return "cutoff" in headers - own or headers >= _FROM_PREDICT


def add_saved(
    ledger: Ledger, source: object, file: Table | None, options: dict[str, Any], history: object
) -> Table:
    """Score what is new, and return the table that was read.

    `file` is None for logs. `options` are those that the user gave for reading the file.
    """
    promise, about, run = ledger.promise, ledger.promise.about, ledger.promise.result.data
    kept = (*ReadSettings.model_fields, "independent_rows", "blank_actual")
    kept += ("period", "series", "values") * (history is not None)
    asked = {name: promise.asked[name] for name in kept if name in promise.asked}
    roles = dict(about.columns)
    origin = about.origins.get(promise.model)
    column = column_of(origin) if origin else promise.model
    asked |= roles | {_OPTION_OF[roles.get("holds") or "predictions"]: [column]}
    asked |= {"metric": run.metric, "horizon": run.horizon}
    rivals = [name for name in origin or () if not name.startswith(" ")]
    asked["by"] = [name for name in promise.asked["by"] if not file or has_column(file, name)]
    asked["by"] = list(dict.fromkeys([*asked["by"], *rivals]))
    asked |= {} if file else {"unit": promise.asked["unit"]}
    if (judge := about.judges.get(promise.model)) and (not file or has_column(file, judge)):
        asked["judge"] = [judge]
    elif promise.asked.get("judge") and not about.judges:
        asked |= {"judge": [column], "score": []}
    asked.pop("holds", None)
    if file and run.origin == "series" and set(file.columns) >= _FROM_PREDICT:
        source = _as_backtest(file, promise, options.pop("actual", None), asked["by"])
        asked, options = asked | {"step": "step"}, {}
    saved = read_predictions(source, CertifySettings.checked(asked | options), history, rivals)
    file, model = saved.file, next(iter(saved.entries))
    if saved.origins:
        model = find_model(origin or {}, saved.origins, file.name)
    table, predicted = saved.table, saved.entries[model].predicted
    if lacking := [name for name in about.identity if name not in saved.file.columns]:
        raise InputError(
            f"{file.name} lacks {listed(lacking)}, by which the run tells new rows from old ones. "
            "Give the columns that the run had."
        )
    ledger.notes += [*saved.doubts, *(n for n in saved.summary.notes if n.startswith("Left out"))]
    if about.panel:
        table = _as_run_series(table, promise, named=bool(saved.columns.unit))
    if saved.metric.needs_quantiles:
        predicted = _at_run_levels(predicted, promise, file.name)
    if saved.metric.name == "mase" and table.scale is None:
        raise InputError(
            f"MASE needs the past values of the series in {file.name}. Give --history."
        )
    losses = promise.losses(table, predicted, saved.metric)
    rows = as_rows(table, losses, by_series=about.panel).with_columns(absent=saved.absent)
    if promise.test != "units":
        if (clock := saved.times or saved.cutoffs) is None:
            raise InputError(f"{file.name} has no times. Name their column ds, or give --time.")
        times, alone = times_from_names(clock.names), len(clock.names) < 3 and saved.cutoffs is None
        step = saved.summary.step if about.panel and not alone else None
        check_clock(file.name, times.dtype.kind == "M", step, ledger)
        ticks = as_ticks(times)[clock.codes]
        # The run pooled the time stamps of a log by day.
        by_day = about.calendar and about.identity and len(promise.old["period"][-1]) == 10
        rows = rows.with_columns(time=ticks - ticks % DAY if by_day else ticks)
        if saved.cutoffs is not None:
            cutoffs = as_ticks(times_from_names(saved.cutoffs.names))[saved.cutoffs.codes]
            rows = rows.with_columns(cutoff=cutoffs)
        else:  # With no cutoff, a missing row cannot be assigned to a forecast.
            rows = rows.with_columns(keep=~pl.col("absent"))
    if promise.test == "units" or about.identity:
        keys, owners = saved_keys(saved, about.identity)
        rows = rows.with_columns(series=owners.names[owners.codes]) if about.identity else rows
        rows = rows.filter(ledger.record_keys(keys)[owners.codes])
    if promise.test == "units":
        ledger.add_batch(rows, file.name)
    else:
        ledger.add_dated(rows.filter("keep").drop("keep") if "keep" in rows else rows)
    return file


def has_column(file: Table, column: str) -> bool:
    return column.casefold() in map(str.casefold, file.columns)


def _as_backtest(file: Table, promise: Promise, actual: str | None, by: list[str]) -> pl.DataFrame:
    """Convert the output of `predict`, joined to actual values, to a backtest's columns."""
    run, model = promise.result.data, promise.model
    usual = (name for name in ("actual", "y", *run.variables[:1]) if has_column(file, name))
    if (actual := actual or next(usual, None)) is None:
        raise InputError(f"{file.name} has forecasts, but no actual values. Give --actual COL.")
    if "model" in file.columns and (others := set(file.text("model").drop_nulls()) - {model}):
        raise InputError(
            f"{file.name} has forecasts by {listed(sorted(others))}, but {model} is being checked. "
            "Keep one model's rows, and name it with --model."
        )
    names = file.text("series")
    if run.target_units == 1 and not (run.layout and run.layout.series):
        names = pl.Series([promise.series["series"][0]] * file.height)
    columns = {
        "unique_id": names + "/" + file.text("variable") if len(run.variables) > 1 else names,
        "ds": file.times("time") if file.kind("time") == "time" else file.numbers("time"),
        "step": file.numbers("step"),
        "y": file.numbers(file.find(actual, "--actual")),
        model: file.numbers("forecast"),
    }
    columns |= {f"{model}-{c}": file.numbers(c) for c in file.columns if c.startswith("q0.")}
    return pl.DataFrame(columns | {name: file.text(file.find(name, "--by")) for name in by})


def _as_run_series(table: PredictionTable, promise: Promise, *, named: bool) -> PredictionTable:
    """Give the table the run's series and variables and, if it has none, the run's last scales."""
    known = promise.series
    several = any(known["variable"]) and "variable" not in table.groups
    ids = known["series"] + "/" + known["variable"] if several else known["series"]
    names = pl.Series(table.series.names) if named else ids.head(1)
    found = pl.DataFrame({"id": names}).join(
        known.with_columns(id=ids).unique("id"), "id", "left", maintain_order="left"
    )
    if found["series"].null_count() == len(found):
        raise InputError(
            f"The file has none of the run's series, such as {ids[0]!r}. Use the same names."
        )

    def column(texts: pl.Series) -> Groups:
        return Groups.of(texts.to_numpy().astype(str)).take(codes)

    codes, groups = table.series.codes, dict(table.groups)
    if several:
        groups["variable"] = column(found["variable"].fill_null(""))
    scale = found["scale"].fill_null(1).to_numpy()[codes] if table.scale is None else table.scale
    series = column(found["series"].fill_null(found["id"]))
    return replace(table, series=series, scale=scale, groups=groups)


def _at_run_levels(predicted: Predictions, promise: Promise, origin: str) -> Predictions:
    levels = promise.about.levels[promise.model]
    found = [own for level in levels if (own := predicted.quantile(level)) is not None]
    if len(found) < len(levels):
        raise InputError(
            f"The run scored the quantiles {', '.join(map(str, levels))} of {promise.model}, and "
            f"{origin} lacks some. Add their columns."
        )
    return Predictions(predicted.point, np.column_stack(found) if found else None, levels)
