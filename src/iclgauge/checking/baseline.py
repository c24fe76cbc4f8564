"""The run's baseline/ folder: what `check` needs to read and compare newer data alike."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import polars as pl

from iclgauge.arrays import Floats, Names
from iclgauge.checking.repeats import Keys, Seen, distinct, name_keys, row_keys
from iclgauge.core.audit import Audit
from iclgauge.core.table import Groups, PredictionTable
from iclgauge.data.series.calendar import Moments
from iclgauge.data.series.covariates import Records, as_columns
from iclgauge.metrics.point import mean_size
from iclgauge.problems.predictions.reading import SavedPredictions
from iclgauge.records.base import Record
from iclgauge.run import folder

if TYPE_CHECKING:
    from iclgauge.data.series.grid import Grid
    from iclgauge.problems.forecasting.problem import ForecastingProblem
    from iclgauge.problems.forecasting.queries import SeriesQueries
    from iclgauge.problems.text import TextProblem

COVARIATE = "covariate "
"""The prefix of a covariate's column among the saved values."""
ABOUT = "baseline/about.json"
SLICES, SERIES, VALUES, KEYS = (
    f"baseline/{name}.parquet" for name in ("slices", "series", "values", "keys")
)
# A data frame's index starts again in every file.
_ROW_NUMBERS = re.compile(r"(?i)index|level_0|unnamed: 0|__index_level_[0-9]+__|1")


class RunProfile(Record):
    worst: dict[str, float] = {}
    """Each model's largest loss."""
    levels: dict[str, tuple[float, ...]] = {}
    """Each model's quantiles."""
    size: float | None = None
    """What WAPE and WQL were divided by."""
    panel: bool = False
    """True if the same series come back in every period."""
    calendar: bool = False
    """True if times are dates, and not step numbers."""
    end: float | None = None
    """The latest time that was scored."""
    columns: dict[str, str | None] = {}
    """For `certify`, the column that had each role, and what the models' columns hold."""
    origins: dict[str, dict[str, str]] = {}
    """What marks each model's rows, if they came from logs, several files or values of --by."""
    judges: dict[str, str] = {}
    """Each model's column of --judge, where it has true labels too."""
    identity: list[str] = []
    """The columns that identify a row, if no column names a unit."""
    has_ids: bool = True
    """False if `identity` includes the outcome, because no other columns identify a row."""
    files: list[Seen] = []


def baseline_files(
    audit: Audit, losses: Mapping[str, Floats], saved: SavedPredictions | None
) -> dict[str, bytes]:
    """Build the folder's files. A task gets none, since it has no newer data."""
    table, frames = audit.table, dict[str, pl.DataFrame | pl.LazyFrame]()
    if audit.result.data.origin == "task":
        return {}
    about: dict[str, object] = {
        "worst": {name: own.max() for name, own in losses.items()},
        "levels": {name: own.levels for name, own in audit.predictions.items()},
        "size": None if table.actual is None else mean_size(table),
    }
    times: Moments | None
    if audit.result.data.origin == "text":
        splits, times = cast("TextProblem", audit.problem).data.splits, None
        parts = splits.train, splits.adapt, splits.validation, splits.source_holdout, splits.holdout
        units = [unit for part in parts for unit in part.unit]
        shown = cast("TextProblem", audit.problem).data.demonstrations
        units += [row.digest for row in shown.shared] if shown else []
        frames[KEYS] = pl.DataFrame({"key": name_keys(units)})
    elif saved is None:
        problem = cast("ForecastingProblem", audit.problem)
        ends = cast("SeriesQueries", problem.holdout.queries).end
        times = problem.grid.times[ends[problem.holdout.query] + table.step]
    else:
        clock, columns = saved.times or saved.cutoffs, saved.columns
        times = None if clock is None else times_from_names(clock.names)[clock.codes]
        roles = {role: getattr(columns, role) for role in ("step", "time", "cutoff", "actual")}
        about["columns"] = roles | {"unit": ",".join(columns.unit) or None, "holds": columns.holds}
        about |= {"origins": saved.origins, "judges": saved.judges}
        identity, about["has_ids"] = _identifying_columns(saved)
        keys = saved_keys(saved, identity)[0]
        about |= {"identity": identity, "files": [Seen.of(keys)]}
        frames[KEYS] = pl.DataFrame({"key": keys})
    if times is not None and table.period is not None:
        ticks, panel = as_ticks(times), saved is None or _is_panel(table, table.period)
        about |= {"panel": panel, "calendar": times.dtype.kind == "M", "end": ticks.max()}
        if panel:
            frames[SERIES] = latest = _latest_series(table, table.period, ticks)
        if saved is None:
            frames[VALUES] = _values(problem.grid, latest)
    frames[SLICES] = pl.concat(
        pl.DataFrame({"name": own.names, "old": own.means(losses[model])}).with_columns(
            model=pl.lit(model), column=pl.lit(column)
        )
        for column, own in slices(table, by_series=SERIES in frames).items()
        for model in losses
    )
    files = {name: as_parquet(frame) for name, frame in frames.items()}
    return files | {ABOUT: folder.record_bytes(RunProfile.model_validate(about))}


