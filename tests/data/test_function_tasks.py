import sys

import numpy as np
import pytest

from iclgauge.data.tasks import Task, load_task, task_splits
from iclgauge.data.tasks.fresh import FreshEpisodes
from iclgauge.data.tasks.own import check_draws
from iclgauge.errors import InputError
from iclgauge.settings.data import DataSettings

CLASSES = ["linear", "sparse-linear", "linear-classification", "decision-tree", "relu-network"]


def load(given, *options, **settings):
    return load_task(given, DataSettings.checked({"task_option": list(options), **settings}))


def draw(task, n=4000, target=True):
    return task.sample(n, np.random.default_rng(0), target=target)


def points(episodes):
    return episodes.values[:, ::2].astype(float), episodes.values[:, 1::2, 0].astype(float)


def weights(episodes):
    inputs, labels = points(episodes)
    return (np.linalg.pinv(inputs) @ labels[..., None])[..., 0]


def distinct(rows):
    first_match = (np.abs(rows[:, None] - rows).max(axis=2) < 1e-3).argmax(axis=1)
    return len(set(first_match))


@pytest.mark.slow
@pytest.mark.parametrize("name", [*CLASSES, "linear+decision-tree"])
def test_predicting_zero_scores_one(name):
    episodes = draw(load(name, "dim=7"), 10_000)
    assert episodes.losses(0 * episodes.outputs).mean() == pytest.approx(1, abs=0.07)
    assert np.cov(points(episodes)[0].reshape(-1, 7).T) == pytest.approx(np.eye(7), abs=0.02)
    assert not episodes.values[:, 1::2, 1:].any()
    assert (episodes.shots, episodes.horizon, episodes.outputs.shape[2]) == (10, 1, 1)


def test_sparse_weights_have_three_entries_anywhere():
    used = np.abs(weights(draw(load("sparse-linear", "dim=6")))) > 1e-5
    assert set(used.sum(axis=1)) == {3}
    assert used.mean(axis=0) == pytest.approx(0.5, abs=0.03)


def test_classes_are_the_signs_of_the_linear_labels():
    signs, values = (
        points(draw(load(name), 50))[1] for name in ("linear-classification", "linear")
    )
    assert np.array_equal(signs, np.sign(values))


def test_tree_and_network_match_plain_loops():
    rng = np.random.default_rng(0)
    inputs, tree, network = rng.normal(size=(3, 9, 5)), load("decision-tree"), load("relu-network")
    (tested, leaves), (first, second) = tree.draw(3, rng), network.draw(3, rng)
    assert (leaves.shape, second.shape) == ((3, 16), (3, 100))
    for i, j in np.ndindex(3, 9):
        x, path = inputs[i, j], "1"
        for _ in range(4):
            path += "01"[int(x[tested[i, int(path, 2) - 1]] > 0)]
        assert tree.evaluate((tested, leaves), inputs)[i, j] == leaves[i, int(path[1:], 2)]
        expected = sum(a * max(w @ x, 0) for a, w in zip(second[i], first[i].T, strict=True))
        assert network.evaluate((first, second), inputs)[i, j] == pytest.approx(expected)


@pytest.mark.parametrize("size", [1 / 3, 1 / 2, 2, 3])
def test_scalings_scale_only_what_they_name(size):
    x, y = points(draw(load("linear"), 20))
    for shift, factor in [("scaled-inputs", size), ("scaled-weights", 1)]:
        task = load("linear", f"shift={shift}", f"shift_size={size}")
        inputs, labels = points(draw(task, 20))
        assert inputs == pytest.approx(factor * x, abs=1e-5)
        assert labels == pytest.approx(size * y, abs=1e-5)
        assert np.array_equal(points(draw(task, 20, target=False))[1], y)


