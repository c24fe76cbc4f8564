"""A training run, described fully enough to repeat it with one sample changed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Self

import numpy as np
from torch import Tensor

from iclgauge.arrays import Floats, Ints
from iclgauge.nets.network import E, Network
from iclgauge.training.hardware import CPU, Hardware
from iclgauge.training.loop import Trainer
from iclgauge.training.recipe import Recipe, Replica


@dataclass(frozen=True, kw_only=True, eq=False)
class Study(Generic[E]):
    network: Network[E]
    train: E
    spare: E
    """Replacements for the samples, used in turn."""
    recipe: Recipe
    replica: Replica
    start: Tensor | None = None
    hardware: Hardware = CPU
    shortened: bool = False
    stream: Callable[[int], E] | None = None
    """For a fresh recipe, each step's batch. `train` is then a sample of those batches."""

    @cached_property
    def trainer(self) -> Trainer[E]:
        return Trainer(
            self.network,
            self.train.join(self.spare),
            self.recipe,
            samples=len(self.train),
            start=self.start,
            hardware=self.hardware,
            stream=self.stream,
        )

    @property
    def samples(self) -> int:
        """How many distinct episodes training draws on."""
        return self.recipe.steps * self.recipe.batch_size if self.recipe.fresh else len(self.train)

    @property
    def replacements(self) -> Ints:
        """For each sample, the position of its replacement in the trainer's pool."""
        return len(self.train) + np.arange(len(self.train)) % len(self.spare)

    @property
    def weights(self) -> Floats:
        """The paper's q, which sums to 1."""
        given = self.replica.weights
        weights = np.ones(len(self.train)) if given is None else given
        return np.asarray(weights / weights.sum())

    def replica_with(self, weights: Floats) -> Replica:
        # Algorithm 1 draws uniformly and scales the gradients. Drawing by weight is less noisy.
        return replace(self.replica, weights=weights, draw_by_weight=self.recipe.optimizer != "sgd")

    def with_steps(self, steps: int) -> Self:
        return replace(self, recipe=replace(self.recipe, steps=steps))

    def within(self, steps: int) -> Self:
        """Shorten to at most `steps` steps on fewer samples, so each is drawn about as often."""
        if steps >= self.recipe.steps:
            return self
        count = max(len(self.train) * steps // self.recipe.steps, 4 * self.recipe.batch_size)
        order = np.random.default_rng(0).permutation(len(self.train))
        if np.ptp(self.weights) > 0 and count < len(order):
            # Sample evenly by weight rank: a random draw could miss the few heavy samples.
            order = order[np.argsort(-self.weights[order], kind="stable")]
            order = order[np.arange(count) * len(order) // count]
        kept = np.sort(order[:count])
        weights = None if self.replica.weights is None else self.replica.weights[kept]
        return replace(
            self.with_steps(steps),
            train=self.train.take(kept),
            replica=replace(self.replica, weights=weights),
            shortened=True,
        )
