"""Solve Eq. 5 by quasi-Newton ascent on its dual, in the unit ball's coordinates.

For a signed mixture of heads S, the supremum is at least <S, target moments - moments(q)>, and
the q that minimises this plus the penalties is one projection onto the simplex. The minimum is
smooth and concave in S and bounds the optimum from below; the exact supremum at the same q
bounds it from above. The ascent ends when the two meet.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from iclgauge.arrays import Floats
from iclgauge.measure.discrepancy import largest_gap
from iclgauge.reweight.head_mixture import HeadMixture
from iclgauge.reweight.simplex import tilt
from iclgauge.reweight.tied_moments import TiedMoments

_NEGLIGIBLE = 1e-6  # an objective below this counts as zero when gaps are made relative
_START_NORM = 10.0  # L-BFGS's first step has length 1, which should be a modest turn


@dataclass(frozen=True, eq=False)
class Iterate:
    q: Floats
    """[set]: the weight of each of its episodes."""
    supremum: float
    lambda2: float
    objective: float
    gap: float
    shortfall: float
    """The gap relative to the objective, or to the part that weights can change if that is less."""

    @property
    def relative_gap(self) -> float:
        return self.gap / max(abs(self.objective), _NEGLIGIBLE)


@dataclass(frozen=True, eq=False)
class Eq5Problem:
    source: TiedMoments
    target_moments: Floats
    mixture: HeadMixture
    prior: Floats
    """[episode]: v."""
    lambda1: float
    lambda2: float
    effective_size: float
    """lambda2 is raised as far as it takes to keep this many episodes; 0 leaves it alone."""

    def difference(self, q: Floats) -> Floats:
        return self.target_moments - self.source.moments(q)

    def supremum(self, difference: Floats) -> float:
        return largest_gap(difference, self.mixture.width, self.mixture.signs)

    def penalty(self, q: Floats, lambda2: float) -> float:
        weights = q[self.source.codes]
        return float(
            self.lambda1 * np.square(weights - self.prior).sum() + lambda2 * weights @ weights
        )

    def respond(self, form: Floats) -> tuple[Iterate, Floats, float]:
        """Return the best weights against a mixture, the moment gap left, and the dual value."""
        pull = self.lambda1 * self.source.mean(self.prior)
        least, sizes = self.lambda1 + self.lambda2, self.source.sizes
        q, strength = tilt(pull + self.source.losses(form) / 2, sizes, least, self.effective_size)
        lambda2 = self.lambda2 + (strength - least)
        difference = self.difference(q)
        supremum, attained = self.supremum(difference), float(np.vdot(form, difference))
        penalty, gap = self.penalty(q, lambda2), max(0.0, supremum - attained)
        # A large constant in the penalty must not make the tolerance easy.
        unavoidable = self.penalty(pull / strength + lambda2 / strength / sizes.sum(), lambda2)
        scale = min(abs(supremum + penalty), abs(supremum) + penalty - unavoidable)
        iterate = Iterate(
            q, supremum, lambda2, supremum + penalty, gap, gap / max(scale, _NEGLIGIBLE)
        )
        # What was added to lambda2 is a constraint's multiplier, and no part of the dual value.
        return iterate, difference, attained + self.penalty(q, self.lambda2)


class _Finished(Exception):
    pass


def ascend(problem: Eq5Problem, tolerance: float, max_evaluations: int) -> tuple[Iterate, int]:
    """Maximise the dual. Return the iterate with the smallest gap, and how many were tried."""
    mixture = problem.mixture
    size = len(problem.target_moments)
    unmoved, difference, _ = problem.respond(np.zeros((size, size)))
    # Only with both signs can a mixture cancel to zero, which makes this iterate's gap a true one.
    best = unmoved if len(mixture.signs) == 2 else None
    point, evaluations = mixture.start(difference), 1

    def negative_dual(point: Floats) -> tuple[float, Floats]:
        nonlocal best, evaluations
        iterate, difference, dual = problem.respond(mixture.form(point))
        evaluations += 1
        if best is None or iterate.shortfall < best.shortfall:
            best = iterate
        if best.shortfall <= tolerance or evaluations >= max_evaluations:
            raise _Finished
        return -dual, -mixture.gradient(point, difference)

    options = {"maxcor": 40, "ftol": 0, "gtol": 0, "maxls": 40}
    with suppress(_Finished):
        while True:
            point *= _START_NORM / np.linalg.norm(point)
            point = minimize(negative_dual, point, jac=True, method="L-BFGS-B", options=options).x
            # L-BFGS stops short only at a saddle or a failed line search: nudge it and go on.
            point += np.random.default_rng(evaluations).normal(size=len(point)) * 1e-3
    assert best is not None
    return best, evaluations
