"""Each test computes the true side, and finds the printed formula on the wrong side of it."""

import math

import numpy as np
import pytest
import torch
from torch.autograd.functional import hessian, jacobian

from iclgauge.theory import FORMULAS

MATRICES = ("w1", "w2", "q", "k", "v", "o")


def value(name, **inputs):
    return FORMULAS[name](**inputs).value


def scalar_network(**changed):
    """One layer, head, token and dimension: weights, and inputs that bound them exactly."""
    numbers = dict.fromkeys((*MATRICES, "p", "c"), 1.0) | changed
    sizes = dict.fromkeys(("n_layers", "n_heads", "width", "horizon", "prompt_len"), 1)
    bounds = {f"b_{name}": abs(number) for name, number in numbers.items()}
    theta = torch.tensor([numbers[name] for name in MATRICES], dtype=torch.float64)
    return theta, sizes | bounds | {"n_examples": 0}


def output(theta, token):
    w1, w2, q, k, v, o = theta
    return ((token * q * k * token)[None].softmax(0)[0] * token * v * o * w1).relu() * w2


def test_c1_loss_exceeds_eq7():
    theta, inputs = scalar_network(p=10, c=-1)
    loss = float((output(theta, 10) + 1) ** 2)
    assert (loss, value("loss_max_printed", **inputs)) == pytest.approx((121, 22))
    assert value("loss_max_sound", **inputs) == pytest.approx(loss)


def test_c2_gradient_exceeds_eq8():
    theta, inputs = scalar_network(w2=0.01, q=0.01, k=0.01, c=-1)
    norm = float(jacobian(lambda theta: (output(theta, 1) + 1) ** 2, theta).norm())
    assert (norm, value("param_lipschitz_printed", **inputs)) == pytest.approx(
        (2.0203, 1.4715), abs=1e-4
    )
    assert norm <= value("param_lipschitz_sound", **inputs)


def test_c3_slope_exceeds_eq11_and_eq12():
    theta, inputs = scalar_network(q=0.01, k=0.01)
    slope = float(jacobian(lambda token: output(theta, token), theta.new_ones(())))
    assert slope == pytest.approx(1)
    assert value("input_lipschitz_printed", **inputs) == pytest.approx(1e-4)
    assert value("last_token_lipschitz_printed", **inputs) == pytest.approx(1e-4)
    assert slope <= value("input_lipschitz_sound", **inputs)


def test_c4_curvature_exceeds_eq9():
    theta, inputs = scalar_network(q=0.01, k=0.01)
    in_w2 = float(hessian(lambda theta: (output(theta, 1) - 1) ** 2, theta)[1, 1])
    assert (in_w2, value("smoothness_printed", **inputs)) == pytest.approx((2, 2e-4))


@pytest.mark.parametrize("w1", [1e-6, 1e-9])
def test_c5_no_smoothness_constant_exists(w1):
    left, right = (
        jacobian(lambda theta: (output(theta, 1) - 1) ** 2, scalar_network(w1=side)[0])
        for side in (-w1, w1)
    )
    assert float((right - left).norm()) / (2 * w1) == pytest.approx(1 / w1, rel=1e-5)
    assert value("smoothness_printed", **scalar_network()[1]) == pytest.approx(2)


def beta_at_least(k, alpha, samples, steps):
    """For the loss 1 + cos(k theta - z), counting only runs that draw the changed sample once.

    All z are 0, so the original run rests at the maximum; the changed one, pi / 2, knocks it off.
    """
    theta = np.zeros(steps)  # One run for each step at which the sample can be drawn.
    for t in range(1, steps + 1):
        theta[: t - 1] += t**-alpha * k * np.sin(k * theta[: t - 1])
        theta[t - 1] += t**-alpha * k * math.sin(-math.pi / 2)
    return (1 - np.cos(k * theta)).sum() / samples * (1 - 1 / samples) ** (steps - 1)


@pytest.mark.parametrize(
    ("k", "alpha", "samples", "steps", "true", "eq4", "appendix"),
    [
        pytest.param(1, 0.5, 10**6, 400, 6.593e-4, 8e-5, 4e-5, id="c6"),
        pytest.param(1, 0.5, 10**6, 6400, 1.192e-2, 3.2e-4, 1.6e-4, id="c6-longer"),
        pytest.param(3, 1, 100, 1, 0.01911, 0.00277, 0.00258, id="c7"),
    ],
)
def test_beta_exceeds_theorem1(k, alpha, samples, steps, true, eq4, appendix):
    run = {"n_samples": samples, "batch_size": 1, "n_steps": steps, "alpha": alpha}
    run |= {"loss_max": 2, "lipschitz": k, "smoothness": k**2}
    beta = beta_at_least(k, alpha, samples, steps)
    found = beta, value("beta_eq4_printed", **run), value("beta_appendix_printed", **run)
    assert found == pytest.approx((true, eq4, appendix), rel=2e-3)
    assert beta <= value("beta_sound", **run) <= 1.1 * beta
    assert beta <= value("beta_recursion_printed", **run)


