"""What every task offers. A task's fields are its options."""

from abc import ABC, abstractmethod
from typing import Annotated, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from iclgauge.arrays import Floats, Names
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.errors import InputError

# The squares of larger values overflow float32.
_LARGEST_VALUE = 1e18
_MOST_VALUES = 2**27
_COMPARED = 256


def _split_commas(value: object) -> object:
    return value.split(",") if isinstance(value, str) else value


Numbers = Annotated[tuple[float, ...], BeforeValidator(_split_commas)]


class Task(BaseModel, ABC):
    """A source law and a target law over episodes.

    A subclass needs only `sample`. Its fields become options that `--task-option` sets.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    classifies: ClassVar[bool] = False
    """Whether every label is 1 or -1."""

    name: str = ""
    shots: int = Field(default=10, ge=0)
    """Demonstrations in a prompt."""
    horizon: int = Field(default=1, ge=1)
    every_position: bool | None = None
    """Train on every value of an episode, and not on its outputs alone. By default only tokens
    are trained so."""

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator, *, target: bool) -> NumericEpisodes:
        """Draw independent episodes from the target or the source law, using `rng` alone."""

    @property
    def shifted(self) -> bool:
        """True if the target law differs from the source law; by default, if draws do."""
        source, target = (
            self.sample(_COMPARED, np.random.default_rng(0), target=side).values
            for side in (False, True)
        )
        return not np.array_equal(source, target)

    @property
    def noise_floor(self) -> float | None:
        """Teacher-forced target risk if each episode's true coefficients were known."""
        return None

    @property
    def has_bayes(self) -> bool:
        return type(self).bayes is not Task.bayes

    def bayes(self, episodes: NumericEpisodes, *, rollout: bool) -> Floats:
        """Return the [episode, step, variable] forecasts of least expected target loss.

        For tokens they are probabilities.
        """
        raise NotImplementedError(f"task:{self.name} has no known Bayes predictor")

    @property
    def target_name(self) -> str:
        return f"the target law of task:{self.name}"

    @property
    def parameter_count(self) -> int:
        """How many parameters one episode draws, for the limit on memory."""
        return 0

    @property
    def input_dims(self) -> int | None:
        """The dimensions that a curriculum can bring in one by one, if there are any."""
        return None

    def resized(self, shots: int, dims: int | None = None) -> Self:
        """Copy the task with other `shots`, and inputs that are zero after the first `dims`."""
        return self.model_copy(update={"shots": shots})

    def episodes(
        self, values: ArrayLike, groups: Names | None = None, *, vocabulary: int | None = None
    ) -> NumericEpisodes:
        """Wrap [episode, position, variable] draws: the demonstrations, the query, its outputs.

        Each demonstration, like the query with its outputs, is `horizon + 1` values. With
        `every_position`, draws of any other length are one unbroken stretch. With a `vocabulary`,
        they are [episode, position] tokens from 0 up, and the loss is cross-entropy.
        """
        tokens = vocabulary is not None
        values = np.asarray(values if vocabulary is None else self._one_hot(values, vocabulary))
        if not (np.abs(values) < _LARGEST_VALUE).all():
            raise InputError(
                f"task:{self.name} gives NaN, or grows past {_LARGEST_VALUE:g} within "
                f"{self.horizon} steps, which is too large to train on. Use a shorter --horizon "
                "or smaller scales."
            )
        if values.ndim != 3 or values.shape[1] <= self.horizon:
            raise InputError(
                f"task:{self.name} drew values of shape {values.shape}. They must be [episode, "
                f"position, variable], with more positions than the horizon of {self.horizon}. "
                "For [episode, position] tokens, give self.episodes their vocabulary=."
            )
        n, length, dim = values.shape
        everywhere = tokens if self.every_position is None else self.every_position
        unbroken = (everywhere or tokens) and length != (self.shots + 1) * (self.horizon + 1)
        numbers = np.array([f"{number:06d}" for number in range(1, n + 1)], dtype=np.str_)
        return NumericEpisodes(
            unit=numbers,
            group=np.full(n, self.name) if groups is None else np.asarray(groups, dtype=np.str_),
            label=numbers,
            time=np.full(n, np.nan),
            values=values.astype(np.float32),
            centre=np.zeros((n, dim), dtype=np.float32),
            scale=np.ones((n, dim), dtype=np.float32),
            prompt_len=length - self.horizon,
            segment_len=None if unbroken else self.horizon + 1,
            reduction="sum",
            trained_on="every value" if everywhere else "outputs",
            tokens=tokens,
        )

    def _one_hot(self, given: ArrayLike, vocabulary: int) -> Floats:
        tokens = np.asarray(given)
        if tokens.ndim != 2 or vocabulary < 2 or not np.isin(tokens, range(vocabulary)).all():
            raise InputError(
                f"task:{self.name} drew tokens of shape {tokens.shape} for a vocabulary of "
                f"{vocabulary}. They must be [episode, position] whole numbers from 0 to below a "
                "vocabulary of 2 or more."
            )
        check_size(len(tokens), tokens.shape[1] * vocabulary)
        return np.asarray(tokens[..., None] == np.arange(vocabulary), dtype=np.float32)


def check_size(n: int, values_each: int) -> None:
    """Refuse a draw that would not fit in memory."""
    if n * values_each > _MOST_VALUES:
        raise InputError(
            f"{n:,} episodes of {values_each:,} values pass the limit of {_MOST_VALUES:,}. "
            "Lower --samples, --target-samples, --shots or --horizon, or the task's sizes."
        )


def check_weights(side: str, weights: tuple[float, ...]) -> None:
    if sum(weights) <= 0 or min(weights) < 0:
        raise ValueError(f"{side}_weights must be non-negative and not all zero")