@pytest.mark.parametrize(
    ("shift", "spectrum"), [("skewed", [1, 1 / 4, 1 / 9, 1 / 16]), ("half-subspace", [1, 1, 0, 0])]
)
def test_stretched_inputs_have_their_spectrum(shift, spectrum):
    inputs, _ = points(draw(load("linear", "dim=4", f"shift={shift}", shots=4000), 3))
    covariances = inputs.mT @ inputs / inputs.shape[1]
    for covariance in covariances:
        expected = 4 * np.array(spectrum) / sum(spectrum)
        assert np.linalg.eigvalsh(covariance)[::-1] == pytest.approx(expected, rel=0.1, abs=1e-6)
    assert not np.allclose(covariances[0], covariances[1], atol=0.2)


def test_shifts_that_single_out_the_query():
    shown, _, query = draw(load("linear", "shift=orthants")).pairs
    assert (np.sign(shown) == np.sign(shown[:, :1])).all()
    assert (np.sign(query) == np.sign(shown[:, 0])).mean() == pytest.approx(0.5, abs=0.02)

    shown, _, query = draw(load("linear", "shift=orthogonal-query")).pairs
    assert np.abs(shown @ query[..., None]).max() < 1e-4
    assert np.square(shown).mean() == pytest.approx(1, abs=0.02)

    shown, _, query = draw(load("linear", "shift=repeated-query")).pairs
    repeats = (shown == query[:, None]).all(axis=2)
    assert set(repeats.sum(axis=1)) == {1}
    assert repeats.mean(axis=0) == pytest.approx(0.1, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    "shift", [["shift=label-noise"], ["shift=scaled-weights", "shift_size=0.3"], ["shift=skewed"]]
)
def test_bayes_errors_are_orthogonal_to_its_forecasts(shift):
    """True of a posterior mean under the target, and false for the wrong ridge penalty."""
    task = load("linear", "noise=1", *shift, shots=4)
    episodes = draw(task, 20_000)
    forecasts = task.bayes(episodes, rollout=False).ravel()
    slope = forecasts @ episodes.outputs.ravel() / (forecasts @ forecasts)
    assert slope == pytest.approx(1, abs=0.06)


def test_the_noise_floor_is_the_targets():
    task = load("linear", "noise=0.6", "shift=label-noise", "shift_size=0.8", shots=400)
    episodes = draw(task, 2000)
    assert task.noise_floor == pytest.approx(1 / 5)
    assert episodes.losses(task.bayes(episodes, rollout=False)).mean() == pytest.approx(0.2, 0.1)


def test_bayes_is_offered_only_where_it_is_known():
    names = [*CLASSES, "linear-dynamics", "linear+decision-tree"]
    assert [name for name in names if load(name).has_bayes] == ["linear"]
    assert load("linear+decision-tree", "target_weights=1,0").has_bayes


def test_a_pool_limits_the_source_and_not_the_target():
    small, large = (load("linear", f"pool={size}") for size in (3, 7))
    few, more = (weights(draw(task, 200, target=False)) for task in (small, large))
    assert [distinct(each) for each in (few, more, np.concatenate([few, more]))] == [3, 7, 7]
    assert distinct(np.concatenate([few, weights(draw(small, 200))])) == 203
    other = weights(draw(load("linear", "pool=3", split_seed=1), 200, target=False))
    assert distinct(np.concatenate([few, other])) == 6


def test_mixtures_follow_their_weights_and_name_their_parts():
    task = load("linear+linear-classification", "source_weights=3,1", "target_weights=0,1")
    source = draw(task, target=False)
    is_sign = (np.abs(points(source)[1]) == 1).all(axis=1)
    assert np.array_equal(is_sign, source.group == "linear-classification")
    assert is_sign[:1000].mean() == pytest.approx(0.25, abs=0.04)
    assert len(set(source.unit)) == len(source)
    assert set(draw(task).group) == {"linear-classification"}
    assert task.shifted
    assert not load(["linear", "decision-tree"], "depth=2").shifted


