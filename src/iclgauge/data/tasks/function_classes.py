"""The function classes of Garg et al. (2022), "What Can Transformers Learn In-Context?"."""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from iclgauge.arrays import Floats
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.tasks.family import Members
from iclgauge.data.tasks.functions import FunctionTask
from iclgauge.data.tasks.linear_fits import ridge_weights


class LinearFunctions(FunctionTask):
    """f(x) = w . x, with standard normal w unless a subclass draws it otherwise."""

    def draw(self, n: int, rng: np.random.Generator) -> Members:
        return (rng.standard_normal((n, self.dim)),)

    def evaluate(self, members: Members, inputs: Floats) -> Floats:
        return np.asarray(np.vecdot(inputs, members[0][:, None]))


class Linear(LinearFunctions):
    @property
    def loss_unit(self) -> float:
        return self.dim

    def bayes(self, episodes: NumericEpisodes, *, rollout: bool) -> Floats:
        """Predict by ridge. Inputs say nothing of w, so it is Bayes under any input shift."""
        inputs, labels, queries = episodes.pairs
        w = ridge_weights(inputs, labels, (self.target_noise / self.target_gain) ** 2)
        return np.asarray(np.vecdot(w, queries)[:, None, None])


class SparseLinear(LinearFunctions):
    sparsity: int = Field(default=3, ge=1)
    """Entries of w that are not zero."""

    @model_validator(mode="after")
    def _check_sparsity(self) -> Self:
        if self.sparsity > self.dim:
            raise ValueError(f"sparsity {self.sparsity} is above dim {self.dim}. Lower sparsity")
        return self

    @property
    def loss_unit(self) -> float:
        return self.sparsity

    def draw(self, n: int, rng: np.random.Generator) -> Members:
        (w,), order = super().draw(n, rng), rng.random((n, self.dim))
        if self.pool is None:  # a pool's functions stay the same throughout a curriculum
            order[:, self.active_dims :] += 1
        return (w * (order.argsort(axis=1).argsort(axis=1) < self.sparsity),)


class LinearClassification(LinearFunctions):
    """A label is the sign of w . x plus the noise."""

    classifies: ClassVar[bool] = True


class DecisionTree(FunctionTask):
    """A full binary tree. Each node tests the sign of a random coordinate; leaves are N(0, 1)."""

    depth: int = Field(default=4, ge=1, le=16)

    @property
    def parameter_count(self) -> int:
        return 2 << self.depth

    def draw(self, n: int, rng: np.random.Generator) -> Members:
        leaves = 1 << self.depth
        return rng.integers(self.dim, size=(n, leaves - 1)), rng.standard_normal((n, leaves))

    def evaluate(self, members: Members, inputs: Floats) -> Floats:
        tested, leaves = members
        episode, point = np.arange(len(inputs))[:, None], np.arange(inputs.shape[1])
        node = np.zeros(inputs.shape[:2], dtype=int)  # the children of k are 2k + 1 and 2k + 2
        for _ in range(self.depth):
            node = 2 * node + 1 + (inputs[episode, point, tested[episode, node]] > 0)
        return np.asarray(leaves[episode, node - tested.shape[1]])


class ReluNetwork(FunctionTask):
    """f(x) = sum_i a_i relu(w_i . x), with w_i standard normal and a_i from N(0, 2 / hidden)."""

    hidden: int = Field(default=100, ge=1)

    @property
    def loss_unit(self) -> float:
        return self.dim

    @property
    def parameter_count(self) -> int:
        return self.hidden * (self.dim + 1)

    def draw(self, n: int, rng: np.random.Generator) -> Members:
        first = rng.standard_normal((n, self.dim, self.hidden))
        return first, rng.normal(0, np.sqrt(2 / self.hidden), (n, self.hidden))

    def evaluate(self, members: Members, inputs: Floats) -> Floats:
        first, second = members
        values = np.empty(inputs.shape[:2])
        for point in range(inputs.shape[1]):  # all at once would hold every hidden unit's value
            values[:, point] = np.vecdot((inputs[:, point, None] @ first)[:, 0].clip(0), second)
        return values
