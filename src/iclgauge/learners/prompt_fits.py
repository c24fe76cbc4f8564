"""Classical estimators, fitted on each prompt's demonstrations and asked for its query's label.

Each takes inputs [episode, shot, variable], labels [episode, shot] and queries [episode,
variable], with at least one shot, and returns [episode] predictions.
"""

import numpy as np
from scipy.special import softmax

from iclgauge.arrays import Floats
from iclgauge.data.tasks.linear_fits import lasso_weights, ridge_weights

# Stands in for no noise, and is well above the rounding of float32 labels.
_LEAST_NOISE = 1e-4


def ridge(inputs: Floats, labels: Floats, queries: Floats, *, penalty: float) -> Floats:
    return np.asarray(np.vecdot(ridge_weights(inputs, labels, penalty), queries))


def lasso(inputs: Floats, labels: Floats, queries: Floats, *, penalty: float) -> Floats:
    return np.asarray(np.vecdot(lasso_weights(inputs, labels, penalty), queries))


def averaging(inputs: Floats, labels: Floats, queries: Floats) -> Floats:
    """Take the mean of y x as the weights, which is unbiased for standard normal inputs."""
    return np.asarray((np.vecdot(inputs, queries[:, None]) * labels).mean(axis=1))


def nearest_neighbours(inputs: Floats, labels: Floats, queries: Floats, *, count: int) -> Floats:
    distances = np.square(inputs - queries[:, None]).sum(axis=2)
    nearest = distances.argsort(axis=1, kind="stable")[:, :count]
    return np.asarray(np.take_along_axis(labels, nearest, axis=1).mean(axis=1))


def greedy_tree(
    inputs: Floats, labels: Floats, queries: Floats, *, depth: int, signs: bool = False
) -> Floats:
    """Fit CART for squared error, on the inputs or their signs. Grow only the query's path."""
    if signs:
        inputs, queries = np.sign(inputs), np.sign(queries)
    n, shots, _ = inputs.shape
    episode, inside = np.arange(n), np.ones((n, shots), dtype=bool)
    left_size = np.arange(1, shots)[:, None]
    for _ in range(depth if shots > 1 else 0):
        # Shots outside the query's node sort last, and count for nothing.
        placed = np.where(inside[..., None], inputs, np.inf)
        order = placed.argsort(axis=1)
        ranked = np.take_along_axis(placed, order, axis=1)
        sums = np.take_along_axis((labels * inside)[..., None], order, axis=1).cumsum(axis=1)
        left, right = sums[:, :-1], sums[:, -1:] - sums[:, :-1]
        right_size = inside.sum(axis=1)[:, None, None] - left_size
        allowed = (right_size > 0) & (ranked[:, :-1] < ranked[:, 1:])
        explained = left**2 / left_size + right**2 / right_size.clip(1)
        scores = np.where(allowed, explained, -1).reshape(n, -1)

        place, variable = np.divmod(scores.argmax(axis=1), inputs.shape[2])
        middle = (ranked[episode, place, variable] + ranked[episode, place + 1, variable]) / 2
        threshold = np.where(allowed.any(axis=(1, 2)), middle, np.inf)
        goes_left = queries[episode, variable] <= threshold
        inside &= (inputs[episode, :, variable] <= threshold[:, None]) == goes_left[:, None]
    return np.asarray((labels * inside).sum(axis=1) / inside.sum(axis=1))


def pool_posterior(
    inputs: Floats, labels: Floats, queries: Floats, *, pool: Floats, noise: float
) -> Floats:
    """Predict the posterior mean, given that w is a row of the [function, variable] `pool`."""
    predictions = np.empty(len(inputs))
    for k, query in enumerate(queries):
        misfit = np.square(inputs[k] @ pool.T - labels[k, :, None]).sum(axis=0)
        predictions[k] = softmax(-misfit / (2 * max(noise, _LEAST_NOISE) ** 2)) @ (pool @ query)
    return predictions
