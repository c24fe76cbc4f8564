"""The exact maximum of an indefinite quadratic over a ball: the trust-region problem.

With A = U diag(lambda) U' and b_k the k-th row of U'E, the maximum of
tr(W'AW) - 2 tr(W'E) + c over |W|_F <= radius equals

    min over mu >= max(0, lambda_max) of  c + mu radius^2 + sum_k |b_k|^2 / (mu - lambda_k).

Every such mu gives an upper bound, so an inexact root can only overstate the maximum.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.errors import InputError

_NEWTON_STEPS = 200


@dataclass(frozen=True, eq=False)
class Maximum:
    value: float
    head: Floats
    """[feature, output]: a point of the ball that attains the value."""


def trust_region_max(
    eigenvalues: Sequence[float] | Floats,
    b_norms: Sequence[float] | Floats,
    constant: float,
    radius: float,
) -> float:
    """Compute the maximum, from the eigenvalues of A and the row norms of U'E.

    >>> round(trust_region_max([2, -1], [0, 1], constant=0, radius=1), 6)
    2.333333
    """
    spectrum, b = np.asarray(eigenvalues, dtype=float), np.asarray(b_norms, dtype=float)
    if spectrum.ndim != 1 or spectrum.shape != b.shape or not spectrum.size:
        raise InputError(
            f"eigenvalues has shape {spectrum.shape} and b_norms {b.shape}. "
            "Give two lists of the same length, with at least one entry."
        )
    if not np.isfinite([*spectrum, *b, constant]).all() or (b < 0).any():
        raise InputError("eigenvalues, b_norms and constant must be finite, and b_norms >= 0.")
    return constant + _solve(spectrum, b, radius)[0]


def maximise_quadratic(A: Floats, E: Floats, constant: float, radius: float) -> Maximum:
    """Maximise tr(W'AW) - 2 tr(W'E) + constant over |W|_F <= radius, for symmetric A."""
    spectrum, U = np.linalg.eigh(A)
    rows = U.T @ E
    value, gains, spare = _solve(spectrum, np.linalg.norm(rows, axis=1), radius)
    head = -gains[:, None] * rows
    head[-1, 0] += spare
    return Maximum(constant + value, U @ head)


def _solve(spectrum: Floats, b: Floats, radius: float) -> tuple[float, Floats, float]:
    """Return the dual value, each 1 / (mu - lambda_k), and the top eigenvector's extra length."""
    if not 0 <= radius < np.inf:
        raise InputError(f"radius is {radius}. Give a finite radius of 0 or more.")
    gains = np.zeros_like(b)
    if radius == 0:
        return 0.0, gains, 0.0
    floor = max(0.0, float(spectrum.max()))
    live = b > 0
    # Solving for mu - floor, not mu, keeps its digits when the hard case is near.
    gaps, pulls = floor - spectrum[live], b[live] / radius
    excess = _secular_root(gaps, pulls)
    gains[live] = 1 / (gaps + excess)
    lengths = b * gains
    value = (floor + excess) * radius**2 + float(b @ lengths)
    hard = excess == 0 and floor > 0
    spare = math.sqrt(max(0.0, radius**2 - float(lengths @ lengths))) if hard else 0.0
    return value, gains, spare


def _secular_root(gaps: Floats, pulls: Floats) -> float:
    """Find the least t >= 0 with |pulls / (gaps + t)| <= 1.

    The reciprocal of that norm is concave in t, so Newton's steps rise to the root from the left.
    """
    t = float(np.max(pulls - gaps, initial=0.0))
    for _ in range(_NEWTON_STEPS):
        squares = np.square(pulls / (gaps + t))
        total = float(squares.sum())
        if total <= 1 + 1e-14:
            break
        t += total * (total**0.5 - 1) / float((squares / (gaps + t)).sum())
    return t