def test_dynamics_follow_their_system():
    task = load("linear-dynamics", "noise=0", "target_noise=0.1")
    A, C = task.draw(5, np.random.default_rng(0))
    assert (A.shape, C.shape) == ((5, 20, 20), (5, 4, 20))
    assert np.abs(np.linalg.eigvals(A)).max(axis=1) == pytest.approx(1)
    # With one latent dimension, A is plus or minus the radius.
    line = load("linear-dynamics", "latent=1", "noise=0", "target_noise=0.1", shots=60)
    values = draw(line, 5, target=False).values
    assert np.abs(values[:, 1:] / values[:, :-1]) == pytest.approx(0.9, rel=1e-4)
    assert draw(line).outputs.var() == pytest.approx(0.1**2 / (1 - 0.9**2), rel=0.1)
    assert task.shifted
    assert not load("linear-dynamics", "target_radius=0.9").shifted


def test_fewer_shots_give_the_start_of_the_same_prompts():
    for task in (load("relu-network", "noise=1", "shift=skewed"), load("linear+decision-tree")):
        assert draw(task.resized(3), 9).values == pytest.approx(
            draw(task, 9).values[:, :8], abs=1e-6
        )


def fresh(name="linear", steps=50, **options):
    settings = DataSettings.checked({"fresh": True, **options})
    task = load_task(name, settings)
    return task, settings, FreshEpisodes(task, settings, steps=steps, batch_size=4)


def test_the_reference_curriculum():
    ramps = {"curriculum_dims": "5+1", "curriculum_shots": "10+2"}
    *_, stream = fresh("sparse-linear", 500_000, task_option=["dim=20"], shots=40, **ramps)
    for step, dims, count in [(2000, 5, 11), (2001, 6, 13), (30_000, 19, 39), (30_001, 20, 41)]:
        inputs, _ = points(stream(step))
        assert (inputs.any(axis=(0, 1)).sum(), inputs.shape[1:]) == (dims, (count, 20))
        assert set((np.abs(weights(stream(step))) > 1e-5).sum(axis=1)) == {3}


@pytest.mark.slow
def test_training_risk_is_measured_on_episodes_that_training_saw():
    task, settings, stream = fresh(steps=900, curriculum_shots="2+4", curriculum_steps=5)
    splits = task_splits(task, settings, default_samples=0, stream=stream)
    seen = {episode.tobytes() for step in range(1, 901) for episode in stream(step).values}
    assert len(seen) == splits.summary.splits["train"].episodes == 3600
    assert len({episode.tobytes() for episode in splits.train.values} & seen) == 2000
    assert not {episode.tobytes() for episode in splits.source_holdout.values} & seen


def test_a_task_is_imported_from_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "my_lab.py").write_text("def first(x, rng):\n    return x[:, 0] + rng.normal()\n")
    monkeypatch.chdir(tmp_path)
    before = list(sys.path)
    task = load("my_lab:first", "pool=2", "dim=3")
    del sys.modules["my_lab"]
    inputs, labels = points(draw(task, 40, target=False))
    assert distinct(labels - inputs[..., 0]) == 2
    assert (task.name, sys.path) == ("my_lab:first", before)


class Drawn(Task):
    seed: int | None = None
    spread: float

    def sample(self, n, rng, *, target):
        rng = rng if self.seed is None else np.random.default_rng(self.seed)
        return self.episodes(rng.normal(0, self.spread if target else 1, (n, 4, 1)))


class Slopes(Task):
    """Pairs (x, w x). The likeliest slip is to draw one w for all n episodes."""

    shared: bool
    noise: float = 0.0

    def sample(self, n, rng, *, target):
        x = rng.standard_normal((n, self.shots + 1))
        y = x * rng.standard_normal((1 if self.shared else n, 1))
        y += rng.normal(0, self.noise, y.shape)
        return self.episodes(np.stack([x, y], axis=2).reshape(n, -1, 1).tolist())


class Untargeted(Task):
    def sample(self, n, rng):
        return self.episodes(rng.standard_normal((n, 4, 1)))


