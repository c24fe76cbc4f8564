"""Linear fits on many small data sets at once. Inputs are [episode, row, variable]."""

import numpy as np

from iclgauge.arrays import Floats

# Episodes are float32, so a singular value this far below the largest is rounding.
_RANK_TOLERANCE = 1e-6
_LASSO_TOLERANCE = 1e-6
_MOST_SWEEPS = 2000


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
    """Minimise |y - Xw|^2 / (2 rows) + penalty |w|_1, by coordinate descent.

    An episode stops once a sweep leaves its weights still, or after `_MOST_SWEEPS`.
    """
    n, rows, dim = inputs.shape
    # The episode is the last axis, so that each update works on whole vectors.
    gram = (inputs.mT @ inputs).transpose(1, 2, 0).copy()
    slack = (labels[:, None] @ inputs)[:, 0].T.copy()  # X'(y - Xw)
    fitted, moving, w = np.zeros((n, dim)), np.arange(n), np.zeros((dim, n))
    threshold = penalty * rows
    for _ in range(_MOST_SWEEPS):
        before = w.copy()
        for k in range(dim):
            free = slack[k] + gram[k, k] * w[k]
            shrunk = free - np.minimum(np.maximum(free, -threshold), threshold)
            updated = shrunk / np.maximum(gram[k, k], 1e-300)
            slack -= gram[k] * (updated - w[k])
            w[k] = updated
        fitted[moving] = w.T
        going = np.abs(w - before).max(axis=0) > _LASSO_TOLERANCE * np.abs(w).max(axis=0)
        if not going.any():
            break
        if going.mean() < 0.75:
            moving, w, slack, gram = (each.compress(going, -1) for each in (moving, w, slack, gram))
    return fitted
