import numpy as np
import pytest

from iclgauge.errors import InputError
from iclgauge.training.recipe import Recipe, Replica
from iclgauge.training.sampling import Sampler

RECIPE = Recipe(steps=3000, batch_size=3, lr=1)


@pytest.mark.parametrize("by_drawing", [False, True])
def test_batches_are_unbiased_for_the_weighted_risk(by_drawing):
    weights = np.array([0, 5, 1, 0, 0.2, 10, 2, 0])
    sampler = Sampler(Replica(weights=weights, draw_by_weight=by_drawing), 8, RECIPE)
    shares = np.array([np.bincount(*sampler.batch(step), 8) for step in range(1, 3001)])
    error = shares.std(axis=0) / np.sqrt(len(shares))
    assert (np.abs(shares.mean(axis=0) - weights / weights.sum()) <= 4 * error).all()


def test_uniform_batches_hold_distinct_samples_and_depend_on_the_seed():
    first, second = (
        [Sampler(Replica(seed=seed), 5, RECIPE).batch(step)[0].tolist() for step in range(1, 30)]
        for seed in (0, 1)
    )
    assert all(len(set(batch)) == 3 for batch in first)
    assert first != second


@pytest.mark.parametrize("weights", [[1, -1, 1], [0, 0, 0], [1, np.nan, 1], [[1, 1, 1]], []])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="finite, non-negative and not all zero"):
        Sampler(Replica(weights=np.array(weights)), 3, RECIPE)


def test_a_batch_above_the_samples_is_refused():
    with pytest.raises(InputError, match="Use --batch-size 2 or less"):
        Sampler(Replica(), 2, RECIPE)
