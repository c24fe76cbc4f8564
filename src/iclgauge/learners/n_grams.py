"""N-gram baselines for tasks on sequences of tokens."""

from dataclasses import dataclass

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.learners.prompt_baselines import Candidates
from iclgauge.nets.learner import Forecaster

_PRIOR_COUNTS = (0.001, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)


@dataclass(frozen=True)
class NGram(Forecaster):
    """How often each token has followed the latest `memory` tokens, plus a prior count."""

    memory: int
    prior: float

    def forecast(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        if rollout:
            return episodes.fed_back(self.forecast)
        tokens, counts = episodes.values.argmax(axis=2), np.empty(episodes.outputs.shape)
        for step in range(episodes.horizon):
            known = episodes.prompt_len + step
            alike = np.tile(np.arange(known) >= self.memory, (len(episodes), 1))
            for lag in range(1, min(self.memory, known) + 1):
                alike[:, lag:] &= tokens[:, : known - lag] == tokens[:, known - lag, None]
            counts[:, step] = (alike[:, None] @ episodes.values[:, :known])[:, 0]
        counts += self.prior
        return np.asarray(counts / counts.sum(axis=2, keepdims=True))


def n_gram_candidates() -> dict[str, Candidates]:
    counted = {"unigram": "tokens", "bigram": "pairs of tokens", "trigram": "triples of tokens"}
    return {
        name: (
            f"the counts of {what} in each prompt; validation chose a prior count",
            [NGram(memory, prior) for prior in _PRIOR_COUNTS],
        )
        for memory, (name, what) in enumerate(counted.items())
    }
