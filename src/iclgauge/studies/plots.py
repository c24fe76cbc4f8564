"""The charts of a user's grid."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from iclgauge.errors import InputError
from iclgauge.records.studies import BY_SHOTS, THEOREMS, Chart, ChartPanel, Curve
from iclgauge.studies.grids import Plot, SweepGrid
from iclgauge.studies.table import levels, trace

_RISKS = ("train", "source", "target", "rollout")
_METRICS: dict[str, tuple[str, ...]] = {
    "risk": (
        *_RISKS,
        *(f"{name}_last" for name in _RISKS),
        *("gap", "discrepancy", "context_gain", "effective_size", "named_samples"),
    ),
    "stability": ("beta_mean", "beta_max", "expected_gap"),
    "constants": ("gradient_norm", "smoothness", "input_lipschitz", "loss_max", "unconverged"),
}
_METRICS["bounds"] = (*(name for names in _METRICS.values() for name in names), "overfitting")
_BOUNDED = ["beta_max", "overfitting", "gap"]
_THEOREMS_SHOWN = {"bound": "sound bound", "plug_in": "plug-in"}
_DEFAULT = ("train", "target", "rollout", "beta_mean", "beta_max", *_METRICS["constants"][:3])
# Beside the best other baseline. Memorising says most where it does badly.
_ALWAYS_SHOWN = ("model", "zero", "uniform", "bayes", "memorising")
_WITHIN_A_CELL = ("position", "step")
_MOST_ROWS = 6


def check_plots(grid: SweepGrid) -> None:
    """Refuse a [[plot]] that cannot be drawn, before any training."""
    columns = list(dict.fromkeys(name for point in grid.points for name in point.labels))
    columns.remove("seed")
    asked_for = {"measure", "checkpoints", "by_shots"}
    cells = [point.cell.settings.model_dump(include=asked_for) for point in grid.points]
    measures = {cell["measure"] for cell in cells}
    metrics = list(dict.fromkeys(name for each in sorted(measures) for name in _METRICS[each]))
    metrics += [BY_SHOTS] * any(cell["by_shots"] for cell in cells)
    for plot in grid.plots:
        if BY_SHOTS in plot.y and plot.x != "position":
            raise InputError(
                f'[[plot]] y = "{BY_SHOTS}" needs x = "position", and by_shots = true.'
            )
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


def plots_of(grid: SweepGrid, table: pl.DataFrame) -> list[Plot]:
    """Return the grid's own plots, and one each for any bounds and shots that they leave out."""
    measured = levels(table, "metric", learner="model")
    usual = [name for name in _DEFAULT if name in measured]
    if "target" in usual and table.filter(pl.col("position") > 1, metric="rollout").is_empty():
        usual.remove("rollout")  # With one output, nothing is fed back.
    if "kind" in table.columns:
        usual = [name for name in usual if name in _RISKS]
    # Only the risks have positions.
    x = [*grid.axes, "position" if set(usual) <= set(_RISKS) else "seed"][0]
    plots = [each.model_copy(update={"y": each.y or usual}) for each in grid.plots or [Plot(x=x)]]
    shown = {name for plot in plots for name in plot.y}
    if "kind" in table.columns and shown.isdisjoint(_BOUNDED):
        along = [*grid.axes, "seed"][0]
        plots.append(Plot(x=along, y=[name for name in _BOUNDED if name in measured]))
    if BY_SHOTS in measured and BY_SHOTS not in shown:
        by = next((name for name in ("model", "case") if name in grid.axes), None)
        plots.append(Plot(x="position", y=[BY_SHOTS], by=by))
    return plots


def charts(grid: SweepGrid, table: pl.DataFrame) -> Iterator[Chart]:
    """Draw a column of panels for each metric, and a row for each setting of the other axes."""
    for number, plot in enumerate(plots_of(grid, table), 1):
        others = _other_axes(grid, plot.x)
        by = plot.by or next(iter(others), None)
        facets = [name for name in others if name != by]
        rows = [
            [_panel(table, plot, y, by, dict(zip(facets, values, strict=True))) for y in plot.y]
            for values in itertools.product(*(levels(table, name) for name in facets))
        ]
        rows = [kept for row in rows if (kept := [panel for panel in row if panel.curves])]
        for page, start in enumerate(range(0, len(rows), _MOST_ROWS), 1):
            name = f"plot-{number}" + f"-{page}" * (len(rows) > _MOST_ROWS)
            yield Chart(name=name, rows=rows[start : start + _MOST_ROWS])


def _other_axes(grid: SweepGrid, x: str) -> list[str]:
    along = x if x in (*grid.axes, *_WITHIN_A_CELL, "seed") else "case"
    return [name for name in grid.axes if name != along]


def _panel(
    table: pl.DataFrame, plot: Plot, metric: str, by: str | None, fixed: Mapping[str, Any]
) -> ChartPanel:
    groups = [{by: value} for value in levels(table, by)] if by else [{}]

    def curves(learner: str) -> list[Curve]:
        role = "model" if learner == "model" else "bound" if learner in THEOREMS else "baseline"
        name, kind = _THEOREMS_SHOWN.get(learner, learner), THEOREMS.get(learner, "estimate")
        drawn = []
        for group in groups:
            own = place_name(group) or "model"
            label, beside = (own, None) if role == "model" else (f"{name}, {own}", own)
            found = trace(table, metric, plot.x, learner=learner, **fixed, **group)
            drawn.append(found.curve(label, role=role, kind=kind, beside=beside))
        # A bound that one model lacks must not seem to hold for all.
        shared = role == "baseline" or all(curve.x for curve in drawn)
        drawn = [curve for curve in drawn if curve.x]
        if role != "model" and drawn and shared and all(c.y == drawn[0].y for c in drawn):
            return [drawn[0].model_copy(update={"label": name, "beside": None})]
        return drawn

    learners = [name for name in levels(table, "learner") if name != "printed"]
    found = {name: each for name in learners if (each := curves(name))}
    if metric.startswith(("train", "source")) and "discrepancy" in levels(table, "metric"):
        found.pop("bayes", None)  # it knows the target's law, so it is no floor on the source
    shown = [name for name in _ALWAYS_SHOWN if name in found]
    if bounds := [name for name in _THEOREMS_SHOWN if name in found]:
        shown = ["model", *bounds]
    elif fitted := [name for name in found if name not in shown]:
        shown.append(min(fitted, key=lambda name: np.mean([y.mean for y in found[name][0].y])))
    return ChartPanel(
        title=place_name(fixed),
        x_label="demonstrations" if metric == BY_SHOTS else plot.x,
        y_label="target" if metric == BY_SHOTS else metric,
        curves=[curve for name in shown for curve in found[name]],
        log_x=_spans_decades(table[plot.x]) if plot.log_x is None else plot.log_x,
        log_y=plot.log_y or bool(bounds),
    )


def place_name(values: Mapping[str, Any]) -> str:
    """Name a place in the grid. The name of a model or of a case speaks for itself.

    >>> place_name({"case": "wide", "task_option.dim": 2}), place_name({"case": 1})
    ('wide, dim = 2', 'case = 1')
    """
    return ", ".join(
        value
        if name in ("model", "case") and isinstance(value, str)
        else f"{name.rpartition('_option.')[2]} = {value}"
        for name, value in values.items()
    )


def _spans_decades(column: pl.Series) -> bool:
    if not column.dtype.is_numeric() or column.name in _WITHIN_A_CELL:
        return False
    values = column.drop_nulls().to_numpy()
    return bool(values.min() > 0 and values.max() >= 16 * values.min())
