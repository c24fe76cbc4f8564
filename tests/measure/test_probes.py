import numpy as np
import pytest
import torch
from torch import nn
from torch.autograd.functional import hessian, jacobian
from torch.nn import functional
from toy_data import episodes_of

from iclgauge.errors import InputError
from iclgauge.measure import curvature, sensitivity
from iclgauge.measure.constants import measure_constants
from iclgauge.measure.curvature import largest_eigenvalue
from iclgauge.measure.theory_check import check_theory
from iclgauge.nets.gpt2 import GPT2
from iclgauge.nets.learner import Forecaster
from iclgauge.nets.module import ModuleNetwork
from iclgauge.nets.network import Network, Pass
from iclgauge.nets.paper import PaperTransformer
from iclgauge.nets.patch_inputs import Patches
from iclgauge.nets.patched import PatchTransformer
from iclgauge.records.base import Interval
from iclgauge.records.probes import Constants
from iclgauge.theory import FORMULAS

EPISODES = episodes_of(np.random.default_rng(0).normal(size=(2, 6, 2)), prompt_len=3)


class Awkward(nn.Module):
    """Fused attention and dropout, with tied, frozen and unused parameters."""

    def __init__(self):
        super().__init__()
        self.first, self.frozen, self.unused, self.tied = (nn.Linear(2, 2) for _ in range(4))
        self.tied.weight = self.first.weight
        self.frozen.requires_grad_(False)
        self.drop = nn.Dropout(0.5)

    def forward(self, values):
        rows = self.drop(self.first(values))[:, None]
        rows = functional.scaled_dot_product_attention(rows, rows, rows, is_causal=True)
        return self.tied(self.frozen(rows[:, 0]).tanh())


