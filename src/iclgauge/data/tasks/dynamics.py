"""Partly observed linear systems, after Li et al. (2023), "Transformers as Algorithms"."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.tasks.base import check_size
from iclgauge.data.tasks.family import Family, Members


class LinearDynamics(Family):
    """A state follows s <- A s + noise from a standard normal start, and only C s is seen.

    A prompt is one unbroken stretch of `shots` transitions.
    """

    dim: int = Field(default=4, ge=1)
    """Observed dimensions."""
    latent: int = Field(default=20, ge=1)
    radius: float = Field(default=0.9, ge=0)
    """Spectral radius of A."""
    noise: float = Field(default=0.1, ge=0)
    """Standard deviation of the noise on each coordinate of the state."""
    target_radius: float | None = Field(default=None, ge=0)
    target_noise: float | None = Field(default=None, ge=0)

    @property
    def shifted(self) -> bool:
        return self.pool is not None or self._law(target=True) != self._law(target=False)

    @property
    def parameter_count(self) -> int:
        return self.latent * (self.latent + self.dim)

    def draw(self, n: int, rng: np.random.Generator) -> Members:
        """Draw A with a spectral radius of 1, and C with entries from N(0, 1 / latent)."""
        A = rng.standard_normal((n, self.latent, self.latent))
        A /= np.abs(np.linalg.eigvals(A)).max(axis=1)[:, None, None]
        return A, rng.normal(0, self.latent**-0.5, (n, self.dim, self.latent))

    def sample(self, n: int, rng: np.random.Generator, *, target: bool) -> NumericEpisodes:
        length = self.shots + 1 + self.horizon
        check_size(n, max(length * self.dim, self.parameter_count))
        for_systems, for_states = rng.spawn(2)
        A, C = self.members(n, for_systems, target=target)
        radius, noise = self._law(target=target)

        values = np.empty((n, length, self.dim))
        state = for_states.standard_normal((n, self.latent, 1))
        with np.errstate(over="ignore", invalid="ignore"):  # `episodes` explains an overflow
            for step in range(length):
                values[:, step] = (C @ state)[..., 0]
                state = radius * (A @ state) + noise * for_states.standard_normal(state.shape)
        return replace(self.episodes(values), segment_len=None, trained_on="every value")

    def _law(self, *, target: bool) -> tuple[float, float]:
        radius = self.target_radius if target and self.target_radius is not None else self.radius
        noise = self.target_noise if target and self.target_noise is not None else self.noise
        return radius, noise
