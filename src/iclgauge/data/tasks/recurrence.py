"""The paper's task, c_l = w * c_(l-1) + noise, with w from a mixture of Gaussians."""

from collections import defaultdict
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from iclgauge.arrays import Floats
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.tasks.base import Numbers, Task, check_size, check_weights


class Recurrence(Task):
    """Each episode draws a mixture component, then every entry of w around its mean."""

    dim: int = Field(ge=1)
    noise_variance: float = Field(gt=0)
    start_variance: float = Field(gt=0)
    prior_variance: float = Field(ge=0)
    """Variance of each entry of w within a component."""
    source_means: Numbers
    source_weights: Numbers
    target_means: Numbers
    target_weights: Numbers
    reading: Literal["vector", "scalar"] = "vector"
    """Entry k of w multiplies coordinate k at every step, or every coordinate at step k."""
    demonstration: Literal["shared", "separate"] = "shared"
    """Whether the target's demonstrations share the query's w. The source's always do."""
    demonstration_mean: float = 0.2
    """Mean of the w that separate demonstrations follow."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for side, means, weights in [
            ("source", self.source_means, self.source_weights),
            ("target", self.target_means, self.target_weights),
        ]:
            if len(means) != len(weights):
                raise ValueError(
                    f"{side}_means has {len(means)} values but {side}_weights has "
                    f"{len(weights)}. Give one weight for each mean with --task-option"
                )
            check_weights(side, weights)
        if self.reading == "scalar" and self.horizon > self.dim:
            raise ValueError(
                f"reading=scalar uses one of the {self.dim} entries of w at each step, so the "
                f"horizon cannot be {self.horizon}. Lower --horizon, or raise dim"
            )
        return self

    @property
    def shifted(self) -> bool:
        if self.demonstration == "separate" and self.shots:
            return True
        source, target = self._mixture(target=False), self._mixture(target=True)
        return not (
            np.array_equal(source[0], target[0]) and np.allclose(source[1], target[1], 1e-12, 0)
        )

    @property
    def noise_floor(self) -> float:
        return self.dim * self.noise_variance

    def sample(self, n: int, rng: np.random.Generator, *, target: bool) -> NumericEpisodes:
        length = (self.shots + 1) * (self.horizon + 1)
        check_size(n, length * self.dim)
        means, shares = self._mixture(target=target)
        component = rng.choice(len(means), size=n, p=shares)
        spread = np.sqrt(self.prior_variance)
        w = rng.normal(means[component, None, None], spread, (n, 1, self.dim))
        w = np.repeat(w, self.shots + 1, axis=1)  # [episode, segment, entry]
        if target and self.demonstration == "separate":
            w[:, :-1] = rng.normal(self.demonstration_mean, spread, (n, 1, self.dim))

        values = rng.standard_normal((n, self.shots + 1, self.horizon + 1, self.dim))
        values[:, :, 0] *= np.sqrt(self.start_variance)
        values[:, :, 1:] *= np.sqrt(self.noise_variance)
        with np.errstate(over="ignore"):  # `episodes` explains an overflow
            for step in range(self.horizon):
                values[:, :, step + 1] += w[..., self._entries(step)] * values[:, :, step]
        names = np.array([f"mean {mean:g}" for mean in means])
        return self.episodes(values.reshape(n, length, self.dim), names[component])

    def bayes(self, episodes: NumericEpisodes, *, rollout: bool) -> Floats:
        n = len(episodes)
        prompts = episodes.prompts.astype(np.float64)
        demonstrations = prompts[:, :-1].reshape(n, self.shots, self.horizon + 1, self.dim)
        # Sums of x * x and x * y over the transitions x -> y that each entry of w has driven.
        xx, xy = np.zeros((n, self.dim)), np.zeros((n, self.dim))

        def observe(step: int, x: Floats, y: Floats) -> None:
            pooled = self.reading == "scalar"
            for total, product in ((xx, x * x), (xy, x * y)):
                total[:, self._entries(step)] += product.sum(-1)[:, None] if pooled else product

        if self.demonstration == "shared":
            for shot, step in np.ndindex(self.shots, self.horizon):
                observe(step, demonstrations[:, shot, step], demonstrations[:, shot, step + 1])
        last = prompts[:, -1]
        if rollout:
            return self._expected_gains(*self._posterior(xx, xy)) * last[:, None]

        forecasts = np.empty((n, self.horizon, self.dim))
        for step in range(self.horizon):
            shares, means, _ = self._posterior(xx, xy)
            forecasts[:, step] = (shares * means).sum(axis=0)[:, self._entries(step)] * last
            revealed = episodes.outputs[:, step].astype(np.float64)
            observe(step, last, revealed)
            last = revealed
        return forecasts

    def _entries(self, step: int) -> slice:
        """Return the entries of w that drive this step."""
        return slice(None) if self.reading == "vector" else slice(step, step + 1)

    def _mixture(self, *, target: bool) -> tuple[Floats, Floats]:
        """Return the distinct means that have any weight, in order, and their shares."""
        means = self.target_means if target else self.source_means
        weights = self.target_weights if target else self.source_weights
        shares: dict[float, float] = defaultdict(float)
        for mean, weight in sorted(zip(means, weights, strict=True)):
            if weight:
                shares[mean] += weight / sum(weights)
        return np.array(list(shares)), np.array(list(shares.values()))

    def _posterior(self, xx: Floats, xy: Floats) -> tuple[Floats, Floats, Floats]:
        """Return w's shares [component, episode, 1], means [..., entry] and variances."""
        centres, prior = (each[:, None, None] for each in self._mixture(target=True))
        # Nothing divides by the prior variance, which may be 0.
        scale = 1 / (self.noise_variance + self.prior_variance * xx)
        means = scale * (self.noise_variance * centres + self.prior_variance * xy)
        evidence = (scale * centres * (xy - centres * xx / 2)).sum(axis=-1, keepdims=True)
        shares = prior * np.exp(evidence - evidence.max(axis=0))
        return shares / shares.sum(axis=0), means, scale * self.noise_variance * self.prior_variance

    def _expected_gains(self, shares: Floats, means: Floats, variances: Floats) -> Floats:
        """Return the [episode, step, variable or 1] mean product of coefficients so far.

        This is E[w^j], which the iterated one-step forecast E[w]^j would miss.
        """
        if self.reading == "scalar":
            products = np.cumprod(means[..., : self.horizon], axis=-1)
            return np.asarray((shares * products).sum(axis=0)[..., None])
        earlier, moment = np.zeros_like(means), np.ones_like(means)
        gains = []
        for order in range(self.horizon):
            earlier, moment = moment, means * moment + order * variances * earlier
            gains.append((shares * moment).sum(axis=0))
        return np.stack(gains, axis=1)
