"""Candidate weightings, trained together as replicas of the pilot's seed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from iclgauge import progress
from iclgauge.arrays import Floats
from iclgauge.measure.heads import HeadInputs
from iclgauge.nets.network import E, Trained
from iclgauge.reweight.choice import Trial
from iclgauge.reweight.eq5 import WIDE_REACH, Eq5
from iclgauge.reweight.rivals import Classifier, Recency
from iclgauge.reweight.weighting import SourceAndTarget, Weighter
from iclgauge.training.loop import Trainer
from iclgauge.training.study import Study
from iclgauge.words import counted

GROUPED, POOLED = "eq5_groups", "pooled"
WEIGHTERS: dict[str, Weighter] = {
    "eq5": Eq5(),
    GROUPED: Eq5(reach=WIDE_REACH),
    "classifier": Classifier(),
    "recency": Recency(),
}
ADAPT_MASS = 0.5

# Source steps whose features are kept. This holds a fit to about 1 GB at the default width.
_MOST_STEPS = 500_000
_EPISODES_AT_ONCE = 4096


def train_candidates(
    study: Study[E], pilot: Trained[E], adapt: E, names: Sequence[str]
) -> tuple[dict[str, Trial[E]], list[str]]:
    """Train the named candidates that apply to this data and model. Also return warnings."""
    planned: dict[str, tuple[str, Floats]] = {}
    warnings = []
    groups = study.train.group
    applies = {
        "recency": bool(np.isfinite(study.train.time).all()),
        GROUPED: 1 < len(np.unique(groups)) < len(groups),
    }
    usable = [name for name in names if name in WEIGHTERS and applies.get(name, True)]
    if not pilot.network.has_features:
        warnings.append(f"{pilot.name} exposes no features, so no weights were fitted.")
    elif usable:
        with progress.task("Fitting weights", len(usable)) as advance:
            shift = shift_seen_by(pilot, study.train, adapt, study.replica.seed)
            for name in usable:
                weighter, tied = WEIGHTERS[name], name == GROUPED
                weighting = weighter(replace(shift, ties=groups) if tied else shift)
                warnings += [f"{name}: {warning}" for warning in weighting.warnings]
                planned[name] = weighter.description + tied * ", one weight a group", weighting.q
                advance(1)
            del shift
    if POOLED in names:
        q = pooled_weights(len(study.train), len(adapt), ADAPT_MASS)
        mass = q[len(study.train) :].sum()
        planned[POOLED] = f"The target's adapt split, added with {mass:.0%} of the weight", q
    return train_weighted(study, adapt, planned), warnings


def shift_seen_by(pilot: Trained[E], source: E, target: E, seed: int) -> SourceAndTarget:
    """Extract the pilot's features of both sides, at evenly spread steps if there are many."""
    horizon = source.horizon
    count = int(np.clip(_MOST_STEPS // len(source), 1, horizon))
    steps = (np.arange(count) * 2 + 1) * horizon // (2 * count)

    def inputs(episodes: E) -> HeadInputs:
        parts = map(pilot.features, episodes.in_parts(_EPISODES_AT_ONCE))
        kept = [(features[:, steps], residuals[:, steps]) for features, residuals in parts]
        return HeadInputs(*(np.concatenate(arrays) for arrays in zip(*kept, strict=True)))

    return SourceAndTarget(
        inputs(source), inputs(target), source.unit, target.unit, source.time, seed=seed
    )


def pooled_weights(source: int, adapt: int, mass: float) -> Floats:
    """Weight the source episodes and then the adapt ones, which get at least `mass` in all.

    >>> pooled_weights(3, 1, 0.4).round(2).tolist(), pooled_weights(3, 1, 0.1).tolist()
    ([0.2, 0.2, 0.2, 0.4], [0.25, 0.25, 0.25, 0.25])
    """
    weights = np.repeat([1.0, max(1.0, mass / (1 - mass) * source / adapt)], [source, adapt])
    return np.asarray(weights / weights.sum())


def train_weighted(
    study: Study[E], adapt: E, planned: dict[str, tuple[str, Floats]]
) -> dict[str, Trial[E]]:
    """Train each described weighting of the source's episodes, or of those and then `adapt`'s."""
    if not planned:
        return {}
    pool = study.train.join(adapt)
    replicas = [study.replica_with(q) for _, q in planned.values()]
    trainer = Trainer(study.network, pool, study.recipe, start=study.start, hardware=study.hardware)
    trained = trainer.train(replicas, f"Training {counted(len(planned), 'candidate')}")
    trials = {}
    for (name, (text, q)), replica, theta in zip(planned.items(), replicas, trained, strict=True):
        train = study.train if len(q) == len(study.train) else pool
        again = replace(study, train=train, replica=replica)
        trials[name] = Trial(text, study.network.trained(theta), again)
    return trials
