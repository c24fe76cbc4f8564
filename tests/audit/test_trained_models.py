import json

import numpy as np
import polars as pl
import pytest
from toy_data import TINY

import iclgauge
from iclgauge.data.tasks import load_task
from iclgauge.fitting.model_files import load_model
from iclgauge.settings.data import DataSettings

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_searches")]

TASK = "task:signed-recurrence"


@pytest.fixture(scope="module")
def task_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("task")
    options = {"width": 16, "steps": 200, "batch_size": 16, "samples": 800, "lr": 0.01, "cap": 8}
    return iclgauge.audit(TASK, out=run, **TINY | options), run


def test_record_is_strict_json_with_the_promised_keys(task_run):
    record = json.loads((task_run[1] / "result.json").read_text(), parse_constant=pytest.fail)
    promised = {
        "model": "name parameters steps device",
        "decomposition": "training overfitting shift feedback",
        "discrepancy": "plug_in test",
        "forecasts": "errors examples",
        "theory": "constants gap",
        "data": "rows_read rows_dropped source_units target_units",
        "risk": "train target rollout",
        "baselines": "zero last_value ridge bayes",
        "certificate": "kind risk_upper cap delta units",
        "horizon": "safe tolerance steps",
        "stability": "beta_max beta_mean twins",
        "reweighting": "chosen effective_size candidates",
    }
    for part, keys in promised.items():
        assert set(keys.split()) <= set(record[part])
    assert record["format_version"] == 2
    assert record["certificate"]["kind"] == "guarantee"
    assert {"validation", "target"} <= set(record["reweighting"]["candidates"]["uniform"])


def test_model_learns_but_stays_above_bayes(task_run):
    result, _ = task_run
    assert result.baselines["zero"].target_gain.surely_positive
    assert result.baselines["bayes"].target_gain.surely_negative


def test_parts_add_up_to_the_rollout_risk(task_run):
    result, _ = task_run
    parts = [interval.mean for _, interval in result.decomposition]
    assert sum(parts) == pytest.approx(result.risk.rollout.mean)


def test_figures_hold_for_the_saved_model_on_fresh_episodes(task_run):
    result, run = task_run
    task = load_task("signed-recurrence", DataSettings())
    fresh = task.sample(10_000, np.random.default_rng(99), target=True)
    spec, theta = load_model(run)
    losses = spec.build().trained(theta).losses(fresh, rollout=True)
    certificate = result.certificate
    assert np.minimum(losses, certificate.cap).mean() <= certificate.risk_upper
    assert losses.mean() == pytest.approx(result.risk.rollout.mean, rel=0.15)


def test_tables_agree_with_the_record(task_run):
    result, run = task_run
    units, steps = (pl.read_csv(run / name) for name in ("units.csv", "steps.csv"))
    assert len(units) == result.certificate.units
    assert units["rollout_clipped"].mean() == pytest.approx(result.certificate.clipped_mean)
    assert steps["teacher_forced"].mean() == pytest.approx(result.risk.target.mean)
    assert len(pl.read_csv(run / "samples.csv")) == result.influence.samples


def test_short_twins_are_labelled(task_run):
    stability = task_run[0].stability
    assert (stability.shortened, stability.steps) == (True, 6)


def test_init_without_steps_audits_the_same_model(task_run):
    result, run = task_run
    again = iclgauge.audit(TASK, init=run, steps=0, effort="quick", device="cpu")
    assert again.risk.rollout.mean == pytest.approx(result.risk.rollout.mean)
    assert "not trained here" in again.not_measured["stability"]


def test_a_seed_repeats_and_another_differs():
    options = TINY | {"target_samples": 40, "twins": 0, "reweight": "off"}
    first, again, other = (iclgauge.audit(TASK, seed=seed, **options) for seed in (0, 0, 1))
    timing = {"models": {"__all__": {"seconds"}}}
    assert first.model_dump(exclude=timing) == again.model_dump(exclude=timing)
    assert first.risk.target != other.risk.target
    assert first.baselines["zero"].target == other.baselines["zero"].target


def test_overfitting_shortens_the_default_training():
    options = {"effort": "quick", "samples": 16, "target_samples": 200, "width": 16, "layers": 1}
    result = iclgauge.audit("task:recurrence", twins=0, reweight="off", **options)
    assert result.model.steps < result.training.points[-1].step / 2


def test_the_papers_model_and_algorithm_run():
    paper = {"architecture": "paper", "max_norm": 1, "optimizer": "sgd", "width": 10}
    result = iclgauge.audit("task:recurrence", target_samples=40, **TINY | paper)
    assert result.stability.twins == 2
    assert "projection" in result.not_measured["influence"]
