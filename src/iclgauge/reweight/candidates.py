"""Candidate weightings, trained together as replicas of the pilot's seed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from iclgauge import progress
from iclgauge.measure.heads import HeadInputs
from iclgauge.models.network import E, Trained
from iclgauge.reweight.choice import Trial
from iclgauge.reweight.eq5 import Eq5
from iclgauge.reweight.rivals import Classifier, Recency
from iclgauge.reweight.weighting import Shift, Weighter
from iclgauge.training.loop import Trainer
from iclgauge.training.study import Study

WEIGHTERS: dict[str, Weighter] = {
    "eq5": Eq5(share=0.5),
    "eq5_strong": Eq5(share=0.25),
    "classifier": Classifier(),
    "recency": Recency(),
}
POOLED = "pooled"


def train_candidates(
    study: Study[E], pilot: Trained[E], adapt: E, names: Sequence[str]
) -> tuple[dict[str, Trial[E]], list[str]]:
    """Train those of the named candidates that apply to this data and model; and any warnings."""
    planned: dict[str, tuple[str, Study[E]]] = {}
    warnings = []
    if pilot.network.has_features:
        source, target = (HeadInputs(*pilot.features(part)) for part in (study.train, adapt))
        shift = Shift(
            source, target, study.train.unit, adapt.unit, study.train.time, seed=study.replica.seed
        )
        timed = np.isfinite(study.train.time).all()
        usable = [name for name in names if name in WEIGHTERS and (timed or name != "recency")]
        with progress.task("Fitting weights", len(usable)) as advance:
            for name in usable:
                weighting = WEIGHTERS[name](shift)
                warnings += [f"{name}: {warning}" for warning in weighting.warnings]
                replica = replace(study.replica, weights=weighting.q, draw_by_weight=True)
                planned[name] = WEIGHTERS[name].description, replace(study, replica=replica)
                advance(1)
    else:
        warnings.append(f"{pilot.name} exposes no features, so no weights were fitted.")

    pool = study.train.join(adapt)
    if POOLED in names:
        replica = replace(study.replica, weights=np.ones(len(pool)))
        description = "The target's adapt split, added to the training episodes"
        planned[POOLED] = description, replace(study, train=pool, replica=replica)

    trainer = Trainer(study.network, pool, study.recipe, start=study.start, hardware=study.hardware)
    trained = trainer.train(
        [each.replica for _, each in planned.values()], f"Training {len(planned)} candidates"
    )
    trials = {
        name: Trial(description, study.network.trained(theta), each)
        for (name, (description, each)), theta in zip(planned.items(), trained, strict=True)
    }
    return trials, warnings
