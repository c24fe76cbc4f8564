"""From a saved table to the core's. The order of the file's rows changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from iclgauge.arrays import Flags, Ints
from iclgauge.core.leaderboard import Entry
from iclgauge.core.protocols import Metric
from iclgauge.core.table import Groups, Predictions, PredictionTable
from iclgauge.data.series.grid import seasons
from iclgauge.data.tables import Table
from iclgauge.problems.predictions.columns import Columns
from iclgauge.problems.predictions.history import past_in_history, past_in_table, read_history
from iclgauge.problems.predictions.judging import Judging, find_labelled, read_judges
from iclgauge.problems.predictions.pairing import pair
from iclgauge.problems.predictions.rivals import column_of
from iclgauge.problems.predictions.rows import as_groups, choose_rows, find_periods
from iclgauge.problems.predictions.sources import read_sources
from iclgauge.problems.predictions.steps import read_clock, read_steps
from iclgauge.problems.predictions.units import categories, find_assumption, read_units
from iclgauge.problems.predictions.values import read_values
from iclgauge.records.data import DataSummary
from iclgauge.settings.certify import CertifySettings

_ROWS_PER_LABEL = 5


@dataclass(frozen=True, kw_only=True, eq=False)
class SavedPredictions:
    """All that scoring needs. Every array has the rows of `table`."""

    table: PredictionTable
    entries: dict[str, Entry]
    naive: dict[str, Predictions]
    metric: Metric
    reported: list[Metric]
    summary: DataSummary
    file: Table
    source: Ints
    """Each row's index in the file. An `absent` row has that of another in the same forecast."""
    absent: Flags
    columns: Columns
    """Which column of the file holds what. `columns.models` has each model's."""
    times: Groups | None
    """Each row's time, as an ISO date or a number, earliest first."""
    cutoffs: Groups | None
    """Each row's own cutoff likewise, before the cutoffs were pooled into periods."""
    doubts: list[str]
    """Questions about the table, in sentences. No requirement is met while there is one."""
    origins: dict[str, dict[str, str]]
    """What marks each model's rows, if they came from logs, several files or values of --by."""
    judges: dict[str, str]
    """The header that each model's judge had in its own file."""
    judging: Judging


def read_predictions(
    source: object, settings: CertifySettings, history: object = None, rivals: Sequence[str] = ()
) -> SavedPredictions:
    """Read tables or logs of predictions, losses or scores, and the series' past values.

    `rivals` are columns of --by that are known to tell models apart.
    """
    sources = read_sources(source, settings)
    paired = pair(sources, settings, rivals)
    file, columns = paired.file, paired.columns
    if paired.averaged and columns.holds == "scores" and not settings.metric:
        settings = settings.model_copy(update={"metric": "shortfall"})
    values = read_values(file, columns, settings, scaled=history is not None)
    values = find_labelled(file, columns, values)
    units, noun = read_units(file, columns, values)
    judging = read_judges(file, columns, values, units)
    forecasts = values.actual is not None and noun != "row"
    earlier = read_history(history, settings, columns, units.names, forecasts)
    times, cutoffs, earlier = read_clock(file, columns, earlier)
    steps = read_steps(file, columns, units.codes, times, cutoffs, settings.horizon)
    if earlier is None or values.actual is None:
        past = past_in_table(steps, units.codes, values.actual)
    else:
        past = past_in_history(earlier, settings.period, columns, steps, units, values.actual)
    rows, left_out = choose_rows(file, steps, units.codes, values, settings.horizon)

    series = (past.series or units).take(rows.source)
    row_times = None if rows.times is None else as_groups(rows.times)
    row_cutoffs = None if cutoffs is None else as_groups(cutoffs[rows.source])
    period, separate = find_periods(steps, rows, series, row_times, row_cutoffs, noun)
    groups = {name: categories(file, name).take(rows.source) for name in columns.by}
    if columns.actual and values.actual is None and columns.actual not in groups:
        labels = categories(file, columns.actual).take(rows.source)
        if len(labels.names) * _ROWS_PER_LABEL <= len(rows.source):  # Or they are free answers.
            groups = {"label": labels} | groups
    if past.variable:
        groups = {"variable": past.variable.take(rows.source)} | groups
    if rows.times is not None and steps.calendar and (found := seasons(rows.times, steps.calendar)):
        groups = {"season": found} | groups
    assumption, remarks = find_assumption(file, columns, noun, settings)
    assumption = "; ".join(filter(None, [assumption, judging.assumption])) or None
    unlabelled = int((~values.observed).sum()) if columns.judges else 0
    if unlabelled:
        left_out = [f"Only the judge's estimate uses the {unlabelled:,} rows with no true label."]
    table = PredictionTable(
        series=series,
        noun=noun,
        step=rows.ahead - 1,
        actual=None if values.actual is None else rows.take(values.actual),
        period=period,
        separate=separate,
        scale=None if past.scale is None else past.scale[rows.source],
        groups=groups,
        assumption=assumption,
    )
    entries = {}
    for name, own in values.predicted.items():
        quantiles = None if own.quantiles is None else rows.take(own.quantiles)
        entries[name] = Entry(replace(own, point=rows.take(own.point), quantiles=quantiles))

    notes = [*columns.notes(file), *paired.notes, *file.notes, *values.notes]
    notes += [*judging.doubts, *steps.notes, *past.notes]
    of = {name: judge for each in sources for name, judge in each.columns.judges.items()}
    hashes = {each.file.name: each.file.sha256 for each in sources}
    summary = DataSummary(
        origin="predictions",
        source=file.name,
        rows_read=file.height,
        rows_dropped=file.height - unlabelled - int((~rows.absent).sum()),
        target_units=len(series.names),
        unit=noun,
        horizon=table.horizon,
        cutoffs=None if row_cutoffs is None else _most_within(series, row_cutoffs),
        period=past.period,
        dated=period is not None,
        step=steps.calendar.duration if steps.calendar and not columns.step else None,
        metric=values.metric.name,
        loss=values.metric.description,
        assumption=assumption,
        hashes=hashes
        | {name + " (history)" * (name in hashes): own for name, own in past.hashes.items()},
        notes=notes + left_out + remarks,
    )
    return SavedPredictions(
        table=table,
        entries=entries,
        naive={name: Predictions(rows.take(own)) for name, own in past.naive.items()},
        metric=values.metric,
        reported=values.reported,
        summary=summary,
        file=file,
        source=rows.source,
        absent=rows.absent,
        columns=columns,
        times=row_times,
        cutoffs=row_cutoffs,
        doubts=values.doubts + judging.doubts,
        origins=paired.origins,
        judges={name: of[column_of(own)] for name, own in paired.origins.items() if of}
        or columns.judges,
        judging=judging,
    )


def _most_within(outer: Groups, inner: Groups) -> int:
    """Count the most values of `inner` that one group of `outer` has."""
    pairs = np.unique(outer.codes * len(inner.names) + inner.codes)
    return int(np.bincount(pairs // len(inner.names)).max())
