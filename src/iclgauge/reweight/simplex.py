"""Weights that trade a linear gain against their squared norm."""

import numpy as np

from iclgauge.arrays import Floats


def tilt(
    scores: Floats, sizes: Floats, least: float, effective_size: float
) -> tuple[Floats, float]:
    """Minimise strength |q|^2 - 2 scores.q over the simplex; entry k stands for sizes[k] episodes.

    The strength is the smallest one, from `least` up, that gives 1 / |q|^2 >= effective_size,
    which must be below the number of episodes. Returns q and the strength.

    >>> q, strength = tilt(np.array([1.0, 0.5, -9.0]), np.ones(3), least=1.0, effective_size=0)
    >>> q.tolist(), strength
    ([0.75, 0.25, 0.0], 1.0)
    """
    # q is (level - depth)+ / strength. Summing from the top keeps wild low scores out of the sums.
    depths = scores.max() - scores
    order = np.argsort(depths)
    depth, size = depths[order], sizes[order]
    count, first, second = (np.cumsum(size * depth**power) for power in range(3))
    mean = first / count
    scatter = np.maximum(second - first * mean, 0)
    # Entries 0..k are the ones with weight until the strength passes ends[k]; meanwhile
    # |q|^2 = 1 / count[k] + scatter[k] / strength^2.
    ends = np.append(count[:-1] * (depth[1:] - mean[:-1]), np.inf)
    strength = least
    if effective_size > 0:
        room = 1 / effective_size - 1 / count
        k = int(np.argmax((room > 0) & (scatter <= room * ends**2)))
        strength = max(least, float(np.sqrt(scatter[k] / room[k])))
    k = int(np.argmax(ends >= strength))
    q = np.maximum(mean[k] + strength / count[k] - depths, 0)
    return q / (sizes @ q), strength
