import runpy
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from scipy import stats
from toy_data import TINY

import iclgauge
from iclgauge import checkpoints
from iclgauge.cli import main
from iclgauge.data.tasks import load_task
from iclgauge.errors import InputError
from iclgauge.fitting.setup import set_up
from iclgauge.learners.classical import Zero
from iclgauge.measure.shots import bootstrap_means, error_by_shots
from iclgauge.problems.inputs import load_inputs
from iclgauge.settings.audit import AuditSettings
from iclgauge.settings.data import DataSettings
from iclgauge.training.loop import Trainer

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_searches")]

ROOT = Path(__file__).parents[2]
SMALL = TINY | {"target_samples": 80, "shots": 3, "twins": 0, "reweight": "off"}
FRESH = SMALL | {"samples": None, "fresh": True}


def test_a_fresh_audit_claims_only_what_it_measured(tmp_path):
    options = FRESH | {"twins": 2, "reweight": "auto", "task_option": ["pool=4", "shift=orthants"]}
    result = iclgauge.audit("task:linear", out=tmp_path, **options)
    absent = {"stability", "influence", "horizon", "decomposition.feedback"}
    assert absent <= set(result.not_measured)
    assert not result.worst_fitted
    assert list(result.reweighting.candidates) == ["uniform"]
    assert result.model.samples == result.reweighting.samples == 12 * 8
    page = (tmp_path / "report.html").read_text()
    assert "against the number of demonstrations" in page
    assert not any(claim in page for claim in ("safe horizon", "Rolled out", "How far ahead"))

    curves = result.error_by_shots
    assert curves.shots == [0, 1, 2, 3]
    assert curves.model[-1].mean == pytest.approx(result.risk.target.mean)
    assert curves.model_on_source[-1].mean == pytest.approx(result.risk.source.mean)
    for name, baseline in result.baselines.items():
        assert curves.baselines[name][-1].mean == pytest.approx(baseline.target.mean)

    probed = iclgauge.probe(tmp_path, episodes=4)
    constants, scored = result.theory.constants, pl.read_csv(tmp_path / "episodes.csv")
    assert probed.gradient_norm == pytest.approx(constants.gradient_norm)
    assert constants.loss_max >= 0.9999 * max(probed.loss_max, scored["rollout"].max())
    again = options | {"steps": 0, "init": tmp_path, "fresh": False}
    assert iclgauge.audit("task:linear", **again).risk.target == result.risk.target
    with pytest.raises(InputError, match="another kind of prompt"):
        iclgauge.audit("task:recurrence", init=tmp_path)


@pytest.mark.usefixtures("undrawn")
def test_a_fresh_run_resumes_in_its_curriculum_unless_its_task_was_edited(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(checkpoints, "_SAVING_SHARE", 1e9)
    options = FRESH | {"curriculum_shots": "1+1", "curriculum_steps": 4, "out": tmp_path / "run"}
    taken, step = [], Trainer.step

    def audit(early_gain, stop=None, **changes):
        def counted(trainer, state, lanes, number, team):
            if number == stop:
                raise KeyboardInterrupt
            taken.append(number)
            return step(trainer, state, lanes, number, team)

        # Only the curriculum's short prompts show the gain, and none of those is kept.
        (tmp_path / "lab.py").write_text(
            f"def f(x, rng):\n    return x[:, 0] * rng.normal() * (len(x) > 2 or {early_gain})\n"
        )
        taken.clear()
        monkeypatch.setattr(Trainer, "step", counted)
        return iclgauge.audit(runpy.run_path(str(tmp_path / "lab.py"))["f"], **options | changes)

    whole = audit(1, out=None)
    with pytest.raises(KeyboardInterrupt):
        audit(1, stop=7)
    with pytest.raises(InputError, match="interrupted"):
        audit(20)
    spent = {"models": {"__all__": {"calls", "seconds"}}}
    assert audit(1).model_dump(exclude=spent) == whole.model_dump(exclude=spent)
    assert taken == list(range(7, 13))
    with pytest.raises(InputError, match="another run"):
        audit(20)


def test_a_mixture_with_a_training_set_gets_twins_and_weights():
    options = SMALL | {"twins": 2, "reweight": "auto", "task_option": ["target_weights=0,1"]}
    result = iclgauge.audit(["task:linear", "task:decision-tree"], **options)
    assert result.stability.beta_max > 0
    assert {group.group for group in result.reweighting.groups} == {"linear", "decision-tree"}
    assert "bayes" not in result.baselines


def test_dynamics_roll_out(tmp_path):
    result = iclgauge.audit("task:linear-dynamics", horizon=3, out=tmp_path, **FRESH)
    assert result.decomposition.feedback.mean != 0
    assert "horizon" not in result.not_measured
    assert len(result.horizon.steps) == 3
    first = result.horizon.steps[0].teacher_forced
    assert result.error_by_shots.model[-1].mean == pytest.approx(first, rel=1e-5)
    assert iclgauge.probe(tmp_path, episodes=1).lag_gains


def test_a_function_is_scored_on_the_theoretical_curve():
    def least_squares(inputs, labels, query):
        return np.linalg.lstsq(inputs, labels)[0] @ query

    options = {"task_option": ["dim=2"], "shots": 2, "target_samples": 2000, "split": "0/1/9"}
    curve = iclgauge.audit("task:linear", learner=least_squares, **options).error_by_shots.model
    assert [point.mean for point in curve] == pytest.approx([1, 0.5, 0], abs=0.12)

    curves = iclgauge.audit("task:linear-classification", learner=least_squares, **SMALL)
    assert curves.error_by_shots.metric == "error rate"
    assert curves.error_by_shots.model == curves.error_by_shots.baselines["least_squares"]
    assert {point.mean for point in curves.error_by_shots.baselines["zero"]} == {0.5}


def test_bootstrap_bands_match_scipy():
    errors = np.random.default_rng(0).exponential(size=(1, 200))
    theirs = stats.bootstrap(errors, np.mean, method="percentile", rng=0).confidence_interval
    (ours,) = bootstrap_means(errors)
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=0.02)


