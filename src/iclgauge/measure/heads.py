"""Linear heads on a pilot model's frozen features, and the ball that they range over.

A head W corrects the pilot's prediction, so its loss on a step is |r - W'phi|^2, for residual r
and features phi. That is linear in zz', where z = (phi, r): any risk of any head follows from
one small matrix of second moments.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from iclgauge.arrays import Floats, Ints, Names
from iclgauge.errors import InputError

MOST_DIRECTIONS = 128
"""Wider features are cut to this many principal directions."""

_ROWS_AT_ONCE = 4096
_RANK_TOLERANCE = 1e-8  # of the top variance; float32 rounding lies well below


@dataclass(frozen=True, eq=False)
class HeadInputs:
    """What a pilot model's last layer reads, and what it gets wrong."""

    features: Floats
    """[episode, step, feature]."""
    residuals: Floats
    """[episode, step, output]: truth minus prediction, whose squared norm is the step's loss."""

    def __post_init__(self) -> None:
        shapes = self.features.shape, self.residuals.shape
        if any(len(shape) != 3 or 0 in shape for shape in shapes) or shapes[0][:2] != shapes[1][:2]:
            raise InputError(
                f"Features have shape {shapes[0]} and residuals {shapes[1]}. Give non-empty "
                "[episode, step, feature] and [episode, step, output] arrays."
            )
        for name, array in ("features", self.features), ("residuals", self.residuals):
            if (bad := np.flatnonzero(~np.isfinite(array).all(axis=(1, 2)))).size:
                raise InputError(
                    f"The pilot's {name} are NaN or infinite in {bad.size} episodes, first in "
                    f"episode {bad[0]}. Check the data and that training did not diverge."
                )

    def __len__(self) -> int:
        return len(self.features)

    @property
    def losses(self) -> Floats:
        """[episode]: the pilot's loss, averaged over steps."""
        return np.asarray(np.square(self.residuals, dtype=np.float64).sum(axis=2).mean(axis=1))

    def take(self, episodes: Ints) -> Self:
        return type(self)(self.features[episodes], self.residuals[episodes])

    def join(self, other: Self) -> Self:
        ours = self.features.shape[1:], self.residuals.shape[1:]
        theirs = other.features.shape[1:], other.residuals.shape[1:]
        if ours != theirs:
            raise InputError(
                f"A source episode's features and residuals have shapes {ours}, but a target "
                f"episode's have {theirs}. Take both from one pilot model, at one horizon."
            )
        return type(self)(
            np.concatenate([self.features, other.features]),
            np.concatenate([self.residuals, other.residuals]),
        )


@dataclass(frozen=True, eq=False)
class HeadBall:
    """The heads whose predictions differ from the pilot's by at most `radius`, in root mean square.

    Features are whitened and given a constant, which makes |W|_F that root mean square. So the
    ball does not depend on the features' units, offsets or linear redundancies.
    """

    centre: Floats
    whitener: Floats
    """[feature, direction]."""
    radius: float

    @classmethod
    def around(cls, inputs: HeadInputs, mass: Floats | None = None, *, reach: float = 1.0) -> Self:
        """Build the ball of radius `reach` times the root of the pilot's median loss.

        `mass` is each episode's share of the reference distribution; equal shares by default.
        A mean loss would let a few wild episodes set the radius.
        """
        if not 0 < reach < np.inf:
            raise InputError(f"reach is {reach}. Give a positive number; 1 is the default.")
        mass = np.full(len(inputs), 1 / len(inputs)) if mass is None else mass / mass.sum()
        losses = inputs.losses
        typical = float(np.quantile(losses, 0.5, weights=mass, method="inverted_cdf"))
        mean = float(mass @ losses)
        if typical <= 1e-9 * mean:  # most episodes are fitted exactly
            typical = mean or 1.0
        return cls(*_whitening(inputs.features, mass), reach * typical**0.5)

    @classmethod
    def between(cls, source: HeadInputs, target: HeadInputs, *, reach: float = 1.0) -> Self:
        """Build the ball for an even mixture of two samples, so neither sets the scale alone."""
        mass = np.concatenate([np.full(len(side), 1 / len(side)) for side in (source, target)])
        return cls.around(source.join(target), mass, reach=reach)

    @property
    def width(self) -> int:
        """Rows of a head: the whitened directions and the constant."""
        return int(self.whitener.shape[1]) + 1

    def lift(self, inputs: HeadInputs) -> Floats:
        """Return [episode, step, z], where z = (1, whitened features, residuals / radius).

        In these coordinates the ball has radius 1, and losses are in units of radius^2.
        """
        episodes, steps, outputs = inputs.residuals.shape
        lifted = np.ones((episodes, steps, self.width + outputs))
        for part in blocks(episodes, steps):
            lifted[part, :, 1 : self.width] = np.tensordot(
                inputs.features[part] - self.centre, self.whitener, axes=1
            )
        np.divide(inputs.residuals, self.radius, out=lifted[:, :, self.width :], dtype=np.float64)
        return lifted


