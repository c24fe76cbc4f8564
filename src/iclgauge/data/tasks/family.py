"""Tasks whose episodes each follow one member of a family, such as one linear function."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from iclgauge.arrays import Ints
from iclgauge.data.tasks.base import Task

Members = tuple[NDArray[Any], ...]
"""Parameters, each with the member on its first axis."""

_POOL_STREAM = 0x9001


class Family(Task):
    pool: int | None = Field(default=None, ge=1, le=2**62)
    """The source reuses this many members. The target always draws new ones."""
    pool_seed: int = Field(default=0, ge=0)

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> Members:
        """Draw independent members."""

    def members(self, n: int, rng: np.random.Generator, *, target: bool) -> Members:
        """Draw a member for each episode, from the pool if the source has one."""
        if target or self.pool is None or not n:
            return self.draw(n, rng)
        return self.pooled(rng.integers(self.pool, size=n))

    def pooled(self, numbers: Ints) -> Members:
        """Rebuild pool members from their seeds, so a pool is free and holds every smaller one."""
        distinct, places = np.unique(numbers, return_inverse=True)
        seeds = (
            np.random.SeedSequence(self.pool_seed, spawn_key=[_POOL_STREAM, number])
            for number in distinct.tolist()
        )
        drawn = [self.draw(1, np.random.default_rng(seed)) for seed in seeds]
        return tuple(np.concatenate(parts)[places] for parts in zip(*drawn, strict=True))