class Peeking(torch.nn.Module):
    def forward(self, values):
        return values.roll(-1, dims=1)


class Flat(iclgauge.Forecaster):
    def forecast(self, episodes, *, rollout=False):
        return np.zeros(len(episodes))


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (Peeking(), "not causal"),
        (Flat(), "Return an array"),
        (lambda history: 0, "inputs, labels, query"),
        (lambda inputs, labels, query: query, "one number"),
    ],
)
def test_unfit_learners_are_refused(learner, message):
    with pytest.raises(InputError, match=message):
        iclgauge.audit("task:linear", learner=learner, **SMALL)


def test_fresh_is_refused_where_it_has_no_meaning():
    with pytest.raises(InputError, match="Give --samples"):
        iclgauge.stability("task:linear", fresh=True)
    with pytest.raises(InputError, match="--fresh needs a task"):
        iclgauge.audit(np.zeros((9, 40)), fresh=True)


def test_the_reference_config_is_the_published_run():
    options = tomllib.loads((ROOT / "configs" / "linear-d20-reference.toml").read_text())
    settings = AuditSettings.checked(options | {"target_samples": 8, "device": "cpu"})
    splits = load_inputs("task:linear", None, settings, settings.steps).splits
    study = set_up(splits, settings, settings.steps).study
    network, recipe = study.network, study.recipe
    assert (network.width, network.layers, network.heads, network.lags) == (256, 12, 8, 1)
    assert (recipe.step_size(1), recipe.step_size(500_000), recipe.clip) == (1e-4, 1e-4, None)
    assert [study.stream(step).values.shape for step in (1, 30_001)] == [(64, 22, 20), (64, 82, 20)]


def test_the_command_line_takes_a_config_and_an_import_path(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    small = "--width 8 --layers 1 --steps 8 --curriculum-steps 2 --target-samples 40 --json"
    command = f"audit task:examples.own_task:quadratic --config configs/linear-d5.toml {small}"
    assert main([*command.split(), "--out", str(tmp_path)]) == 0
    result = iclgauge.AuditResult.model_validate_json(capsys.readouterr().out)
    assert result.model.name.startswith("GPT-2 8/1/2")
    assert result.data.source == "task:examples.own_task:quadratic"


def test_the_example_tasks_run(capsys):
    runpy.run_path(str(ROOT / "examples" / "own_task.py"))["main"](**FRESH)
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()] == [
        "quadratic",
        "Rotation",
    ]


def test_the_example_model_learns(tmp_path):
    example = runpy.run_path(str(ROOT / "examples" / "own_model.py"))
    small = {"steps": 80, "twins": 2, "twin_steps": 6, "target_samples": 400, "reweight": "off"}
    result = example["main"](out=tmp_path, **small)
    assert iclgauge.probe(tmp_path, learner=example["FastWeights"](5), episodes=1).gradient_norm
    assert result.baselines["zero"].target_gain.surely_positive
    assert result.stability.beta_max > 0


@pytest.mark.parametrize("task", ["recurrence", "signed-recurrence", "drift"])
def test_the_papers_tasks_have_a_curve_on_which_bayes_improves(task):
    options = {"model": "zero", "shots": 2, "samples": 32, "target_samples": 2000, "horizon": 2}
    curves = iclgauge.audit(f"task:{task}", **options).error_by_shots
    bayes = [
        point.mean / zero.mean
        for point, zero in zip(curves.baselines["bayes"], curves.model, strict=True)
    ]
    assert curves.shots == [0, 1, 2]
    assert bayes[2] < bayes[0]


def test_one_length_of_prompt_is_measured_for_a_sweep_but_is_no_curve_in_an_audit():
    task = load_task("recurrence", DataSettings(shots=0))
    assert error_by_shots(Zero(), {}, task, episodes=8, split_seed=0).shots == [0]
    result = iclgauge.audit("task:recurrence", model="zero", shots=0, samples=8, target_samples=40)
    assert result.not_measured["error_by_shots"].startswith("Only one number")
