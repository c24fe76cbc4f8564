"""Which training series pull a model toward the target, judged by their gradients."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from iclgauge import progress
from iclgauge.measure.influence import risk_gradient
from iclgauge.measure.risk import episode_losses
from iclgauge.nets.kernels import repeatable
from iclgauge.nets.network import E
from iclgauge.records.tuning import SeriesEffect
from iclgauge.training import optimisers
from iclgauge.training.loop import Lane
from iclgauge.training.sampling import Sampler
from iclgauge.training.study import Study

_BATCHES = 8
_REACH = 3e-5
"""The typical parameter's move in a finite difference: about one step of fine-tuning."""


def rank_series(study: Study[E], validation: E, thetas: Sequence[Tensor]) -> list[SeriesEffect]:
    """Rank the training series, the most harmful first, by TracIn (Pruthi et al., 2020).

    At each of `thetas`, a sample's score is the inner product of its gradient, scaled as the
    optimiser scales it, with the validation loss's. That product is the slope of the sample's loss
    in one direction, so two passes over the samples give all of them. A series that is left out
    gives its weight to the others, so scores are measured from their mean.
    """
    slopes = np.zeros(len(study.train))
    with (
        progress.task("Scoring the training series", len(thetas)) as advance,
        repeatable(study.hardware.device),
    ):
        for theta in thetas:
            gradient = risk_gradient(study.network.trained(theta), validation)
            direction = gradient / _adam_denominator(study, theta)
            reach = _REACH / (float(direction.square().mean().sqrt()) or 1.0)
            behind, ahead = (
                episode_losses(study.network.trained(theta + side * direction), study.train)
                for side in (-reach, reach)
            )
            slopes += (ahead - behind) / (2 * reach)
            advance(1)
    names, codes = np.unique(study.train.group, return_inverse=True)
    scores = np.bincount(codes, slopes - slopes.mean())
    scores = scores / (np.abs(scores).max() or 1.0)
    losses = np.bincount(codes, (ahead + behind) / 2) / np.bincount(codes)
    return [
        SeriesEffect(series=names[k], score=scores[k], loss=losses[k])
        for k in np.argsort(scores, kind="stable")
    ]


def _adam_denominator(study: Study[E], theta: Tensor) -> Tensor:
    """Estimate Adam's denominator for each parameter from a few batches."""
    if study.recipe.optimizer == "sgd":
        return torch.ones_like(theta)
    trainer, squares = study.trainer, torch.zeros_like(theta)
    lanes = [Lane(study.replica, Sampler(study.replica, trainer.samples, study.recipe))]
    for step in range(1, _BATCHES + 1):
        squares += trainer.gradients(theta[None], trainer.batches(lanes, step))[1][0].square()
    return (squares / _BATCHES).sqrt() + optimisers.EPSILON
