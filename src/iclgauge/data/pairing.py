"""Pairing queries, so that each can be shown another's context."""

import numpy as np

from iclgauge.arrays import Ints, Names


def donors_of(units: Names | Ints) -> Ints:
    """Pair each episode with another, from a different unit wherever there are enough."""
    generator = np.random.default_rng(0)
    _, codes, counts = np.unique(units, return_inverse=True, return_counts=True)
    # Shuffled within units, so that partners do not share their seasonal phase.
    order = np.lexsort((generator.random(len(units)), generator.permutation(len(counts))[codes]))
    donors = np.empty_like(order)
    donors[order] = np.roll(order, max(1, min(counts.max(), len(units) // 2)))
    return donors
