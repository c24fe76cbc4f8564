"""Eq. 5's dual variable: a signed mixture of heads, written without constraints.

A mixture of heads in the unit ball has expected loss z'Sz, where S = [[X, -M], [-M', I]],
M is the mean head and X >= MM' its second moment, with tr X <= 1. Write X = WW' + BB' and
M = W, and add a slack: the constraint becomes |(W, B, slack)| = 1. Each sign of the risk
difference has such a factor, whose squared norm is its share of the mixture. Any point,
once normalised, is then feasible, so every dual value met on the way is a true lower bound.
"""

from dataclasses import dataclass

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.measure.discrepancy import worst_head


@dataclass(frozen=True)
class HeadMixture:
    width: int
    outputs: int
    signs: tuple[int, ...]

    def start(self, difference: Floats) -> Floats:
        """Start from mostly the worst heads for these moments, with a little of every direction.

        A direction that starts at exactly zero has zero gradient for ever.
        """
        worst = [worst_head(sign * difference, self.width) for sign in self.signs]
        top = int(np.argmax([one.value for one in worst]))
        spread = np.eye(self.width) / self.width**0.5
        factors = [
            (1.0 if k == top else 0.5) * np.append(np.hstack([one.head, spread]), 0.3)
            for k, one in enumerate(worst)
        ]
        return np.concatenate(factors)

    def form(self, point: Floats) -> Floats:
        """Return S, for which the mixture's signed loss on a step is z'Sz."""
        F = self.width
        S = np.zeros((F + self.outputs, F + self.outputs))
        for sign, factor in zip(self.signs, self._factors(point), strict=True):
            V, norm = factor[:-1].reshape(F, -1), np.linalg.norm(factor)
            S[:F, :F] += sign * V @ V.T
            S[:F, F:] -= sign * norm * V[:, : self.outputs]
            S[F:, F:] += sign * norm**2 * np.eye(self.outputs)
        S[F:, :F] = S[:F, F:].T
        return S

    def gradient(self, point: Floats, difference: Floats) -> Floats:
        """Return the gradient of <form(point), difference> in the point."""
        F = self.width
        A, E, c = difference[:F, :F], difference[:F, F:], np.trace(difference[F:, F:])
        factors = self._factors(point)
        slopes = np.empty_like(factors)
        for sign, factor, slope in zip(self.signs, factors, slopes, strict=True):
            V, norm = factor[:-1].reshape(F, -1), max(float(np.linalg.norm(factor)), 1e-150)
            direct = A @ V
            direct[:, : self.outputs] -= norm * E
            through_norm = c - np.vdot(V[:, : self.outputs], E) / norm
            slope[:] = 2 * sign * (np.append(direct, 0) + through_norm * factor)
        slopes -= np.vdot(slopes, factors) * factors
        return np.asarray(slopes.ravel() / np.linalg.norm(point))

    def _factors(self, point: Floats) -> Floats:
        return np.asarray(point / np.linalg.norm(point)).reshape(len(self.signs), -1)
