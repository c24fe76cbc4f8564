"""A predictor: weights, demonstrations and a calibration. It is what gets certified."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from iclgauge.arrays import Floats, Ints
from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.data.text.mixing import Demonstrations
from iclgauge.models.language.calibration import Calibration, cross_fitted
from iclgauge.models.language.completing import Writer
from iclgauge.models.language.labelling import Labeller
from iclgauge.models.language.prompts import Prompt
from iclgauge.models.network import Trained
from iclgauge.settings.text import Calibrating


@dataclass(frozen=True)
class Marks:
    """[row] results of one predictor or baseline."""

    losses: Floats
    right: Floats
    """1 if the label, or the whole answer, was right, and 0 if not."""
    predicted: Ints | None = None

    @classmethod
    def of_labels(cls, logs: Floats, truth: Ints) -> Self:
        predicted = logs.argmax(axis=1)
        return cls(-logs[np.arange(len(truth)), truth], (predicted == truth) * 1.0, predicted)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        predicted = [part.predicted for part in parts if part.predicted is not None]
        return cls(
            np.concatenate([part.losses for part in parts]),
            np.concatenate([part.right for part in parts]),
            np.concatenate(predicted) if predicted else None,
        )


@dataclass(frozen=True)
class Predictor:
    learner: Labeller | Writer
    demonstrations: Demonstrations
    calibrating: Calibrating = "none"
    calibration: Calibration | None = None
    """Set by `frozen`, if it is to be fitted."""

    @classmethod
    def of(cls, learner: object, demonstrations: Demonstrations, calibrating: Calibrating) -> Self:
        assert isinstance(learner, Labeller | Writer)
        return cls(
            learner, demonstrations, calibrating if isinstance(learner, Labeller) else "none"
        )

    @property
    def trained(self) -> Trained[TextEpisodes]:
        return self.learner

    def afresh(self) -> Self:
        return replace(self, learner=self.learner.network.trained(self.learner.theta))

    def prompts(self, episodes: TextEpisodes) -> list[Prompt]:
        return self.learner.network.prompts(episodes.behind(self.demonstrations))

    def log_probabilities(self, episodes: TextEpisodes) -> Floats:
        """[row, label]."""
        assert isinstance(self.learner, Labeller)
        prompted, contextual = (
            episodes.behind(self.demonstrations),
            self.calibrating == "contextual",
        )
        logs = self.learner.labelling(prompted, contextual=contextual).log_probabilities
        return self.calibration(logs) if self.calibration else logs

    def marks(self, episodes: TextEpisodes) -> Marks:
        """If a calibration is still to be fitted, each row gets one from the other rows."""
        if isinstance(self.learner, Writer):
            attempts = self.learner.attempts(episodes.behind(self.demonstrations))
            right = np.array([each.exact for each in attempts], dtype=float)
            return Marks(np.array([each.losses.mean() for each in attempts]), right)
        logs, truth = self.log_probabilities(episodes), self.learner.network.truth(episodes.rows)
        unfitted = self.calibrating == "fitted" and self.calibration is None
        return Marks.of_labels(cross_fitted(logs, truth) if unfitted else logs, truth)

    def rollout_losses(self, episodes: TextEpisodes) -> Floats:
        """[row]. A label is one step, so nothing is fed back."""
        if isinstance(self.learner, Labeller):
            return self.marks(episodes).losses
        return self.learner.losses(episodes.behind(self.demonstrations), rollout=True)[:, 0]

    def frozen(self, validation: TextEpisodes) -> Self:
        """With its calibration fitted for good, so that no row's result depends on another's."""
        if self.calibrating != "fitted" or not isinstance(self.learner, Labeller):
            return self
        truth = self.learner.network.truth(validation.rows)
        return replace(
            self, calibration=Calibration.fitted(self.log_probabilities(validation), truth)
        )
