"""Definition 6's general case: dependent, drifting samples under three weightings."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from iclgauge.records.studies import Chart, ChartPanel
from iclgauge.settings.studies import ReproduceSettings, Scale
from iclgauge.studies.cells import Files, Point
from iclgauge.studies.evidence import Claim, estimate, slope
from iclgauge.studies.experiments import base
from iclgauge.studies.experiments.base import Experiment
from iclgauge.studies.table import SeedCurves, trace

_SAMPLES = 400
_DRIFTS = (0.0, 0.5, 1.0, 1.5)
_WEIGHTS = {"uniform": "Uniform", "recency": "Recency", "eq5": "Eq. 5"}


def _points(settings: ReproduceSettings, _files: Files) -> Iterator[Point]:
    recipe = base.learning_recipe(settings.scale, _SAMPLES)
    for drift in _DRIFTS:
        for weights in _WEIGHTS:
            for seed in base.seeds(settings):
                task = [f"drift={drift}", f"wander={drift / 4}", f"path={seed}"]
                options = recipe | {"weights": weights, "task_option": task}
                labels = {"drift": drift, "weights": weights}
                yield from base.points("task:drift", options, labels, [seed])


def _along(table: pl.DataFrame, metric: str, weights: str) -> SeedCurves:
    return trace(table, metric, "drift", weights=weights)


def _size(table: pl.DataFrame, weights: str) -> SeedCurves:
    """Take the discrepancy's absolute value, since each seed's path may give another sign."""
    signed = _along(table, "discrepancy", weights)
    return signed.with_values(np.abs(signed.values))


def _claims(table: pl.DataFrame) -> Iterator[Claim]:
    uniform, risk = _size(table, "uniform"), _along(table, "target", "uniform")
    yield Claim(
        "Without drift the discrepancy is about 0 (Theorem 2)",
        "As a share of target risk",
        estimate(lambda d, y: d[0] / y[0], _along(table, "discrepancy", "uniform"), risk),
        above=-0.1,
        below=0.1,
    )
    yield Claim(
        "Under uniform weights its size grows with the drift",
        "Slope against the drift",
        estimate(lambda y: slope(_DRIFTS, y), uniform),
        above=0,
    )
    for weights in ("recency", "eq5"):
        savings = {
            "the size of the discrepancy": uniform - _size(table, weights),
            "target risk": risk - _along(table, "target", weights),
        }
        for name, saved in savings.items():
            yield Claim(
                f"{_WEIGHTS[weights]} weights lower {name}",
                "Uniform minus weighted, averaged over the drifts above 0",
                estimate(lambda y: y[1:].mean(), saved),
                above=0,
            )


def _chart(table: pl.DataFrame) -> Chart:
    row = []
    labels = {"discrepancy": "discrepancy", "target": "target risk", "rollout": "rollout risk"}
    for metric, label in labels.items():
        curves = [_along(table, metric, weights).curve(name) for weights, name in _WEIGHTS.items()]
        if metric != "discrepancy":
            curves += base.floors(table, metric, "drift", weights="uniform")
        row.append(ChartPanel(title="", x_label="drift", y_label=label, curves=curves))
    return Chart(name="drift", rows=[row])


def _departures(_scale: Scale) -> list[str]:
    return [
        f"The paper has no such experiment. This is task:drift with N = {_SAMPLES}, "
        "a small GPT-2 and AdamW, and a new path for each seed.",
        "The discrepancy holds the trained model fixed, and conditions on the hidden path rather "
        "than on the earlier samples: it is target risk minus weighted risk on fresh draws from "
        "each sample's own law.",
        "Eq. 5 needs the unknown v, so 1,000 target episodes stand in for it. Recency weights keep "
        "an effective half of the samples. Neither is tuned.",
    ]


EXPERIMENT = Experiment(_points, _claims, _chart, _departures)
