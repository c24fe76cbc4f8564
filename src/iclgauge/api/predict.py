"""Forecasts from a saved run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from iclgauge import progress
from iclgauge.api.models import by_name
from iclgauge.api.saved_models import RunModels
from iclgauge.arrays import Floats
from iclgauge.core.cluster import connected
from iclgauge.core.runner import Runner
from iclgauge.core.table import Predictions
from iclgauge.data.series.reading import read_as_run
from iclgauge.errors import InputError
from iclgauge.files import check_out
from iclgauge.problems.forecasting.future import Latest
from iclgauge.problems.forecasting.intervals import Intervals
from iclgauge.problems.forecasting.output import COLUMNS, UTC, write_forecasts
from iclgauge.problems.forecasting.queries import SeriesQueries
from iclgauge.records.audit import AuditResult
from iclgauge.records.frozen_prompt import TextPrediction
from iclgauge.records.prediction import ForecastRow, Prediction
from iclgauge.run import folder
from iclgauge.run.requests import request_in
from iclgauge.settings.runs import LEVELS, PredictSettings
from iclgauge.words import counted

_FALLBACKS = ("seasonal", "last_value")


def predict(
    run: str | Path,
    file: Any,
    *,
    future: Any = None,
    out: str | Path | None = None,
    learner: Any = None,
    overwrite: bool = False,
    **options: Any,
) -> Prediction | TextPrediction:
    """Continue each series by the run's horizon, with intervals; or label or answer each text.

    Args:
        run: The folder of a finished audit.
        file: A file, data frame or array, as for `audit`; or a list of texts.
        future: A file or data frame with the next values of the run's `known` covariates.
        out: A CSV or Parquet file to write.
        learner: The user's own learner again, if the run audited one.
        overwrite: Replace `out` even if it is not a file of forecasts. An input is never replaced.
        options: The command's other options, such as `model="seasonal", level=80`.
    """
    settings, run = PredictSettings.checked(options), Path(run).expanduser()
    result = folder.load_result(run)
    if future is not None and not (result.data.layout and result.data.layout.known):
        raise InputError(f"{run} was made without --known, so no model reads --future. Omit it.")
    if result.data.origin == "text":
        from iclgauge.api.text_runs import predict_text

        settings.refuse_scheduler()
        return predict_text(run, result, file, out, learner, overwrite, settings)
    if result.data.origin != "series":
        raise InputError(
            f"{run} holds no model of series: it was made from {result.data.source}. Audit a file "
            "of series to get a run that forecasts."
        )
    inputs = [file, future, *folder.paths_of(run)]
    check_out(out, inputs, COLUMNS, overwrite=overwrite, more_columns=True)
    with connected(settings.scheduler) as client:
        prediction, latest = _forecast(run, result, file, future, learner, settings, client)
    if out is not None:
        write_forecasts(Path(out).expanduser(), prediction.forecasts, latest.key_types)
    return prediction


def _forecast(
    run: Path,
    result: AuditResult,
    file: Any,
    future: Any,
    given: Any,
    settings: PredictSettings,
    client: Any,
) -> tuple[Prediction, Latest]:
    name, level = settings.model or result.chosen or "", settings.level
    models = RunModels(
        run,
        result,
        given,
        device=settings.device,
        typed=settings.model,
        trust_code=settings.trust_remote_code,
        client=client,
    )
    model, arrays = models[name], folder.read_arrays(run, folder.INTERVALS)
    format_1, asked = "offsets" in arrays, request_in(run).get("settings", {})
    data = result.data.for_covariates(result.models[name].covariates)
    if not isinstance(file, np.ndarray | list | tuple):
        file = read_as_run(file, settings, asked, data)
    if future is not None:
        future = read_as_run(future, settings, asked, data, future=True)
    context = data.context if format_1 else asked["context"]
    latest = Latest.read(file, settings, data, context, future)
    latest = replace(latest, in_utc=latest.in_utc and not format_1)
    queries, notes = latest.queries(), list(latest.notes)
    if future is not None and queries.ahead is None:
        notes.append(f"{name} reads no covariates, so {future.name} is not used.")

    def rows_of(own: str, queries: SeriesQueries) -> tuple[list[list[ForecastRow]], str | None]:
        """Return each query's rows, and why some have no forecast."""
        if format_1:
            made, low, high = _as_format_1(model, queries, arrays["offsets"][LEVELS.index(level)])
        else:
            made, raised = latest.non_negative(queries, models[own].predict(queries))
            low, high = latest.limits(queries, made, models[own], Intervals(arrays), own, level)
            if raised:
                notes.append(
                    f"{counted(raised, 'forecast')} below 0 became 0, in series that have never "
                    "been negative."
                )
        safe = result.models[own].horizon.safe
        return _rows(latest, queries, made, (low, high), own, safe, own != name), made.error

    if format_1:
        _check_name(run, name, given)
        coverage = result.forecasts.interval_coverage.get(level) if result.forecasts else None
    else:
        coverage = Intervals(arrays).coverage(name, level)
    rows, error = rows_of(name, queries)
    failed = [k for k, own in enumerate(rows) if any(row.forecast is None for row in own)]
    fallback = next((each for each in _FALLBACKS if each in result.models and each != name), None)
    if failed and fallback:
        others = rows_of(fallback, queries)[0]
        for k in failed:
            rows[k] = others[k]
        notes.append(
            f"{name} failed on {len(failed):,} series, which {fallback} forecasts instead. {error}"
        )
    elif all(row.forecast is None for own in rows for row in own):
        raise InputError(f"{name} made no forecast. {error}")
    elif failed:
        notes.append(f"{name} failed on {len(failed):,} series, which have blank rows. {error}")
    progress.note(*notes)
    horizon = result.models[name].horizon
    forecasts = [row for own in rows for row in own]
    prediction = Prediction(
        model=name,
        level=level,
        holdout_coverage=coverage,
        safe_horizon=horizon.safe,
        tolerance_given=horizon.tolerance_given,
        forecasts=forecasts + latest.blank_rows(forecasts),
        notes=notes,
    )
    return prediction, latest


