"""The largest gap between target and source risk over a ball of linear heads.

It is exact for the samples and heads given. It is no bound on the populations, since sampling
noise biases it upward, and it does not cover changes to the features.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import comb

from iclgauge.arrays import Floats, Ints, Names
from iclgauge.errors import InputError
from iclgauge.measure.domain_classifier import classify_domains, overlap_warnings
from iclgauge.measure.heads import (
    HeadBall,
    HeadInputs,
    as_distribution,
    codes_of,
    members_of,
    packed_moments,
    second_moments,
    unpacked,
)
from iclgauge.records.reweighting import ShiftTest
from iclgauge.theory.trust_region import Maximum, maximise_quadratic

SIGNIFICANCE = 0.05

_MOST_UNITS = 20_000  # on each side; the permutations' time and memory grow with them
_UNITS_AT_ONCE = 512
_SHRUNK_FROM = 0.9  # the test shrinks episodes whose size is above this quantile


def worst_head(difference: Floats, width: int) -> Maximum:
    """Find the head in the unit ball with the largest risk under these signed lifted moments."""
    A, E = difference[:width, :width], difference[:width, width:]
    return maximise_quadratic(A, E, float(np.trace(difference[width:, width:])), 1.0)


def largest_gap(difference: Floats, width: int, signs: tuple[int, ...] = (1, -1)) -> float:
    """Return the supremum over the unit ball and the signs, in units of the true radius squared."""
    return max(worst_head(sign * difference, width).value for sign in signs)


def supremum_discrepancy(
    source: HeadInputs,
    target: HeadInputs,
    weights: Floats | None = None,
    *,
    ball: HeadBall | None = None,
) -> float:
    """Return sup over heads of |mean target loss - weighted source loss|, at any weight scale."""
    ball = ball or HeadBall.between(source, target)
    q = as_distribution(np.ones(len(source)) if weights is None else weights, len(source))
    difference = second_moments(ball.lift(target), np.full(len(target), 1 / len(target)))
    difference -= second_moments(ball.lift(source), q)
    return ball.radius**2 * largest_gap(difference, ball.width)


def shift_test(
    source: HeadInputs,
    target: HeadInputs,
    source_units: Names | Ints,
    target_units: Names | Ints,
    *,
    seed: int,
    permutations: int = 499,
) -> ShiftTest:
    """Test "source and target units are draws from one distribution" by permuting whole units.

    Each unit counts once, and units are thinned until the two sides' sizes match. The ball is
    fitted to the pooled units without their labels, so the level holds, provided that the pilot
    saw neither sample or treated both alike. With many features the supremum is mostly noise, so
    the statistic is the most extreme of it and three plainer gaps, after shrinking the largest
    episodes.
    """
    if permutations < 1:
        raise InputError(f"permutations is {permutations}. Give 1 or more; the default is 499.")
    rng = np.random.default_rng(seed)
    source, source_units = _sampled(source, source_units, "source_units", rng)
    target, target_units = _sampled(target, target_units, "target_units", rng)
    source_codes = codes_of(source_units, len(source), "source_units")
    target_codes = codes_of(target_units, len(target), "target_units")
    n, m = int(source_codes.max()) + 1, int(target_codes.max()) + 1
    ours = _thinned(source_codes, np.bincount(target_codes), rng)
    theirs = _thinned(target_codes, np.bincount(source_codes), rng)
    codes = np.concatenate([source_codes[ours], n + target_codes[theirs]])
    sizes = np.bincount(codes)
    mass = 1 / sizes[codes]
    pooled = source.take(ours).join(target.take(theirs))
    ball = HeadBall.around(pooled, mass)
    lifted = ball.lift(pooled)
    difference = second_moments(lifted, mass * (codes >= n) / m)
    difference -= second_moments(lifted, mass * (codes < n) / n)

    _shrink_largest(lifted, mass, ball.width)
    in_target = np.tile(np.arange(n + m) >= n, (permutations + 1, 1))
    rng.permuted(in_target[1:], axis=1, out=in_target[1:])
    gaps = np.column_stack(
        [
            _moment_gaps(lifted, members_of(codes), in_target, ball.width),
            _rank_gaps(np.bincount(codes, pooled.losses) / sizes, in_target),
        ]
    )
    # Standardising over every labelling, the true one included, keeps the test exact.
    extremes = ((gaps - gaps.mean(axis=0)) / (gaps.std(axis=0) + 1e-6)).max(axis=1)
    # Ties count against rejecting, and rounding must not break them.
    p_value = float(np.mean(extremes >= extremes[0] - 1e-6))

    overlap = classify_domains(source, target, source_units, target_units, seed=seed).overlap
    return ShiftTest(
        supremum=ball.radius**2 * largest_gap(difference, ball.width),
        radius=ball.radius,
        p_value=p_value,
        permutations=permutations,
        source_units=n,
        target_units=m,
        overlap=overlap,
        warnings=_design_warnings(n, m, permutations) + overlap_warnings(overlap),
    )


def _sampled(
    inputs: HeadInputs, units: Names | Ints, name: str, rng: np.random.Generator
) -> tuple[HeadInputs, Names | Ints]:
    """Keep all the units or, if there are very many, a random sample of them."""
    codes = codes_of(units, len(inputs), name)
    if (count := int(codes.max()) + 1) <= _MOST_UNITS:
        return inputs, units
    kept = np.flatnonzero(rng.permutation(count)[codes] < _MOST_UNITS)
    return inputs.take(kept), units[kept]


def _thinned(codes: Ints, other_sizes: Ints, rng: np.random.Generator) -> Ints:
    """Choose episodes to keep, so that no unit outnumbers the other side's of the same rank.

    The mean of a larger unit is steadier, and the test would take that for a shift.
    """
    sizes = np.bincount(codes)
    ranks = np.argsort(np.lexsort((rng.random(len(sizes)), sizes)))
    limits = np.sort(other_sizes)[(2 * ranks + 1) * len(other_sizes) // (2 * len(sizes))]
    shuffled = np.lexsort((rng.random(len(codes)), codes))
    places = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.sort(shuffled[places < np.repeat(limits, sizes)])


def _shrink_largest(lifted: Floats, mass: Floats, width: int) -> None:
    """Shrink in place the episodes with the largest features, and those with the largest errors."""
    for block in lifted[:, :, 1:width], lifted[:, :, width:]:
        size = np.einsum("esk,esk->e", block, block)
        limit = np.quantile(size, _SHRUNK_FROM, weights=mass, method="inverted_cdf")
        if limit > 0:
            block *= np.sqrt(limit / np.maximum(size, limit))[:, None, None]


def _moment_gaps(
    lifted: Floats, members: list[Ints], in_target: NDArray[np.bool_], width: int
) -> Floats:
    """Return [labelling, gap] statistics for the [labelling, unit] flags in `in_target`."""
    size, m = lifted.shape[2], int(in_target[0].sum())
    differences = np.zeros((len(in_target), size * (size + 1) // 2))
    for start in range(0, len(members), _UNITS_AT_ONCE):
        part = slice(start, start + _UNITS_AT_ONCE)
        signed = np.where(in_target[:, part], 1 / m, -1 / (len(members) - m))
        differences += signed @ packed_moments(lifted, members[part])
    return np.array([_gaps(unpacked(row, size), width) for row in differences])


def _gaps(difference: Floats, width: int) -> tuple[float, float, float]:
    """Return the supremum, and the gaps in the features' size and in their mean."""
    A = difference[:width, :width]
    return largest_gap(difference, width), abs(np.trace(A)), float(np.linalg.norm(A[0]))


def _rank_gaps(unit_losses: Floats, in_target: NDArray[np.bool_]) -> Floats:
    """Return the size of Wilcoxon's rank sum of the pilot's loss, for each labelling."""
    _, level, counts = np.unique(unit_losses, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[level]
    return np.abs([(ranks - ranks.mean()) @ chosen for chosen in in_target])


def _design_warnings(n: int, m: int, permutations: int) -> list[str]:
    # With equal counts, swapping the two sides always ties.
    labellings = comb(n + m, m) / (2 if n == m else 1)
    if min(labellings, permutations + 1) >= 1 / SIGNIFICANCE:
        return []
    return [
        f"{n} source units, {m} target units and {permutations} permutations are too few to "
        f"show a shift at the {SIGNIFICANCE:.0%} level, so a large p-value says nothing."
    ]
