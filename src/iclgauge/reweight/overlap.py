"""The paper's own choice of v for its shift task (App. I)."""

from collections.abc import Sequence

import numpy as np

from iclgauge.arrays import Floats, Ints
from iclgauge.errors import InputError
from iclgauge.theory.tasks import overlap_weight_printed


def overlap_weights(
    components: Ints,
    train_means: Sequence[float],
    *,
    target_mean: float,
    demo_mean: float,
    variance: float,
    dim: int = 1,
) -> Floats:
    """Return v for Gaussian components, where sample i has mean train_means[components[i]].

    A component's mass is its overlap with the target times its overlap with the test
    demonstrations, shared equally among its samples. This is a heuristic, and bounds nothing.

    >>> v = overlap_weights(np.array([0, 1, 1]), [1, 0.2], target_mean=0.1, demo_mean=0.2,
    ...                     variance=0.1)
    >>> v.round(4).tolist()
    [0.0352, 0.4824, 0.4824]
    """
    present, codes, counts = np.unique(components, return_inverse=True, return_counts=True)
    if not present.size or not np.isin(present, np.arange(len(train_means))).all():
        raise InputError(
            f"components holds {present.tolist()}. Give each sample a position in train_means, "
            f"from 0 to {len(train_means) - 1}."
        )
    masses = [
        overlap_weight_printed(
            train_means=[train_means[int(k)] for k in present],
            target_mean=target_mean,
            demo_mean=demo_mean,
            variance=variance,
            dim=dim,
            component=place,
        ).value
        for place in range(len(present))
    ]
    return np.asarray((np.array(masses) / counts)[codes])
