"""How far the target is from the source, and how every candidate weighting fared."""

import numpy as np

from iclgauge import progress
from iclgauge.arrays import Floats
from iclgauge.data.episodes import Episodes
from iclgauge.data.splits import Splits
from iclgauge.measure.discrepancy import shift_test
from iclgauge.measure.risk import episode_losses, gain, risk
from iclgauge.nets.learner import EpisodeModel
from iclgauge.nets.network import E, Trained
from iclgauge.records.reweighting import Candidate, GroupShift, Reweighting, ShiftTest
from iclgauge.reweight.candidates import shift_seen_by
from iclgauge.reweight.choice import UNIFORM, Trial, Tried
from iclgauge.reweight.diagnostics import effective_size


def run_shift_test(pilot: EpisodeModel[E], splits: Splits[E], seed: int) -> ShiftTest | None:
    """Test the source holdout against the target. Return None without features or a target."""
    target = splits.known_target
    if not (isinstance(pilot, Trained) and pilot.network.has_features and len(target)):
        return None
    return shift_between(pilot, splits.source_holdout, target, seed)


def shift_between(pilot: Trained[E], source: E, target: E, seed: int) -> ShiftTest:
    """Test for shift, on episodes that the pilot never trained on."""
    with progress.task("Testing for shift", 1):
        seen = shift_seen_by(pilot, source, target, seed)
        test = shift_test(seen.source, seen.target, source.unit, target.unit, seed=seed)
    if np.array_equal(source.unit, source.group) == np.array_equal(target.unit, target.group):
        return test
    unlike = (
        "The shift test compares whole series on one side with time blocks on the other, so its "
        "p-value is only a guide."
    )
    return test.model_copy(update={"warnings": [*test.warnings, unlike]})


def compare_candidates(fitted: Tried[E], splits: Splits[E], validation: E) -> Reweighting:
    holdout, choice = splits.holdout, fitted.choice
    held_out = {name: episode_losses(t.learner, holdout) for name, t in fitted.trials.items()}
    weights = {name: weights_of(trial, splits.train)[1] for name, trial in fitted.trials.items()}
    candidates = {
        name: Candidate(
            description=trial.description,
            validation=risk(episode_losses(trial.learner, validation), validation),
            target=risk(held_out[name], holdout),
            validation_gain=choice.gains[name],
            target_gain=gain(held_out[UNIFORM], held_out[name], holdout),
            effective_size=effective_size(weights[name]),
            largest_weight=weights[name].max(),
        )
        for name, trial in fitted.trials.items()
    }
    rejected = [name for name in candidates if name != UNIFORM]
    shown = (
        choice.name
        if choice.name != UNIFORM
        else max(rejected, key=lambda name: choice.gains[name].mean, default=None)
    )
    return Reweighting(
        chosen=choice.name,
        reason=choice.reason,
        effective_size=candidates[choice.name].effective_size,
        samples=len(weights[choice.name]),
        candidates=candidates,
        groups_of=shown,
        groups=_group_shifts(fitted.trials[shown], splits.train) if shown else [],
        warnings=fitted.warnings,
    )


def weights_of(trial: Trial[E], train: E) -> tuple[Episodes, Floats]:
    """Return the episodes that a trial was trained on, and their weights, which sum to 1."""
    if trial.study is None:
        return train, np.full(len(train), 1 / len(train))
    return trial.study.train, trial.study.weights


def _group_shifts(trial: Trial[E], source: E) -> list[GroupShift]:
    episodes, weights = weights_of(trial, source)
    groups, codes = np.unique(episodes.group, return_inverse=True)
    before = np.bincount(codes[: len(source)], minlength=len(groups)) / len(source)
    return [
        GroupShift(group=group, before=old, after=new)
        for group, old, new in zip(groups, before, np.bincount(codes, weights), strict=True)
    ]
