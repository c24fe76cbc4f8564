"""A researcher's own task: tokens, Bayes predictors, the curve by demonstrations, and bounds."""

import math
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from scipy import integrate, stats
from toy_data import TINY

import iclgauge
from iclgauge import InputError
from iclgauge.cli import main
from iclgauge.data.tasks import load_task
from iclgauge.learners.classical import Bayes, UniformTokens
from iclgauge.learners.n_grams import NGram
from iclgauge.nets.gpt2 import GPT2
from iclgauge.nets.paper import PaperTransformer
from iclgauge.sections.shots import Shots
from iclgauge.settings.bounds import WEIGHT_NORMS
from iclgauge.settings.data import DataSettings
from iclgauge.theory import FORMULAS
from iclgauge.training.gradients import Batches, Gradients
from iclgauge.training.hardware import CPU

ROOT = Path(__file__).parents[2]
MARKOV = runpy.run_path(str(ROOT / "examples" / "markov.py"))
Chains, GRU = MARKOV["Chains"], MARKOV["GRU"]
SMALL = TINY | {"target_samples": 80, "shots": 3, "twins": 0, "reweight": "off"}


def drawn(task, n=6):
    return task.sample(n, np.random.default_rng(0), target=True)


class NoBayes(Chains):
    bayes = iclgauge.Task.bayes


class Levels(iclgauge.Task):
    """Readings of one standard normal level, each with standard normal noise."""

    def sample(self, n, rng, *, target):
        length = (self.shots + 1) * (self.horizon + 1)
        return self.episodes(rng.normal(size=(n, 1, 1)) + rng.normal(size=(n, length, 1)))

    def bayes(self, episodes, *, rollout):
        mean = episodes.prompts.sum(axis=1, keepdims=True) / (episodes.prompt_len + 1)
        return mean.repeat(self.horizon, axis=1)


class Signs(iclgauge.Task):
    def sample(self, n, rng, *, target):
        return self.episodes(np.eye(2)[rng.integers(2, size=(n, 6))])


class Soft(torch.nn.Linear):
    def forward(self, values):
        return super().forward(values).softmax(dim=-1)


def slope(inputs, rng):
    return inputs[:, 0] * rng.normal()


def posterior(inputs, labels, query, noise):
    return query[0] * (inputs[:, 0] @ labels) / (inputs[:, 0] @ inputs[:, 0] + noise**2)


slope.bayes = posterior