def slices(table: PredictionTable, *, by_series: bool) -> dict[str, Groups]:
    """Return the groupings by which old and new errors are compared."""
    series = {"series": table.series} if by_series else {}
    return {**table.groups, **series, "step": Groups.of(table.step + 1)}


def saved_keys(saved: SavedPredictions, identity: list[str]) -> tuple[Keys, Groups]:
    """Hash each unit, or each row in the file's order, and group the table's rows by hash."""
    if not identity:
        return name_keys(saved.table.series.names.tolist()), saved.table.series
    rows, codes = np.unique(saved.source, return_inverse=True)
    return row_keys(saved.file, identity)[rows], Groups(rows.astype(str), codes)


def times_from_names(names: Names) -> Moments:
    """Parse times that `written` formatted."""
    try:
        return names.astype(float)
    except ValueError:
        return names.astype("datetime64[us]")


def as_ticks(times: Moments) -> Floats:
    """Convert times to floats: step numbers as they are, and dates in microseconds."""
    return (times.view(np.int64) if times.dtype.kind == "M" else times).astype(float)


def as_moments(ticks: Floats, calendar: bool) -> Moments:
    return ticks.astype(np.int64).astype("datetime64[us]") if calendar else ticks


def as_parquet(frame: pl.DataFrame | pl.LazyFrame) -> bytes:
    frame.lazy().sink_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def covariate_columns(records: Records | None) -> dict[str, pl.Series]:
    columns = {} if records is None else as_columns(records)
    return {COVARIATE + name: pl.Series(own) for name, own in columns.items()}


def read_frame(run: Path, name: str) -> pl.DataFrame:
    return pl.read_parquet(folder.read_file(run, name))


def _identifying_columns(saved: SavedPredictions) -> tuple[list[str], bool]:
    """Choose columns that identify a row. Avoid outcomes, so that dropping repeats is fair."""
    file, columns = saved.file, saved.columns
    if saved.table.noun != "row":
        return [], True
    others = [name for name in columns.unused(file) if not _ROW_NUMBERS.fullmatch(name)]
    others = [name for name in (*others, columns.time) if name and file.is_flat(name)]
    if others and distinct(row_keys(file, others), 0.1):
        return others, True
    return [*others, *filter(None, [columns.actual]), *columns.scored], False


def _is_panel(table: PredictionTable, period: Groups) -> bool:
    latest = period.codes == len(period.names) - 1
    again = np.isin(np.unique(table.series.codes[latest]), table.series.codes[~latest])
    return table.noun == "series" and (latest.all() or again.mean() > 0.5)


def _latest_series(table: PredictionTable, period: Groups, ticks: Floats) -> pl.DataFrame:
    """List the last period's series, with their end, rows per period and MASE scale."""
    variable = table.groups.get("variable")
    rows = pl.DataFrame({"code": table.series.codes, "period": period.codes, "end": ticks})
    rows = rows.with_columns(
        variable=pl.lit("") if variable is None else pl.Series(variable.names[variable.codes]),
        scale=pl.lit(np.nan) if table.scale is None else pl.Series(table.scale),
    )
    own = rows.group_by("code", "variable").agg(
        pl.col("end", "period").max(),
        pl.col("scale").get(pl.col("end").arg_max()),
        rows=pl.len() / pl.col("period").n_unique(),
    )
    own = own.filter(pl.col("period") == len(period.names) - 1).sort("code", "variable")
    return own.with_columns(series=table.series.names[own["code"]]).drop("code", "period")


def _values(grid: "Grid", series: pl.DataFrame) -> pl.LazyFrame:
    """Keep the series up to their last scored value, so that later files need not repeat it."""
    names, last = pl.Series(grid.names), series.group_by("series").agg(pl.col("end").max())
    ends = names.replace_strict(last["series"], last["end"], default=-np.inf).to_numpy()
    ticks, lengths = as_ticks(grid.times), np.diff(grid.bounds)
    kept = grid.observed & (ticks <= ends.repeat(lengths))
    codes = np.arange(len(names), dtype=np.uint32).repeat(lengths)
    columns = {"series": codes, "time": ticks, "values": grid.values, "kept": kept}
    # The frame is lazy, so that the names are spelt out a part at a time as it is written.
    frame = pl.LazyFrame(columns | covariate_columns(grid.covariates)).filter("kept").drop("kept")
    return frame.with_columns(pl.col("series").replace_strict(range(len(names)), names))
