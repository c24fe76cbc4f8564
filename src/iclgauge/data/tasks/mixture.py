"""Several function classes in one task."""

from dataclasses import replace
from functools import reduce
from typing import Self

import numpy as np
from pydantic import model_validator

from iclgauge.arrays import Floats
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.tasks.base import Numbers, Task, check_size, check_weights
from iclgauge.data.tasks.functions import FunctionTask


class Mixture(Task):
    """Each episode picks one of the parts. They have the same `dim` and `shots`."""

    parts: tuple[FunctionTask, ...]
    source_weights: Numbers | None = None
    """Equal by default."""
    target_weights: Numbers | None = None
    """The source's by default."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({(part.dim, part.shots) for part in self.parts}) > 1:
            raise ValueError("its parts differ in size. Give --shots and --task-option dim=N")
        for side, weights in [("source", self.source_weights), ("target", self.target_weights)]:
            if weights is None:
                continue
            if len(weights) != len(self.parts):
                raise ValueError(
                    f"{side}_weights has {len(weights)} values for {len(self.parts)} tasks. "
                    "Give one weight for each task"
                )
            check_weights(side, weights)
        return self

    def shares(self, *, target: bool) -> Floats:
        given = (self.target_weights if target else None) or self.source_weights
        weights = np.array(given or [1.0] * len(self.parts))
        return np.asarray(weights / weights.sum())

    @property
    def target_parts(self) -> list[FunctionTask]:
        shares = self.shares(target=True)
        return [part for part, share in zip(self.parts, shares, strict=True) if share]

    @property
    def loss_unit(self) -> float:
        """The parts' mean divisor of the loss. They share it, so that their errors add up."""
        return float(self.shares(target=False) @ [part.loss_unit for part in self.parts])

    @property
    def shifted(self) -> bool:
        alike = np.allclose(self.shares(target=False), self.shares(target=True), 1e-12, 0)
        return not alike or any(part.shifted for part in self.target_parts)

    @property
    def noise_floor(self) -> float | None:
        total = 0.0
        for part, share in zip(self.parts, self.shares(target=True), strict=True):
            if share and part.noise_floor is None:
                return None
            total += share * (part.noise_floor or 0.0) * part.loss_unit
        return total / self.loss_unit

    @property
    def has_bayes(self) -> bool:
        first, *others = self.target_parts
        return first.has_bayes and not others

    def bayes(self, episodes: NumericEpisodes, *, rollout: bool) -> Floats:
        (only,) = self.target_parts
        return only.bayes(episodes, rollout=rollout)

    @property
    def parameter_count(self) -> int:
        return max(part.parameter_count for part in self.parts)

    @property
    def input_dims(self) -> int:
        return self.parts[0].dim

    def resized(self, shots: int, dims: int | None = None) -> Self:
        parts = tuple(part.resized(shots, dims) for part in self.parts)
        return self.model_copy(update={"shots": shots, "parts": parts})

    def sample(self, n: int, rng: np.random.Generator, *, target: bool) -> NumericEpisodes:
        check_size(n, 2 * (self.shots + 1) * self.input_dims)
        picks = rng.choice(len(self.parts), size=n, p=self.shares(target=target))
        counts = np.bincount(picks, minlength=len(self.parts))
        drawn = (
            part.sample(int(count), stream, target=target)
            for part, count, stream in zip(self.parts, counts, rng.spawn(len(counts)), strict=True)
        )
        mixed = reduce(NumericEpisodes.join, drawn).take(picks.argsort(kind="stable").argsort())
        renumbered = self.episodes(mixed.values, mixed.group)
        return replace(renumbered, trained_on="every label", loss_unit=self.loss_unit)
