"""The charts of a user's grid."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from iclgauge.errors import InputError
from iclgauge.records.studies import Chart, Curve, Panel
from iclgauge.studies.grids import Grid, Plot
from iclgauge.studies.table import levels, trace

_RISKS = ("train", "source", "target", "rollout")
_METRICS = {
    "risk": (
        *_RISKS,
        *(f"{name}_last" for name in _RISKS),
        *("gap", "discrepancy", "context_gain", "effective_size", "named_samples"),
    ),
    "stability": ("beta_mean", "beta_max", "expected_gap"),
    "constants": ("gradient_norm", "smoothness", "input_lipschitz", "loss_max", "unconverged"),
}
_DEFAULT = ("train", "target", "rollout", "beta_mean", "beta_max", *_METRICS["constants"][:3])
# Beside the best other baseline. Memorising says most where it does badly.
_ALWAYS_SHOWN = ("model", "zero", "bayes", "memorising")
_WITHIN_A_CELL = ("position", "step")
_MOST_ROWS = 6


def check_plots(grid: Grid) -> None:
    """Before any training."""
    columns = list(dict.fromkeys(name for point in grid.points for name in point.labels))
    columns.remove("seed")
    cells = [
        point.cell.settings.model_dump(include={"measure", "checkpoints"}) for point in grid.points
    ]
    measures = {cell["measure"] for cell in cells}
    metrics = [name for measure in sorted(measures) for name in _METRICS[measure]]
    for plot in grid.plots:
        asked = [("x", plot.x, [*columns, *_WITHIN_A_CELL]), *(("y", y, metrics) for y in plot.y)]
        if plot.by is not None:
            asked.append(("by", plot.by, _other_axes(grid, plot.x)))
        for key, name, known in asked:
            if name not in known:
                raise InputError(
                    f"[[plot]] {key} cannot be {name!r}. "
                    + (f"Choose from {', '.join(known)}." if known else "Leave it out.")
                )
        if plot.x == "step" and not any(cell["checkpoints"] for cell in cells):
            raise InputError('[[plot]] x = "step" needs checkpoints, such as checkpoints = 10.')
        if plot.x in columns and plot.x not in grid.axes:
            of_case = {point.labels["case"]: point.labels.get(plot.x) for point in grid.points}
            if None in of_case.values() or len(set(map(str, of_case.values()))) < len(of_case):
                raise InputError(
                    f"[[plot]] x cannot be {plot.x!r} unless every [[case]] has a value of its "
                    'own for it. Use x = "case".'
                )


def charts(grid: Grid, table: pl.DataFrame) -> Iterator[Chart]:
    """A column of panels for each metric, and a row for each setting of the remaining axes."""
    measured = levels(table, "metric")
    for number, plot in enumerate(grid.plots or [Plot(x=[*grid.axes, "position"][0])], 1):
        others = _other_axes(grid, plot.x)
        by = plot.by or next(iter(others), None)
        facets = [name for name in others if name != by]
        metrics = plot.y or [name for name in _DEFAULT if name in measured]
        rows = [
            [_panel(table, plot, y, by, dict(zip(facets, values, strict=True))) for y in metrics]
            for values in itertools.product(*(levels(table, name) for name in facets))
        ]
        rows = [kept for row in rows if (kept := [panel for panel in row if panel.curves])]
        for page, start in enumerate(range(0, len(rows), _MOST_ROWS), 1):
            name = f"plot-{number}" + f"-{page}" * (len(rows) > _MOST_ROWS)
            yield Chart(name=name, rows=rows[start : start + _MOST_ROWS])


def _other_axes(grid: Grid, x: str) -> list[str]:
    along = x if x in grid.axes or x in _WITHIN_A_CELL else "case"
    return [name for name in grid.axes if name != along]


def _panel(
    table: pl.DataFrame, plot: Plot, metric: str, by: str | None, fixed: Mapping[str, Any]
) -> Panel:
    groups = [{by: value} for value in levels(table, by)] if by else [{}]

    def curves(learner: str) -> list[Curve]:
        role = "model" if learner == "model" else "baseline"
        drawn = [
            trace(table, metric, plot.x, learner=learner, **fixed, **group).curve(
                _named(group) or learner if role == "model" else f"{learner}, {_named(group)}",
                role=role,
            )
            for group in groups
        ]
        drawn = [curve for curve in drawn if curve.x]
        if role == "baseline" and drawn and all(curve.y == drawn[0].y for curve in drawn):
            return [drawn[0].model_copy(update={"label": learner})]
        return drawn

    found = {name: each for name in levels(table, "learner") if (each := curves(name))}
    if metric.startswith(("train", "source")) and "discrepancy" in levels(table, "metric"):
        found.pop("bayes", None)  # it knows the target's law, so it is no floor on the source
    shown = [name for name in _ALWAYS_SHOWN if name in found]
    if fitted := [name for name in found if name not in shown]:
        shown.append(min(fitted, key=lambda name: np.mean([y.mean for y in found[name][0].y])))
    return Panel(
        title=_named(fixed),
        x_label=plot.x,
        y_label=metric,
        curves=[curve for name in shown for curve in found[name]],
        log_x=_spans_decades(table[plot.x]) if plot.log_x is None else plot.log_x,
        log_y=plot.log_y,
    )


def _named(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name.rpartition('task_option.')[2]} = {v}" for name, v in values.items())


def _spans_decades(column: pl.Series) -> bool:
    if not column.dtype.is_numeric() or column.name in _WITHIN_A_CELL:
        return False
    values = column.drop_nulls().to_numpy()
    return bool(values.min() > 0 and values.max() >= 16 * values.min())
