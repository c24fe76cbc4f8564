"""Figure 4: under shift, the error against the distance of q from v, against N and the horizon."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from iclgauge.arrays import Floats
from iclgauge.records.studies import Chart, ChartPanel
from iclgauge.settings.studies import ReproduceSettings, Scale
from iclgauge.studies.cells import Files, Point
from iclgauge.studies.evidence import Claim, estimate, slope
from iclgauge.studies.experiments import base, scaling
from iclgauge.studies.experiments.base import LEARNED, PAPER, TASKS, Experiment
from iclgauge.studies.table import SeedCurves, trace
from iclgauge.theory.tasks import overlap_weight_printed

FIXED_W = 0.2
_WS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
_SAMPLES, _HORIZON = 400, 4
_LEARNED_SHARE = 0.05
_SHIFTED = [
    *base.TWO_SIGNS,
    f"target_weights={_LEARNED_SHARE},{1 - _LEARNED_SHARE}",
]


def paper_shift(scale: Scale, samples: int, horizon: int, w: float) -> dict[str, Any]:
    return base.algorithm_1(scale, samples) | {"horizon": horizon, "group_share": {"mean 1": w}}


def _points(settings: ReproduceSettings, _files: Files) -> Iterator[Point]:
    scale, seeds = settings.scale, base.seeds(settings)
    grid = [("w", _SAMPLES, _HORIZON, w) for w in _WS]
    grid += [(*place, FIXED_W) for place in scaling.grid()]
    for axis, samples, horizon, w in grid:
        labels = {"axis": axis, "samples": samples, "horizon": horizon, "w": w}
        options = paper_shift(scale, samples, horizon, w)
        yield from base.points("task:recurrence-shift", options, {"task": PAPER, **labels}, seeds)
        options = base.learning_recipe(scale, samples)
        options |= {"horizon": horizon, "task_option": _SHIFTED, "group_share": {"mean 0.8": w}}
        yield from base.points(
            "task:signed-recurrence", options, {"task": LEARNED, **labels}, seeds
        )


def _by_distance(table: pl.DataFrame, metric: str, task: str, learner: str = "model") -> SeedCurves:
    """Trace along |q - v| = |w - g| sqrt(1/N1 + 1/N2), for v's share g of the first component."""
    g = _LEARNED_SHARE
    if task == PAPER:
        g = overlap_weight_printed(
            train_means=[1, 0.2], target_mean=0.1, demo_mean=0.2, variance=0.1, dim=1, component=0
        ).value
    counts = trace(table, "named_samples", "w", task=task, axis="w").values
    first = np.nanmean(counts) if np.isfinite(counts).any() else _SAMPLES / 2
    found = trace(table, metric, "w", task=task, axis="w", learner=learner)
    unit = float(np.sqrt(1 / first + 1 / (_SAMPLES - first)))
    return replace(found, x=[abs(w - g) * unit for w in found.x])


def _by_size(table: pl.DataFrame, metric: str, task: str, horizon: int) -> SeedCurves:
    return trace(table, metric, "samples", task=task, axis="samples", horizon=horizon)


def _claims(table: pl.DataFrame) -> Iterator[Claim]:
    for task in TASKS:
        yield from _weight_claims(table, task)
        yield from _size_claims(table, task)
        yield from scaling.horizon_claims(table, task)
        yield from scaling.learning_claims(table, task)


def _weight_claims(table: pl.DataFrame, task: str) -> Iterator[Claim]:
    rollout, gap = (_by_distance(table, metric, task) for metric in ("rollout", "gap"))
    for name, found in [("rollout risk", rollout), ("the gap", gap)]:
        yield Claim(
            f"{task}: {name} rises with the distance of q from v (Corollary 4)",
            "Slope against the distance",
            estimate(lambda y: slope(rollout.x, y), found),
            above=0,
            remark="w = 0 and w = 1 each train on one component only. It is "
            f"{estimate(lambda y: slope(rollout.x[:-1], y[:-1]), found)} without w = 1, and "
            f"{estimate(lambda y: slope(rollout.x[1:-1], y[1:-1]), found)} without both.",
        )
    yield Claim(
        f"{task}: rollout risk rises at every step away from v",
        "Smallest rise between neighbouring values of w",
        estimate(lambda y: np.diff(y).min(), rollout),
        above=0,
    )


def _size_claims(table: pl.DataFrame, task: str) -> Iterator[Claim]:
    gaps, rollouts = (
        [_by_size(table, metric, task, horizon) for horizon in scaling.SHORT_HORIZONS]
        for metric in ("gap", "rollout")
    )

    def fall(*curves: Floats) -> float:
        return float(np.mean([abs(y[0]) - abs(y[-1]) for y in curves]))

    def left(*curves: Floats) -> float:
        last = np.abs([y[-1] for y in curves])
        return float(np.mean(last[: len(gaps)] / last[len(gaps) :]))

    for name, found in [("rollout risk", rollouts), ("the size of the gap", gaps)]:
        yield Claim(
            f"{task}: {name} falls as N grows",
            "At N = 50 minus at N = 1600, averaged over horizons 1 and 2",
            estimate(fall, *found),
            above=0,
        )
    yield Claim(
        f"{task}: the gap all but vanishes by N = 1600",
        "Its size there, as a share of rollout risk",
        estimate(left, *gaps, *rollouts),
        below=0.1,
    )


def _chart(table: pl.DataFrame) -> Chart:
    rows = []
    for task in TASKS:
        for metric, label in [("gap", "gap"), ("rollout", "rollout risk")]:
            weighted = [_by_distance(table, metric, task).curve("model")]
            sized = [
                _by_size(table, metric, task, h).curve(f"horizon {h}")
                for h in scaling.SHORT_HORIZONS
            ]
            by_horizon = scaling.rollout_gap_panel(table, task)
            if metric == "rollout":
                weighted += [
                    _by_distance(table, metric, task, name).curve(name, role="baseline")
                    for name in ("zero", "bayes")
                ]
                # Each horizon has floors of its own, so the panel shows one.
                last = scaling.SHORT_HORIZONS[-1]
                at = {"task": task, "axis": "samples", "horizon": last}
                sized = [sized[-1], *base.floors(table, metric, "samples", **at)]
                by_horizon = scaling.rollout_panel(table, task)
            rows.append(
                [
                    ChartPanel(title=task, x_label="|q - v|", y_label=label, curves=weighted),
                    ChartPanel(
                        title=task, x_label="samples N", y_label=label, curves=sized, log_x=True
                    ),
                    by_horizon,
                ]
            )
    return Chart(name="fig4", rows=rows)


def _departures(scale: Scale) -> list[str]:
    return [
        *base.recipe_departures(scale),
        *scaling.DEPARTURES,
        scaling.UNCROSSED,
        "The paper leaves the components' shares open: each sample is from either with chance 1/2.",
        f"It leaves the fixed values open too: w = {FIXED_W} where N or the horizon varies, and "
        f"N = {_SAMPLES} with horizon {_HORIZON} where w does.",
        "The overlaps that define v are taken in one dimension, as printed. On the learned task, "
        f"v is exact: the target has {_LEARNED_SHARE:.0%} of the first component.",
        "Each gradient is scaled by N q_i, so that uniform weights give plain SGD. The learned "
        "task draws its batches by weight instead.",
    ]


EXPERIMENT = Experiment(_points, _claims, _chart, _departures)
