"""Trainable networks, each a function of one flat parameter vector.

Keeping parameters outside the model lets one loop train many replicas, and lets probes
differentiate through them, whatever the model is.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from iclgauge.arrays import Floats
from iclgauge.data.episodes import Episodes, NumericEpisodes
from iclgauge.nets.layout import Layout
from iclgauge.nets.learner import EpisodeModel, Forecaster
from iclgauge.nets.stacked_ops import Operations

E = TypeVar("E", bound=Episodes)

# Values per forward pass when scoring: enough to hide call overhead, few enough for the cache.
_SCORED_AT_ONCE = 2**21


@dataclass(frozen=True)
class Pass:
    """How one forward pass should run."""

    dropout_seeds: Sequence[int] | None = None
    """One per replica; equal seeds give equal masks. None turns dropout off."""
    twice_differentiable: bool = False
    """Avoid fused kernels that have no second derivative."""
    operations: Callable[..., Operations] = Operations
    """What GPT-2 computes with."""


SCORING = Pass()


@dataclass(frozen=True)
class LocalLoss:
    """One episode's mean loss, in coordinates that keep its gradient norm and its curvature."""

    point: Tensor
    """The coordinates of the model's own parameters."""
    at: Callable[[Tensor, Pass], Tensor]


class Network(ABC, Generic[E]):
    """An architecture. `theta` is [replica, parameter] unless a method says otherwise."""

    name: str
    layout: Layout
    stacks: bool = False
    """Whether one pass computes many replicas. If not, `losses` is given one at a time."""
    has_second_derivatives: bool = True
    has_features: bool = False
    has_dropout: bool = False
    feeds_back: bool = True
    """False if it predicts all steps at once, rather than reading its own earlier outputs."""
    projects: bool = False
    """Whether `project` does anything."""

    @property
    def identity(self) -> str:
        """Identifies the network in checkpoint keys, where equal settings are not enough."""
        return self.name

    @property
    def size(self) -> int:
        """Trainable parameters of one replica."""
        return self.layout.size

    @abstractmethod
    def initial(self, seed: int) -> Tensor:
        """Make [parameter] starting values on the CPU, without using the global random state.

        Training overwrites the tensor, so it must be a new one.
        """

    @abstractmethod
    def encode(self, episodes: E, like: Tensor) -> Tensor:
        """Encode the episodes as one tensor [episode, ...] on the device of `like`."""

    @abstractmethod
    def losses(self, theta: Tensor, batch: Tensor, episodes: E, how: Pass = SCORING) -> Tensor:
        """Return teacher-forced [replica, episode, step] losses of a [replica, episode, ...] batch.

        `episodes` gives what all episodes of the batch share, such as the prompt's length.
        """

    def training_losses(
        self, theta: Tensor, batch: Tensor, episodes: E, how: Pass = SCORING
    ) -> Tensor:
        """Return the [replica, episode, term] losses whose mean training minimises."""
        return self.losses(theta, batch, episodes, how)

    def local_loss(self, theta: Tensor, batch: Tensor, episode: E) -> LocalLoss:
        """Return the loss near the [parameter] values, which serve as its coordinates here."""
        return LocalLoss(theta, lambda at, how: self.losses(at[None], batch, episode, how).mean())

    @abstractmethod
    def trained(self, theta: Tensor) -> "Trained[E]":
        """Bind these [parameter] values to the network."""

    @abstractmethod
    def working_size(self, episodes: E) -> int:
        """Estimate the activations of a forward pass per episode, for sizing batches."""

    def project(self, theta: Tensor) -> Tensor:
        """Return the nearest allowed parameters. Training calls this after every step."""
        return theta


