"""Fine-tuning Chronos through the audit."""

import shutil

import numpy as np
import polars as pl
import pytest
import torch
from tiny_chronos import save_chronos
from toy_shops import COVARIATES, shops

import iclgauge
from iclgauge import InputError, checkpoints
from iclgauge.api.models import named_learners
from iclgauge.problems.inputs import load_problem
from iclgauge.records.base import Interval
from iclgauge.sections.tuning_series import TuningSeries
from iclgauge.settings.audit import AuditSettings
from iclgauge.training.loop import Trainer

chronos = pytest.importorskip("chronos")
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_searches")]

DATA = {"horizon": 4, "cutoffs": 2, "period": 6, "context": 16, "device": "cpu"}
OPTIONS = DATA | {"steps": 8, "lr": 0.02, "samples": 64, "batch_size": 8, "twins": 0}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {k: save_chronos(k, tmp_path_factory.mktemp(f"c{k}")) for k in ("bolt", "2", "3")}


def panel(seed=0, count=20, length=64):
    rng = np.random.default_rng(seed)
    return 50 + 5 * np.sin(np.arange(length) * np.pi / 3) + rng.normal(size=(count, length))


def table(rows):
    series = np.indices(rows.shape)[0].ravel()
    return pl.DataFrame({"series": [f"t{k}" for k in series], "value": rows.ravel()})


