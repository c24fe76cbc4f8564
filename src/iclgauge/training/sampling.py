"""Which episodes each step of a replica sees, and how much each counts."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from iclgauge.arrays import Floats, Ints
from iclgauge.errors import InputError
from iclgauge.settings.training import check_batch
from iclgauge.training.recipe import Recipe, Replica


class Sampler:
    """The batches of one run, before swaps. Each depends only on the seed and the step."""

    def __init__(self, replica: Replica, samples: int, recipe: Recipe) -> None:
        self.seed, self.recipe = replica.seed, recipe
        weights = np.ones(samples) if replica.weights is None else _checked(replica.weights)
        self.samples = len(weights)
        check_batch(recipe.batch_size, self.samples)
        # N q_i, which makes a uniformly drawn batch unbiased for the weighted risk.
        self._factors = weights / weights.mean()
        skewed = replica.draw_by_weight and np.ptp(weights) > 0
        self._cumulative = np.cumsum(weights / weights.sum()) if skewed else None

    def batch(self, step: int) -> tuple[Ints, Floats]:
        """Return sample indices, and each one's coefficient in the step's loss."""
        size = self.recipe.batch_size
        if self._cumulative is None:
            index = _uniform_batch(self.seed, step, self.samples, size)
            return index, self._factors[index] / size
        # One point in each of `size` equal strata: unbiased, and less noisy than independent draws.
        points = (np.arange(size) + np.random.default_rng([self.seed, step]).random(size)) / size
        index = np.searchsorted(self._cumulative, points * self._cumulative[-1], side="right")
        return index, np.full(size, 1 / size)

    def first_draws(self, samples: Iterable[int]) -> dict[int, int]:
        """Find the step at which each sample is first drawn. Those never drawn are absent."""
        waiting = set(samples)
        first: dict[int, int] = {}
        for step in range(1, self.recipe.steps + 1):
            if not waiting:
                break
            drawn = waiting.intersection(self.batch(step)[0].tolist())
            first |= dict.fromkeys(drawn, step)
            waiting -= drawn
        return first


def whole_batch(size: int) -> tuple[Ints, Floats]:
    """Weight every episode of a fresh batch equally."""
    return np.arange(size), np.full(size, 1 / size)


def with_swaps(index: Ints, coefficients: Floats, replica: Replica) -> tuple[Ints, Floats]:
    """Apply a twin's swaps to its original's batch."""
    drawn = index
    for sample, replacement in replica.swaps.items():
        hit = drawn == sample
        if replacement is None:
            coefficients = np.where(hit, 0.0, coefficients)
        else:
            index = np.where(hit, replacement, index)
    return index, coefficients


def independent_generator(seed: int) -> np.random.Generator:
    """Make a generator that is independent of the batches, so twins are not picked by them."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[1]))


def dropout_seed(seed: int, step: int) -> int:
    return int(np.random.SeedSequence([seed, step, 1]).generate_state(1)[0])


@lru_cache(maxsize=256)
def _uniform_batch(seed: int, step: int, samples: int, size: int) -> Ints:
    return np.random.default_rng([seed, step]).choice(samples, size, replace=False)


def _checked(weights: Floats) -> Floats:
    weights = np.asarray(weights, dtype=np.float64)
    if (
        weights.ndim != 1
        or not np.isfinite(weights).all()
        or (weights < 0).any()
        or not weights.any()
    ):
        raise InputError("Sample weights must be finite, non-negative and not all zero.")
    return np.asarray(weights / weights.max())
