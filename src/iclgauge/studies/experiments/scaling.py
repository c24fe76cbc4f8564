"""What Figures 2 and 4 share: error against N and against the horizon, and the claims on both."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from iclgauge.arrays import Floats
from iclgauge.records.studies import ChartPanel
from iclgauge.studies.evidence import (
    Claim,
    decay_exponent,
    estimate,
    knee,
    log_slope,
    slope,
    upturn,
)
from iclgauge.studies.experiments.base import floors
from iclgauge.studies.table import SeedCurves, levels, trace

SIZES = (50, 100, 200, 400, 800, 1600)
SHORT_HORIZONS = (1, 2)
HORIZONS = tuple(range(1, 10))
# ln N is 3.9 and 6.0, which leaves horizons on both sides of either threshold.
TWO_SIZES = (50, 400)

UNCROSSED = "N varies at horizons 1 and 2, and the horizon at N = 50 and 400 only."
DEPARTURES = [
    'The paper calls both the gap and the rollout risk "generalisation error". Both are shown.',
    "Each horizon has its own model, whose demonstrations are as long, and rollout risk is the "
    "mean over its outputs. So risk can fall with the horizon while errors add up along a rollout.",
    "The learned task is not the paper's: it is task:signed-recurrence in one dimension, with "
    "w near 0.8 or -0.8, and a small GPT-2 that sees two values a token, trained by AdamW.",
]


def grid(*, whole: bool = False) -> Iterator[tuple[str, int, int]]:
    """Yield the axis that varies, N and the horizon. `whole` crosses every N and horizon."""
    horizons, sizes = (HORIZONS, SIZES) if whole else (SHORT_HORIZONS, TWO_SIZES)
    yield from (("samples", n, horizon) for n in SIZES for horizon in horizons)
    yield from (("horizon", n, horizon) for n in sizes for horizon in HORIZONS)


def gap_claims(table: pl.DataFrame, task: str) -> Iterator[Claim]:
    gaps = [_excess_gap(table, task, horizon) for horizon in SHORT_HORIZONS]
    yield Claim(
        f"{task}: the gap falls as N grows",
        "Gap at N = 50 minus gap at N = 1600, averaged over horizons 1 and 2",
        estimate(_fall, *gaps),
        above=0,
    )
    yield Claim(
        f"{task}: the gap falls about as fast as N^-1/2, or faster (Corollary 3)",
        "Fitted exponent of N",
        estimate(lambda *each: decay_exponent(SIZES, np.mean(each, axis=0)), *gaps),
        below=-0.4,
    )
    if longer := levels(table, "horizon", axis="samples")[len(SHORT_HORIZONS) :]:
        gaps = [_excess_gap(table, task, horizon) for horizon in longer]
        yield Claim(
            f"{task}: the gap falls as N grows at the longer horizons too",
            "Gap at N = 50 minus gap at N = 1600, averaged over horizons 3 to 9",
            estimate(_fall, *gaps),
            above=0,
        )


def _fall(*gaps: Floats) -> float:
    return float(np.mean([gap[0] - gap[-1] for gap in gaps]))


def horizon_claims(table: pl.DataFrame, task: str) -> Iterator[Claim]:
    sizes = _sizes(table)

    def growth(*curves: Floats) -> float:
        return float(np.mean([log_slope(HORIZONS, curve) for curve in curves]))

    def sharpness(*curves: Floats) -> float:
        pairs = zip(sizes, curves, strict=True)
        return float(np.mean([upturn(HORIZONS, y / y[0], math.log(n)) for n, y in pairs]))

    rollouts = [_by_horizon(table, "rollout", task, n) for n in sizes]
    bayes = [_by_horizon(table, "rollout", task, n, "bayes") for n in sizes]
    yield Claim(
        f"{task}: rollout risk rises with the horizon",
        "Exponent of the horizon",
        estimate(growth, *rollouts),
        above=0,
        remark=f"The Bayes predictor's is {estimate(growth, *bayes)}.",
    )
    gaps = [_rollout_gap(table, task, n) for n in sizes]
    yield Claim(
        f"{task}: rollout risk minus training risk rises with the horizon",
        "Rise per step",
        estimate(lambda *each: slope(HORIZONS, np.mean(each, axis=0)), *gaps),
        above=0,
    )
    # A bend sticks at whole horizons, where the jackknife would give it no width.
    placed = partial(estimate, least_margin=0.5)
    bends = [placed(partial(knee, HORIZONS), each) for each in rollouts]
    sharp = Claim(
        f"{task}: rollout risk rises sharply once the horizon passes ln N",
        "Its rise per step past ln N, less any before, as a share of the one-step risk",
        estimate(sharpness, *rollouts),
        above=0.02,
        remark="Smooth growth that bends upward passes too. The best-fitting bend is at "
        f"{bends[0]} for ln N = 3.9, and at {bends[-1]} for {math.log(sizes[-1]):.1f}.",
    )
    yield sharp
    yield Claim(
        f"{task}: that threshold moves up with N",
        f"Best-fitting bend at N = {sizes[-1]} minus that at N = 50, in steps",
        placed(lambda *each: knee(HORIZONS, each[-1]) - knee(HORIZONS, each[0]), *rollouts),
        above=0,
        presupposes=sharp,
    )


def learning_claims(table: pl.DataFrame, task: str) -> Iterator[Claim]:
    """Yield the controls: that the model learns at all, which the paper takes for granted."""
    n = TWO_SIZES[-1]
    model, zero, bayes = (
        _by_horizon(table, "target", task, n, learner) for learner in ("model", "zero", "bayes")
    )

    def share(part: Floats, whole: Floats) -> float:
        return float(part.sum() / whole.sum())

    yield Claim(
        f"{task}, control: the model learns the task",
        f"Share of the way from predicting zero to Bayes, at N = {n} over all horizons",
        estimate(share, zero - model, zero - bayes),
        above=0.5,
    )
    yield Claim(
        f"{task}, control: the model uses its demonstrations",
        "Loss added by another episode's demonstrations, as a share of zero minus Bayes",
        estimate(share, _by_horizon(table, "context_gain", task, n), zero - bayes),
        above=0.1,
    )


def gap_panel(table: pl.DataFrame, task: str) -> ChartPanel:
    curves = [_excess_gap(table, task, h).curve(f"horizon {h}") for h in SHORT_HORIZONS]
    return ChartPanel(title=task, x_label="samples N", y_label="gap", curves=curves, log_x=True)


def rollout_panel(table: pl.DataFrame, task: str) -> ChartPanel:
    curves = [_by_horizon(table, "rollout", task, n).curve(f"N = {n}") for n in _sizes(table)]
    curves += floors(table, "rollout", "horizon", task=task, axis="horizon", samples=TWO_SIZES[0])
    return ChartPanel(
        title=task, x_label="horizon", y_label="rollout risk", curves=curves, marks=_thresholds()
    )


def rollout_gap_panel(table: pl.DataFrame, task: str) -> ChartPanel:
    curves = [_rollout_gap(table, task, n).curve(f"N = {n}") for n in _sizes(table)]
    label = "rollout risk - training risk"
    return ChartPanel(
        title=task, x_label="horizon", y_label=label, curves=curves, marks=_thresholds()
    )


def _sizes(table: pl.DataFrame) -> list[int]:
    """List the values of N at which the horizon varies."""
    return levels(table, "samples", axis="horizon")


def _thresholds() -> dict[str, float]:
    return {f"ln {n}": math.log(n) for n in TWO_SIZES}


def _excess_gap(table: pl.DataFrame, task: str, horizon: int) -> SeedCurves:
    model, bayes = (
        trace(table, "gap", "samples", task=task, axis="samples", horizon=horizon, learner=name)
        for name in ("model", "bayes")
    )
    return model - bayes


def _rollout_gap(table: pl.DataFrame, task: str, n: int) -> SeedCurves:
    return _by_horizon(table, "rollout", task, n) - _by_horizon(table, "train", task, n)


def _by_horizon(
    table: pl.DataFrame, metric: str, task: str, n: int, learner: str = "model"
) -> SeedCurves:
    return trace(table, metric, "horizon", task=task, axis="horizon", samples=n, learner=learner)
