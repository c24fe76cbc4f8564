"""Classical baselines and their tuning, and the Bayes predictor of a task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from iclgauge import progress
from iclgauge.arrays import Floats
from iclgauge.core.parallel import on_cores
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.tasks import Task
from iclgauge.errors import InputError
from iclgauge.learners.n_grams import n_gram_candidates
from iclgauge.learners.prompt_baselines import Candidates, label_candidates, trajectory_candidates
from iclgauge.learners.ridge import InContextRidge, fit_pooled
from iclgauge.nets.learner import Forecaster
from iclgauge.records.audit import baseline_name
from iclgauge.stats.intervals import finite_losses, unit_means

POOLED_PENALTIES = np.logspace(-7, 3, 21).tolist()
_IN_CONTEXT_PENALTIES = np.logspace(-3, 4, 15).tolist()
# Candidates are first ranked on about this many single-variable prompts of validation data.
_SCREENED = 250
_FINALISTS = 3


class ClassicalFit(Forecaster):
    description: str


@dataclass(frozen=True)
class Zero(ClassicalFit):
    """Zero in scaled units, which for a series is the mean of its context."""

    description: str = "always zero"

    def forecast(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        return np.zeros(episodes.outputs.shape)


@dataclass(frozen=True)
class UniformTokens(ClassicalFit):
    description: str = "the same probability for every token"

    def forecast(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        return np.full(episodes.outputs.shape, 1 / episodes.dim)


@dataclass(frozen=True)
class Seasonal(ClassicalFit):
    """The value one period earlier. At period 1 that is the last value."""

    period: int
    description: str = "the value one period earlier"

    def forecast(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        if not 1 <= self.period <= episodes.prompt_len:
            raise ValueError(f"Period {self.period} does not fit {episodes.prompt_len} values.")
        steps = np.arange(episodes.horizon)
        offsets = steps % self.period if rollout else steps
        return episodes.values[:, episodes.prompt_len - self.period + offsets]


@dataclass(frozen=True)
class TunedFit(ClassicalFit):
    """The best candidate for one-step forecasts and for rollouts, which want more penalty."""

    teacher_forced: Forecaster
    rolled_out: Forecaster
    description: str

    def forecast(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        chosen = self.rolled_out if rollout else self.teacher_forced
        return chosen.forecast(episodes, rollout=rollout)


@dataclass(frozen=True)
class Bayes(ClassicalFit):
    task: Task
    description: str = "the best possible forecast, knowing the target's law"

    def forecast(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        # A task's own code may count on its horizon and shots, and these may have fewer of each.
        missing = [(0, 0), (0, self.task.horizon - episodes.horizon), (0, 0)]
        whole = replace(episodes, values=np.pad(episodes.values, missing))
        task = self.task.resized(episodes.shots) if episodes.segment_len else self.task
        forecasts = np.asarray(task.bayes(whole, rollout=rollout))
        if forecasts.shape != whole.outputs.shape:
            raise InputError(
                f"The bayes of task:{self.task.name} returned shape {forecasts.shape} for outputs "
                f"of shape {whole.outputs.shape}. Return them as [episode, step, variable]."
            )
        return forecasts[:, : episodes.horizon]


def baseline_fits(
    train: NumericEpisodes,
    validation: NumericEpisodes,
    *,
    lags: int,
    period: int | None,
    task: Task | None = None,
) -> dict[str, Callable[[], ClassicalFit]]:
    """Map each baseline that applies to a call that fits it on `train` and tunes it."""
    if lags < 1:
        raise ValueError(f"A ridge autoregression needs at least one lag, not {lags}.")
    fits: dict[str, Callable[[], ClassicalFit]] = {"zero": Zero}
    screen = validation.at_most(_SCREENED)
    if train.tokens:
        fits, rivals = {"uniform": UniformTokens}, n_gram_candidates()
    elif train.labelled:
        rivals = label_candidates(task)
    else:
        fits["last_value"] = lambda: Seasonal(1, "the last value")
        if period is not None and period <= train.prompt_len:
            fits["seasonal"] = lambda: Seasonal(period, f"the value {period} steps earlier")
        about = f"ridge autoregression of order {lags}, fitted on all training episodes"
        pooled = partial(fit_pooled, train, lags, POOLED_PENALTIES)
        fits["ridge"] = lambda: tuned("ridge", about, pooled(), validation, validation)
        if train.trained_on == "every value" and not train.segment_len:
            rivals = {"ridge_in_context": trajectory_candidates()}
        else:
            rivals = {"ridge_in_context": _in_context_candidates(train, lags, period)}
            screen = validation.at_most(max(50, _SCREENED // validation.dim))
    fits |= {k: partial(tuned, k, *each, validation, screen) for k, each in rivals.items()}
    if task is not None and task.has_bayes:
        fits["bayes"] = partial(Bayes, task)
    return fits


def _in_context_candidates(train: NumericEpisodes, lags: int, period: int | None) -> Candidates:
    # Lags take at most half of the history, or one demonstration, to leave rows to fit on.
    most = min(lags, train.horizon if train.segment_len else max(1, train.prompt_len // 2))
    orders = {1, period + 1 if period is not None and period < most else (most + 1) // 2, most}
    return f"ridge autoregression of order up to {most}, fitted on each prompt", [
        InContextRidge(order, penalty, predicts_change)
        for order in sorted(orders)
        for penalty in _IN_CONTEXT_PENALTIES
        for predicts_change in (False, True)
    ]


def tuned(
    name: str,
    description: str,
    candidates: Sequence[Forecaster],
    validation: NumericEpisodes,
    screen: NumericEpisodes,
) -> TunedFit:
    """Rank all candidates on `screen`, then the best few on the whole of `validation`."""
    if len(candidates) == 1:
        return TunedFit(candidates[0], candidates[0], description)
    modes = [False] if validation.labelled else [False, True]
    label = f"Tuning {baseline_name(name)}"
    with progress.task(label, len(modes) * (len(candidates) + _FINALISTS)) as advance:

        def ranked(some: Sequence[Forecaster], data: NumericEpisodes, rollout: bool) -> list[Any]:
            risks = []
            for risk in on_cores(_risk, ((each, data, rollout) for each in some)):
                risks.append(risk)
                advance(1)
            return [some[k] for k in np.argsort(risks, kind="stable")]

        def best(rollout: bool) -> Any:
            return ranked(ranked(candidates, screen, rollout)[:_FINALISTS], validation, rollout)[0]

        chosen = [best(rollout) for rollout in modes]
        return TunedFit(chosen[0], chosen[-1], description)


def _risk(candidate: Forecaster, episodes: NumericEpisodes, rollout: bool) -> float:
    losses = finite_losses(candidate.losses(episodes, rollout=rollout))
    return float(unit_means(losses, episodes.unit).mean())
