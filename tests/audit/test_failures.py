"""A failure is counted and shown, fails a gate, and loses nothing else."""

import json
import re
from itertools import count

import numpy as np
import polars as pl
import pytest
import torch
from toy_data import TINY, UNDIAGNOSED, WINDOW, long_table, repeat_season, seasonal_panel

import iclgauge
from iclgauge import InputError
from iclgauge.cli import display, main

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_searches")]

PANEL = seasonal_panel(24)
TABLE = long_table(PANEL)
LARGE = PANEL.mean(axis=1) > 3500


def raising(history):
    if history.mean() > 3500:
        raise ArithmeticError("too large")
    return history[-6:]


def blank(history):
    return history[-6:] * (np.nan if history.mean() > 3500 else 1)


class Broken(iclgauge.Forecaster):
    def forecast(self, episodes, *, rollout):
        raise OSError("no licence")


def test_one_models_failure_keeps_the_others(tmp_path):
    learners = {"broken": Broken(), "never": lambda _: 1 / 0, "words": repr, "good": repeat_season}
    result = iclgauge.audit(TABLE, learner=learners, model="ensemble", out=tmp_path, **WINDOW)
    assert result.eligible == ["ensemble", "good"]
    reasons = {"broken": "no licence", "never": "ZeroDivisionError", "words": "returned a str"}
    assert set(result.failures) == set(reasons)
    page = (tmp_path / "report.html").read_text()
    assert all(said in result.failures[name] and said in page for name, said in reasons.items())
    assert result.models["good"].metrics == result.models["seasonal"].metrics
    assert iclgauge.predict(tmp_path, TABLE, model="good", learner=learners).model == "good"


@pytest.mark.parametrize(
    ("learner", "said"), [(Broken(), "Broken: OSError"), (lambda _: 1 / 0, "ZeroDivision")]
)
def test_no_baseline_stands_in_for_the_only_named_model(learner, said):
    with pytest.raises(InputError, match=said):
        iclgauge.audit(TABLE, learner=learner, **WINDOW)


@pytest.mark.parametrize(("learner", "said"), [(raising, "too large"), (blank, "NaN")])
def test_failed_forecasts_are_counted_and_fail_gates(learner, said, tmp_path):
    gates = WINDOW | {"require_risk": 50, "tolerance": 50, "require_horizon": 1}
    assert not iclgauge.audit(TABLE, learner=repeat_season, **gates).unmet
    result = iclgauge.audit(TABLE, learner=learner, out=tmp_path, **gates)
    row, failed = result.models[learner.__name__], 9 * LARGE.sum()
    assert row.failed == failed > 0
    assert said in row.error
    assert [f"lacks {failed} predictions" in each for each in result.unmet] == [True, True]
    assert row.metrics["mase"] > result.models["seasonal"].metrics["mase"]
    assert pl.read_parquet(tmp_path / "backtest.parquet")[learner.__name__].null_count() == failed

    out = tmp_path / "next.csv"
    prediction = iclgauge.predict(tmp_path, TABLE, learner=learner, out=out)
    rows, large = pl.read_csv(out), LARGE.repeat(3)
    assert rows["fallback"].to_list() == large.tolist()
    assert rows["model"].to_list() == np.where(large, "seasonal", learner.__name__).tolist()
    iclgauge.predict(tmp_path, TABLE, model="seasonal", out=out)
    shown = ["forecast", "low", "high"]
    assert rows.filter(large)[shown].equals(pl.read_csv(out).filter(large)[shown])
    assert f"failed on {LARGE.sum()} series" in " ".join(prediction.notes)


class Picky(iclgauge.Predictor):
    def predict(self, queries):
        return iclgauge.Predictions(np.array([raising(each)[:3] for each in queries.filled]))


class PickyForecaster(iclgauge.Forecaster):
    def forecast(self, episodes, *, rollout):
        context = episodes.values[:, : episodes.prompt_len]
        for history in episodes.in_user_units(context):
            raising(history)
        return context[:, -6:-3]


@pytest.mark.parametrize("learner", [Picky(), PickyForecaster()])
@pytest.mark.usefixtures("undrawn")
def test_a_batch_that_raises_fails_only_the_forecasts_that_raise(learner, tmp_path):
    learners = {"batched": learner, "plain": raising}
    result = iclgauge.audit(TABLE, learner=learners, out=tmp_path, **WINDOW)
    batched, plain = (result.models[name] for name in learners)
    assert batched.failed == plain.failed == 9 * LARGE.sum()
    assert "too large" in batched.error
    assert batched.metrics == pytest.approx(plain.metrics)
    rows = iclgauge.predict(tmp_path, TABLE, model="batched", learner=learners).forecasts
    assert [row.fallback for row in rows] == LARGE.repeat(3).tolist()


