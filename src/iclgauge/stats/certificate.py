"""The certificate: an upper bound on the mean loss of independent units.

With losses x scaled to [0, 1] and a true mean u, the product over units of
(1 - stake * x) / (1 - stake * u) is the wealth of a fair bet. The bound is the smallest u at which
that wealth reaches 1 / delta, at the best stake.

For independent units, choosing the stake afterwards costs nothing: the largest wealth still reaches
1 / delta with probability at most delta (Ming, Shen and Wang, arXiv 2603.10329, Theorem 1).

Where the cap is only the worst loss seen, that loss counts twice: once more for the worse ones that
the sample missed. The bound holds without it, but would lie below the whole mean more often.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from iclgauge.arrays import Floats, Ints
from iclgauge.stats.bounds import check_delta, clopper_pearson_upper

UNITS_WITHOUT_CAP = 19
"""From this many on, a new unit is worse than all those seen at most one time in 20."""

_STAKES = np.append(1 / (1 + np.exp(-np.arange(-6, 6.1, 0.5))), 1.0)
_MOST_UNITS = 2**50


@dataclass(frozen=True, eq=False)
class Samples:
    """What the bounds need to know of several samples of units, such as one for each step."""

    counts: Ints
    caps: Floats
    means: Floats
    """As shares of the caps, like `variances`."""
    variances: Floats
    logs: Floats | None
    """[sample, stake]: the mean of log(1 - stake * x). None for the exact binomial bound."""
    cap_observed: bool

    @classmethod
    def of(
        cls, losses: Floats, counts: Ints, cap: float | None, *, binomial: bool = False
    ) -> "Samples":
        """Summarise the units' mean losses, given one sample after another.

        Args:
            counts: The units in each sample, at least 1.
            cap: The largest loss that is possible. With None it is each sample's own largest, and
                the bound is on the mean of units that are no worse than that one.
            binomial: Whether every loss is known beforehand to be 0 or the cap.
        """
        starts = np.cumsum(counts) - counts
        caps = np.maximum.reduceat(losses, starts) if cap is None else np.full(len(counts), cap)
        shares = np.minimum(losses / np.repeat(np.where(caps > 0, caps, 1), counts), 1)

        def average(values: Floats) -> Floats:
            return np.asarray(np.add.reduceat(values, starts) / counts)

        means, logs = average(shares), None
        if not binomial:
            with np.errstate(divide="ignore"):
                logs = np.column_stack([average(np.log1p(-stake * shares)) for stake in _STAKES])
        return cls(counts, caps, means, average(shares**2) - means**2, logs, cap is None)

    def upper(self, delta: float) -> Floats:
        """Return [sample] bounds, each of which fails with probability at most delta."""
        check_delta(delta)
        if self.logs is None:
            pairs = zip(self.means.tolist(), self.counts.tolist(), strict=True)
            shares = np.array([clopper_pearson_upper(round(x * n), n, delta) for x, n in pairs])
        else:
            counts = self.counts[:, None]
            totals = counts * self.logs + self._extra_cap_term(0.0) + math.log(delta)
            reached = -np.expm1(totals / (counts + self.cap_observed)) / _STAKES
            shares = np.clip(reached.min(axis=1), self.means, 1)
        return np.asarray(self.caps * shares)

    def units_for(self, sample: int, level: float, delta: float) -> int | None:
        """Estimate how many units like that sample's would bring its bound down to `level`.

        It takes the observed losses for the true ones, so that many fresh units succeed about half
        the time. None if their mean is not below `level`.
        """
        cap, mean = float(self.caps[sample]), float(self.means[sample])
        if level >= cap:
            return 1
        share = level / cap
        if mean >= share:
            return None
        if self.logs is None:

            def enough(n: int) -> bool:
                return clopper_pearson_upper(math.ceil(round(mean * n, 9)), n, delta) <= share

            return bisect_left(range(_MOST_UNITS), True, lo=1, key=enough)
        growth = self.logs[sample] - np.log1p(-_STAKES * share)
        if growth.argmax() == 0:  # The best stake is smaller still, where the normal limit holds.
            rate = (share - mean) ** 2 / (2 * float(self.variances[sample]))
            return math.ceil(-math.log(delta) / rate)
        needed = (-math.log(delta) - self._extra_cap_term(share))[growth > 0] / growth[growth > 0]
        return math.ceil(needed.min()) if np.isfinite(needed).any() else None

    def _extra_cap_term(self, mean: float) -> Floats:
        """Return what counting an observed cap twice adds to each stake's log wealth."""
        if not self.cap_observed:
            return np.zeros(len(_STAKES))
        with np.errstate(divide="ignore"):
            return np.asarray(np.log1p(-_STAKES) - np.log1p(-_STAKES * mean))


def mean_upper(losses: Floats, delta: float, cap: float | None = None) -> float:
    """Bound the mean of one sample of units' losses. See `Samples.of` for the cap.

    >>> round(mean_upper(np.zeros(100), 0.05, cap=1.0), 4)
    0.0295
    """
    return float(Samples.of(losses, np.array([len(losses)]), cap).upper(delta)[0])


def best_possible(units: int, cap: float, delta: float) -> float:
    """Return the bound that this many units give if every loss is zero."""
    return -cap * math.expm1(math.log(delta) / units)
