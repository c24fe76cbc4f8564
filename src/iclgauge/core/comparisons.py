"""Paired differences between models on the same rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.core.assessment import Scored
from iclgauge.core.losses import as_figure, is_zero_one
from iclgauge.core.protocols import Metric
from iclgauge.core.table import PredictionTable
from iclgauge.core.units import Units, layout_of
from iclgauge.records.base import Interval
from iclgauge.records.leaderboard import Comparison
from iclgauge.stats.comparison import (
    FEWEST_FOR_A_LEAD,
    PairedDifference,
    mcnemar_difference,
    mean_difference,
    win_rate,
)

# Forecasts tie if they, and their figures, agree to these shares: in double or single precision.
_DOUBLE = 1e-13
_SINGLE, _SINGLE_FIGURES = 2e-7, 1e-4
_BESIDE_ZERO = 1e-15


@dataclass(frozen=True, eq=False)
class _Sample:
    """The units that an interval is across, with the weights that give the wanted mean."""

    units: Units
    metric: Metric
    weights: Floats
    """[row]"""
    masses: Floats
    """[unit]"""

    @classmethod
    def of(cls, table: PredictionTable, metric: Metric, over: Units | None = None) -> "_Sample":
        """Weight the rows for a mean over `over`, or by default as the metric does."""
        layout = layout_of(table)
        units, over = layout.sample, over or (layout.series if metric.by_series else None)
        weights = np.ones(len(table)) if over is None else (over.sizes / over.rows)[over.codes]
        return cls(units, metric, weights, np.bincount(units.codes, weights).astype(float))

    def means(self, losses: Floats) -> Floats:
        return np.asarray(np.bincount(self.units.codes, losses * self.weights) / self.masses)

    def difference(self, a: Floats, b: Floats, alpha: float) -> PairedDifference:
        """Compare two models' `means`, in the metric's own units."""
        if is_zero_one(self.metric) and self.units.single_rows:
            return mcnemar_difference(a, b, alpha)
        shares = self.masses / self.masses.sum()
        if self.metric.root:
            roots = sum(as_figure(float(shares @ each), self.metric) for each in (a, b)) or 1
            a, b = a / roots, b / roots
        found = mean_difference(a, b, shares, alpha, ordered=self.units.ordered)
        own, most = found.interval, self.metric.bound
        if most is None or own.low is None or own.high is None:
            return found
        possible = {"low": max(own.low, -most), "high": min(own.high, most)}
        return replace(found, interval=own.model_copy(update=possible))


def paired_difference(
    table: PredictionTable, a: Floats, b: Floats, metric: Metric, alpha: float = 0.05
) -> Interval:
    """`mean_loss` of a minus that of b, with an interval at level 1 - alpha for this one pair."""
    sample = _Sample.of(table, metric, layout_of(table).units)
    return sample.difference(sample.means(a), sample.means(b), alpha).interval


def rank(table: PredictionTable, scored: Mapping[str, Scored]) -> dict[str, Scored]:
    """The models from best to worst, the earlier one first on a tie.

    A model that repeats an earlier one's forecasts, but for rounding, is given that one's losses.
    """
    speck = 0.0 if table.actual is None else _BESIDE_ZERO * float(np.nanmean(np.abs(table.actual)))
    alike: dict[str, Scored] = {}
    figures: dict[str, float] = {}
    for name, own in scored.items():
        alike[name] = next((other for other in alike.values() if _same(own, other, speck)), own)
        value = alike[name].figure
        tied = (each for each in figures.values() if abs(each - value) <= _DOUBLE * value)
        figures[name] = next(tied, value)
    return {name: alike[name] for name in sorted(figures, key=figures.__getitem__)}


def compare(
    table: PredictionTable, ranked: Mapping[str, Scored], metric: Metric, delta: float
) -> list[Comparison]:
    """Every pair, with intervals that hold together with probability about 1 - delta."""
    pairs, layout = list(combinations(ranked, 2)), layout_of(table)
    if not pairs:
        return []
    sample = _Sample.of(table, metric)
    means = {name: sample.means(each.losses) for name, each in ranked.items()}
    by_unit = {name: layout.units.means(each.losses) for name, each in ranked.items()}
    lacking = 0 if layout.blocks is None else max(FEWEST_FOR_A_LEAD - len(layout.blocks), 0)
    comparisons = []
    for a, b in pairs:
        found = sample.difference(means[a], means[b], delta / len(pairs))
        more, shown = found.more_needed, found.interval.surely_negative
        if ranked[a].unbounded:
            more, shown = None, False
        elif lacking and found.interval.mean < 0:
            more, shown = max(lacking, (more or 0) if sample.units.ordered else 0), False
        comparisons.append(
            Comparison(
                a=a,
                b=b,
                difference=found.interval,
                win_rate=win_rate(by_unit[a], by_unit[b]),
                ahead=a if shown else None,
                across=sample.units.noun,
                units=len(sample.units),
                more_needed=more,
                periods=None if layout.blocks is None else len(layout.blocks),
            )
        )
    return _with_implied_leads(comparisons, list(ranked))


def _with_implied_leads(comparisons: list[Comparison], order: list[str]) -> list[Comparison]:
    """Put a ahead of c if it leads a model that leads c, by the sum of those two margins.

    That lead can be false only if one of the two is, so the risk of a false lead is unchanged.
    """
    pairs = {(each.a, each.b): each for each in comparisons}
    # Near neighbours come first, so that a longer chain can use the leads that they imply.
    for first, last in sorted(combinations(range(len(order)), 2), key=lambda x: x[1] - x[0]):
        a, *between, c = order[first : last + 1]
        own, chains = pairs[a, c], ((pairs[a, b], pairs[b, c]) for b in between)
        leads = [chain for chain in chains if all(link.ahead for link in chain)]
        if leads and not own.ahead:
            high = min(sum(link.difference.high or 0 for link in chain) for chain in leads)
            narrowed = own.difference.model_copy(update={"high": high})
            implied = {"difference": narrowed, "ahead": a, "more_needed": None}
            pairs[a, c] = own.model_copy(update=implied)
    return list(pairs.values())


def losses_of_choosing(table: PredictionTable, candidates: Sequence[Scored]) -> Floats | None:
    """Each row's loss under the model that the other periods would have chosen.

    A close winner was partly lucky, and these losses are free of that luck. None if the choice is
    always the first candidate.
    """
    periods = layout_of(table).blocks
    if periods is None or len(periods) < 2 or len(candidates) < 2:
        return None
    sample = _Sample.of(table, candidates[0].metric)
    totals = np.array([sample.means(each.losses) * sample.masses for each in candidates])
    picks = (totals.sum(axis=1, keepdims=True) - totals).argmin(axis=0)
    if not picks.any():
        return None
    losses = candidates[0].losses
    for k in np.unique(picks[picks > 0]):
        losses = np.where((picks == k)[periods.codes], candidates[k].losses, losses)
    return losses


def _same(a: Scored, b: Scored, speck: float) -> bool:
    ours, theirs = a.entry.predicted, b.entry.predicted
    near = abs(a.figure - b.figure) <= _SINGLE_FIGURES * a.figure
    if a.metric.needs_quantiles and abs(a.figure - b.figure) > _SINGLE * a.figure:
        return False
    share = _SINGLE if near else _DOUBLE
    # The first rows tell most models apart, which spares reading the rest.
    return a.failed == b.failed and all(
        np.allclose(ours.point[rows], theirs.point[rows], share, speck, equal_nan=True)
        for rows in (slice(1000), slice(None))
    )