@pytest.mark.parametrize(
    "code",
    [
        "raise SystemExit",
        "def f(history): raise SystemExit",
        "class f(iclgauge.Predictor):\n def predict(self, queries): raise SystemExit",
    ],
)
def test_a_model_that_exits_does_not_pass_a_gate(code, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    TABLE.write_csv(tmp_path / "sales.csv")
    (tmp_path / "mine.py").write_text(f"import iclgauge\n{code}")
    words = ["audit", str(tmp_path / "sales.csv"), "--out", str(tmp_path / "run")]
    assert main([*words, "--model", f"python:{tmp_path}/mine.py:f", "--require-risk", "50"]) == 2


@pytest.mark.usefixtures("undrawn")
def test_a_forecast_that_failed_once_is_asked_for_again(tmp_path):
    down = [True]

    def flaky(history):
        return history[-6:] * (np.nan if down[0] and history[-1] in PANEL[:, -4] else 1)

    options = WINDOW | {"learner": flaky, "out": tmp_path}
    assert iclgauge.audit(TABLE, **options).models["flaky"].failed == 24 * 3
    down[0] = False
    again = iclgauge.audit(TABLE, **options)
    assert again.models["flaky"].metrics == again.models["seasonal"].metrics
    assert again.context_control == iclgauge.audit(TABLE, learner=flaky, **WINDOW).context_control


@pytest.mark.parametrize(
    ("gate", "status"),
    [
        ("--require-risk 50", 0),
        ("--require-risk 0.5", 3),
        ("--require-horizon 3 --tolerance 50", 0),
        ("--require-horizon 3 --tolerance 0.5", 3),
    ],
)
@pytest.mark.usefixtures("undrawn")
def test_an_unmet_requirement_gives_status_3_and_the_whole_run(gate, status, tmp_path, capsys):
    TABLE.write_csv(tmp_path / "sales.csv")
    words = ["audit", str(tmp_path / "sales.csv"), "--out", str(tmp_path / "run"), "--json"]
    assert main([*words, *f"--model seasonal --horizon 3 {gate}".split()]) == status
    printed = capsys.readouterr()
    assert json.loads(printed.out) == json.loads((tmp_path / "run" / "result.json").read_text())
    assert (f"{gate.split()[0]} {gate.split()[1]} is not met" in printed.err) == bool(status)


def test_progress_shows_counts_and_time_left(capsys, monkeypatch):
    monkeypatch.setattr(display, "monotonic", count(step=40).__next__)
    with display.showing_progress():
        iclgauge.audit(TABLE, learner={"mine": repeat_season}, **WINDOW)
    said = capsys.readouterr().err
    assert "Models: mine, zero, last_value, seasonal, ridge, ridge_in_context." in said
    assert "mine: 16 of 72 forecasts, about 140 s left" in said
    assert re.search(r"mine: \d+ forecasts in [\d.]+ s", said)


class Distances(torch.nn.Module):
    """`cdist` has no second derivative."""

    def __init__(self):
        super().__init__()
        self.centres = torch.nn.Parameter(torch.linspace(-1, 1, 4)[:, None])
        self.read_out = torch.nn.Linear(4, 1)

    def forward(self, values):
        return self.read_out(torch.cdist(values, self.centres.expand(len(values), -1, -1), p=1))


def test_a_module_with_no_second_derivative_loses_only_what_needs_one(tmp_path):
    result = iclgauge.audit(TABLE, learner=Distances(), out=tmp_path, **TINY | WINDOW)
    assert result.influence is None
    assert "second derivative" in result.not_measured["influence"]
    assert result.stability.beta_max > 0
    assert result.theory.constants.smoothness is None
    assert result.theory.constants.gradient_norm > 0
    assert len(iclgauge.predict(tmp_path, TABLE, learner=Distances()).forecasts) == 72


def test_a_section_that_raises_loses_only_itself(own_registry):
    @iclgauge.register
    class Faulty(iclgauge.Section):
        name, title, order = "faulty", "Faulty", 1

        def measure(self, audit, model):
            raise KeyError("absent")

    result = iclgauge.audit(TABLE, learner=repeat_season, **WINDOW)
    assert "KeyError: 'absent'" in result.not_measured["faulty"]
    assert result.context_control.gain.surely_positive


def test_a_training_that_diverges_keeps_the_other_named_models():
    wild = UNDIAGNOSED | WINDOW | {"optimizer": "sgd", "lr": 1e4, "clip": 0}
    result = iclgauge.audit(TABLE, model=["transformer", "ridge"], **wild)
    assert result.chosen == "ridge"
    assert "--clip" in result.failures["transformer"]
