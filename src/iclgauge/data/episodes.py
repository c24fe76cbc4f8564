"""Episodes: prompts, the outputs that follow them, and where each came from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

import numpy as np

from iclgauge.arrays import Floats, Ints, Names
from iclgauge.errors import InputError
from iclgauge.metrics.tokens import cross_entropy

TrainedOn = Literal["outputs", "every label", "every value"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Episodes(ABC):
    """What splits, training and measurements know of episodes, numbers or text.

    Every array field, here and in subclasses, has one entry per episode on its first axis.
    """

    unit: Names
    """The independent unit that the episode belongs to: a series, a time block, a task."""
    group: Names
    """The user's own name for its origin: a series, or a task's mixture component."""
    label: Names
    """Its place in the group: the date or position of the first output, or a sample number."""
    time: Floats
    """When the first output falls, in steps on a clock that all splits share; NaN if untimed."""

    def __len__(self) -> int:
        return len(self.unit)

    @property
    @abstractmethod
    def horizon(self) -> int:
        """Outputs per episode."""

    @property
    @abstractmethod
    def shots(self) -> int:
        """Demonstrations per prompt; 0 if a prompt is one unbroken stretch."""

    @abstractmethod
    def with_context_of(self, donors: Ints, demonstration: int | None = None) -> Self:
        """Take one demonstration, or else all of the prompt but the query, from `donors`."""

    def take(self, index: Ints | slice) -> Self:
        return replace(self, **{name: array[index] for name, array in self._arrays().items()})

    def in_parts(self, size: int) -> Iterator[Self]:
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))

    def at_most(self, count: int) -> Self:
        """Return a fixed random subset, in the original order."""
        chosen = np.random.default_rng(0).permutation(len(self))[:count]
        return self.take(np.sort(chosen))

    def join(self, other: Self) -> Self:
        theirs = other._arrays()
        joined: dict[str, Any] = {
            name: np.concatenate([ours, theirs[name]]) for name, ours in self._arrays().items()
        }
        return replace(self, **joined)

    def _arrays(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


@dataclass(frozen=True, kw_only=True, eq=False)
class NumericEpisodes(Episodes):
    """Sequences of vectors: `prompt_len` given ones, then the outputs."""

    values: Floats
    """[episode, position, variable], scaled: the user's value is `values * scale + centre`."""
    centre: Floats
    """[episode, variable]."""
    scale: Floats
    """[episode, variable]."""
    prompt_len: int
    segment_len: int | None = None
    """Length of each demonstration, or None if the prompt is one unbroken stretch."""
    reduction: Literal["mean", "sum"] = "mean"
    """How a step's squared errors combine over variables."""
    loss_unit: float = 1.0
    """The divisor of every loss."""
    trained_on: TrainedOn = "outputs"
    """What training predicts. Every reported risk is of the outputs alone.

    With "every label", inputs x and labels (y, 0, ..., 0) alternate, and the one output is the
    last input's label.
    """
    tokens: bool = False
    """True if values are one-hot tokens. A forecast is then a probability for each token, and its
    loss is cross-entropy."""
    cap: float | None = None
    """The value at which `losses` are clipped. The training loss is never clipped."""

    @property
    def horizon(self) -> int:
        return int(self.values.shape[1]) - self.prompt_len

    @property
    def shots(self) -> int:
        return self.prompt_len // self.segment_len if self.segment_len else 0

    @property
    def dim(self) -> int:
        return int(self.values.shape[2])

    @property
    def prompts(self) -> Floats:
        return self.values[:, : self.prompt_len]

    @property
    def outputs(self) -> Floats:
        return self.values[:, self.prompt_len :, : 1 if self.labelled else None]

    @property
    def labelled(self) -> bool:
        """True if these are pairs of an input and its label, so that nothing is fed back."""
        return self.trained_on == "every label"

    @property
    def is_series(self) -> bool:
        """True if these are windows of series, centred and scaled by their contexts."""
        return not (self.segment_len or self.tokens) and self.trained_on == "outputs"

    @property
    def pairs(self) -> tuple[Floats, Floats, Floats]:
        """Labelled prompts as inputs [episode, shot, variable], their labels, and the queries."""
        prompts = self.prompts.astype(np.float64)
        return prompts[:, :-1:2], prompts[:, 1::2, 0], prompts[:, -1]

    @property
    def trained_positions(self) -> slice:
        """The positions whose values training predicts."""
        first = self.prompt_len if self.trained_on == "outputs" else 1
        return slice(first, None, 2 if self.labelled else 1)

    @property
    def loss_factor(self) -> float:
        """What multiplies a step's sum of squared errors to give its loss."""
        return (1 / self.dim if self.reduction == "mean" else 1.0) / self.loss_unit

    def losses(self, forecasts: Floats) -> Floats:
        """Return the [episode, step] losses of scaled forecasts [episode, step, variable]."""
        if forecasts.shape != self.outputs.shape:
            raise InputError(
                f"Forecasts of shape {forecasts.shape} do not fit outputs of shape "
                f"{self.outputs.shape}. Return them as [episode, step, variable]."
            )
        if self.tokens:
            losses = cross_entropy((as_probabilities(forecasts) * self.outputs).sum(axis=-1))
        else:
            errors = forecasts.astype(np.float64) - self.outputs
            losses = np.square(errors).sum(axis=-1) * self.loss_factor
        return np.asarray(losses if self.cap is None else np.fmin(losses, self.cap))

    def fed_back(self, forecast: Callable[[Self], Floats]) -> Floats:
        """Roll out a teacher-forced `forecast` of tokens, feeding back the likeliest one."""
        values, steps = self.values.copy(), []
        values[:, self.prompt_len :] = 0
        for position in range(self.prompt_len, values.shape[1]):
            steps.append(forecast(replace(self, values=values[:, : position + 1]))[:, -1])
            values[np.arange(len(self)), position, steps[-1].argmax(axis=-1)] = 1
        return np.stack(steps, axis=1)

    def in_user_units(self, scaled: Floats) -> Floats:
        """Undo the scaling of [episode, position, variable] values, or of labels."""
        own = slice(scaled.shape[2])
        return scaled.astype(np.float64) * self.scale[:, None, own] + self.centre[:, None, own]

    def with_context_of(self, donors: Ints, demonstration: int | None = None) -> Self:
        part = slice(self.prompt_len - 1)
        if demonstration is not None and self.segment_len:
            part = slice(demonstration * self.segment_len, (demonstration + 1) * self.segment_len)
        values = self.values.copy()
        values[:, part] = self.values[donors, part]
        return replace(self, values=values)


def as_probabilities(forecasts: Floats) -> Floats:
    """Normalise [..., token] forecasts. Refuse non-probabilities, whose loss could be too low."""
    totals = forecasts.sum(axis=-1, keepdims=True, dtype=np.float64)
    if (forecasts < 0).any() or (np.abs(totals - 1) > 1e-3).any():
        raise InputError(
            "A forecast of a token must be a probability for each token: none negative, and with "
            "a sum of 1. Only a torch module returns logits."
        )
    return np.asarray(forecasts / totals)