class Applies(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.gain = function, nn.Parameter(torch.ones(()))

    def forward(self, values):
        return self.function(self.gain * values)


NETWORKS = {
    "gpt2": lambda: GPT2(dim=2, positions=5, width=4, layers=1, heads=2, lags=2, dropout=0.3),
    "paper": lambda: PaperTransformer(dim=2, width=3, layers=2, heads=1),
    "module": lambda: ModuleNetwork(Awkward()),
}


def trained(network, noise=0.0):
    shake = torch.tensor(np.random.default_rng(1).normal(size=network.size))
    return network.trained(network.initial(0).double() + noise * shake)


def probe(learner, episodes=EPISODES):
    return measure_constants(learner, episodes, samples=8, seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
def test_probes_match_dense_derivatives(name, monkeypatch):
    torch.manual_seed(0)
    learner = trained(NETWORKS[name](), noise=0.3)
    network, theta, how = learner.network, learner.theta, Pass(twice_differentiable=True)
    # Passes of three outputs, which do not line up with steps of two.
    monkeypatch.setattr(sensitivity, "_VALUES_AT_ONCE", 3 * network.working_size(EPISODES))
    gradients, spectra, slopes = [], [], []
    for values in torch.tensor(EPISODES.values):

        def loss(theta, values=values):
            return network.losses(theta[None], values[None, None], EPISODES, how).mean()

        gradients.append(jacobian(loss, theta).norm())
        spectra.append(torch.linalg.eigvalsh(hessian(loss, theta, vectorize=True)))
        slopes.append(jacobian(lambda v: network.predict(theta[None], v[None, None], 3), values))
    J = torch.stack(slopes)[:, 0, 0].numpy()  # [episode, step, output, position, variable]
    by_lag = [
        np.array([np.linalg.norm(e[j, :, 3 + j - lag], 2) for e in J for j in range(lag, 3)])
        for lag in (1, 2)
    ]

    found = probe(learner)
    assert found.not_measured == {}
    assert found.loss_max == pytest.approx(learner.losses(EPISODES).max())
    assert found.gradient_norm == pytest.approx(max(gradients).item(), rel=1e-9)
    assert found.smoothness == pytest.approx(torch.cat(spectra).abs().max().item(), rel=1e-5)
    assert found.curvature.converged
    largest = np.linalg.norm(J.reshape(6, 2, -1), 2, axis=(1, 2)).max()
    assert found.input_lipschitz_sampled == pytest.approx(largest, rel=1e-9)
    assert found.input_lipschitz > 1.01 * largest
    assert found.lag_gains == pytest.approx([gains.max() for gains in by_lag])
    assert found.lag_gains_typical == pytest.approx([np.mean(g**2) ** 0.5 for g in by_lag])


WIDE = {
    "gpt2": lambda: GPT2(dim=2, positions=5, width=24, layers=2, heads=2, lags=2, dropout=0.3),
    # Only its larger matrices are wide enough to gain.
    "narrower": lambda: GPT2(dim=2, positions=5, width=8, layers=2, heads=2),
    "patches": lambda: PatchTransformer(
        Patches(context=3, length=1, period=1, horizon=3),
        power=2,
        width=24,
        layers=2,
        heads=2,
        dropout=0,
    ),
}


@pytest.mark.parametrize("name", WIDE)
def test_a_wide_gpt2_keeps_its_derivatives_in_fewer_coordinates(name):
    learner, episode = trained(WIDE[name](), noise=0.2), EPISODES.take(slice(1))
    few = curvature.episode_loss(learner, episode)
    every = Network.local_loss(learner.network, learner.theta, *learner.batches(episode), episode)
    assert len(few.point) < len(every.point)

    def measured(loss):
        product = curvature.hessian_product(loss)
        top = largest_eigenvalue(product, loss.point, seed=0, tolerance=1e-7)
        return loss.at(loss.point, Pass()).item(), curvature.gradient_norm(loss), top.eigenvalue

    assert measured(few) == pytest.approx(measured(every), rel=1e-9)


@pytest.mark.slow
def test_probes_repeat_with_dropout_and_leave_torch_as_it_was():
    learner, state = trained(ModuleNetwork(Awkward())), torch.get_rng_state()
    with torch.no_grad():
        first = probe(learner)
    assert first.gradient_norm > 0
    assert probe(learner).model_dump() == first.model_dump()
    assert torch.backends.cuda.flash_sdp_enabled()
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("name", NETWORKS)
def test_inference_mode_gives_a_reason_and_no_false_zero(name):
    learner = trained(NETWORKS[name]())
    with torch.inference_mode():
        found = probe(learner)
    assert (found.gradient_norm, found.input_lipschitz, found.lag_gains) == (None, None, [])
    assert "inference_mode" in found.not_measured["smoothness"]


def test_ascent_stops_at_the_edge_of_the_data():
    values = np.full((2, 3, 1), 0.5)
    values[0, 2] = 3  # Never read, so only ascent can take an input this far.
    found = probe(trained(ModuleNetwork(Applies(torch.square))), episodes_of(values, prompt_len=2))
    assert (found.input_lipschitz_sampled, found.input_lipschitz) == pytest.approx((1, 6))


@pytest.mark.slow
def test_measured_constants_stay_below_the_sound_ones():
    learner = trained(PaperTransformer(dim=2, width=3, layers=2, heads=2, max_norm=1))
    radius = np.linalg.norm(EPISODES.values, axis=-1).max()
    inputs = learner.network.norms(learner.theta) | {"b_p": radius, "b_c": radius}
    found = probe(learner)
    for name, seen in [
        ("loss_max_sound", found.loss_max),
        ("param_lipschitz_sound", found.gradient_norm),
        ("input_lipschitz_sound", found.input_lipschitz),
    ]:
        assert 0 < seen <= FORMULAS[name](n_layers=2, n_heads=2, **inputs).value


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
@pytest.mark.parametrize("size", [2, 9, 200])
def test_a_negative_eigenvalue_can_be_the_largest(size, scale):
    diagonal = torch.tensor(scale * np.append(-5, np.linspace(3, 0, size - 1)))
    found = largest_eigenvalue(lambda vector: diagonal * vector, diagonal, seed=0)
    assert found.converged
    assert found.eigenvalue == pytest.approx(-5 * scale, rel=1e-5, abs=0)


def test_an_unfinished_search_says_so_and_does_not_overstate():
    diagonal = torch.linspace(0, 1, 5000)
    found = largest_eigenvalue(lambda v: diagonal * v, diagonal, seed=0, tolerance=1e-12, steps=12)
    assert not found.converged
    assert found.residual > 1e-4
    assert 0.4 < found.eigenvalue < 1


def test_one_large_eigenvalue_is_found_among_many_equal_ones():
    diagonal = torch.ones(10**6)
    diagonal[0] = 1.2
    found = largest_eigenvalue(lambda vector: diagonal * vector, diagonal, seed=0)
    assert found.eigenvalue == pytest.approx(1.2, rel=1e-4)


def test_a_flat_loss_has_no_curvature():
    found = largest_eigenvalue(lambda vector: 0 * vector, torch.zeros(50), seed=0)
    assert (found.eigenvalue, found.converged) == (0, True)


def test_a_learner_without_gradients_gives_only_its_loss():
    class Zero(Forecaster):
        def forecast(self, episodes, *, rollout=False):
            return np.zeros_like(episodes.outputs)

    found = probe(Zero())
    assert found.loss_max == pytest.approx(np.square(EPISODES.outputs).mean(axis=2).max())
    assert found.gradient_norm is None
    assert found.not_measured["lag_gains"] == "Zero has no gradients."
    with pytest.raises(InputError, match="at least 1"):
        measure_constants(Zero(), EPISODES, samples=0, seed=0)


def test_a_frozen_module_still_gives_its_input_sensitivity():
    found = probe(trained(ModuleNetwork(Applies(lambda x: 2 * x).requires_grad_(False))))
    assert set(found.not_measured) == {"gradient_norm", "smoothness"}
    assert (found.input_lipschitz, *found.lag_gains) == pytest.approx((2, 2, 0))


def test_a_missing_second_derivative_is_reported():
    def folded(values):
        return torch.cdist(values, torch.eye(2).to(values), p=1)

    found = probe(trained(ModuleNetwork(Applies(folded))))
    assert set(found.not_measured) == {"smoothness", "input_lipschitz"}
    assert found.gradient_norm > 0


def test_a_model_that_gives_nan_is_reported():
    found = probe(trained(ModuleNetwork(Applies(torch.sqrt))))
    assert "not finite" in found.not_measured["gradient_norm"]
    assert (found.smoothness, found.input_lipschitz_sampled) == (None, None)


def checked(gains, beta=0.01):
    constants = Constants(episodes=1, loss_max=1, lag_gains=gains, lag_gains_typical=[0.0, 0.0])
    return check_theory(
        constants,
        discrepancy=-0.5,
        beta=beta,
        weights=np.full(100, 7.0),
        cap=2,
        delta=4 / np.e**8,
        observed_gap=Interval(mean=0, low=None, high=None),
        teacher_forced=[1, 1, 1],
        rollout=[1, 2, 3],
    )


def test_theory_check_by_hand():
    found = checked([2.0, 1.0])
    assert (found.gap.concentration, found.gap.total) == pytest.approx((1.6, 1.11))
    assert found.rollout.from_largest_gains == pytest.approx([1, 3**2, 8**2])
    assert found.rollout.from_typical_gains == pytest.approx([1, 1, 1])
    assert checked([1e100, 0]).rollout.from_largest_gains[2] is None
    skipped = checked([], beta=None)
    assert (skipped.rollout, skipped.gap.stability) == (None, None)
