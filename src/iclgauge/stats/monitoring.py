"""Whether new losses still agree with what a run promised.

Both tests take everything seen since the run, in order. What they say of a period or a batch
depends on earlier ones only, so checking often raises no false-alarm rate, and broken stays broken.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from iclgauge.arrays import Flags, Floats
from iclgauge.records.check import Verdict
from iclgauge.stats.next_period import FEWEST_PERIODS, PeriodModel, fit_periods

SPAN = 12
"""The number of new periods that share one chance of a false alarm."""
_RUN = 3
"""A lasting rise is sought in this many latest periods together."""
_SPIKE_SHARE = 0.2
"""The share of delta that goes to testing the latest period alone."""
# Small stakes find a slight excess in many units, and large ones a gross excess in a few.
_STAKES = np.r_[0.9, 0.75, 0.5 ** np.arange(1, 11)]


@dataclass(frozen=True, eq=False)
class PeriodCheck:
    verdict: Verdict
    broke_at: int | None
    """The first new period that was above its limit, from 0."""
    limits: Floats
    """[new period]: the highest mean loss that would pass, given the periods before it. Infinite
    where no loss would have been evidence enough, and NaN where there is no test."""


@dataclass(frozen=True, eq=False)
class UnitCheck:
    verdict: Verdict
    broke_at: int | None
    """The first batch after which the evidence reached 1, from 0."""
    evidence: Floats
    """[batch]: the log of the bettor's wealth so far, as a share of the log(1 / delta) needed."""


def check_periods(old: Floats, new: Floats, delta: float = 0.05) -> PeriodCheck:
    """Test new periods' mean losses against the model of the old ones. It is an estimate.

    If nothing has changed, about delta of runs raise an alarm within `SPAN` new periods, and each
    further `SPAN` adds that chance again. With under 3 old periods the run promised nothing about
    later ones, so the verdict stays `too_early`. A NaN mean counts as an infinite one.

    >>> old = np.array([1.0, 1.1, 0.9, 1.0, 1.2, 0.9])
    >>> check_periods(old, np.array([1.1, 0.9])).verdict
    'holds'
    >>> check_periods(old, np.array([1.1, 0.9, 3.0, 1.0])).broke_at
    2
    """
    new = np.where(np.isnan(new), np.inf, new)
    if len(old) < FEWEST_PERIODS or not len(new):
        return PeriodCheck("too_early", None, np.full(len(new), np.nan))
    model = fit_periods(old)
    if model is None:
        limits = _streak_limits(old, new, delta / SPAN)
    else:
        limits = _model_limits(model, new, delta)
    return PeriodCheck(*_verdict((new > limits) | np.isinf(new)), limits)


def check_units(
    batches: Sequence[Floats], risk: float, cap: float, *, cap_observed: bool, delta: float = 0.05
) -> UnitCheck:
    """Bet that the mean loss of new independent units is above the certified `risk`.

    Each unit multiplies the wealth by 1 + stake (loss / risk - 1). While the true mean is at most
    `risk` the game is no better than fair, so the wealth ever reaches 1 / delta with a chance of at
    most delta (Ville's inequality). It is averaged over fixed stakes, and read only at the end of
    a batch, so the order within a batch changes nothing.

    Args:
        batches: Each unit's mean loss, in the batches that brought them. NaN counts as the cap.
        risk: In the losses' own units, as `cap` is: for RMSE, the square of the certificate's.
        cap_observed: The cap is only the worst loss that the run saw. Losses above it then count
            in full. A cap that was fixed beforehand is part of the promise, and clips them.

    >>> check_units([np.arange(100) < 30], 0.1, 1.0, cap_observed=False).verdict
    'broken'
    """
    log_wealth, evidence = np.zeros(len(_STAKES)), np.zeros(len(batches))
    for at, batch in enumerate(batches):
        losses = np.where(np.isnan(batch), cap, batch)
        losses = np.sort(losses if cap_observed else np.minimum(losses, cap))
        with np.errstate(over="ignore"):
            excess = losses / risk - 1 if risk > 0 else np.where(losses > 0, np.inf, 0.0)
        log_wealth += [np.log1p(stake * excess).sum() for stake in _STAKES]
        evidence[at] = (np.logaddexp.reduce(log_wealth) - math.log(len(_STAKES))) / -math.log(delta)
    if not any(len(batch) for batch in batches):
        return UnitCheck("too_early", None, evidence)
    return UnitCheck(*_verdict(evidence >= 1), evidence)


def _model_limits(model: PeriodModel, new: Floats, delta: float) -> Floats:
    """Limit each period's forecast error, and the sum of the latest few. The lower applies."""

    def allowed(count: int, share: float) -> float:
        # The error in the fitted centre is common to the surprises, so it grows as count squared.
        variance = count * model.spread**2 + count**2 * (model.scale**2 - model.spread**2)
        return math.sqrt(variance) * float(special.stdtrit(model.freedom, 1 - share * delta / SPAN))

    spike = allowed(1, _SPIKE_SHARE)
    sums = [allowed(count + 1, 1 - _SPIKE_SHARE) for count in range(_RUN)]
    # A period that is ordinary beside the old ones is never the one that breaks.
    ordinary = model.centre + model.margin(delta)
    previous, limits = model.last, np.empty(len(new))
    surprises: list[float] = []
    for at, mean in enumerate(new):
        expected, latest = model.expected(previous), surprises[1 - _RUN :]
        limit = max(expected + min(spike, sums[len(latest)] - sum(latest)), ordinary)
        limits[at] = math.exp(min(limit + 1e-9, 700))  # rounding must not break equal losses
        if 0 < mean < math.inf:  # as in the model, a period without loss is passed over
            previous = math.log(mean)
            surprises.append(previous - expected)
    return limits


def _streak_limits(old: Floats, new: Floats, chance: float) -> Floats:
    """Set limits for old periods with almost no loss: several in a row must top them all.

    Among exchangeable periods, k given ones top m others one time in (m + k choose k) at most.
    """
    needed = 1
    while math.comb(len(old) + needed, needed) * chance < 1:
        needed += 1
    record, streak, limits = old.max(), 0, np.empty(len(new))
    for at, mean in enumerate(new):
        limits[at] = record if streak >= needed - 1 else np.inf
        streak = streak + 1 if mean > record else 0
    return limits


def _verdict(alarms: Flags) -> tuple[Verdict, int | None]:
    return ("broken", int(alarms.argmax())) if alarms.any() else ("holds", None)
