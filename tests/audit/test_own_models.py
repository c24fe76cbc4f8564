"""The user's own functions, predictors and modules, from Python and from the command line."""

import json
import sys

import numpy as np
import polars as pl
import pytest
import torch
from scipy.stats import norm
from toy_data import (
    TINY,
    UNDIAGNOSED,
    WINDOW,
    Recurrent,
    forecasts_of,
    long_table,
    repeat_season,
    seasonal_panel,
)

import iclgauge
from iclgauge import InputError
from iclgauge.cli import main
from iclgauge.core.table import LEVELS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn", "brief_searches")]

PANEL = seasonal_panel(12)
TABLE = long_table(PANEL)
WAVES = np.sin(np.arange(60) / 2 + np.arange(20)[:, None])
LAGGED = """
import numpy as np

def lagged(history, lag={lag}):
    return history[-lag]

class Lagged:
    def __init__(self, lag):
        self.lag = lag

    def __call__(self, history):
        return history[-self.lag]
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A working folder with a file of series and a module."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    TABLE.write_csv("sales.csv")
    (tmp_path / "shop_models.py").write_text(LAGGED.format(lag=6))
    yield tmp_path
    sys.modules.pop("shop_models", None)


def call(command):
    return main(command.split())


@pytest.mark.parametrize(
    ("model", "lag"),
    [
        ("shop_models:lagged", 6),
        ("shop_models.py:lagged --model-option lag=4", 4),
        ("shop_models:Lagged --model-option python:shop_models:Lagged.lag=5", 5),
    ],
)
def test_the_command_line_audits_and_predicts_with_a_python_object(project, model, lag):
    assert call(f"audit sales.csv --out run --horizon 3 --cutoffs 1 --model python:{model}") == 0
    record = json.loads((project / "run" / "result.json").read_text())
    assert record["chosen"] == f"python:{model.split()[0]}"
    errors = PANEL[:, -3 - lag : -lag] - PANEL[:, -3:]
    assert record["models"][record["chosen"]]["metrics"]["mae"] == pytest.approx(abs(errors).mean())
    assert call("predict run sales.csv --out next.csv") == 0
    np.testing.assert_allclose(pl.read_csv("next.csv")["forecast"], PANEL[:, -lag:][:, :3].ravel())


def test_predict_refuses_a_file_that_was_edited_since(project, capsys):
    assert call("audit sales.csv --out run --model python:shop_models.py:lagged") == 0
    (project / "shop_models.py").write_text(LAGGED.format(lag=5))
    assert call("predict run sales.csv --out next.csv") == 2
    assert "that the run audited" in capsys.readouterr().err


def test_files_of_one_name_are_different_models(project):
    for lag in (1, 6):
        (project / str(lag)).mkdir()
        (project / str(lag) / "random.py").write_text(LAGGED.format(lag=lag))
    names = [f"python:{lag}/random.py:lagged" for lag in (1, 6)]
    models = iclgauge.audit(TABLE, model=names, **WINDOW).models
    assert [models[k].metrics for k in names] == [
        models[k].metrics for k in ("last_value", "seasonal")
    ]


def test_a_run_imports_installed_code_only_if_the_user_says_so(project, capsys):
    assert call("audit sales.csv --out run --model python:numpy:median") == 0
    assert call("predict run sales.csv --out next.csv") == 2
    assert "--trust-remote-code" in capsys.readouterr().err
    assert call("predict run sales.csv --out next.csv --trust-remote-code") == 0
    assert call("predict run sales.csv --out next.csv --model python:numpy:median") == 0


@pytest.mark.parametrize(
    ("model", "said"),
    [
        ("python:shop_models", "python:MODULE:OBJECT"),
        ("python:absent:lagged", "No module named 'absent'"),
        ("python:absent.py:lagged", "absent.py"),
        ("python:shop_models:absent", "no attribute 'absent'"),
        ("python:shop_models:np", "is a module"),
        ("ridge --model-option depth=2", "takes no --model-option"),
        ("seasonal:12", "nothing after a colon"),
        ("ridge --model zero --model-option depth=2", "MODEL.KEY=VALUE"),
    ],
)
def test_a_model_that_cannot_run_is_refused_before_any_work(project, model, said, capsys):
    assert call(f"audit sales.csv --out run --model {model}") == 2
    assert said in capsys.readouterr().err
    assert not (project / "run").exists()


def test_a_dict_of_learners_gives_rows_of_those_names():
    learners = {"last": lambda history: history[-1], "seasonal": repeat_season}
    result = iclgauge.audit(TABLE, learner=learners, **WINDOW)
    assert (result.eligible, result.chosen) == (["last", "seasonal (yours)"], "seasonal (yours)")
    assert result.models["last"].metrics == result.models["last_value"].metrics
    assert result.certificate.delta == 0.025
    assert result.risk == result.models[result.chosen].risk
    seasonal = result.baselines["seasonal"]
    assert result.risk.rollout == seasonal.rollout
    assert seasonal.rollout_gain.mean == 0
    assert result.risk.target is result.theory is None
    assert "never have been fitted" in result.certificate.assumption


class Banded(iclgauge.Predictor):
    def __init__(self, levels=lambda queries: (0.1, 0.5, 0.9)):
        self.levels = levels

    def predict(self, queries):
        point = np.array([each[-6:-3] for each in queries.histories])
        return iclgauge.Predictions(point, point[..., None] * [0.9, 1, 1.1], self.levels(queries))


def test_a_predictors_own_quantiles_are_scored_and_passed_on(tmp_path):
    result = iclgauge.audit(TABLE, learner=Banded(), out=tmp_path / "run", **WINDOW)
    row, actual = result.models["Banded"], PANEL[:, -9:, None]
    quantiles, levels = PANEL[:, -15:-6, None] * [0.9, 1, 1.1], np.array([0.1, 0.5, 0.9])
    pinball = np.maximum(levels * (actual - quantiles), (levels - 1) * (actual - quantiles))
    assert row.metrics["wql"] == pytest.approx(2 * pinball.mean() / actual.mean())
    inside = (quantiles[..., :1] <= actual) & (actual <= quantiles[..., 2:])
    assert (row.interval_level, row.metrics["coverage"]) == (80, pytest.approx(inside.mean()))
    assert result.models["seasonal"].metrics["wql"] is None

    iclgauge.predict(tmp_path / "run", TABLE, learner=Banded(), out=tmp_path / "next.csv")
    written = pl.read_csv(tmp_path / "next.csv")
    np.testing.assert_allclose(written["q0.9"], 1.1 * PANEL[:, -6:-3].ravel())


def test_quantile_loss_can_choose_among_models_with_and_without_quantiles():
    result = iclgauge.audit(TABLE, learner=Banded(), metric="wql", **WINDOW)
    assert result.models["Banded"].metrics["wql"] < result.models["seasonal"].metrics["wql"]


class Plain(iclgauge.Predictor):
    def predict(self, queries):
        return np.zeros(queries.shape)


@pytest.mark.parametrize(
    ("learner", "said"),
    [
        (Banded(lambda queries: (0.9, 0.5, 0.1)), "rising levels"),
        (Banded(lambda queries: (10, 50, 90)), "between 0 and 1"),
        (Banded(lambda queries: (0.1, 0.9)), r"\[query, step, variable, level\]"),
        (Banded(lambda queries: (0.1 + 0.1 * queries.later[0] / 9, 0.5, 0.9)), "same levels"),
        (Plain(), "Return iclgauge.Predictions"),
        (Banded, "Give an instance"),
        ([repeat_season], "is a list"),
        *(
            (lambda _, answer=answer: answer, r"returned .* for s0\d\d at 2024")
            for answer in (None, "1", [], [[1], [1, 2]], np.ones((1, 1, 2)), np.ones((3, 2)))
        ),
    ],
)
def test_an_unfit_learner_is_explained(learner, said):
    with pytest.raises(InputError, match=said):
        iclgauge.audit(TABLE, learner=learner, **WINDOW)


@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("steps", [-2, slice(-2, None)], ids=["one step", "two steps"])
def test_a_function_gets_exact_private_copies_in_the_users_units(steps, dim):
    counts, seen = np.round(np.random.default_rng(0).poisson(0.7, (4, 30, dim)) * 0.01, 2), []

    def seasonal(history):
        seen.append(history.copy())
        answer = history[steps].copy()
        history[:] = np.nan
        return answer

    models = iclgauge.audit(counts, learner={"mine": seasonal}, horizon=5, period=2).models
    assert models["mine"].metrics == models["seasonal"].metrics
    assert any(np.array_equal(each, counts[0, :25].squeeze()) for each in seen)


def test_a_torch_module_is_trained_as_a_copy_beside_its_untuned_self(tmp_path):
    torch.manual_seed(0)
    module, options = Recurrent(), TINY | WINDOW | {"steps": 60, "lr": 0.03}
    start = torch.nn.utils.parameters_to_vector(module.parameters()).clone()
    result = iclgauge.audit(TABLE, learner=module, out=tmp_path, **options)

    assert torch.equal(torch.nn.utils.parameters_to_vector(module.parameters()), start)
    assert result.risk.rollout.mean < 0.7 * result.models["untuned"].risk.rollout.mean
    assert result.stability.beta_max > 0
    assert iclgauge.probe(tmp_path, learner=module, episodes=2).gradient_norm > 0
    with pytest.raises(InputError, match="learner="):
        iclgauge.predict(tmp_path, TABLE)
    # Other starting weights make no difference, since the run's are loaded.
    ours, fresh = (iclgauge.predict(tmp_path, TABLE, learner=m) for m in (module, Recurrent()))
    assert ours == fresh
    for other in (torch.nn.Linear(1, 1), repeat_season):
        with pytest.raises(InputError, match=r"do not fit|not the Recurrent"):
            iclgauge.predict(tmp_path, TABLE, learner=other)

    untuned = iclgauge.predict(tmp_path, TABLE, learner=Recurrent(), model="untuned")
    frozen = iclgauge.audit(
        TABLE, learner=module.requires_grad_(False), out=tmp_path / "f", **WINDOW
    )
    assert frozen.risk.rollout == result.models["untuned"].risk.rollout
    assert "untuned" not in frozen.models
    assert "not trained here" in frozen.not_measured["stability"]
    as_given = iclgauge.predict(tmp_path / "f", TABLE, learner=module)
    np.testing.assert_allclose(forecasts_of(as_given), forecasts_of(untuned))
    with pytest.raises(InputError, match="not the Recurrent"):
        iclgauge.predict(tmp_path / "f", TABLE, learner=Recurrent().requires_grad_(False))


def test_training_that_spoils_a_model_shows_before_and_after(tmp_path):
    options = UNDIAGNOSED | {"cutoffs": 8}
    first = iclgauge.audit(WAVES, out=tmp_path, context=12, horizon=2, **options | {"steps": 80})
    result = iclgauge.audit(WAVES, init=tmp_path, **options | {"steps": 5, "lr": 1})
    assert result.models["untuned"].risk.rollout == first.risk.rollout
    assert result.baselines["untuned"].rollout_gain.surely_negative
    assert result.order.index("untuned") < result.order.index("transformer")
    assert "voids" not in result.certificate.assumption


def test_what_a_model_prints_stays_out_of_the_json(project, capsys):
    (project / "loud.py").write_text("def last(history):\n print('hello')\n return history[-1]")
    for command in (
        "audit sales.csv --model python:loud.py:last --horizon 3 --out run",
        "predict run sales.csv --out next.csv",
    ):
        assert call(f"{command} --json") == 0
        printed = capsys.readouterr()
        assert json.loads(printed.out)["format_version"] == 2
        assert "hello" in printed.err


def test_a_floor_cannot_be_the_only_named_model():
    with pytest.raises(InputError, match="never chosen"):
        iclgauge.audit("task:linear", model="bayes", samples=32, target_samples=100)


def test_unmet_requirements_use_no_word_of_the_papers():
    noise = np.random.default_rng(0).normal(size=(20, 60))
    options = {"require_horizon": 2, "require_risk": 0.85, "cap": 0.9, "horizon": 2}
    result = iclgauge.audit(noise, model="last_value", **options)
    assert "the error of the baseline zero" in result.unmet[0]
    assert "the observed error of last_value is" in result.unmet[1]


class Normal(iclgauge.Predictor):
    def __init__(self, centre, levels):
        self.centre, self.levels = centre, levels

    def predict(self, queries):
        point = np.full(queries.shape, self.centre)
        return iclgauge.Predictions(point, point[..., None] + norm.ppf(self.levels), self.levels)


def test_a_model_does_not_win_on_wql_by_giving_only_outer_quantiles(tmp_path):
    noise = 100 + np.random.default_rng(0).normal(size=(30, 92))
    models = {"true": Normal(100.0, LEVELS), "biased": Normal(100.5, (0.025, 0.975))}
    options = {"learner": models, "metric": "wql", "horizon": 3}
    result = iclgauge.audit(noise[:, :80], out=tmp_path, **options)
    assert result.chosen == "true"
    saved = iclgauge.certify(tmp_path / "backtest.parquet", metric="wql")
    for name in models:
        assert result.models[name].metrics["wql"] == pytest.approx(
            saved.models[name].metrics["wql"]
        )
    assert iclgauge.check(tmp_path, noise, learner=models).verdict == "holds"

    models["true"] = Normal(100.0, (0.1, 0.9))
    assert "wql" not in iclgauge.audit(noise, learner=models, horizon=3).models["true"].metrics
    with pytest.raises(InputError, match="share no quantile"):
        iclgauge.audit(noise, **options)


def test_a_rollout_that_explodes_is_certified_as_unsafe():
    options = {"context": 12, "horizon": 4, "cap": 10, "tolerance": 5}
    result = iclgauge.audit(WAVES, learner=lambda past: 1e20 * (2 + past[-1]), **options)
    assert result.horizon.safe == 0
    assert result.horizon.steps[-1].rollout_clipped == pytest.approx(10)
    assert result.certificate.unclipped_mean > 1e30
