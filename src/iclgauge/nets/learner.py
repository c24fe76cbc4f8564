"""Models of episodes, as the measurements see them. Imports no torch."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from iclgauge.arrays import Floats
from iclgauge.data.episodes import Episodes, NumericEpisodes

E = TypeVar("E", bound=Episodes, contravariant=True)


class EpisodeModel(ABC, Generic[E]):
    """Anything that can be scored on episodes.

    A learner that can also be trained and differentiated is a `nets.network.Trained`.
    """

    @property
    def name(self) -> str:
        return type(self).__name__

    @abstractmethod
    def losses(self, episodes: E, *, rollout: bool = False) -> Floats:
        """Return [episode, step] losses, teacher-forced or, with `rollout`, on its own outputs."""


class Forecaster(EpisodeModel[NumericEpisodes]):
    """A learner on numbers, whose losses follow from its forecasts."""

    @abstractmethod
    def forecast(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        """Return scaled forecasts [episode, step, variable]. A rollout never reads the outputs."""

    def losses(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        return episodes.losses(self.forecast(episodes, rollout=rollout))
