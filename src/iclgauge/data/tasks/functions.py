"""In-context learning of a function class: x1, f(x1), x2, f(x2), ..., and a query."""

from abc import abstractmethod
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import Field, PrivateAttr, model_validator

from iclgauge.arrays import Floats
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.tasks.base import check_size
from iclgauge.data.tasks.family import Family, Members
from iclgauge.data.tasks.shifts import DEFAULT_SIZES, OF_INPUTS, Shift


class FunctionTask(Family):
    """Each episode draws one function, and labels standard normal inputs with it."""

    dim: int = Field(default=5, ge=1)
    noise: float = Field(default=0.0, ge=0)
    """Standard deviation of the noise that is added to the function's values."""
    shift: Shift | None = None
    """How the target's prompts differ."""
    shift_size: float | None = Field(default=None, gt=0)
    """The factor of a scaling, or the standard deviation of the further label noise."""
    _active: int | None = PrivateAttr(default=None)

    @abstractmethod
    def evaluate(self, members: Members, inputs: Floats) -> Floats:
        """Apply each episode's function to its inputs, giving [episode, point] values."""

    @property
    def loss_unit(self) -> float:
        """The mean square of a noiseless source label, so that predicting zero scores 1."""
        return 1.0

    @property
    def parameter_count(self) -> int:
        return self.dim

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.horizon != 1:
            raise ValueError(
                "a query has one label and nothing is rolled out. Leave out --horizon, and set "
                "the prompt's length with --shots"
            )
        if self.shift_size is not None and self.shift not in DEFAULT_SIZES:
            raise ValueError(f"shift_size needs shift={' or '.join(DEFAULT_SIZES)}")
        if self.shift in ("skewed", "half-subspace", "orthogonal-query") and self.dim < 2:
            raise ValueError(f"shift={self.shift} needs a dim of 2 or more")
        if self.shift == "scaled-weights" and self.classifies and not self.noise:
            raise ValueError("shift=scaled-weights changes no sign. Choose another shift")
        return self

    @property
    def shifted(self) -> bool:
        return self.shift is not None or self.pool is not None

    @property
    def target_name(self) -> str:
        changes = ["new functions"] if self.pool else []
        if self.shift:
            size = self._size_of(self.shift)
            changes.append(self.shift if size is None else f"{self.shift} {size:g}")
        return f"task:{self.name} with {' and '.join(changes)}"

    @property
    def target_noise(self) -> float:
        return float(np.hypot(self.noise, self._size_of("label-noise") or 0.0))

    @property
    def target_gain(self) -> float:
        """What multiplies the target's functions."""
        return self._size_of("scaled-weights") or 1.0

    @property
    def noise_floor(self) -> float | None:
        return None if self.classifies else self.target_noise**2 / self.loss_unit

    @property
    def input_dims(self) -> int:
        return self.dim

    @property
    def active_dims(self) -> int:
        """Inputs are zero after this many coordinates, early in a curriculum."""
        return self._active or self.dim

    def resized(self, shots: int, dims: int | None = None) -> Self:
        task = super().resized(shots)
        task._active = dims
        return task

    def sample(self, n: int, rng: np.random.Generator, *, target: bool) -> NumericEpisodes:
        points = self.shots + 1
        check_size(n, max(2 * points * self.dim, self.parameter_count))
        # With streams apart and points first, fewer shots give the start of the same prompts.
        for_functions, for_inputs, for_shift, for_noise = rng.spawn(4)
        inputs: Floats = for_inputs.standard_normal((points, n, self.dim)).swapaxes(0, 1)
        if target and self.shift in OF_INPUTS:
            inputs = OF_INPUTS[self.shift](inputs, for_shift)
        elif target:
            inputs = inputs * (self._size_of("scaled-inputs") or 1.0)
        inputs[..., self.active_dims :] = 0

        gain, noise = (self.target_gain, self.target_noise) if target else (1.0, self.noise)
        labels = gain * self.evaluate(self.members(n, for_functions, target=target), inputs)
        labels = labels + noise * for_noise.standard_normal((points, n)).T

        values = np.zeros((n, 2 * points, self.dim))
        values[:, ::2] = inputs
        values[:, 1::2, 0] = np.where(labels > 0, 1, -1) if self.classifies else labels
        return replace(self.episodes(values), trained_on="every label", loss_unit=self.loss_unit)

    def _size_of(self, shift: str) -> float | None:
        """Return the size of this shift, or None if the target lacks it or it has no size."""
        return (self.shift_size or DEFAULT_SIZES.get(shift)) if self.shift == shift else None