def blocks(episodes: int, steps: int) -> list[slice]:
    """Split the episodes into slices small enough for their temporaries to stay in cache."""
    size = max(1, _ROWS_AT_ONCE // steps)
    return [slice(start, start + size) for start in range(0, episodes, size)]


def second_moments(lifted: Floats, mass: Floats) -> Floats:
    """Sum the mean of zz' over steps, with a weight `mass` >= 0 for each episode."""
    _, steps, size = lifted.shape
    total = np.zeros((size, size))
    used = np.flatnonzero(mass)
    for part in blocks(len(used), steps):
        rows = lifted[used[part]]
        rows *= np.sqrt(mass[used[part]] / steps)[:, None, None]
        flat = rows.reshape(-1, size)
        total += flat.T @ flat
    return total


def packed_moments(lifted: Floats, members: list[Ints]) -> Floats:
    """Return [set, entry] upper triangles of the mean of zz' over each set of episodes."""
    size = lifted.shape[2]
    upper = np.flatnonzero(np.tri(size, dtype=bool).T)
    packed = np.empty((len(members), len(upper)))
    for row, episodes in zip(packed, members, strict=True):
        flat = lifted[episodes].reshape(-1, size)
        row[:] = (flat.T @ flat).take(upper) / len(flat)
    return packed


def unpacked(entries: Floats, size: int) -> Floats:
    """Build the symmetric matrix with this upper triangle."""
    upper = np.tri(size, dtype=bool).T
    matrix = np.empty((size, size))
    matrix[upper] = matrix.T[upper] = entries
    return matrix


def as_distribution(weights: Floats, episodes: int, name: str = "weights") -> Floats:
    """Check that there is one valid weight per episode, and scale them to sum to 1."""
    weights = np.asarray(weights, dtype=float)
    if weights.shape != (episodes,):
        raise InputError(
            f"{name} has shape {weights.shape}. Give {episodes} numbers, one a sample."
        )
    if not np.isfinite(weights).all() or weights.min() < 0 or weights.max() == 0:
        raise InputError(f"{name} must be finite, non-negative and not all zero.")
    return np.asarray(weights / weights.sum())


def codes_of(labels: Names | Ints, episodes: int, name: str) -> Ints:
    """Check that there is one label per episode, and number the labels 0, 1, ..."""
    if np.shape(labels) != (episodes,):
        raise InputError(
            f"{name} has shape {np.shape(labels)}. Give {episodes} labels, one a sample."
        )
    return np.unique(labels, return_inverse=True)[1]


def members_of(codes: Ints) -> list[Ints]:
    """List the positions that hold each of the codes 0, 1, ..."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def _whitening(features: Floats, mass: Floats) -> tuple[Floats, Floats]:
    episodes, steps, size = features.shape
    centre = mass @ features.mean(axis=1, dtype=np.float64)
    covariance = np.zeros((size, size))
    for part in blocks(episodes, steps):
        rows = (features[part] - centre) * np.sqrt(mass[part] / steps)[:, None, None]
        flat = rows.reshape(-1, size)
        covariance += flat.T @ flat
    # Correlations, so that a column's units cannot make it look redundant.
    spread = np.sqrt(np.diag(covariance))
    varies = np.ptp(features, axis=(0, 1)) > 4 * np.spacing(np.abs(features[0, 0]))
    scale = np.divide(1, spread, out=np.zeros(size), where=varies & (spread > 0))
    variances, axes = np.linalg.eigh(covariance * scale * scale[:, None])
    kept = np.flatnonzero(variances > _RANK_TOLERANCE * variances[-1])[-MOST_DIRECTIONS:]
    return centre, scale[:, None] * axes[:, kept] / np.sqrt(variances[kept])
