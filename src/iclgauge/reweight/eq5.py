"""Eq. 5's first stage: weights that make the source's risk match another, for a ball of heads.

    minimise over the simplex   sup_h gap(h, q) + lambda1 |q - v|^2 + lambda2 |q|^2

Training with the weights is the second stage; the two are not minimised jointly.
"""

from dataclasses import dataclass

import numpy as np

from iclgauge.arrays import Floats, Ints, Names
from iclgauge.errors import InputError
from iclgauge.measure.heads import HeadBall, HeadInputs, as_distribution, codes_of, second_moments
from iclgauge.records.weights import Eq5Solve
from iclgauge.reweight.dual_ascent import Eq5Problem, ascend
from iclgauge.reweight.head_mixture import HeadMixture
from iclgauge.reweight.tied_moments import TiedMoments
from iclgauge.reweight.weighting import SourceAndTarget, Weighting, check_share

WIDE_REACH = 4.0
"""Suits tied weights and crude pilots. With one weight for each window of a series it can hurt."""

# With a wanted share, a chi-squared distance of 1 from v costs this many radius^2. It picks the
# most even weights where several would close the gap.
_LEAST_PENALTY = 0.1
# Evaluations times feature values that one candidate may spend: of the order of ten seconds.
_MOST_WORK = 2 * 10**9


@dataclass(frozen=True)
class Lambdas:
    """Eq. 5's penalties, in the loss's units, for weights that sum to 1."""

    lambda1: float
    lambda2: float

    def __post_init__(self) -> None:
        if not (
            self.lambda1 >= 0 and self.lambda2 >= 0 and 0 < self.lambda1 + self.lambda2 < np.inf
        ):
            raise InputError(
                f"lambda1 is {self.lambda1} and lambda2 is {self.lambda2}. Give finite values of "
                "0 or more, at least one of them positive."
            )


@dataclass(frozen=True)
class Share:
    """Penalties just strong enough to keep this effective share of the episodes."""

    share: float

    def __post_init__(self) -> None:
        check_share(self.share)


@dataclass(frozen=True)
class Eq5:
    """Eq. 5 from a target sample, as a candidate beside its rivals."""

    share: float = 0.5
    reach: float = 1.0

    @property
    def description(self) -> str:
        return f"Eq. 5 from the target sample, keeping an effective {self.share:.0%} or more"

    def __call__(self, shift: SourceAndTarget) -> Weighting:
        ball = HeadBall.between(shift.source, shift.target, reach=self.reach)
        return eq5_from_target(
            shift.source,
            shift.target,
            Share(self.share),
            ties=shift.ties,
            ball=ball,
            max_evaluations=int(np.clip(_MOST_WORK // shift.source.features.size, 150, 3000)),
        )


def eq5_from_target(
    source: HeadInputs,
    target: HeadInputs,
    penalty: Lambdas | Share,
    *,
    prior: Floats | None = None,
    ties: Names | Ints | None = None,
    ball: HeadBall | None = None,
    tolerance: float = 0.01,
    max_evaluations: int = 3000,
) -> Weighting:
    """Solve Eq. 5 for the gap |mean target loss - q-weighted source loss|, with `prior` as v.

    Episodes with the same label in `ties` get the same weight.
    """
    ball = ball or HeadBall.between(source, target)
    v = as_distribution(np.ones(len(source)) if prior is None else prior, len(source), "prior")
    moments = second_moments(ball.lift(target), np.full(len(target), 1 / len(target)))
    problem = _problem(ball.lift(source), moments, v, penalty, ties, ball, signs=(1, -1))
    return _solve(problem, ball.radius, tolerance, max_evaluations)


def eq5_given(
    source: HeadInputs,
    v: Floats,
    penalty: Lambdas | Share,
    *,
    two_sided: bool = False,
    ties: Names | Ints | None = None,
    ball: HeadBall | None = None,
    tolerance: float = 0.01,
    max_evaluations: int = 3000,
) -> Weighting:
    """Solve Eq. 5 as printed, where the gap is v-weighted minus q-weighted source loss.

    That signed gap falls as weight moves to episodes with a high loss, so it needs a firm lambda1.
    `two_sided` takes its absolute value, which is the form to use with a `Share`.
    """
    ball = ball or HeadBall.around(source)
    v, lifted = as_distribution(v, len(source), "v"), ball.lift(source)
    signs = (1, -1) if two_sided else (1,)
    problem = _problem(lifted, second_moments(lifted, v), v, penalty, ties, ball, signs)
    return _solve(problem, ball.radius, tolerance, max_evaluations)


def _problem(
    lifted: Floats,
    target_moments: Floats,
    v: Floats,
    penalty: Lambdas | Share,
    ties: Names | Ints | None,
    ball: HeadBall,
    signs: tuple[int, ...],
) -> Eq5Problem:
    n, _, size = lifted.shape
    source = TiedMoments(lifted, np.arange(n) if ties is None else codes_of(ties, n, "ties"))
    mixture = HeadMixture(ball.width, size - ball.width, signs)
    if isinstance(penalty, Share):
        terms = _LEAST_PENALTY * n, 0.0, penalty.share * n
    else:
        terms = penalty.lambda1 / ball.radius**2, penalty.lambda2 / ball.radius**2, 0.0
    return Eq5Problem(source, target_moments, mixture, v, *terms)


def _solve(problem: Eq5Problem, radius: float, tolerance: float, max_evaluations: int) -> Weighting:
    best, evaluations = ascend(problem, tolerance, max_evaluations)
    uniform = np.full(len(best.q), 1 / len(problem.prior))
    unit = radius**2
    solve = Eq5Solve(
        objective=unit * best.objective,
        lower_bound=unit * (best.objective - best.gap),
        relative_gap=best.relative_gap,
        converged=best.relative_gap <= tolerance,
        evaluations=evaluations,
        lambda1=unit * problem.lambda1,
        lambda2=unit * best.lambda2,
        radius=radius,
        discrepancy_before=unit * problem.supremum(problem.difference(uniform)),
        discrepancy_after=unit * best.supremum,
    )
    return Weighting(best.q[problem.source.codes], solve)
