"""The parts of a table of predictions that a report draws: a map, some series, the worst rows."""

import numpy as np

from iclgauge.arrays import Floats, Ints
from iclgauge.core.losses import figures_by
from iclgauge.core.protocols import Metric
from iclgauge.core.table import Groups, Predictions, PredictionTable
from iclgauge.records.audit import Case, ErrorMap, Trace

_MAP_SERIES, _MAP_PERIODS = 20, 48
_TRACE_VALUES, _FEWEST_VALUES, _DOTS, _CASES = 64, 12, 300, 50


def error_map(table: PredictionTable, losses: Floats, metric: Metric) -> ErrorMap | None:
    """Tabulate the worst series by period. The rest share a row, and periods may share columns."""
    series, period = table.series, table.period
    if table.noun == "row" or period is None or min(len(series.names), len(period.names)) < 2:
        return None
    worst = np.argsort(-figures_by(table, losses, metric, series), kind="stable")
    pooled = len(worst) - _MAP_SERIES if len(worst) > _MAP_SERIES + 1 else 0
    names = series.names[worst[: len(worst) - pooled]].tolist()
    names += [f"The other {pooled:,}"] * bool(pooled)
    row = np.minimum(np.argsort(worst), len(names) - 1)[series.codes]
    size = -(-len(period.names) // _MAP_PERIODS)
    spans = [period.names[k : k + size] for k in range(0, len(period.names), size)]
    cells = np.arange(len(names) * len(spans))
    groups = Groups(cells.astype(str), row * len(spans) + period.codes // size).take(slice(None))
    errors = np.full(len(cells), np.nan)
    errors[groups.names.astype(int)] = figures_by(table, losses, metric, groups)
    return ErrorMap(
        series=names,
        pooled=pooled,
        periods=[" to ".join(dict.fromkeys([own[0], own[-1]])) for own in spans],
        errors=[listed(own) for own in errors.reshape(len(names), -1)],
    )


def traces(
    table: PredictionTable, predicted: Predictions, losses: Floats, metric: Metric
) -> dict[str, Trace]:
    """Return the backtests of the median and the worst series or, failing that, sampled rows."""
    if table.actual is None:
        return {}
    found = {}
    if table.period is not None and table.noun != "row":
        order = np.argsort(figures_by(table, losses, metric, table.series), kind="stable")
        picks = {"typical": order[(len(order) - 1) // 2], "worst": order[-1]}
        for rank, series in list(picks.items())[: len(order)]:
            if trace := _trace(table, predicted, losses, series):
                found[rank] = trace
    if "typical" in found:
        return found
    rows = np.flatnonzero(np.isfinite(table.actual) & np.isfinite(predicted.point))
    if not len(rows):
        return {}
    rows = rows[np.argsort(table.actual[rows], kind="stable")]
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, _DOTS).round().astype(int))]
    return {
        "typical": Trace(actual=listed(table.actual[rows]), point=listed(predicted.point[rows]))
    }


def _trace(
    table: PredictionTable, predicted: Predictions, losses: Floats, series: int
) -> Trace | None:
    """Join a series' latest non-overlapping forecasts end to end."""
    assert table.period is not None
    assert table.actual is not None
    rows, horizon = np.flatnonzero(table.series.codes == series), table.horizon
    if variable := table.groups.get("variable"):
        rows = rows[
            variable.codes[rows] == np.bincount(variable.codes[rows], losses[rows]).argmax()
        ]
    if table.separate is not None:
        rows = rows[table.separate[table.period.codes[rows]]]
    periods = np.unique(table.period.codes[rows])[-max(2, _TRACE_VALUES // horizon) :]
    rows = rows[np.isin(table.period.codes[rows], periods)]
    if len(periods) < 2 or len(rows) < _FEWEST_VALUES:
        return None
    places = np.searchsorted(periods, table.period.codes[rows]) * horizon + table.step[rows]

    def laid_out(values: Floats) -> list[float | None]:
        line = np.full(len(periods) * horizon, np.nan)
        line[places] = values[rows]
        return listed(line)

    level = predicted.interval_level
    edges = [predicted.quantile(0.5 + side * (level or 0) / 200) for side in (-1, 1) if level]
    return Trace(
        name=_name(table, rows[0]),
        cutoffs=table.period.names[periods].tolist(),
        actual=laid_out(table.actual),
        point=laid_out(predicted.point),
        level=level,
        interval=[laid_out(edge) for edge in edges if edge is not None],
    )


def worst_cases(
    table: PredictionTable, predicted: Predictions, losses: Floats, metric: Metric
) -> list[Case]:
    """List the rows with the largest losses, among those with a prediction and an actual value."""
    if table.actual is None:
        return []
    rows: Ints = np.flatnonzero(np.isfinite(table.actual + predicted.point) & (losses > 0))
    if len(rows) > _CASES:
        rows = rows[losses[rows] >= np.partition(losses[rows], -_CASES)[-_CASES]]
    return [
        Case(
            name=_name(table, row),
            cutoff=table.period and table.period.names[table.period.codes[row]],
            step=table.step[row] + 1,
            actual=table.actual[row],
            predicted=predicted.point[row],
            error=losses[row] ** (0.5 if metric.root else 1),
        )
        for row in rows[np.argsort(-losses[rows], kind="stable")[:_CASES]]
    ]


def _name(table: PredictionTable, row: int) -> str:
    parts = filter(None, [table.series, table.groups.get("variable")])
    return ", ".join(part.names[part.codes[row]] for part in parts)


def listed(values: Floats) -> list[float | None]:
    """Convert to a list for a record, with None for each value that is not finite."""
    return [value if np.isfinite(value) else None for value in values.tolist()]
