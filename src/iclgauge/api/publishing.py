"""What `audit` and `certify` both write: the record, the report, and losses by step and period."""

from collections.abc import Mapping

import polars as pl

from iclgauge.checking.baseline import as_parquet, baseline_files, times_from_names
from iclgauge.core.audit import Audit
from iclgauge.core.leaderboard import counted_losses
from iclgauge.core.table import Groups
from iclgauge.problems.predictions import SavedPredictions
from iclgauge.run import folder
from iclgauge.run.layout import PREDICTIONS, REPLIES, TABLES
from iclgauge.run.periods import PERIODS, periods_csv
from iclgauge.run.tables import steps_csv

_LIBRARIES = ("chronos-forecasting", "statsforecast", "transformers")


def attach_tables(
    audit: Audit, files: Mapping[str, bytes], saved: SavedPredictions | None = None
) -> dict[str, bytes]:
    """Give the audit's result its tables, and return `files` with any that had to be made."""
    files = dict(files)
    if not files.keys() & {folder.BACKTEST, REPLIES}:
        files[PREDICTIONS] = as_parquet(_predictions(audit, saved))
    audit.result = audit.result.with_tables({k: v for k, v in files.items() if k in TABLES})
    return files


def _predictions(audit: Audit, saved: SavedPredictions | None) -> pl.DataFrame:
    """The table, with Nixtla's names. Where it has no `y`, the models' columns hold losses."""
    table = audit.table

    def cells(groups: Groups, *, times: bool = False) -> pl.Series:
        return pl.Series(times_from_names(groups.names) if times else groups.names).gather(
            groups.codes
        )

    clocks = {"ds": saved.times, "cutoff": saved.cutoffs} if saved else {}
    frame = pl.DataFrame({"unique_id": cells(table.series)}).with_columns(
        **{name: cells(own, times=True) for name, own in clocks.items() if own},
        step=table.step + 1,
        **({} if table.actual is None else {"y": table.actual}),
    )
    points = {name: pl.Series(own.point) for name, own in audit.predictions.items()}
    for name, own in [*points.items(), *((k, cells(v)) for k, v in table.groups.items())]:
        frame = frame.hstack([own.alias(f"{name} (2)" if name in frame.columns else name)])
    return frame.fill_nan(None)


def table_files(audit: Audit, saved: SavedPredictions | None = None) -> dict[str, bytes]:
    """Return the files that follow from the predictions, whatever the sections find."""
    losses = {
        name: counted_losses(audit.table, own, audit.metric, audit.cap)
        for name, own in audit.predictions.items()
    }
    return {PERIODS: periods_csv(audit.table, losses), **baseline_files(audit, losses, saved)}


def publish(
    writer: folder.Writer, audit: Audit, files: Mapping[str, bytes], *, page: bool = True
) -> None:
    result = audit.result
    files = {folder.RESULT: folder.record_bytes(result), folder.STEPS: steps_csv(result), **files}
    if page:
        from iclgauge.reports.page import report_files  # Loads matplotlib.

        files |= report_files(result)
    resolved = {
        "metric": audit.metric.name,
        "period": result.data.period,
        "limits": {"tolerance": result.horizon.tolerance, "cap": result.certificate.cap},
        "recipe": result.model and result.model.recipe,
        "weighting": result.reweighting and result.reweighting.chosen,
    }
    libraries = _LIBRARIES if audit.runners else ()
    writer.publish(files, resolved, libraries)