class TestCrossEntropy:
    def test_the_examples_bayes_predictor_is_the_posterior_mean(self):
        task = Chains(states=2, concentration=2, shots=6)
        episodes, prior = drawn(task), stats.beta(2, 2).pdf
        forecasts = Bayes(task).forecast(episodes)
        for tokens, made in zip(episodes.prompts.argmax(axis=2), forecasts, strict=True):
            following = tokens[1:][tokens[:-1] == tokens[-1]]

            def moment(power, following=following):
                def density(p):
                    return p**power * prior(p) * np.where(following, p, 1 - p).prod()

                return integrate.quad(density, 0, 1)[0]

            assert made[0, 1] == pytest.approx(moment(1) / moment(0), rel=1e-5)
        assert NGram(1, 2).forecast(episodes) == pytest.approx(forecasts)

    @pytest.mark.slow
    def test_risks_match_their_closed_forms(self):
        """With one transition seen, half the queries repeat its start and have a count of 1."""
        options = {"task_option": ["states=2", "concentration=1"], "shots": 1, "split": "0/1/99"}
        result = iclgauge.audit(Chains, model="bigram", target_samples=8000, **options)
        exact = (math.log(2) + stats.entropy([1, 2])) / 2
        risk = result.models["bayes"].risk.rollout
        assert risk.low < exact < risk.high < math.log(2)
        assert result.models["uniform"].metrics == {"cross-entropy": pytest.approx(math.log(2))}
        curve = [point.mean for point in result.error_by_shots.baselines["bayes"]]
        assert curve == pytest.approx([math.log(2), risk.mean])

    def test_training_and_scoring_agree_with_torch(self):
        episodes = drawn(NoBayes(shots=4, horizon=2))
        network = GPT2(dim=3, positions=6, width=8, layers=1, heads=1, lags=2)
        theta = (network.initial(0) + 0.3 * torch.randn(network.size)).requires_grad_()
        values = torch.tensor(episodes.values)
        logits = network.predict(theta[None], values[None], 1)[0]
        tokens = values[:, 1:].argmax(dim=2)
        theirs = torch.nn.functional.cross_entropy(logits.mT, tokens, reduction="none")
        scored = network.trained(theta).losses(episodes)
        assert scored == pytest.approx(theirs[:, -2:].detach().numpy(), rel=1e-4)

        batch = Batches(torch.arange(6)[None], torch.full((1, 6), 1 / 6))
        _, gradient = Gradients(network, episodes, 6, CPU)(theta.detach()[None], batch)
        assert torch.allclose(gradient[0], torch.autograd.grad(theirs.mean(), theta)[0], atol=1e-5)

    def test_a_rollout_feeds_back_the_likeliest_token(self):
        episodes = NoBayes(shots=3, horizon=3).episodes([[0, 1, 2, 0, 0, 0, 0]], vocabulary=3)
        assert NGram(1, 0.1).forecast(episodes, rollout=True).argmax(axis=2).tolist() == [[1, 2, 0]]
        assert NGram(0, 1).forecast(episodes)[0, -1] == pytest.approx(np.array([5, 2, 2]) / 9)
        assert UniformTokens().losses(replace(episodes, cap=0.5)).tolist() == [[0.5] * 3]

    @pytest.mark.parametrize("seed", range(5))
    def test_the_sound_constants_hold(self, seed):
        episodes = drawn(Chains(shots=2))
        size = {"width": 3, "heads": 1, "max_norm": 1.3}
        network = PaperTransformer(dim=3, layers=1, **size)
        theta = network.project(9 * network.initial(seed)[None]).requires_grad_()
        inputs = dict.fromkeys(WEIGHT_NORMS, 1.3) | {"b_p": 1, "b_c": 1, "vocabulary": 3}
        names = "loss_max_sound", "param_lipschitz_sound"
        M, G = (FORMULAS[name](n_layers=1, n_heads=1, **inputs).value for name in names)
        assert pytest.approx(math.log(1 + 2 * math.exp(2**0.5 * 1.3**4))) == M
        for loss in network.losses(theta, torch.tensor(episodes.values)[None], episodes).ravel():
            assert loss <= M
            assert torch.autograd.grad(loss, theta, retain_graph=True)[0].norm() <= G


@pytest.mark.slow
class TestTokens:
    def test_a_named_module_is_sized_seeded_trained_and_bounded(self, tmp_path, monkeypatch):
        monkeypatch.chdir(ROOT)
        options = SMALL | {"model": "python:examples.markov:GRU", "model_option": "hidden=4"}
        result = iclgauge.audit(Chains, out=tmp_path, cap=5, **options)
        assert (result.data.metric, result.certificate.kind) == ("cross-entropy", "guarantee")
        assert not [why for why in result.not_measured.values() if "failed" in why]
        assert set(result.baselines) == {"untuned", "uniform", "bayes"} | {
            f"{n}gram" for n in ("uni", "bi", "tri")
        }
        assert result.error_by_shots.model[-1].mean == pytest.approx(result.risk.target.mean)
        assert iclgauge.probe(tmp_path, episodes=1, trust_remote_code=True).gradient_norm > 0
        assert iclgauge.audit(Chains, cap=5, **options).risk == result.risk

        doubted = iclgauge.bounds(tmp_path, cap=2).links["beta"].sound
        assert "--untrained" in doubted.reason
        links = iclgauge.bounds(tmp_path, cap=2, untrained=True).links
        missed = (1 - TINY["batch_size"] / TINY["samples"]) ** TINY["steps"]
        assert links["beta"].sound.value == pytest.approx(2 * (1 - missed))
        assert links["gap"].sound.applies
        assert "squared error" in links["rollout"].sound.reason

    def test_the_papers_model_has_sound_constants_with_no_word_from_the_user(self, tmp_path):
        options = SMALL | {"architecture": "paper", "max_norm": 1, "lags": 1, "horizon": 2}
        result = iclgauge.audit(NoBayes, out=tmp_path, **options)
        assert result.decomposition.feedback.mean != 0
        assert result.theory.rollout is None
        links = iclgauge.bounds(tmp_path).links
        assert links["loss_max"].measured.value < links["loss_max"].sound.value
        assert links["gap"].sound.applies
        assert not links["loss_max"].printed.applies

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"learner": lambda history: np.ones(3)}, "a sum of 1"),
            ({"learner": lambda history: [2, -1, 0]}, "none negative"),
            ({"metric": "mae"}, "scored by cross-entropy"),
            ({"model": "zero"}, "not for tokens"),
        ],
    )
    def test_what_cannot_be_scored_is_refused(self, options, message):
        with pytest.raises(InputError, match=message):
            iclgauge.audit(Chains, target_samples=40, shots=2, **options)

    def test_numbers_have_no_cross_entropy(self):
        with pytest.raises(InputError, match="only for a task of tokens"):
            iclgauge.audit(Signs, metric="cross-entropy", **SMALL)


