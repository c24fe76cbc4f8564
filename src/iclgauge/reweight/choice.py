"""The choice among trained candidates, on validation data alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, Protocol

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.data.episodes import Episodes
from iclgauge.measure.risk import gain
from iclgauge.nets.learner import EpisodeModel
from iclgauge.nets.network import E
from iclgauge.records.base import Interval
from iclgauge.training.study import Study

UNIFORM = "uniform"
NO_TARGET = "there is no separate target to weight toward"


@dataclass(frozen=True)
class Trial(Generic[E]):
    """A model trained with one candidate weighting."""

    description: str
    learner: EpisodeModel[E]
    study: Study[E] | None
    """How it was trained; None for a pretrained model."""


@dataclass(frozen=True)
class Choice:
    name: str
    reason: str
    gains: dict[str, Interval]
    """Over uniform, with intervals that hold for all candidates together."""


class Tried(Protocol[E]):
    """The candidates of an audit, on numbers or text, and the choice among them."""

    @property
    def trials(self) -> Mapping[str, Trial[E]]: ...
    @property
    def choice(self) -> Choice: ...
    @property
    def warnings(self) -> list[str]: ...


def why_untried(obstacles: Mapping[str, bool]) -> str | None:
    """Return the first obstacle that holds, as a sentence."""
    held = (f"No weighting was tried: {why}." for why, holds in obstacles.items() if holds)
    return next(held, None)


def choose(losses: Mapping[str, Floats], validation: Episodes) -> Choice:
    """Keep uniform weights unless a candidate's paired gain is significantly positive.

    The intervals are widened for the number of candidates, so that a trained model that is no
    better is chosen in about 2.5% of audits at most. They ignore training noise, so a better
    model need not mean a better weighting.
    """
    level = 1 - 0.05 / max(len(losses) - 1, 1)
    gains = {name: gain(losses[UNIFORM], each, validation, level) for name, each in losses.items()}
    proven = [name for name, interval in gains.items() if interval.surely_positive]
    if not proven:
        return Choice(UNIFORM, "No weighting was clearly better on validation data.", gains)
    best = proven[int(np.argmax([gains[name].mean for name in proven]))]
    return Choice(best, "It had the largest clear gain over uniform on validation data.", gains)
