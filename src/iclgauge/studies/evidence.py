"""Every verdict is one statistic, its 95% interval over seeds, and a threshold fixed beforehand.

A claim is supported if the whole interval lies on its side of the threshold, not supported if the
whole interval lies on the other side, and inconclusive otherwise.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from iclgauge.arrays import Floats
from iclgauge.records.base import Interval
from iclgauge.records.studies import Verdict
from iclgauge.studies.table import SeedCurves
from iclgauge.words import counted

_EXPONENTS = np.linspace(-4, 4, 1601)


@dataclass(frozen=True)
class Estimate:
    interval: Interval | None
    """None if no seed has all the cells, or the statistic is not finite."""
    seeds: int
    left_out: int = 0
    """Seeds that lack a cell. They may be the very ones that diverged."""

    def __str__(self) -> str:
        if self.interval is None:
            return "not measured"
        mean, low, high = self.interval.mean, self.interval.low, self.interval.high
        if low is None or high is None:
            return f"{mean:.3g} (no interval)"
        return f"{mean:.3g} ({low:.3g} to {high:.3g})"


def estimate(
    statistic: Callable[..., float], *traces: SeedCurves, least_margin: float = 0
) -> Estimate:
    """Compute a statistic of the traces' mean curves, with a jackknife interval over seeds.

    It uses the seeds that have every cell. For a linear statistic this is Student's interval.
    `least_margin` is for a statistic that may not change when any one seed is left out.
    """
    whole = [
        {seed for seed, row in zip(each.seeds, each.values, strict=True) if np.isfinite(row).all()}
        for each in traces
    ]
    seeds = sorted(set.intersection(*whole))

    def on(chosen: Sequence[int]) -> float:
        means = (each.values[np.isin(each.seeds, chosen)].mean(axis=0) for each in traces)
        with np.errstate(all="ignore"):
            return float(statistic(*means))

    n = len(seeds)
    left_out = len({seed for each in traces for seed in each.seeds}) - n
    if not n or not all(each.x for each in traces) or not math.isfinite(centre := on(seeds)):
        return Estimate(None, n, left_out)
    others = [on(seeds[:k] + seeds[k + 1 :]) for k in range(n)] if n > 1 else [math.nan]
    if not np.isfinite(others).all():
        return Estimate(Interval(mean=centre, low=None, high=None), n, left_out)
    margin = max(stdtrit(n - 1, 0.975) * math.sqrt((n - 1) * np.var(others)), least_margin)
    return Estimate(Interval(mean=centre, low=centre - margin, high=centre + margin), n, left_out)


@dataclass(frozen=True)
class Claim:
    text: str
    statistic: str
    """What `found` is, in words."""
    found: Estimate
    above: float = -math.inf
    below: float = math.inf
    remark: str = ""
    presupposes: "Claim | None" = None
    """A claim without which this one has no meaning, and whose verdict it then takes."""

    def verdict(self, experiment: str) -> Verdict:
        sides = {"above": self.above, "below": self.below}
        rule = " and ".join(f"{side} {at:g}" for side, at in sides.items() if math.isfinite(at))
        seeds = counted(self.found.seeds, "seed")
        if self.found.left_out:
            seeds += f" ({self.found.left_out} more left out, for unfinished cells)"
        evidence = f"{self.statistic}: {self.found}, {seeds}; the rule asks for {rule}."
        record = Verdict(
            experiment=experiment,
            claim=self.text,
            verdict="inconclusive",
            evidence=f"{evidence} {self.remark}".strip(),
        )
        if self.presupposes:
            prior = self.presupposes.verdict(experiment).verdict
            if prior != "supported":
                why = f"{record.evidence} It rests on the claim before, which is {prior}."
                return record.model_copy(update={"verdict": prior, "evidence": why})
        found = self.found.interval
        if found is None or found.low is None or found.high is None:
            return record
        if self.above < found.low and found.high < self.below:
            return record.model_copy(update={"verdict": "supported"})
        if found.high < self.above or found.low > self.below:
            return record.model_copy(update={"verdict": "not supported"})
        return record


def slope(x: Sequence[float] | Floats, y: Floats) -> float:
    """Return the slope of the least-squares line.

    >>> slope([1, 2, 3], np.array([2.0, 4.0, 6.0]))
    2.0
    """
    centred = np.asarray(x, dtype=np.float64) - np.mean(x)
    return float(centred @ y / (centred @ centred))


def log_slope(x: Sequence[float] | Floats, y: Floats) -> float:
    return slope(np.log(x), np.log(y))


def decay_exponent(sizes: Sequence[float], y: Floats) -> float:
    """Fit b in y = a N^b with a > 0, where y may dip below 0 and its noise falls as N^-1/2.

    >>> round(decay_exponent([1, 4, 16], np.array([1.0, 0.5, 0.25])), 2)
    -0.5
    """
    n = np.asarray(sizes, dtype=np.float64)
    shapes = n ** (_EXPONENTS[:, None] + 0.5)
    fits = shapes @ (y * np.sqrt(n)) / np.linalg.norm(shapes, axis=1)
    return float(_EXPONENTS[fits.argmax()]) if fits.max() > 0 else math.nan


def upturn(x: Sequence[float], y: Floats, at: float) -> float:
    """Return the slope past `at`, less the slope before it if that is positive.

    A fall that levels off bends upward too, but is no upturn:

    >>> abs(round(upturn([1, 2, 3, 4], np.array([2.0, 1.0, 1.0, 1.0]), at=2), 9))
    0.0
    """
    before, after, _ = _two_lines(x, y, at)
    return after - max(before, 0)


def _two_lines(x: Sequence[float], y: Floats, at: float) -> tuple[float, float, float]:
    """Fit two lines that meet at `at`. Return their slopes and their squared error."""
    places = np.asarray(x, dtype=np.float64)
    design = np.column_stack([np.ones(len(x)), places, np.maximum(places - at, 0)])
    coefficients = np.linalg.lstsq(design, y)[0]
    _, before, change = coefficients.tolist()
    return before, before + change, float(np.square(design @ coefficients - y).sum())


def knee(x: Sequence[float], y: Floats) -> float:
    """Find the breakpoint of the best two-line fit.

    >>> knee([1, 2, 3, 4, 5], np.array([1.0, 1.0, 1.0, 2.0, 3.0]))
    3.0
    """
    return float(min(np.linspace(x[1], x[-2], 61), key=lambda at: _two_lines(x, y, at)[2]))
