"""What the paper bounds but never measures: beta, against each quantity in Theorem 1."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from iclgauge.records.studies import Chart, ChartPanel
from iclgauge.settings.studies import ReproduceSettings, Scale
from iclgauge.studies.cells import Files, Point
from iclgauge.studies.evidence import Claim, Estimate, estimate, log_slope, slope
from iclgauge.studies.experiments import base
from iclgauge.studies.experiments.base import Experiment
from iclgauge.studies.table import SeedCurves, trace

_SAMPLES, _BATCH = 100, 10
_SIZES = (25, 50, 100, 200, 400)
_TWINS: dict[Scale, int] = {"quick": 16, "paper": 8}
_BRIEF = "samples, ln N steps"
_NORMS = {"1": 1.0, "2": 2.0, "none": None}
_AXES = ("samples", _BRIEF, "batch_size", "steps", "alpha", "layers", "max_norm")


def _variations(scale: Scale) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Yield the axis, the value on it, and the options that differ from the base."""
    one_option = {
        "samples": _SIZES,
        "batch_size": (5, 10, 20, 40),
        "steps": (math.ceil(math.log(_SAMPLES)), 15, 50, 200),
        "alpha": (0.5, 0.75, 1.0, 1.5),
        "layers": (3, 6, 12) if scale == "paper" else (1, 2, 4),
    }
    for name, values in one_option.items():
        yield from ((name, value, {name: value}) for value in values)
    for n in _SIZES:
        brief = {"samples": n, "batch_size": round(math.sqrt(n)), "steps": math.ceil(math.log(n))}
        # Few of the samples are ever drawn, and only their twins differ.
        yield _BRIEF, n, brief | {"twins": 64}
    for name, norm in _NORMS.items():
        own = {"architecture": "paper", "width": 12, "layers": 2, "heads": 2}
        yield "max_norm", name, own | {"max_norm": norm}


def _points(settings: ReproduceSettings, _files: Files) -> Iterator[Point]:
    usual = base.algorithm_1(settings.scale, _SAMPLES) | {"horizon": 2, "batch_size": _BATCH}
    usual |= {"measure": "stability", "twins": _TWINS[settings.scale], "twin_seeds": 1}
    if settings.scale == "quick":
        usual |= {"steps": 50, "width": 16}
    for axis, value, changes in _variations(settings.scale):
        labels = {"axis": axis, "samples" if axis == _BRIEF else axis: value}
        yield from base.points("task:recurrence", usual | changes, labels, base.seeds(settings))


def _beta(table: pl.DataFrame, axis: str, metric: str = "beta_mean") -> SeedCurves:
    return trace(table, metric, "samples" if axis == _BRIEF else axis, axis=axis)


def _exponent(table: pl.DataFrame, axis: str, metric: str = "beta_mean") -> Estimate:
    beta = _beta(table, axis, metric)
    return estimate(partial(log_slope, beta.x), beta)


def _of_largest(table: pl.DataFrame, axis: str) -> str:
    found = _exponent(table, axis, "beta_max")
    return f"The largest change seen, which is nearer to Def. 3 than the mean, has {found}."


def _claims(table: pl.DataFrame) -> Iterator[Claim]:
    yield Claim(
        "Beta falls about as fast as 1 / N, or faster",
        "Exponent of N",
        _exponent(table, "samples"),
        below=-0.8,
        remark=f"Theorem 1's is -1. {_of_largest(table, 'samples')}",
    )
    yield Claim(
        "With ln N steps and batches of sqrt(N), beta falls about as fast as N^-1/2, or faster",
        "Exponent of N",
        _exponent(table, _BRIEF),
        below=-0.4,
        remark=f"Corollary 2's is -0.5, up to logarithms. {_of_largest(table, _BRIEF)}",
    )
    yield Claim(
        "Beta grows about in proportion to the batch size, as its bound does",
        "Exponent of the batch size",
        _exponent(table, "batch_size"),
        above=0.75,
        below=1.25,
        remark="Theorem 1's is 1. A smaller one makes the bound loose, not false.",
    )
    yield Claim(
        "Beta grows with the steps, but less than in proportion",
        "Exponent of the steps",
        _exponent(table, "steps"),
        above=0,
        below=1,
        remark="Theorem 1's is gamma / (1 + gamma) if gamma is at most 1, and gamma^2 / "
        "(1 + gamma) above that.",
    )
    decays = _beta(table, "alpha")
    yield Claim(
        "Beta falls as the step size decays faster",
        "Slope of ln beta against alpha",
        estimate(lambda y: slope(decays.x, np.log(y)), decays),
        below=0,
    )
    yield Claim("Beta grows with depth", "Exponent of the layers", _exponent(table, "layers"), 0)
    yield Claim(
        "Keeping spectral norms at or below 1 (Assumption 1) lowers beta",
        "ln of its ratio to beta without projection",
        estimate(lambda y: np.log(y[0] / y[-1]), _beta(table, "max_norm")),
        below=0,
    )


def _title(table: pl.DataFrame, axis: str) -> str:
    printed = {"samples": "-1", _BRIEF: "-0.5", "batch_size": "1", "steps": "above 0"}
    beside = f"; bound {printed[axis]}" if axis in printed else ""
    found = _exponent(table, axis).interval
    return f"exponent {found.mean:.2f}{beside}" if found else ""


def _chart(table: pl.DataFrame) -> Chart:
    panels = [
        ChartPanel(
            title=_title(table, axis) if powered else "",
            x_label=axis.replace("_", " "),
            y_label="mean beta",
            curves=[_beta(table, axis).curve("model")],
            log_x=powered,
            log_y=True,
        )
        for axis in _AXES
        for powered in [axis not in ("alpha", "max_norm")]
    ]
    return Chart(name="stability", rows=[panels[:4], panels[4:]])


def _departures(scale: Scale) -> list[str]:
    return [
        "GPT-2 is 16 wide with 2 layers and 2 heads, and trains for 50 steps."
        if scale == "quick"
        else base.recipe_departures(scale)[0],
        *base.recipe_departures(scale)[1:],
        f"One setting varies at a time, from N = {_SAMPLES}, batches of {_BATCH}, alpha = 1 and "
        "horizon 2 on the i.i.d. task.",
        "Beta is the mean change in loss over sampled twins and probes. Def. 3 takes the supremum, "
        "so this is a lower estimate, and its exponents need not be the supremum's.",
        f"Each seed has {_TWINS[scale]} twins, or 64 where there are only ln N steps.",
        "Norm projection is measured on the paper's own transformer, 12 wide with 2 layers.",
    ]


EXPERIMENT = Experiment(_points, _claims, _chart, _departures)
