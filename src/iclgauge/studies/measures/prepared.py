"""From a cell's settings to its data, its sample weights and a study that is ready to train."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from torch import nn

from iclgauge.arrays import Floats, Names
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.errors import InputError
from iclgauge.fitting.lags import lags_for
from iclgauge.fitting.setup import set_up
from iclgauge.learners.classical import baseline_fits
from iclgauge.nets.learner import Forecaster
from iclgauge.problems.inputs import TrainingData
from iclgauge.reweight.candidates import WEIGHTERS, shift_seen_by
from iclgauge.settings.studies import CellSettings
from iclgauge.studies.measures.risks import Sample, ScoredSamples
from iclgauge.training.study import Study

_MOST_SCORED = 4096
_FLOORS = ("zero", "uniform", "bayes")


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """A cell's data, whose losses are clipped at its cap."""

    settings: CellSettings
    inputs: TrainingData
    weights: Floats | None = None
    """Of the training samples, unless they are uniform."""
    notes: list[str] = field(default_factory=list)
    """What its loss is. Measuring adds why a figure is absent."""

    @classmethod
    def of(cls, inputs: TrainingData, settings: CellSettings) -> Self:
        splits, cap = inputs.splits, settings.cap
        loss = splits.summary.loss if inputs.task else "squared error in units of the spread"
        if cap is not None:
            parts = ("train", "spare", "adapt", "validation", "source_holdout")
            capped = {part: replace(getattr(splits, part), cap=cap) for part in parts}
            inputs = replace(inputs, splits=replace(splits, **capped))
            loss += f", clipped at {cap:g}"
            if inputs.task and inputs.task.has_bayes:
                loss += ". Bayes is best before clipping, and a model may beat it after"
        return cls(settings=settings, inputs=inputs, notes=[f"The loss is {loss}."])

    @property
    def tuning(self) -> NumericEpisodes:
        """What baselines, and any model that tunes itself, are tuned on."""
        splits = self.inputs.splits
        return replace(splits.adapt if len(splits.adapt) else splits.validation, cap=None)

    @property
    def validation(self) -> NumericEpisodes:
        return self.inputs.splits.validation

    def scored(self) -> ScoredSamples:
        target = Sample(self.validation)
        train = _at_most(self.inputs.splits.train, self.weights)
        return ScoredSamples(train, target, self._source(target))

    def baselines(self) -> dict[str, Forecaster]:
        task, splits = self.inputs.task, self.inputs.splits
        lags, period = lags_for(splits.train, self.settings), splits.summary.period
        fits = baseline_fits(splits.train, self.tuning, lags=lags, period=period, task=task)
        every = self.settings.baselines == "all"
        return {name: fit() for name, fit in fits.items() if every or name in _FLOORS}

    def _source(self, target: Sample) -> Sample | None:
        splits, weights = self.inputs.splits, self.weights
        if self.inputs.task and np.isfinite(splits.train.time).all():
            # Spare i is a fresh draw from the law of sample i, so it takes that sample's weight.
            return _at_most(splits.spare, weights)
        unshifted = splits.summary.target is None
        if unshifted and weights is None:
            return target
        # Without a target, a file's source holdout is the audit's holdout.
        if self.settings.weights != "uniform" or (unshifted and not self.inputs.task):
            return None
        unseen = splits.source_holdout.at_most(max(len(target.episodes), 1000))
        shares = self.settings.group_share
        if not set(shares) <= set(unseen.group):
            return None
        return Sample(unseen, group_weights(unseen.group, shares) if shares else None)


@dataclass(frozen=True, kw_only=True)
class Trainable(Prepared):
    study: Study[NumericEpisodes]


def prepare(
    inputs: TrainingData, settings: CellSettings, module: nn.Module | None = None
) -> Trainable:
    """Set up the training of our transformer, or of the user's `module`."""
    cell = Prepared.of(inputs, settings)
    # The plan has sized our own transformer, which an untrained cell holds only once.
    fits = module is None
    study = set_up(
        cell.inputs.splits, settings, settings.step_count, module, known_to_fit=fits
    ).study
    weights = _weights(study, cell.inputs.splits.adapt, settings)
    if weights is not None:
        study = replace(study, replica=study.replica_with(weights))
    return Trainable(**vars(replace(cell, weights=weights)), study=study)


def group_weights(groups: Names, shares: dict[str, float]) -> Floats:
    """Spread each named group's share evenly over its samples, and the rest over the others.

    >>> group_weights(np.array(["a", "a", "b", "c"]), {"a": 0.2}).tolist()
    [0.1, 0.1, 0.4, 0.4]
    """
    weights = np.zeros(len(groups))
    for name, share in shares.items():
        if name not in groups:
            known = ", ".join(repr(str(each)) for each in np.unique(groups)[:8])
            raise InputError(f"group_share names {name!r}, but the samples' groups are {known}.")
        weights[groups == name] = share / (groups == name).sum()
    others = ~np.isin(groups, list(shares))
    weights[others] = max(1 - sum(shares.values()), 0) / max(others.sum(), 1)
    return weights


def _weights(
    study: Study[NumericEpisodes], adapt: NumericEpisodes, settings: CellSettings
) -> Floats | None:
    if settings.group_share:
        return group_weights(study.train.group, settings.group_share)
    if settings.weights == "uniform":
        return None
    if not len(adapt):
        raise InputError(f"weights = {settings.weights!r} needs an adapt share in split.")
    if not study.network.has_features:
        raise InputError(f"weights = {settings.weights!r} needs our transformer. Leave it out.")
    # Recency reads only the times, so its pilot need not be trained.
    pilot = study if settings.weights == "eq5" else study.with_steps(0)
    (theta,) = pilot.trainer.train([pilot.replica])
    shift = shift_seen_by(study.network.trained(theta), study.train, adapt, study.replica.seed)
    return WEIGHTERS[settings.weights](shift).q


def _at_most(episodes: NumericEpisodes, weights: Floats | None) -> Sample:
    if len(episodes) <= _MOST_SCORED:
        return Sample(episodes, weights)
    if weights is None:
        return Sample(episodes.at_most(_MOST_SCORED))
    kept = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(weights))[:_MOST_SCORED])
    return Sample(episodes.take(kept), weights[kept])
