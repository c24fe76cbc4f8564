"""Risks with intervals, and the controls that show whether a learner uses its context."""

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.data.episodes import Episodes
from iclgauge.data.pairing import donors_of
from iclgauge.nets.learner import EpisodeModel
from iclgauge.nets.network import E
from iclgauge.records.audit import ContextControl
from iclgauge.records.base import Interval
from iclgauge.records.stability import DemonstrationSensitivity, SampleLoss
from iclgauge.stats.intervals import finite_losses, mean_interval

_ROUNDING = 1e-6  # of a scaled value in float32


def episode_losses(learner: EpisodeModel[E], episodes: E) -> Floats:
    """Return each episode's teacher-forced loss, averaged over its steps."""
    return np.asarray(finite_losses(learner.losses(episodes)).mean(axis=1))


def risk(losses: Floats, episodes: Episodes, weights: Floats | None = None) -> Interval:
    """Return the mean over units of [episode] or [episode, step] losses."""
    return mean_interval(_by_episode(losses), episodes.unit, weights=weights, non_negative=True)


def gain(rival: Floats, ours: Floats, episodes: Episodes, level: float = 0.95) -> Interval:
    """Return how far our losses fall below the rival's on the same episodes, paired by unit."""
    # Equal forecasts made in different precisions would otherwise have a clear winner.
    tied = np.abs(np.abs(rival) ** 0.5 - np.abs(ours) ** 0.5) < _ROUNDING
    return mean_interval(_by_episode(np.where(tied, 0, rival - ours)), episodes.unit, level=level)


def context_control(learner: EpisodeModel[E], episodes: E, own: Floats) -> ContextControl:
    """Score each query with another episode's context. `own` are its losses with its own."""
    swapped = finite_losses(learner.losses(episodes.with_context_of(donors_of(episodes.unit))))
    return ContextControl(swapped=risk(swapped, episodes), gain=gain(swapped, own, episodes))


def demonstration_sensitivity(learner: EpisodeModel[E], episodes: E) -> DemonstrationSensitivity:
    """Measure the mean absolute change in loss when one demonstration is swapped."""
    own, donors = finite_losses(learner.losses(episodes)), donors_of(episodes.unit)
    changes = np.stack(
        [
            np.abs(finite_losses(learner.losses(episodes.with_context_of(donors, shot))) - own)
            for shot in range(episodes.shots)
        ],
        axis=1,
    ).mean(axis=2)
    return DemonstrationSensitivity(
        mean=risk(changes, episodes),
        largest=float(changes.max()),
        by_position=changes.mean(axis=0).tolist(),
    )


def worst_fitted(learner: EpisodeModel[E], train: E, count: int = 10) -> list[SampleLoss]:
    losses = episode_losses(learner, train)
    return [
        SampleLoss(group=train.group[i], label=train.label[i], loss=losses[i])
        for i in np.argsort(-losses, kind="stable")[:count]
    ]


def _by_episode(losses: Floats) -> Floats:
    return np.asarray(losses.reshape(len(losses), -1).mean(axis=1))
