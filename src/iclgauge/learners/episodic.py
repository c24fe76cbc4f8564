"""Adapters between a `Forecaster` (scaled episodes) and a `Predictor` (the user's units)."""

from dataclasses import dataclass

import numpy as np

from iclgauge import progress
from iclgauge.arrays import Floats
from iclgauge.core.protocols import Predictor
from iclgauge.core.runner import Runner
from iclgauge.core.table import Predictions
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.errors import InputError
from iclgauge.nets.learner import Forecaster
from iclgauge.problems.numeric import NumericProblem, NumericQueries


class EpisodePredictor(Predictor):
    capabilities = frozenset({"runs", "stepwise"})
    batch_size = 1024
    mixes_cutoffs = True

    def __init__(
        self, model: Forecaster, description: str, context: int | None = None, *, scale: bool = True
    ) -> None:
        """`context` defaults to the problem's. `scale=False` avoids the rounding of scaling."""
        self.model, self.description = model, description
        self._context, self._scale = context, scale

    def predict(self, queries: NumericQueries) -> Predictions:
        return self._forecast(queries, None)

    def predict_stepwise(self, queries: NumericQueries, answers: Floats) -> Predictions:
        return self._forecast(queries, answers)

    def _forecast(self, queries: NumericQueries, answers: Floats | None) -> Predictions:
        episodes = queries.episodes(self._context, answers, scale=self._scale)
        scaled = self.model.forecast(episodes, rollout=answers is None)
        if getattr(scaled, "shape", None) != queries.shape:
            found = getattr(scaled, "shape", f"a {type(scaled).__name__}")
            raise InputError(
                f"{self.model.name} returned {found} for outputs of shape {queries.shape}. "
                "Return an array of [episode, step, variable]."
            )
        return Predictions(episodes.in_user_units(np.asarray(scaled)))


@dataclass(frozen=True)
class OnEpisodes(Forecaster):
    """A predictor as a `Forecaster` of a problem's episodes. It raises if a prediction fails."""

    problem: NumericProblem
    predictor: Predictor

    def forecast(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        asked, runner = self.problem.examples(episodes), Runner("The model", self.predictor)
        with progress.watched_by(None):
            if rollout:
                made = runner.predict(asked.queries)
            else:
                made = runner.predict_stepwise(asked.queries, asked.answers)
        if made.error:
            raise InputError(f"A prediction failed. {made.error}")
        own = slice(made.point.shape[2])
        return (made.point - episodes.centre[:, None, own]) / episodes.scale[:, None, own]