class Trained(EpisodeModel[E]):
    """A network with its parameters: a learner that also has gradients."""

    def __init__(self, network: Network[E], theta: Tensor) -> None:
        self.network = network
        self.theta = theta.detach()

    @property
    def name(self) -> str:
        return self.network.name

    def features(self, episodes: E) -> tuple[Floats, Floats]:
        """Return the last-layer features and the residuals, each as [episode, step, ...].

        Residuals are truth minus prediction, scaled so that their squared norm is the loss, or
        for tokens the Brier score.
        Available if `network.has_features`.
        """
        raise NotImplementedError(f"{self.name} exposes no features")

    def batches(self, episodes: E) -> Sequence[Tensor]:
        """Encode the episodes as [1, episode, ...] batches of a size that suits one pass."""
        size = max(1, _SCORED_AT_ONCE // self.network.working_size(episodes))
        return torch.split(self.network.encode(episodes, self.theta)[None], size, dim=1)


class NumericNetwork(Network[NumericEpisodes]):
    """A network on numbers. `values` is [replica, episode, position, variable]."""

    frozen_bytes: int = 0
    """The size of any weights that are not in `theta`."""

    @abstractmethod
    def predict(
        self, theta: Tensor, values: Tensor, prompt_len: int, how: Pass = SCORING
    ) -> Tensor:
        """Predict each position from `prompt_len` on, given the true values before it.

        The last position is never read. For tokens, the predictions are logits.
        """

    def features(self, theta: Tensor, values: Tensor, prompt_len: int) -> Tensor:
        """Return the final linear layer's input at each predicted position."""
        raise NotImplementedError(f"{self.name} exposes no features")

    def roll_out(self, theta: Tensor, prompts: Tensor, steps: int) -> Tensor:
        """Continue the prompts with the model's own predictions, one whole pass a step."""
        values = prompts
        for _ in range(steps):
            padded = torch.cat([values, values[:, :, -1:]], dim=2)
            last = self.predict(theta, padded, prompts.shape[2])[:, :, -1:]
            values = torch.cat([values, last], dim=2)
        return values[:, :, prompts.shape[2] :]

    def encode(self, episodes: NumericEpisodes, like: Tensor) -> Tensor:
        return torch.tensor(episodes.values, dtype=like.dtype, device=like.device)

    def losses(
        self, theta: Tensor, batch: Tensor, episodes: NumericEpisodes, how: Pass = SCORING
    ) -> Tensor:
        start = episodes.prompt_len
        return _losses(self.predict(theta, batch, start, how), batch[:, :, start:], episodes)

    def training_losses(
        self, theta: Tensor, batch: Tensor, episodes: NumericEpisodes, how: Pass = SCORING
    ) -> Tensor:
        wanted = episodes.trained_positions
        predicted = self.predict(theta, batch, wanted.start, how)[:, :, :: wanted.step]
        return _losses(predicted, batch[:, :, wanted], episodes)

    def trained(self, theta: Tensor) -> "TrainedForecaster":
        return TrainedForecaster(self, theta)


class TrainedForecaster(Trained[NumericEpisodes], Forecaster):
    network: NumericNetwork

    @torch.no_grad()
    def forecast(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        if rollout and episodes.tokens:
            return episodes.fed_back(self.forecast)
        theta, start = self.theta[None], episodes.prompt_len
        forecasts = _gathered(
            self.network.roll_out(theta, batch[:, :, :start], episodes.horizon)
            if rollout and not episodes.labelled
            else self.network.predict(theta, batch, start)
            for batch in self.batches(episodes)
        )
        if episodes.tokens:
            return torch.from_numpy(forecasts).double().softmax(dim=-1).numpy()
        return forecasts[..., :1] if episodes.labelled else forecasts

    @torch.no_grad()
    def features(self, episodes: NumericEpisodes) -> tuple[Floats, Floats]:
        features = _gathered(
            self.network.features(self.theta[None], batch, episodes.prompt_len)
            for batch in self.batches(episodes)
        )
        residuals = (episodes.outputs - self.forecast(episodes)) * np.sqrt(episodes.loss_factor)
        return features, residuals


def _losses(predicted: Tensor, truth: Tensor, episodes: NumericEpisodes) -> Tensor:
    if episodes.tokens:
        # A logit of minus infinity rules out a token, and must not give NaN where that is right.
        return -torch.where(truth > 0, predicted.log_softmax(dim=-1), 0).sum(dim=-1)
    return (predicted - truth).square().sum(dim=-1) * episodes.loss_factor


def _gathered(parts: Iterable[Tensor]) -> Floats:
    return np.concatenate([part[0].cpu().numpy() for part in parts])
