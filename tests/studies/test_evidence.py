import math

import numpy as np
import polars as pl
import pytest
from scipy import stats

from iclgauge.records.base import Interval
from iclgauge.settings.studies import ReproduceSettings
from iclgauge.studies.evidence import Claim, Estimate, decay_exponent, estimate
from iclgauge.studies.experiments import fig2
from iclgauge.studies.table import SeedCurves

SIZES = [50, 100, 200, 400, 800, 1600]


def traced(values):
    return SeedCurves(list(range(values.shape[1])), list(range(len(values))), values)


def test_a_linear_statistic_gets_students_interval_over_the_complete_seeds():
    values = np.random.default_rng(0).normal(size=(6, 3))
    values[4, 1] = np.nan
    found = estimate(lambda y: y[2] - y[0], traced(values))
    kept = np.delete(values, 4, axis=0)
    expected = stats.ttest_rel(kept[:, 2], kept[:, 0]).confidence_interval()
    assert "5 seeds (1 more left out" in Claim("", "", found).verdict("x").evidence
    assert (found.interval.low, found.interval.high) == pytest.approx(tuple(expected))


def test_a_statistic_that_no_seed_moves_keeps_its_least_margin():
    values = np.random.default_rng(0).normal(size=(5, 3))
    found = estimate(lambda y: 0.1 + round(y[0] / 100), traced(values), least_margin=0.5)
    assert Claim("", "", found, above=0).verdict("x").verdict == "inconclusive"


@pytest.mark.slow
def test_the_interval_of_an_exponent_covers_the_truth():
    rng, n = np.random.default_rng(0), np.array(SIZES)
    covered = 0
    for _ in range(150):
        noisy = 5 / n + rng.normal(size=(5, len(n))) * 0.1 / np.sqrt(n)
        found = estimate(lambda y: decay_exponent(SIZES, y), traced(noisy)).interval
        covered += found.low <= -1 <= found.high
    assert 0.9 <= covered / 150 < 1


@pytest.mark.parametrize(
    ("ends", "verdict"),
    [
        ((0.1, 0.9), "supported"),
        ((-0.1, 0.9), "inconclusive"),
        ((0.1, 1.1), "inconclusive"),
        ((-0.9, -0.1), "not supported"),
        ((1.1, 1.2), "not supported"),
        ((None, None), "inconclusive"),
    ],
)
def test_a_verdict_needs_the_whole_interval_on_one_side(ends, verdict):
    found = Estimate(Interval(mean=0.5, low=ends[0], high=ends[1]), 3)
    assert Claim("", "", found, above=0, below=1).verdict("x").verdict == verdict


@pytest.mark.parametrize("paper_is_right", [True, False])
@pytest.mark.slow
def test_figure_2s_rules_tell_the_papers_world_from_its_opposite(paper_is_right):
    rng, rows = np.random.default_rng(0), []
    for point in fig2.EXPERIMENT.points(ReproduceSettings(seeds=3), {}):
        n, h = point.labels["samples"], point.labels["horizon"]
        right = {"gap": n**-0.5, "rollout": 1 + max(h - math.log(n), 0), "target": 1.1}
        wrong = {"gap": n**0.1, "rollout": 2 - h / 10, "target": 1.9}
        model = (right if paper_is_right else wrong) | {"train": 1}
        model["context_gain"] = float(paper_is_right)
        floors = {"bayes": {"gap": 0, "rollout": 1, "target": 1}, "zero": {"target": 2}}
        rows += [
            {**point.labels, "learner": learner, "metric": metric, "value": value + noise}
            for learner, metrics in ({"model": model} | floors).items()
            for (metric, value), noise in zip(metrics.items(), rng.normal(0, 1e-4, 5), strict=False)
        ]
    table = pl.DataFrame(rows).with_columns(position=None, step=None)
    verdicts = [claim.verdict("fig2").verdict for claim in fig2.EXPERIMENT.claims(table)]
    assert verdicts == ["supported" if paper_is_right else "not supported"] * 16
