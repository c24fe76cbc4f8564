"""A task whose training episodes drift over time and depend on one another."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from iclgauge.arrays import Floats
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.tasks.base import Task, check_size
from iclgauge.data.tasks.recurrence import Recurrence

_KNOTS = 257


class DriftTask(Task):
    """The recurrence c_l = w * c_(l-1) + noise, where the mean of w moves as time runs from 0 to 1.

    A draw of n source episodes spans that time in order, and the target is time 1. The mean
    follows a straight line plus a Brownian bridge. Episodes near in time share the bridge's
    value, so they are dependent; given the path, they are independent.
    """

    name: str = "drift"
    shots: int = Field(default=1, ge=0)
    horizon: int = Field(default=4, ge=1)
    dim: int = Field(default=2, ge=1)
    noise_variance: float = Field(default=0.02, gt=0)
    prior_variance: float = Field(default=0.005, ge=0)
    final_mean: float = 0.7
    drift: float = 1.0
    """How far the mean rises in all."""
    wander: float = Field(default=0.3, ge=0)
    """Scale of the bridge: half-way, its standard deviation is half of this."""
    path: int = Field(default=0, ge=0)
    """Seed of the bridge."""

    @property
    def shifted(self) -> bool:
        return bool(self.drift or self.wander)

    @property
    def noise_floor(self) -> float:
        return self.dim * self.noise_variance

    def means(self, times: Floats) -> Floats:
        """Return the mean of w at each time.

        >>> DriftTask(wander=0).means(np.array([0, 0.5, 1])).round(2).tolist()
        [-0.3, 0.2, 0.7]
        """
        knots = np.linspace(0, 1, _KNOTS)
        walk = np.random.default_rng(self.path).normal(0, np.sqrt(knots[1]), _KNOTS).cumsum()
        bridge = walk - walk[0] - knots * (walk[-1] - walk[0])
        line = self.final_mean - self.drift * (1 - times)
        return np.asarray(line + self.wander * np.interp(times, knots, bridge))

    def sample(self, n: int, rng: np.random.Generator, *, target: bool) -> NumericEpisodes:
        shape = n, self.shots + 1, self.horizon + 1, self.dim
        check_size(n, int(np.prod(shape[1:])))
        times = np.ones(n) if target else np.arange(n) / n
        w = rng.normal(self.means(times)[:, None], np.sqrt(self.prior_variance), (n, self.dim))
        values = rng.standard_normal(shape)
        values[:, :, 1:] *= np.sqrt(self.noise_variance)
        with np.errstate(over="ignore"):  # `episodes` explains an overflow
            for step in range(self.horizon):
                values[:, :, step + 1] += w[:, None] * values[:, :, step]
        return replace(self.episodes(values.reshape(n, -1, self.dim)), time=times)

    def bayes(self, episodes: NumericEpisodes, *, rollout: bool) -> Floats:
        shared = {"name", "shots", "horizon", "dim", "noise_variance", "prior_variance"}
        at_the_end = Recurrence(
            **self.model_dump(include=shared),
            start_variance=1,
            source_means=(self.final_mean,),
            source_weights=(1,),
            target_means=(self.final_mean,),
            target_weights=(1,),
        )
        return at_the_end.bayes(episodes, rollout=rollout)
