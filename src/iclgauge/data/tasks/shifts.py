"""Prompts unlike those of training, after Garg et al. (2022)."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from iclgauge.arrays import Floats

Shift = Literal[
    "scaled-inputs",
    "scaled-weights",
    "skewed",
    "half-subspace",
    "orthants",
    "orthogonal-query",
    "repeated-query",
    "label-noise",
]
DEFAULT_SIZES = {"scaled-inputs": 2.0, "scaled-weights": 2.0, "label-noise": 1.0}


def _skewed(inputs: Floats, rng: np.random.Generator) -> Floats:
    return _stretched(inputs, 1 / np.arange(1, inputs.shape[2] + 1), rng)


def _half_subspace(inputs: Floats, rng: np.random.Generator) -> Floats:
    dim = inputs.shape[2]
    return _stretched(inputs, (np.arange(dim) < dim // 2).astype(float), rng)


def _stretched(inputs: Floats, spreads: Floats, rng: np.random.Generator) -> Floats:
    """Scale inputs by `spreads` along random axes, keeping the mean squared norm."""
    n, _, dim = inputs.shape
    axes = np.linalg.qr(rng.standard_normal((n, dim, dim))).Q
    spreads = spreads / np.sqrt(np.mean(spreads**2))
    return np.asarray((inputs @ axes * spreads) @ axes.mT)


def _orthants(inputs: Floats, rng: np.random.Generator) -> Floats:
    """Give an episode's demonstrations the same signs, and leave its query as it is."""
    signs = rng.choice([-1.0, 1.0], (len(inputs), 1, inputs.shape[2]))
    return np.concatenate([np.abs(inputs[:, :-1]) * signs, inputs[:, -1:]], axis=1)


def _orthogonal_query(inputs: Floats, _rng: np.random.Generator) -> Floats:
    """Turn the demonstrations orthogonal to the query, which works for any number of them."""
    shown, query = inputs[:, :-1], inputs[:, -1:]
    direction = query / _norm(query)
    turned = shown - (shown @ direction.mT) * direction
    return np.concatenate([turned * _norm(shown) / _norm(turned), query], axis=1)


def _repeated_query(inputs: Floats, rng: np.random.Generator) -> Floats:
    shown = inputs[:, :-1]
    n, shots, _ = shown.shape
    if not shots:
        return inputs
    return np.concatenate([shown, shown[np.arange(n), rng.integers(shots, size=n), None]], axis=1)


def _norm(vectors: Floats) -> Floats:
    return np.asarray(np.linalg.norm(vectors, axis=-1, keepdims=True))


OF_INPUTS: dict[str, Callable[[Floats, np.random.Generator], Floats]] = {
    "skewed": _skewed,
    "half-subspace": _half_subspace,
    "orthants": _orthants,
    "orthogonal-query": _orthogonal_query,
    "repeated-query": _repeated_query,
}
"""From standard normal [episode, point, variable] inputs, the query last, to shifted ones."""
