"""Training studies of one shape as replicas, although each may have samples of its own."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from torch import Tensor

from iclgauge.data.episodes import NumericEpisodes
from iclgauge.training.gradients import Batches
from iclgauge.training.loop import Lane, Observer, Trainer
from iclgauge.training.study import Study


def train_together(
    studies: Sequence[Study[NumericEpisodes]], observe: Observer, at: Collection[int]
) -> None:
    """Train each study on the batches that it would get alone. `observe` gets its position."""
    if len(studies) == 1 or studies[0].stream is not None:
        # Replicas of one trainer would share a stream of fresh episodes.
        for position, study in enumerate(studies):

            def placed(step: int, _alone: int, theta: Tensor, position: int = position) -> None:
                observe(step, position, theta)

            study.trainer.watch([study.replica], placed, at, "Training")
        return
    # Replicas that share a seed and a weights object count as twins, so give each its own.
    replicas = [
        replace(study.replica, weights=np.ones(len(study.train)))
        if study.replica.weights is None
        else study.replica
        for study in studies
    ]
    _SideBySide(studies).watch(replicas, observe, at, "Training")


class _SideBySide(Trainer[NumericEpisodes]):
    """The pool is the studies' training sets end to end, and each replica draws from its own."""

    def __init__(self, studies: Sequence[Study[NumericEpisodes]]) -> None:
        sets = {id(study.train): study.train for study in studies}
        starts = np.cumsum([0, *map(len, sets.values())])
        self._starts = [int(starts[list(sets).index(id(study.train))]) for study in studies]
        first = studies[0]
        pool = reduce(NumericEpisodes.join, sets.values())
        super().__init__(first.network, pool, first.recipe, hardware=first.hardware)

    def batches(self, lanes: Sequence[Lane], step: int) -> Batches:
        drawn = super().batches(lanes, step)
        starts = [[self._starts[lane.position or 0]] for lane in lanes]
        return drawn._replace(samples=drawn.samples + drawn.samples.new_tensor(starts))
