"""Comparing two sets of windows that are dependent within a series, and across series in time.

The variance of a statistic is the sum of two jackknives: one leaves out groups of series, and one
leaves out stretches of time. The sum counts independent noise twice, so it errs on the wide side.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from iclgauge.arrays import Flags, Floats, Ints
from iclgauge.records.base import Interval

_STRETCHES = 4
"""On each side. So few are long enough to be nearly independent (Ibragimov and Mueller, 2016)."""
_SERIES_GROUPS, _FEWEST_SERIES = 20, 5


@dataclass(frozen=True, eq=False)
class TwoSamples:
    """Every array has an entry for each window."""

    second: Flags
    series: Ints
    times: Floats | Ints

    def intervals(self, statistic: Callable[[Flags], Floats]) -> list[Interval]:
        """Give 95% intervals for a vector that `statistic` computes from the windows kept."""
        from scipy.special import stdtrit

        values, errors, freedom = self._jackknife(statistic)
        return [
            Interval(mean=value, low=value - margin, high=value + margin)
            if np.isfinite(margin)
            else Interval(mean=value, low=None, high=None)
            for value, margin in zip(values, errors * stdtrit(freedom, 0.975), strict=True)
        ]

    def rank_test(self, features: Floats, slack: Floats) -> tuple[Floats, Floats]:
        """Compare each column of [window, feature] values, in which NaN is a missing value.

        Returns the chance that a window of the second sample has the larger value, and p-values
        with Bonferroni's correction, which are NaN if there are too few windows. `slack` widens
        each feature's error in time.
        """
        from scipy.special import stdtr

        known, ranks = ~np.isnan(features), np.zeros(features.shape)
        for k, (column, rows) in enumerate(zip(features.T, known.T, strict=True)):
            _, codes, counts = np.unique(column[rows], return_inverse=True, return_counts=True)
            ranks[rows, k] = (np.cumsum(counts) - counts / 2)[codes] / rows.sum()

        def gaps(kept: Flags) -> Floats:
            sides = kept & ~self.second, kept & self.second
            with np.errstate(invalid="ignore"):
                first, second = (
                    ranks[side].sum(axis=0) / known[side].sum(axis=0) for side in sides
                )
            return np.asarray(np.round(second - first, 12))

        values, errors, freedom = self._jackknife(gaps, slack)
        p = 2 * stdtr(freedom, -np.abs(values) / np.maximum(errors, 1e-12))
        return 0.5 + values, np.minimum(p * np.isfinite(p).sum(), 1)

    def _jackknife(
        self, statistic: Callable[[Flags], Floats], slack: Floats | float = 1.0
    ) -> tuple[Floats, Floats, Floats]:
        """Return the values, their standard errors, and Satterthwaite's degrees of freedom."""
        values = statistic(np.ones(len(self.second), dtype=bool))
        if not self._groupings:
            return values, np.full(len(values), np.nan), np.ones(len(values))
        variances = []
        for name, (codes, _) in self._groupings.items():
            others = np.array([statistic(codes != code) for code in np.unique(codes)])
            factor = slack**2 if name == "time" else 1
            variances.append(factor * (len(others) - 1) * others.var(axis=0))
        total = np.sum(variances, axis=0)
        shares = np.where(total > 0, variances / np.where(total > 0, total, 1), 1)
        freedoms = np.array([freedom for _, freedom in self._groupings.values()])
        return values, np.sqrt(total), np.maximum(1 / ((1 / freedoms) @ shares**2), 1)

    @cached_property
    def _groupings(self) -> dict[str, tuple[Ints, int]]:
        """Each window's group and the degrees of freedom, for the ways that have enough groups."""
        sides = ~self.second, self.second
        found: dict[str, tuple[Ints, int]] = {}
        first, second = (np.unique(self.series[side]) for side in sides)
        if min(len(first), len(second)) >= _FEWEST_SERIES:
            names, codes = np.unique(self.series, return_inverse=True)
            # Dealt side by side, so that a small side does not fall into a few groups.
            order = np.argsort(np.isin(names, second) * 1 - np.isin(names, first), kind="stable")
            groups = np.argsort(order)[codes] % _SERIES_GROUPS
            found["series"] = groups, min(len(np.unique(groups[side])) for side in sides) - 1
        # Sides on the same dates get the same stretches, so that the shocks they share cancel.
        parts = (np.array_split(np.unique(self.times[side]), _STRETCHES) for side in sides)
        starts = np.unique([part[0] for own in parts for part in own if len(part)])
        stretches = np.searchsorted(starts, self.times, side="right")
        if (fewest := min(len(np.unique(stretches[side])) for side in sides)) > 1:
            found["time"] = stretches, min(len(starts) - 1, 2 * fewest - 2)
        elif np.isin(first, second).any():
            return {}
        return found