@pytest.mark.parametrize(("shots", "noise"), [(1, 0), (10, 0), (10, 2)])
def test_episodes_that_share_a_function_are_refused(shots, noise):
    with pytest.raises(InputError, match="not independent"):
        load(Slopes(shared=True, shots=shots, noise=noise))
    assert load(Slopes(shared=False, shots=shots, noise=noise)).shots == shots


@pytest.mark.parametrize("name", [*CLASSES, "linear-dynamics", "signed-recurrence"])
def test_independent_episodes_pass_for_independent(name):
    check_draws(load(name))


def test_hashes_show_a_change_that_the_kept_episodes_do_not():
    class Rare(Task):
        rate: float = 1e-12

        def sample(self, n, rng, *, target):
            return self.episodes(
                rng.standard_normal((n, 6, 1)) + (rng.random((n, 1, 1)) < self.rate)
            )

    def hashes(task):
        return task_splits(task, DataSettings(target_samples=8), default_samples=4).summary.hashes

    assert hashes(Rare()) == hashes(Rare())
    assert hashes(Rare())["the episodes drawn"] == hashes(Rare(rate=1e-9))["the episodes drawn"]
    assert hashes(Rare()) != hashes(Rare(rate=1e-9))
    assert hashes(Rare())["the episodes drawn"] != hashes(Rare(horizon=2))["the episodes drawn"]


def test_a_class_has_options_and_shows_its_own_shift():
    assert [load(Drawn, f"spread={spread}").shifted for spread in (1, 2)] == [False, True]
    assert load(Drawn(spread=3), shots=1).model_dump(include={"name", "spread", "shots"}) == {
        "name": "Drawn",
        "spread": 3,
        "shots": 1,
    }


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ("linear", {"horizon": 4}, "Leave out --horizon"),
        ("linear", {"task_option": ["shift=sideways"]}, "'orthants'"),
        ("linear", {"task_option": ["shift_size=2"]}, "shift_size needs"),
        ("linear", {"task_option": ["dim=1", "shift=half-subspace"]}, "2 or more"),
        ("sparse-linear", {"task_option": ["dim=2"]}, "Lower sparsity"),
        ("linear-classification", {"task_option": ["shift=scaled-weights"]}, "changes no sign"),
        ("linear+recurrence", {}, "cannot join a mixture"),
        ("linear+decision-tree", {"task_option": ["source_weights=1"]}, "one weight for each"),
        ("linear", {"fresh": True, "samples": 9}, "Keep one"),
        ("linear", {"curriculum_dims": "2+1"}, "add --fresh"),
        ("linear", {"fresh": True, "curriculum_dims": "2"}, "such as 5"),
        ("no_such_module:f", {}, "Cannot import"),
        ("lab/tasks.py:f", {}, "without .py"),
        ("math:nothing", {}, "math has no nothing"),
        ("math:pi", {}, "not a task"),
        (Task, {}, "Define its sample"),
        (Untargeted, {}, r"sample\(self, n, rng, \*, target\)"),
        (Drawn, {}, "needs --task-option spread"),
        (Drawn(spread=1, seed=0), {}, "holdout would be its training data"),
        (lambda x: x, {}, r"\(inputs, rng\)"),
        (lambda x, rng: x, {}, "one number for each row"),
        (lambda x, rng: x[:, 0] * np.nan, {}, "NaN"),
        (lambda x, rng: np.random.default_rng().random(len(x)), {}, "could not be repeated"),
    ],
)
def test_bad_tasks_name_the_way_out(given, options, message):
    with pytest.raises(InputError, match=message):
        load_task(given, DataSettings.checked(options))


def test_a_curriculum_must_fit_the_run_and_the_task():
    with pytest.raises(InputError, match="full size at step 6,001"):
        fresh(curriculum_dims="2+1")
    with pytest.raises(InputError, match="Leave out --curriculum-dims"):
        fresh("linear-dynamics", curriculum_dims="2+1")
    assert fresh(curriculum_dims="2+1", curriculum_steps=0)[2](1).values[:, 0].all()
