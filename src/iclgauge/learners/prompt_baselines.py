"""Baselines for tasks on functions and dynamical systems, fitted on each prompt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from iclgauge.arrays import Floats
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.tasks import Task
from iclgauge.data.tasks.function_classes import Linear, SparseLinear
from iclgauge.learners import prompt_fits as fits
from iclgauge.learners.ridge import RUNAWAY, penalised_gram
from iclgauge.nets.learner import Forecaster

Candidates = tuple[str, Sequence[Forecaster]]
"""A baseline's description, and the variants among which validation chooses."""

_PENALTIES = np.logspace(-3, 3, 13).tolist()
_LASSO_PENALTIES = (1.0, 0.3, 0.1, 0.03, 0.01)
_LARGEST_POOL = 2**14
_VALUES_AT_ONCE = 2**20


@dataclass(frozen=True)
class OnPairs(Forecaster):
    """An estimator from `prompt_fits`. With no demonstrations it predicts zero."""

    fit: Callable[[Floats, Floats, Floats], Floats]
    limit: float = np.inf
    """No label is larger, so no prediction should be."""

    def forecast(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        predictions = np.zeros(len(episodes))
        size = max(1, _VALUES_AT_ONCE // (episodes.dim * max(episodes.dim, episodes.shots)))
        for start in range(0, len(episodes) if episodes.shots else 0, size):
            part = slice(start, start + size)
            predictions[part] = self.fit(*episodes.take(part).pairs)
        return predictions.clip(-self.limit, self.limit)[:, None, None]


def label_candidates(task: Task | None) -> dict[str, Candidates]:
    limit = 1.0 if task and task.classifies else np.inf

    def variants(fit: Callable[..., Floats], **choices: Sequence[object]) -> list[OnPairs]:
        settings = (dict(zip(choices, each, strict=True)) for each in product(*choices.values()))
        return [OnPairs(partial(fit, **each), limit) for each in settings]

    found: dict[str, Candidates] = {
        "least_squares": (
            "least squares of the smallest norm, fitted on each prompt",
            variants(fits.ridge, penalty=[0.0]),
        ),
        "ridge_in_context": (
            "ridge fitted on each prompt; validation chose the penalty",
            variants(fits.ridge, penalty=_PENALTIES),
        ),
        "lasso": (
            "lasso fitted on each prompt; validation chose the penalty",
            variants(fits.lasso, penalty=_LASSO_PENALTIES),
        ),
        "nearest_neighbours": (
            "the mean label of the 3 nearest demonstrations",
            variants(fits.nearest_neighbours, count=[3]),
        ),
        "averaging": ("linear, with the mean of y x for weights", variants(fits.averaging)),
        "greedy_tree": (
            "a tree grown on each prompt; validation chose its depth, and inputs or their signs",
            variants(fits.greedy_tree, depth=[1, 2, 4, 8], signs=[False, True]),
        ),
    }
    if isinstance(task, Linear):
        del found["ridge_in_context"]  # the Bayes predictor is ridge with the right penalty
    if isinstance(task, Linear | SparseLinear) and task.pool and task.pool <= _LARGEST_POOL:
        (pool,) = task.pooled(np.arange(task.pool))
        found["memorising"] = (
            f"the best predictor on the source, whose function is one of the pool's {task.pool:,}",
            variants(fits.pool_posterior, pool=[pool], noise=[task.noise]),
        )
    return found


@dataclass(frozen=True)
class VectorRidge(Forecaster):
    """A ridge vector autoregression of order `lags`, fitted on one episode's own past.

    Zeros stand in for what lies before the start. Under teacher forcing, each revealed output
    joins the fit.
    """

    lags: int
    penalty: float

    def forecast(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        n, dim, start = len(episodes), episodes.dim, episodes.prompt_len
        path = np.pad(episodes.values.astype(np.float64), [(0, 0), (self.lags, 0), (0, 0)])
        # A view, so that a rollout's forecasts replace the outputs in it. Row t precedes value t.
        rows = sliding_window_view(path, self.lags, axis=1)
        forecasts = np.empty(episodes.outputs.shape)
        for step in range(episodes.horizon):
            known = start + step
            if not (rollout and step):
                past = rows[:, :known].reshape(n, known, dim * self.lags)
                gram = penalised_gram(past, self.penalty)
                w = np.linalg.solve(gram, past.mT @ path[:, self.lags : self.lags + known])
            forecast = (rows[:, known].reshape(n, 1, dim * self.lags) @ w)[:, 0]
            forecasts[:, step] = forecast.clip(-RUNAWAY, RUNAWAY)
            if rollout:
                path[:, self.lags + known] = forecasts[:, step]
        return forecasts


def trajectory_candidates() -> Candidates:
    return (
        "ridge vector autoregression of order up to 4, fitted on each prompt",
        [VectorRidge(lags, penalty) for lags in (1, 2, 4) for penalty in _PENALTIES],
    )
