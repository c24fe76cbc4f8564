"""A trained model's risks, beside the baselines' on the same episodes. No holdout is read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from iclgauge.arrays import Floats
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.measure.risk import context_control, risk
from iclgauge.nets.learner import EpisodeModel
from iclgauge.records.base import Interval
from iclgauge.records.studies import Measurement
from iclgauge.stats.intervals import difference_interval, finite_losses

_SWAPPED_EPISODES = 200


@dataclass(frozen=True)
class Sample:
    episodes: NumericEpisodes
    weights: Floats | None = None


@dataclass(frozen=True)
class ScoredSamples:
    """The episodes that a cell is scored on."""

    train: Sample
    target: Sample
    source: Sample | None
    """Unseen episodes of the source, weighted as in training. None if they cannot be."""


def measured(metric: str, interval: Interval, **where: Any) -> Measurement:
    return Measurement(
        metric=metric, value=interval.mean, low=interval.low, high=interval.high, **where
    )


def by_position(part: str, losses: Floats, sample: Sample, name: str) -> Iterator[Measurement]:
    """Yield the mean of [episode, step] losses, that of the last step, and each step's."""
    yield measured(part, risk(losses, sample.episodes, sample.weights), learner=name)
    steps = [risk(each, sample.episodes, sample.weights) for each in losses.T]
    yield measured(f"{part}_last", steps[-1], learner=name)
    for position, interval in enumerate(steps, 1):
        yield measured(part, interval, learner=name, position=position)


def risks(
    name: str, learner: EpisodeModel[NumericEpisodes], on: ScoredSamples, *, swaps: bool = True
) -> Iterator[Measurement]:
    """Yield the learner's risks and gaps. `swaps` adds the control with a swapped context."""
    samples = {"train": on.train, "target": on.target}
    losses = {part: _losses(learner, sample) for part, sample in samples.items()}
    if on.source is not None:
        samples["source"] = on.source
        unshifted = on.source is on.target
        losses["source"] = losses["target"] if unshifted else _losses(learner, on.source)
    target = on.target.episodes
    samples["rollout"], losses["rollout"] = on.target, losses["target"]
    if target.horizon > 1:
        losses["rollout"] = finite_losses(learner.losses(target, rollout=True))

    means = {}
    for part, sample in samples.items():
        means[part] = risk(losses[part], sample.episodes, sample.weights)
        yield from by_position(part, losses[part], sample, name)
    yield measured("gap", difference_interval(means["target"], means["train"]), learner=name)
    if on.source is not None and on.source is not on.target:
        shift = difference_interval(means["target"], means["source"])
        yield measured("discrepancy", shift, learner=name)
    if name == "model" and swaps:
        few = slice(_SWAPPED_EPISODES) if target.shots else slice(None)
        control = context_control(learner, target.take(few), losses["target"][few])
        yield measured("context_gain", control.gain)


def checkpoint(
    learner: EpisodeModel[NumericEpisodes], on: ScoredSamples, step: int
) -> list[Measurement]:
    train, target = (
        risk(_losses(learner, sample), sample.episodes, sample.weights)
        for sample in (on.train, on.target)
    )
    found = {"train": train, "target": target, "gap": difference_interval(target, train)}
    return [measured(metric, interval, step=step) for metric, interval in found.items()]


def _losses(learner: EpisodeModel[NumericEpisodes], sample: Sample) -> Floats:
    return finite_losses(learner.losses(sample.episodes))