def saved(run):
    return (run / "models" / "2" / "model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def run(models, tmp_path_factory):
    out, twins = tmp_path_factory.mktemp("run"), {"twins": 2, "twin_steps": 4}
    options = OPTIONS | twins | {"split": "45/25/30"}
    return out, iclgauge.audit(
        panel(), target=table(panel(1)), model=models["bolt"], out=out, **options
    )


def test_the_tuned_model_stands_beside_the_frozen_one(run, models):
    (out, result), frozen = run, models["bolt"]
    tuning, tuned = result.tuning, f"tuned:{frozen}"
    assert (result.eligible, result.chosen) == ([frozen, tuned], tuned)
    assert list(tuning.weightings) == ["uniform", "pooled", "eq5"]
    kept = tuning.weightings[tuning.chosen]
    scored = [at for own in tuning.weightings.values() for at in own.points]
    assert min(scored, key=lambda at: at.validation).step == kept.step
    # The weights that were saved are those that were chosen.
    errors = {name: result.models[name].metrics["mase"] for name in result.eligible}
    assert kept.holdout.mean == pytest.approx(errors[tuned], rel=1e-5)
    assert kept.holdout_gain.mean == pytest.approx(errors[frozen] - errors[tuned], rel=1e-4)
    assert 0 < tuning.stability.beta_mean <= tuning.stability.beta_max
    assert len(tuning.influence.ranking) == result.data.splits["train"].units
    page = (out / "report.html").read_text()
    for words in ("The gap over training", "with the lowest scores", "from models/2 in"):
        assert words in page


@pytest.mark.parametrize(("low", "high"), [(0.1, 0.3), (-0.1, 0.1), (-0.3, -0.1)])
def test_series_are_blamed_only_if_training_without_them_is_better(run, low, high):
    result, gain = run[1], Interval(mean=(low + high) / 2, low=low, high=high)
    found = result.tuning.influence.model_copy(update={"without_harmful": gain})
    tuning = result.tuning.model_copy(update={"influence": found})
    headline = TuningSeries().answer(result.model_copy(update={"tuning": tuning})).headline
    assert (f'"{found.ranking[0].series}"' in headline) == (low > 0)


def test_predict_and_check_use_the_model_that_plain_chronos_loads(run, tmp_path):
    out, later = shutil.copytree(run[0], tmp_path / "run"), panel(1)
    plain = chronos.BaseChronosPipeline.from_pretrained(out / "models" / "2")
    expected = plain.predict_quantiles(torch.tensor(later[:, -16:], dtype=torch.float32), 4)[1]
    rows = iclgauge.predict(out, table(later), device="cpu").forecasts
    np.testing.assert_allclose(sorted(r.forecast for r in rows), np.sort(expected, None), atol=1e-3)
    newer = np.hstack([later, panel(2, length=76)[:, 64:]])
    assert iclgauge.check(out, table(newer), device="cpu").model == run[1].chosen


def test_chronos_2_learns_from_covariates_and_is_saved_with_lora_merged(models, tmp_path):
    options = OPTIONS | COVARIATES | {"values": "sales", "steps": 12}
    frame = shops(260).with_columns(pl.col("sales") + 2 * pl.col("date").rank("dense"))
    result = iclgauge.audit(frame, model=models["2"], out=tmp_path, **options)
    assert result.tuning.chosen == "uniform"
    tuned = result.models[f"tuned:{models['2']}"]
    assert tuned.covariates == ["promo", "event", "visits"]
    assert result.tuning.weightings["uniform"].holdout.mean == pytest.approx(
        tuned.risk.rollout.mean, rel=1e-5
    )
    before, after = (
        chronos.BaseChronosPipeline.from_pretrained(folder).model.state_dict()
        for folder in (models["2"], tmp_path / "models" / "2")
    )
    changed = {name.split(".")[-2] for name in before if not before[name].equal(after[name])}
    assert changed == {*"qkvo", "output_layer"}


def test_a_training_that_harms_leaves_the_frozen_model(models, tmp_path):
    model = models["bolt"]
    result = iclgauge.audit(panel(), model=model, out=tmp_path, **OPTIONS | {"lr": 5, "steps": 2})
    assert (result.tuning.chosen, result.chosen) == (None, model)
    table = pl.read_parquet(tmp_path / "backtest.parquet")
    np.testing.assert_array_equal(table[model], table[f"tuned:{model}"])


@pytest.mark.usefixtures("undrawn")
def test_the_holdout_changes_nothing_that_is_fitted(run, models, tmp_path):
    target = panel(1)
    target[:, -8:] = 1000 * panel(2)[:, :8]
    options = OPTIONS | {"split": "45/25/30", "diagnostics": "off"}
    other = iclgauge.audit(
        panel(), target=table(target), model=models["bolt"], out=tmp_path, **options
    )
    assert saved(tmp_path) == saved(run[0])
    for name, own in other.tuning.weightings.items():
        assert own.points == run[1].tuning.weightings[name].points


@pytest.mark.usefixtures("undrawn")
def test_an_interrupted_tuning_resumes_and_a_finished_one_is_reused(models, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(checkpoints, "_SAVING_SHARE", 1e9)
    taken, step, stop = [], Trainer.step, [5]

    def counting(self, state, lanes, number, *rest):
        if number in stop:
            raise KeyboardInterrupt(stop.pop())
        taken.append(number)
        return step(self, state, lanes, number, *rest)

    def audit(name, *more):
        model = [models["bolt"], *more]
        return iclgauge.audit(panel(), model=model, out=tmp_path / name, **OPTIONS)

    monkeypatch.setattr(Trainer, "step", counting)
    with pytest.raises(KeyboardInterrupt):
        audit("stopped")
    assert audit("stopped").tuning.chosen == "uniform"
    resumed = saved(tmp_path / "stopped")
    assert audit("stopped", "ridge").tuning.chosen == "uniform"
    assert taken == [*range(1, 9)]
    audit("whole")
    assert saved(tmp_path / "whole") == resumed


@pytest.mark.parametrize(
    ("given", "steps", "expected"),
    [
        (["a/b"], None, ["a/b"]),
        (["a/b"], 0, ["a/b"]),
        (["a/b", "ridge"], 5, ["a/b", "ridge", "tuned:a/b"]),
        (["a/b", "transformer"], 5, ["a/b", "transformer"]),
        (["tuned:a/b", "transformer"], None, ["transformer", "a/b", "tuned:a/b"]),
    ],
)
def test_only_a_request_tunes(given, steps, expected):
    problem = load_problem(panel(), None, AuditSettings(model=given, steps=steps))
    assert [each.name for each in named_learners(problem, None)] == expected


def test_what_cannot_be_tuned_is_refused(models):
    tuned = f"tuned:{models['bolt']}"
    for options, message in [
        ({"model": models["3"], "steps": 5}, "Only Chronos-Bolt and Chronos-2"),
        ({"model": tuned, "steps": 0}, "needs --steps 1 or more"),
        ({"model": tuned, "model_option": "lr=fast"}, "--lr cannot be 'fast'"),
        ({"model": "tuned"}, "Name the model to fine-tune"),
    ]:
        with pytest.raises(InputError, match=message):
            iclgauge.audit(panel(), **DATA | options)
