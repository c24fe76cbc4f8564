"""Checking a run's promise against newer data."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from iclgauge.checking import baseline
from iclgauge.checking.ledger import Counted, Ledger
from iclgauge.checking.promise import Promise
from iclgauge.checking.repeats import name_keys
from iclgauge.checking.saved import add_saved, has_column, holds_forecasts
from iclgauge.checking.series import add_series
from iclgauge.checking.text import add_texts
from iclgauge.checking.verdict import decide_verdict
from iclgauge.core.table import Predictions
from iclgauge.data.series.observations import read_observations
from iclgauge.data.series.panel import check_header
from iclgauge.data.tables import read_table
from iclgauge.data.text import Row
from iclgauge.errors import InputError
from iclgauge.problems.predictions.sources import is_log
from iclgauge.records.check import CheckResult, Visit
from iclgauge.reports.check import check_page
from iclgauge.run import folder
from iclgauge.run.layout import CHECKS, SEEN_TEXTS
from iclgauge.run.swap import locked
from iclgauge.run.writing import update_held
from iclgauge.settings.check import CheckSettings
from iclgauge.settings.data import LayoutSettings, ReadSettings

_SECONDS_FOR_ANOTHER_CHECK = 3600


def check(
    run: str | Path, file: Any, *, learner: Any = None, history: Any = None, **options: Any
) -> CheckResult:
    """Say whether a run's promise holds on newer data, and where the error has moved.

    A broken promise raises nothing: see the result's `verdict`. The run folder keeps what was
    counted, so the file may repeat earlier data.

    Args:
        run: The folder of a finished audit, or of `certify`.
        file: The series with newer values, saved predictions with their actual values, or newly
            labelled texts, as a file, data frame or array.
        learner: The user's own learner again, if the run audited one and must forecast.
        history: The series' past values, for MASE on saved predictions. By default each series
            keeps its last scale in the run.
        options: The command's other options, such as `model="seasonal"`.
    """
    settings, run = CheckSettings.checked(options), Path(run).expanduser()
    folder.load_result(run)  # No lock file is put in a folder that holds no run.
    with locked(run, _SECONDS_FOR_ANOTHER_CHECK):
        promise = Promise(run, folder.load_result(run), settings.model)
        home = f"{CHECKS}{promise.place}/"
        ledger, visits = _open_ledger(promise, home)
        before = sum(period.rows for period in ledger.counted.periods)
        name, sha256 = _add_file(ledger, file, learner, history, settings, visits)
        rows = sum(period.rows for period in ledger.counted.periods) - before
        time = datetime.now(UTC).strftime("%Y-%m-%d %H:%M")
        result = decide_verdict(
            ledger, visits, {"time": time, "file": name, "sha256": sha256, "rows": rows}
        )

        frames = {"rows": ledger.rows, "keys": pl.DataFrame({"key": ledger.keys})}
        frames |= {} if ledger.values is None else {"values": ledger.values}
        files = {f"{home}{key}.parquet": baseline.as_parquet(own) for key, own in frames.items()}
        files[f"{home}counted.json"] = folder.record_bytes(ledger.counted)
        files[f"{home}result.json"] = folder.record_bytes(result)
        update_held(run, files | {result.page: check_page(result)})
    return result


def _open_ledger(promise: Promise, home: str) -> tuple[Ledger, list[Visit]]:
    """Load what earlier checks have kept, or else start from the run."""
    run = promise.run

    def frame(name: str) -> pl.DataFrame | None:
        places = (f"{home}{name}.parquet", f"baseline/{name}.parquet")
        found = next((place for place in places if folder.has_file(run, place)), None)
        return None if found is None else baseline.read_frame(run, found)

    kept = frame("keys")
    keys = np.empty(0, np.uint64) if kept is None else kept["key"].to_numpy()
    if kept is None and promise.result.data.origin == "text":
        # Format 1 lists its holdout alone.
        name = SEEN_TEXTS if folder.has_file(run, SEEN_TEXTS) else folder.EPISODES
        keys = name_keys(pl.read_csv(folder.read_file(run, name), infer_schema=False)["unit"])
    if (rows := frame("rows")) is None:
        return Ledger(promise, Counted(), keys, frame("values")), []
    counted = folder.read_record(run, f"{home}counted.json", Counted)
    earlier = folder.read_record(run, f"{home}result.json", CheckResult)
    return Ledger(promise, counted, keys, frame("values"), rows), earlier.history


def _score_texts(
    ledger: Ledger, rows: list[Row], given: Any, settings: CheckSettings
) -> Predictions:
    from iclgauge.api.text_runs import changed_model, run_model
    from iclgauge.problems.text import TextExamples, replies_of

    if (limit := settings.max_calls) is not None and limit < len(rows):  # No reply would be kept.
        raise InputError(f"These texts take {len(rows):,} calls, and --max-calls is {limit:,}.")
    model, matcher = run_model(ledger.promise.run, ledger.promise.result, given, settings)
    examples = TextExamples.of(rows, matcher)
    marked = examples.rows(model.predict(examples.queries))
    if marked.error:  # Each row counts once, so a failed call must not be counted as an error.
        raise InputError(f"A call to {model.name} failed, so nothing was counted. {marked.error}")
    ledger.notes += filter(None, [changed_model(ledger.promise.result, replies_of(marked))])
    return marked


def _add_file(
    ledger: Ledger,
    source: Any,
    learner: Any,
    history: Any,
    settings: CheckSettings,
    visits: list[Visit],
) -> tuple[str, str]:
    """Score what is new in the file, and return its name and hash."""
    promise, run = ledger.promise, ledger.promise.result.data
    given = settings.model_dump(exclude_none=True)
    asked = {name: value for name, value in promise.asked.items() if value is not None} | given
    fields = LayoutSettings.model_fields if run.origin == "series" else ReadSettings.model_fields
    # The run's layout says which columns it took, so only the user's own choices override that.
    reading = LayoutSettings.checked(
        {name: asked[name] for name in ReadSettings.model_fields if name in asked}
        | {name: given[name] for name in fields if name in given}
    )
    logs = run.origin == "predictions" and is_log(source)
    if logs and not promise.about.origins:
        raise InputError(f"{promise.run} was made from a table, and not a log. Give such a table.")
    listed = isinstance(source, np.ndarray | list | tuple)
    table = None if logs or listed else read_table(source, reading)
    from_series = run.origin == "series" and not (table and holds_forecasts(table, promise))
    if history is not None and (from_series or run.origin == "text"):
        raise InputError("--history is for saved forecasts, which this is not. Leave it out.")
    if not from_series:
        if run.origin == "text":
            table = table or read_table(source, reading)
            add_texts(
                ledger, source, settings, lambda rows: _score_texts(ledger, rows, learner, settings)
            )
        else:
            own = {
                k: given[k] for k in (*ReadSettings.model_fields, "actual", "time") if k in given
            }
            unit = {"unit": settings.series} if settings.series else {}
            table = None if logs else table or read_table(source, reading)
            scored = add_saved(ledger, source, table, own | unit, history)
            table = table or scored
        return table.name, table.sha256

    from iclgauge.api.saved_models import RunModels

    by = [name for name in promise.asked["by"] if table and has_column(table, name)]
    layout = run.for_covariates(promise.result.models[promise.model].covariates).layout
    file = read_observations(table or source, reading, layout, by=by)
    check_header(file, layout, reading)
    if not run.dated and any(visit.sha256 == file.sha256 for visit in visits):
        ledger.notes.append(f"{file.origin} has been checked before.")
        return file.origin, file.sha256
    models = RunModels(
        promise.run,
        promise.result,
        learner,
        device=settings.device,
        typed=settings.model,
        trust_code=settings.trust_remote_code,
    )
    add_series(ledger, file, models[promise.model], renamed=settings.values is not None)
    return file.origin, file.sha256
