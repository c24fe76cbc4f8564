"""Fine-tuning a pretrained forecaster, with the weighting and the step chosen on validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from iclgauge import progress
from iclgauge.arrays import Floats
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.fitting.setup import summarise
from iclgauge.measure.curve import recorded_steps
from iclgauge.measure.heads import HeadInputs
from iclgauge.measure.risk import episode_losses, gain, risk
from iclgauge.records.tuning import TunedWeighting, Tuning, TuningPoint
from iclgauge.reweight.candidates import ADAPT_MASS, POOLED, pooled_weights
from iclgauge.reweight.choice import UNIFORM
from iclgauge.reweight.diagnostics import effective_size
from iclgauge.reweight.eq5 import Eq5
from iclgauge.reweight.weighting import SourceAndTarget, Weighting
from iclgauge.training.loop import Trainer
from iclgauge.training.resuming import Notes
from iclgauge.training.sampling import independent_generator
from iclgauge.training.study import Study

_POINTS = 4
_GAP_EPISODES = 128


@dataclass(frozen=True)
class Validation:
    episodes: NumericEpisodes
    losses: Callable[[Tensor], Floats]
    """The [episode] losses of [parameter] values, in the metric that decides."""
    root: bool = False
    """True if that metric is the root of their mean."""

    def figure(self, losses: Floats) -> float:
        return float(risk(losses, self.episodes).mean ** (0.5 if self.root else 1))


@dataclass(frozen=True)
class Tuned:
    record: Tuning
    study: Study[NumericEpisodes]
    """The training with uniform weights."""
    validation: NumericEpisodes
    best: dict[str, Tensor]
    """Each weighting's values at its best step."""
    last: Tensor
    """The values at the end of `study`."""

    @property
    def theta(self) -> Tensor:
        return self.best[self.record.chosen] if self.record.chosen else start_of(self.study)


def start_of(study: Study[NumericEpisodes]) -> Tensor:
    return study.network.initial(study.replica.seed).to(study.hardware.device)


def tune(study: Study[NumericEpisodes], adapt: NumericEpisodes | None, check: Validation) -> Tuned:
    """Train with uniform weights and, given the target's `adapt` windows, pooled and by Eq. 5.

    The pretrained weights are kept unless the gain on validation data is positive with 95%
    confidence, corrected for the number of steps and weightings that were scored.
    """
    pool, replicas, warnings = study.train, {UNIFORM: study.replica}, []
    if adapt is not None:
        pool, fitted = pool.join(adapt), _eq5(study, adapt)
        pooled = pooled_weights(len(study.train), len(adapt), ADAPT_MASS)
        replicas |= {POOLED: study.replica_with(pooled), "eq5": study.replica_with(fitted.q)}
        warnings = [f"Eq. 5: {warning}" for warning in fitted.warnings]
    shares = [study.weights if each.weights is None else each.weights for each in replicas.values()]
    generator = independent_generator(study.replica.seed)
    held_out = check.episodes.at_most(_GAP_EPISODES)
    seen = [pool.take(generator.choice(len(q), _GAP_EPISODES, p=q)) for q in shares]

    steps = recorded_steps(study.recipe.steps, _POINTS)
    losses = np.zeros((len(replicas), len(steps), len(check.episodes)))
    errors, gaps = np.full((2, len(replicas), len(steps)), np.inf)
    notes: Notes = {"losses": losses, "errors": errors, "gaps": gaps}

    def score(step: int, k: int, theta: Tensor) -> None:
        at, model = steps.index(step), study.network.trained(theta)
        losses[k, at] = losses[0, 0] if k and not step else check.losses(theta)
        errors[k, at] = check.figure(losses[k, at])
        gaps[k, at] = episode_losses(model, held_out).mean() - episode_losses(model, seen[k]).mean()
        if at == 1 + errors[k, 1:].argmin():
            notes[f"best {k}"] = theta.clone()
        if k == 0 and step == steps[-1]:
            notes["last"] = theta.clone()

    trainer = Trainer(
        study.network, pool, study.recipe, samples=len(study.train), hardware=study.hardware
    )
    trainer.watch(list(replicas.values()), score, steps, "Fine-tuning", notes)

    level, weightings = 1 - 0.05 / errors[:, 1:].size, {}
    for k, name in enumerate(replicas):
        at = 1 + int(errors[k, 1:].argmin())
        # A difference of two roots is that of their squares, over their sum.
        unit = (errors[k, 0] + errors[k, at] or 1.0) if check.root else 1.0
        points = zip(steps, errors[k], gaps[k], strict=True)
        weightings[name] = TunedWeighting(
            points=[TuningPoint(step=step, validation=own, gap=gap) for step, own, gap in points],
            step=steps[at],
            effective_size=effective_size(shares[k]),
            validation_gain=gain(losses[k, 0] / unit, losses[k, at] / unit, check.episodes, level),
        )
    gains = {name: each.validation_gain for name, each in weightings.items()}
    proven = [name for name in gains if gains[name].surely_positive]
    record = Tuning(
        model=summarise(study),
        context=pool.prompt_len,
        chosen=max(proven, key=lambda name: gains[name].mean, default=None),
        weightings=weightings,
        warnings=warnings,
    )
    best = {name: torch.as_tensor(notes[f"best {k}"]) for k, name in enumerate(replicas)}
    return Tuned(record, study, check.episodes, best, torch.as_tensor(notes["last"]))


def train_without(study: Study[NumericEpisodes], left_out: list[list[str]]) -> list[Tensor]:
    """Repeat the training on the same batches, once without each list of series."""
    kept = [~np.isin(study.train.group, names) for names in left_out]
    replicas = [replace(study.replica, weights=each.astype(float)) for each in kept]
    return study.trainer.train(replicas, "Fine-tuning without some series")


def _eq5(study: Study[NumericEpisodes], adapt: NumericEpisodes) -> Weighting:
    """Fit Eq. 5's weights, with the pretrained model as the pilot."""
    with progress.task("Fitting weights", 1):
        pilot = study.network.trained(start_of(study))
        source, target = (HeadInputs(*pilot.features(each)) for each in (study.train, adapt))
        return Eq5()(SourceAndTarget(source, target, study.train.unit, adapt.unit))
