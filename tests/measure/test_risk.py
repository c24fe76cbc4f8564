import numpy as np
import pytest
from toy_data import episodes_of

from iclgauge.measure.risk import context_control, demonstration_sensitivity, risk, worst_fitted
from iclgauge.nets.learner import Forecaster
from iclgauge.stats.intervals import finite_losses


class Stepping(Forecaster):
    """A rule from one episode's values so far to its next one."""

    def __init__(self, rule):
        self.rule = rule

    def forecast(self, episodes, *, rollout=False):
        values, made = episodes.values.copy(), []
        for position in range(episodes.prompt_len, values.shape[1]):
            made.append([self.rule(each[:position]) for each in values])
            if rollout:
                values[:, position] = made[-1]
        return np.stack(made, axis=1)


def constant_episodes(**fields):
    levels = np.random.default_rng(0).normal(size=(60, 1, 1))
    return episodes_of(np.repeat(levels, 9, axis=1), 7, **fields)


def test_units_count_equally_however_many_episodes_they_have():
    episodes = episodes_of(np.zeros((4, 3, 1)), 2, units=["a", "a", "a", "b"])
    assert risk(np.array([1.0, 1.0, 1.0, 5.0]), episodes).mean == 3


@pytest.mark.parametrize(("position", "uses_context"), [(0, True), (-1, False)])
def test_control_tells_context_from_query(position, uses_context):
    episodes = constant_episodes(units=np.arange(60) // 3)
    learner = Stepping(lambda history: history[position])
    control = context_control(learner, episodes, learner.losses(episodes))
    assert control.gain.surely_positive == uses_context


def test_sensitivity_finds_the_demonstration_that_is_read():
    learner = Stepping(lambda history: history[4])
    first, second = demonstration_sensitivity(learner, constant_episodes(segment_len=3)).by_position
    assert first == 0 < second


def test_an_exploding_rollout_gives_finite_scores():
    learner = Stepping(lambda history: 1e60 * history[-1])
    losses = finite_losses(learner.losses(constant_episodes(), rollout=True))
    assert np.isfinite(losses).all()
    assert losses.min() > 1e30


def test_corrupted_samples_are_fitted_worst():
    episodes = constant_episodes()
    episodes.outputs[[7, 41], -1] += [[3], [5]]
    worst = worst_fitted(Stepping(lambda history: history[-1]), episodes, 2)
    assert [(each.label, each.loss) for each in worst] == [
        ("41", pytest.approx(12.5)),
        ("7", pytest.approx(4.5)),
    ]
