"""Linear fits on many small data sets at once. Inputs are [episode, row, variable]."""

import numpy as np

from iclgauge.arrays import Floats

# Episodes are float32, so a singular value this far below the largest is rounding.
_RANK_TOLERANCE = 1e-6
_PARALLEL = 1e-9
_MOST_TURNS_A_VARIABLE = 20


def ridge_weights(inputs: Floats, labels: Floats, penalty: float) -> Floats:
    """Minimise |y - Xw|^2 + penalty |w|^2; at 0, least squares of the smallest norm.

    >>> ridge_weights(np.array([[[3.0, 4.0]]]), np.array([[25.0]]), 0).round(6).tolist()
    [[3.0, 4.0]]
    """
    left, singular, right = np.linalg.svd(inputs, full_matrices=False)
    real = singular > _RANK_TOLERANCE * singular[:, :1]
    gains = np.divide(singular, singular**2 + penalty, out=np.zeros_like(singular), where=real)
    return np.asarray(((labels[:, None] @ left) * gains[:, None] @ right)[:, 0])


def lasso_weights(inputs: Floats, labels: Floats, penalty: float) -> Floats:
    """Minimise |y - Xw|^2 / (2 rows) + penalty |w|_1 exactly, for a penalty above 0.

    It follows the piecewise linear path of solutions down from w = 0. Coordinate descent would
    crawl where it matters most here, with fewer rows than variables.
    """
    n, rows, dim = inputs.shape
    gram, cross = inputs.mT @ inputs / rows, (labels[:, None] @ inputs)[:, 0] / rows
    w, signs, level = np.zeros((n, dim)), np.zeros((n, dim)), np.abs(cross).max(axis=1)
    going = np.flatnonzero(level > penalty)
    for _ in range(_MOST_TURNS_A_VARIABLE * dim):
        if not going.size:
            break
        G, s, active, at = gram[going], signs[going], signs[going] != 0, level[going, None]
        system = np.where(active[:, None] & active[..., None], G, np.eye(dim))
        direction = np.linalg.solve(system, s[..., None])[..., 0]
        slack = cross[going] - np.vecdot(G, w[going, None])
        drift = np.vecdot(G, direction[:, None])

        # How far the penalty can fall before a variable takes the sign -1, 0 or 1.
        room = np.stack([at + slack, s * w[going], at - slack], axis=1).clip(0)
        speed = np.stack([~active * (1 + drift), -s * direction, ~active * (1 - drift)], axis=1)
        turns = np.divide(room, speed, out=np.full_like(room, np.inf), where=speed > _PARALLEL)
        turns = turns.reshape(len(going), -1)
        (kind, variable), fall = np.divmod(turns.argmin(axis=1), dim), turns.min(axis=1)

        left = level[going] - penalty
        w[going] += np.minimum(fall, left)[:, None] * direction
        level[going] -= fall
        signs[going, variable] = kind - 1
        going = going[fall < left]
    return w