def _rows(
    latest: Latest,
    queries: SeriesQueries,
    made: Predictions,
    limits: tuple[Floats, Floats],
    model: str,
    safe: int,
    fallback: bool,
) -> list[list[ForecastRow]]:
    written = latest.times(queries)
    if latest.in_utc:  # Midnights alone are written as dates, which take no offset.
        written = np.strings.add(written, " 00:00" * (":" not in written[0, 0]) + UTC)
    times = written.tolist()
    point, low, high = (_numbers(each) for each in (made.point, *limits))
    levels = [f"{each:g}" for each in made.levels]
    quantiles = _numbers(
        np.empty((*made.point.shape, 0)) if made.quantiles is None else made.quantiles
    )
    cells = list(np.ndindex(made.point.shape[1:]))
    return [
        [
            ForecastRow(
                series=series,
                time=times[i][j],
                step=j + 1,
                variable=latest.variables[k],
                forecast=point[i][j][k],
                low=low[i][j][k],
                high=high[i][j][k],
                beyond_safe_horizon=j >= safe,
                model=model,
                fallback=fallback,
                keys=latest.keys.get(series, {}),
                quantiles=dict(zip(levels, quantiles[i][j][k], strict=True)),
            )
            for j, k in cells
        ]
        for i, series in enumerate(queries.series.tolist())
    ]


def _numbers(values: Floats) -> Any:
    """Return nested lists, with None for what is not finite."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def _as_format_1(
    model: Runner, queries: SeriesQueries, offsets: Floats
) -> tuple[Predictions, Floats, Floats]:
    """Forecast with format 1's scale, which followed the size of a series and not its range."""
    size = np.abs(queries.recent(queries.window)).max(axis=1)
    queries = replace(queries, ranges=np.where(size < 1e-300, 1.0, size))
    made, scale = model.predict(queries), queries.episodes().scale[:, None]
    return made, made.point + offsets[0] * scale, made.point + offsets[1] * scale


def _check_name(run: Path, audited: str, given: Any) -> None:
    """Refuse another function. Format 1 knows a function by its name alone."""
    if given is not None and audited not in by_name(given):
        raise InputError(
            f"{run} audited {audited}, so its intervals and safe horizon say nothing of "
            f"{', '.join(by_name(given))}. Pass the audited learner, or audit this one."
        )
