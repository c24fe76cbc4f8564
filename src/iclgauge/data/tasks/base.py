"""What every task offers. A task's fields are its options."""

from abc import ABC, abstractmethod

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from iclgauge.arrays import Floats, Names
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.errors import InputError

# The squares of larger values overflow float32.
_LARGEST_VALUE = 1e18


class Task(BaseModel, ABC):
    """A source law and a target law over episodes."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    name: str
    shots: int = Field(ge=0)
    """Demonstrations in a prompt."""
    horizon: int = Field(ge=1)

    @property
    @abstractmethod
    def shifted(self) -> bool:
        """Whether the target law differs from the source law."""

    @property
    @abstractmethod
    def noise_floor(self) -> float:
        """Teacher-forced risk of a predictor that knows each episode's true coefficients."""

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator, *, target: bool) -> NumericEpisodes:
        """Independent episodes from the target law or the source law."""

    @abstractmethod
    def bayes(self, episodes: NumericEpisodes, *, rollout: bool) -> Floats:
        """The forecasts [episode, step, variable] of least expected loss under the target law."""

    def episodes(self, values: Floats, groups: Names) -> NumericEpisodes:
        """Wrap [episode, position, variable] draws: the demonstrations, the query, its outputs."""
        if not (np.abs(values) < _LARGEST_VALUE).all():
            raise InputError(
                f"task:{self.name} grows past {_LARGEST_VALUE:g} within {self.horizon} steps, "
                "which is too large to train on. Use a shorter --horizon."
            )
        n, length, dim = values.shape
        numbers = np.array([f"{number:06d}" for number in range(1, n + 1)], dtype=np.str_)
        return NumericEpisodes(
            unit=numbers,
            group=groups,
            label=numbers,
            time=np.full(n, np.nan),
            values=values.astype(np.float32),
            centre=np.zeros((n, dim), dtype=np.float32),
            scale=np.ones((n, dim), dtype=np.float32),
            prompt_len=length - self.horizon,
            segment_len=self.horizon + 1,
            reduction="sum",
        )
