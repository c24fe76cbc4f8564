"""The effective size of sample weights, and warnings about them."""

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.records.weights import Eq5Solve

_FEW_SHARE = 0.05
_DOMINANT_SHARE = 0.02  # of the total weight
_DOMINANT_MULTIPLE = 10  # of the uniform weight


def effective_size(weights: Floats) -> float:
    """Count the equal weights that give a mean of the same variance. Scale does not matter.

    >>> effective_size(np.array([5.0, 5.0, 0.0]))
    2.0
    """
    return float(weights.sum() ** 2 / (weights @ weights))


def concentration_warnings(weights: Floats) -> list[str]:
    """Warn if half of the weight lies on few samples, or one sample dominates."""
    shares = np.sort(weights)[::-1] / weights.sum()
    heavy = int(np.searchsorted(np.cumsum(shares), 0.5)) + 1
    dominant = shares[0] > max(_DOMINANT_SHARE, _DOMINANT_MULTIPLE / len(shares))
    if heavy > _FEW_SHARE * len(shares) and not dominant:
        return []
    return [
        f"Half of the weight lies on {heavy:,} of {len(shares):,} samples: the effective size is "
        f"{effective_size(weights):,.1f} and the largest weight is {shares[0]:.1%} of the total. "
        "A model trained on so few may overfit; ask for a larger effective share."
    ]


def solver_warnings(solve: Eq5Solve | None) -> list[str]:
    if solve is None or solve.converged:
        return []
    return [
        f"Eq. 5 stopped after {solve.evaluations:,} evaluations with a duality gap of "
        f"{solve.relative_gap:.1%}, so the weights are usable but may not be the best. "
        "Stronger regularisation converges sooner."
    ]
