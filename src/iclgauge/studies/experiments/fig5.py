"""Figure 5: under shift, the gap over the steps of training, by horizon."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from iclgauge.records.studies import Chart, ChartPanel
from iclgauge.settings.studies import ReproduceSettings, Scale
from iclgauge.studies.cells import Files, Point
from iclgauge.studies.evidence import Claim, estimate, slope
from iclgauge.studies.experiments import base
from iclgauge.studies.experiments.base import Experiment
from iclgauge.studies.experiments.fig4 import FIXED_W, paper_shift
from iclgauge.studies.table import SeedCurves, trace

_SAMPLES = 100
_HORIZONS = (1, 3, 5, 7, 9)
_SHOWN = 5
_CHECKPOINTS = 5


def _points(settings: ReproduceSettings, _files: Files) -> Iterator[Point]:
    for horizon in _HORIZONS:
        options = paper_shift(settings.scale, _SAMPLES, horizon, FIXED_W)
        options["checkpoints"] = _CHECKPOINTS
        yield from base.points(
            "task:recurrence-shift", options, {"horizon": horizon}, base.seeds(settings)
        )


def _since_start(table: pl.DataFrame, metric: str, horizon: int) -> SeedCurves:
    found = trace(table, metric, "step", horizon=horizon)
    return found.with_values(found.values - found.values[:, :1])


def _claims(table: pl.DataFrame) -> Iterator[Claim]:
    gaps = [_since_start(table, "gap", horizon) for horizon in _HORIZONS]
    yield Claim(
        "The gap grows over the steps of training",
        "Gap at step 200 minus gap at step 0, averaged over horizons",
        estimate(lambda *each: np.mean([gap[-1] for gap in each]), *gaps),
        above=0,
        remark=f"The gap itself ends at {estimate(np.mean, trace(table, 'gap', 'horizon'))}.",
    )
    yield Claim(
        "It grows more at longer horizons",
        "Slope of that growth against the horizon",
        estimate(lambda *each: slope(_HORIZONS, np.array([gap[-1] for gap in each])), *gaps),
        above=0,
    )
    yield Claim(
        "At the longest horizon the model overfits: target risk rises late in training",
        "Target risk at step 200 minus that at step 40",
        estimate(lambda y: y[-1] - y[-_CHECKPOINTS], _since_start(table, "target", _HORIZONS[-1])),
        above=0,
    )


def _chart(table: pl.DataFrame) -> Chart:
    gaps = [trace(table, "gap", "step", horizon=h).curve(f"horizon {h}") for h in _HORIZONS]
    growth = [_since_start(table, "gap", h).curve(f"horizon {h}") for h in _HORIZONS]
    target = trace(table, "target", "step", horizon=_SHOWN)
    risks = [target.curve(f"horizon {_SHOWN}")]
    for name in ("zero", "bayes"):
        floor = trace(table, "target", "horizon", learner=name)
        level = floor.values[:, [floor.x.index(_SHOWN)]].repeat(len(target.x), axis=1)
        risks.append(SeedCurves(target.x, floor.seeds, level).curve(name, role="baseline"))
    panels = {"gap": gaps, "gap, less its value at step 0": growth, "target risk": risks}
    row = [
        ChartPanel(title="", x_label="training step", y_label=label, curves=curves)
        for label, curves in panels.items()
    ]
    return Chart(name="fig5", rows=[row])


def _departures(scale: Scale) -> list[str]:
    return [
        *base.recipe_departures(scale),
        f"The paper gives no settings for this figure: N = {_SAMPLES}, w = {FIXED_W} and equal "
        "component shares are used.",
    ]


EXPERIMENT = Experiment(_points, _claims, _chart, _departures)