@pytest.mark.parametrize("tokens", [[[0, 3]], [[0, -1]], [[0, 0.5]], [[[0], [1]]]])
def test_bad_tokens_are_refused(tokens):
    with pytest.raises(InputError, match="whole numbers from 0"):
        Chains().episodes(tokens, vocabulary=3)


@pytest.mark.slow
class TestCurves:
    def test_a_subclass_gets_its_curve_and_its_distance_to_bayes(self, tmp_path, capsys):
        options = SMALL | {"target_samples": 4000, "horizon": 2}
        result = iclgauge.audit(Levels, out=tmp_path, **options)
        curves = result.error_by_shots
        exact = [1 + 1 / (3 * shots + 2) for shots in curves.shots]
        assert [x.mean for x in curves.baselines["bayes"]] == pytest.approx(exact, abs=0.12)
        main(["report", str(tmp_path)])
        said = " ".join(capsys.readouterr().out.split())
        assert "The distance of transformer from it is" in said
        assert "every_position=true" in said

        scored = pl.read_csv(tmp_path / "episodes.csv")["teacher_forced", "rollout"]
        assert iclgauge.bounds(tmp_path).links["loss_max"].measured.value >= scored.to_numpy().max()

    def test_every_position_trains_on_the_prompt_too(self):
        settings = DataSettings(shots=2, task_option=["every_position=true"])
        episodes = drawn(load_task(Levels, settings))
        assert (episodes.trained_positions, episodes.shots) == (slice(1, None, 1), 2)
        options = SMALL | {"task_option": ["every_position=true"]}
        assert not iclgauge.audit(Levels, **options).error_by_shots.whole_only

    def test_a_function_brings_its_bayes_predictor_through_a_shift(self):
        options = ["dim=1", "noise=0.5", "shift=scaled-weights"]
        own, built_in = (
            load_task(each, DataSettings(task_option=options)) for each in (slope, "linear")
        )
        episodes = drawn(own)
        assert Bayes(own).forecast(episodes) == pytest.approx(Bayes(built_in).forecast(episodes))

        result = iclgauge.audit(slope, task_option=options, **SMALL)
        assert result.models["bayes"].role == "floor"
        (axes,) = Shots().figures(result).values()
        axes.figure.draw_without_rendering()
        legend, whole = axes.figure.legends[0].get_window_extent(), axes.figure.bbox
        assert whole.x0 <= legend.x0 < legend.x1 <= whole.x1

    def test_a_bayes_predictor_that_knows_of_no_noise_is_refused(self, monkeypatch):
        monkeypatch.setattr(slope, "bayes", lambda inputs, labels, query: 0)
        assert load_task(slope, DataSettings()).has_bayes
        with pytest.raises(InputError, match="labels are noisy"):
            load_task(slope, DataSettings(task_option=["shift=label-noise"]))

    def test_the_curve_starts_where_every_model_can_answer(self):
        def nearest(inputs, labels, query):
            return labels[np.abs(inputs - query).sum(axis=1).argmin()]

        result = iclgauge.audit("task:linear", learner=nearest, shots=3, target_samples=40)
        assert result.error_by_shots.shots == [1, 2, 3]

    def test_a_task_of_one_length_says_why_it_has_none_and_takes_a_stated_bound(self, tmp_path):
        result = iclgauge.audit(Signs, learner=Soft(2, 2), out=tmp_path, **SMALL)
        assert "self.shots" in result.not_measured["error_by_shots"]
        links = iclgauge.bounds(tmp_path, loss_max=2, untrained=True).links
        assert links["gap"].sound.applies