def test_c8_lipschitz_functions_are_richer_than_theorem3_allows():
    points, q = np.eye(100), np.full(100, 0.01)
    signs = np.random.default_rng(0).choice([-1, 1], 100)
    fitted = signs / math.sqrt(2)
    distances = np.linalg.norm(points[:, None] - points, axis=-1)
    assert (np.abs(fitted[:, None] - fitted) <= distances + 1e-12).all()
    best_linear = np.linalg.norm((q * signs) @ points)
    assert (q * signs @ fitted, best_linear) == pytest.approx((0.707, 0.1), abs=1e-3)

    # Lemma 3 exceeds Theorem 3 by |q - v| and 3 M sqrt(pi ln N) times the printed complexity.
    inputs = dict.fromkeys(("loss_max", "input_lipschitz", "b_p", "prompt_len", "horizon"), 1)
    inputs |= {"n_samples": 100, "qv_l2": 0.1, "output_radius": np.abs(fitted).max()}
    inputs |= {"epsilon": 0, "sup_term": 0, "delta": 0.05}
    lemma, theorem = (
        value("disc_shift_printed", **inputs, variant=each) for each in ("lemma3", "theorem3")
    )
    complexity = (lemma - theorem - 0.1) / (3 * math.sqrt(math.pi * math.log(100)))
    assert complexity == pytest.approx(4 * best_linear)
    assert complexity < q * signs @ fitted


def test_c9_a_mean_over_seeds_does_not_bound_one_run():
    rng, seeds = np.random.default_rng(0), (np.arange(10) + 0.5) / 10
    data, fresh = rng.random((2, 10**4))
    other = np.append(fresh[0], data[1:])

    def losses(train, probes, seed):
        """One seed in ten memorises its training set."""
        return 1.0 - np.isin(probes, train) * (seed < 0.1)

    probes = np.concatenate([data, fresh])
    changes = [abs(losses(data, probes, s) - losses(other, probes, s)) for s in seeds]
    beta = np.mean(changes, axis=0).max()
    gaps = np.array([np.mean(losses(data, fresh, s) - losses(data, data, s)) for s in seeds])
    inputs = {"beta": beta, "q_l2": 0.01, "loss_max": 1, "delta": 0.05}
    assert (beta, value("gap_printed", **inputs)) == pytest.approx((0.1, 0.159), abs=1e-3)
    assert np.mean(gaps > value("gap_printed", **inputs)) == 0.1
    assert gaps.max() <= value("gap_single_run_sound", **inputs)


def test_c10_theorem4_fails_when_discrepancy_averages_over_retraining():
    """The loss is (1 + sin(beta sum z)) / 2 at every test point, so the gap is 0."""
    beta, samples = 0.005, 10**4
    sums = np.random.default_rng(0).choice([-1, 1], (400, samples)).cumsum(axis=1)
    before = np.pad(sums[:, :-1], ((0, 0), (1, 0)))
    expected = np.sin(beta * before) * math.cos(beta) ** np.arange(samples, 0, -1)
    disc = (np.sin(beta * sums[:, -1]) - expected.mean(axis=1)) / 2
    inputs = {"beta": beta, "q_l2": 0.01, "n_samples": samples, "loss_max": 1, "delta": 0.05}
    assert np.mean(disc + value("gap_printed", **inputs) < 0) == pytest.approx(0.3, abs=0.06)
    assert np.mean(abs(disc) > value("disc_iid_sound", **inputs)) <= 0.05


@pytest.mark.parametrize("samples", [10**2, 10**6])
def test_c11_theorem2_does_not_shrink_at_corollary3s_beta(samples):
    root = samples**-0.5
    term = value("disc_iid_printed", beta=root, q_l2=root, n_samples=samples, delta=0.05)
    assert term == pytest.approx(3.841, abs=1e-3)
    assert value("rate_printed", scenario="iid", n_samples=samples) == pytest.approx(root)


@pytest.mark.parametrize(
    ("gain", "horizon", "true", "printed"), [(1, 2, 2.5, 1.5), (2, 10, 139401.8, 20.104)]
)
def test_c12_rollout_risk_exceeds_theorem5(gain, horizon, true, printed):
    truth, forecast, forced, free = 0, 0, [], []
    for _ in range(horizon):
        previous, truth, forecast = truth, gain * truth + 1, gain * forecast
        forced.append((gain * previous - truth) ** 2)
        free.append((forecast - truth) ** 2)
    found = np.mean(free), value("rollout_printed", step_risks=forced, input_lipschitz=gain)
    assert found == pytest.approx((true, printed), rel=1e-4)
    assert value("rollout_lags_sound", step_risks=forced, lag_lipschitz=[gain]) == pytest.approx(
        found[0]
    )
