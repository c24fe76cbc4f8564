"""A language model with fixed demonstrations and an optional calibration."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from iclgauge.arrays import Floats, Ints
from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.data.text.mixing import Demonstrations
from iclgauge.nets.language.completing import AnswerWriter
from iclgauge.nets.language.labelling import Labeller
from iclgauge.nets.language.prompts import Prompt
from iclgauge.nets.learner import EpisodeModel
from iclgauge.settings.text import Calibrating
from iclgauge.stats.calibration import LabelCalibration, cross_fitted


@dataclass(frozen=True)
class RowResults:
    """[row] results of one predictor or baseline."""

    losses: Floats
    right: Floats
    """1 if the label, or the whole answer, was right, and 0 if not."""

    @classmethod
    def of_labels(cls, logs: Floats, truth: Ints) -> Self:
        return cls(-logs[np.arange(len(truth)), truth], (logs.argmax(axis=1) == truth) * 1.0)


@dataclass(frozen=True)
class Prompted(EpisodeModel[TextEpisodes]):
    learner: Labeller | AnswerWriter
    demonstrations: Demonstrations
    calibrating: Calibrating = "none"
    calibration: LabelCalibration | None = None
    """Set by `frozen` if `calibrating` is "fitted"."""
    fitted_on: TextEpisodes | None = None

    @classmethod
    def of(cls, learner: object, demonstrations: Demonstrations, calibrating: Calibrating) -> Self:
        assert isinstance(learner, Labeller | AnswerWriter)
        return cls(
            learner, demonstrations, calibrating if isinstance(learner, Labeller) else "none"
        )

    def prompts(self, episodes: TextEpisodes) -> list[Prompt]:
        return self.learner.network.prompts(episodes.with_demonstrations(self.demonstrations))

    def log_probabilities(self, episodes: TextEpisodes) -> Floats:
        """Return calibrated [row, label] log-probabilities."""
        logs = self._unfitted(episodes)
        return self.calibration(logs) if self.calibration else logs

    def results(self, episodes: TextEpisodes) -> RowResults:
        """Score the rows, with cross-fitting on any that the calibration is fitted on."""
        if isinstance(self.learner, AnswerWriter):
            attempts = self.learner.attempts(episodes.with_demonstrations(self.demonstrations))
            right = np.array([each.exact for each in attempts], dtype=float)
            return RowResults(np.array([each.losses.mean() for each in attempts]), right)
        truth = self.learner.network.truth(episodes.rows)
        fits_on_these = self.calibration is None or episodes is self.fitted_on
        if self.calibrating == "fitted" and fits_on_these:
            return RowResults.of_labels(cross_fitted(self._unfitted(episodes), truth), truth)
        return RowResults.of_labels(self.log_probabilities(episodes), truth)

    def losses(self, episodes: TextEpisodes, *, rollout: bool = False) -> Floats:
        losses = self.rollout_losses(episodes) if rollout else self.results(episodes).losses
        return losses[:, None]

    def rollout_losses(self, episodes: TextEpisodes) -> Floats:
        """Return [row] losses. A label is one step, so nothing is fed back."""
        if isinstance(self.learner, Labeller):
            return self.results(episodes).losses
        return self.learner.losses(episodes.with_demonstrations(self.demonstrations), rollout=True)[
            :, 0
        ]

    def frozen(self, validation: TextEpisodes) -> Self:
        """Fit the calibration once, so that no later row's result depends on another's."""
        if self.calibrating != "fitted" or not isinstance(self.learner, Labeller):
            return self
        truth = self.learner.network.truth(validation.rows)
        calibration = LabelCalibration.fitted(self._unfitted(validation), truth)
        return replace(self, calibration=calibration, fitted_on=validation)

    def _unfitted(self, episodes: TextEpisodes) -> Floats:
        assert isinstance(self.learner, Labeller)
        prompted = episodes.with_demonstrations(self.demonstrations)
        contextual = self.calibrating == "contextual"
        return self.learner.labelling(prompted, contextual=contextual).log_probabilities
