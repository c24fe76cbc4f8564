import numpy as np
import pytest

from iclgauge.errors import InputError
from iclgauge.theory.trust_region import maximise_quadratic, trust_region_max


def quadratic(A, E, c, W):
    return np.trace(W.T @ A @ W) - 2 * np.trace(W.T @ E) + c


def test_hard_case_by_hand():
    best = maximise_quadratic(np.diag([2.0, -1.0]), np.array([[0.0], [1.0]]), 0.0, 1.0)
    assert best.value == pytest.approx(7 / 3)
    assert abs(best.head[0, 0]) == pytest.approx(8**0.5 / 3)
    assert best.head[1, 0] == pytest.approx(-1 / 3)


@pytest.mark.parametrize("top_pull", [1, 1e-6, 1e-13, 0])
@pytest.mark.parametrize("shift", [-5, 0, 5])
def test_a_head_in_the_ball_attains_the_upper_bound(top_pull, shift):
    rng = np.random.default_rng(0)
    for _ in range(25):
        size, outputs = rng.integers(2, 7), rng.integers(1, 4)
        spectrum = np.sort(rng.normal(size=size)) + shift
        repeats = rng.integers(1, 3)
        spectrum[-repeats:] = spectrum[-1]
        rows = rng.normal(size=(size, outputs))
        rows[-repeats:] *= top_pull
        U = np.linalg.qr(rng.normal(size=(size, size)))[0]
        A, E, radius = U * spectrum @ U.T, U @ rows, 10 ** rng.uniform(-2, 2)
        best = maximise_quadratic(A, E, 0.5, radius)
        assert np.linalg.norm(best.head) <= radius * (1 + 1e-9)
        assert quadratic(A, E, 0.5, best.head) == pytest.approx(best.value, rel=1e-9)
        norms = np.linalg.norm(rows, axis=1)
        assert trust_region_max(spectrum, norms, 0.5, radius) == pytest.approx(best.value)


@pytest.mark.parametrize("seed", range(8))
def test_matches_a_grid_over_the_disc(seed):
    rng = np.random.default_rng(seed)
    A, E = np.diag(3 * rng.normal(size=2)), rng.normal(size=(2, 1))
    r, angle = np.meshgrid(np.linspace(0, 1, 200), np.linspace(0, 2 * np.pi, 600))
    points = np.stack([r * np.cos(angle), r * np.sin(angle)], axis=-1)
    on_grid = (points**2 @ np.diag(A) - 2 * points @ E[:, 0]).max()
    assert on_grid <= maximise_quadratic(A, E, 0.0, 1.0).value <= on_grid + 1e-3


def test_degenerate_problems_give_the_constant():
    assert trust_region_max([0, 0], [0, 0], 3, 1) == 3
    assert trust_region_max([-1, -2], [0, 0], 3, 1) == 3
    assert trust_region_max([4, 1], [1, 1], 3, 0) == 3


@pytest.mark.parametrize(
    "arguments",
    [
        ([1, 2], [1], 0, 1),
        ([], [], 0, 1),
        ([1], [-1], 0, 1),
        ([np.nan], [1], 0, 1),
        ([1], [1], 0, -1),
    ],
)
def test_bad_input_is_refused(arguments):
    with pytest.raises(InputError):
        trust_region_max(*arguments)
