"""Training studies of one shape as replicas, although each has samples of its own."""

from collections.abc import Collection, Sequence

from iclgauge.data.episodes import NumericEpisodes
from iclgauge.training.loop import Observer
from iclgauge.training.study import Study


def train_together(
    studies: Sequence[Study[NumericEpisodes]], observe: Observer, at: Collection[int]
) -> None:
    (study,) = studies
    study.trainer.watch([study.replica], observe, at, "Training")
