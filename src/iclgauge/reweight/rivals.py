"""Simpler ways to weight the source, which Eq. 5 has to beat."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from iclgauge.arrays import Floats, Ints, Names
from iclgauge.errors import InputError
from iclgauge.measure.domain_classifier import classify_domains
from iclgauge.measure.heads import codes_of
from iclgauge.reweight.diagnostics import effective_size
from iclgauge.reweight.weighting import SourceAndTarget, Weighting, check_share

_FASTEST_DECAY = 1e6  # e-foldings over the whole span of times


@dataclass(frozen=True)
class Uniform:
    @property
    def description(self) -> str:
        return "Equal weights"

    def __call__(self, shift: SourceAndTarget) -> Weighting:
        return Weighting(np.full(len(shift.source), 1 / len(shift.source)))


@dataclass(frozen=True)
class Classifier:
    """A cross-fitted classifier's odds of "target", tempered if they keep less than `share`."""

    share: float = 0.5

    @property
    def description(self) -> str:
        return f"A domain classifier's odds, keeping an effective {self.share:.0%} or more"

    def __call__(self, shift: SourceAndTarget) -> Weighting:
        scores = classify_domains(
            shift.source, shift.target, shift.source_units, shift.target_units, seed=shift.seed
        )
        return Weighting(tempered(_tied(scores.source, shift.ties), self.share))


@dataclass(frozen=True)
class Recency:
    """Weights that fall exponentially with age, at the rate that keeps `share`."""

    share: float = 0.5

    @property
    def description(self) -> str:
        return f"Exponential decay with age, keeping an effective {self.share:.0%} or more"

    def __call__(self, shift: SourceAndTarget) -> Weighting:
        times = shift.times
        if times is None or times.shape != (len(shift.source),) or not np.isfinite(times).all():
            raise InputError(
                "Recency decay needs a time for every source episode. Leave it out for data "
                "without times."
            )
        scores = (times - times.max()) / (np.ptp(times) or 1) * _FASTEST_DECAY
        return Weighting(tempered(_tied(scores, shift.ties), self.share))


def tempered(scores: Floats, share: float) -> Floats:
    """Return softmax(power * scores) at the largest power <= 1 that keeps the effective share."""
    check_share(share)

    def surplus(power: float) -> float:
        return effective_size(softmax(power * scores)) / len(scores) - share

    power = 1.0 if surplus(1.0) >= 0 else brentq(surplus, 0, 1, xtol=1e-18, maxiter=500)
    return np.asarray(softmax(power * scores))


def _tied(scores: Floats, ties: Names | Ints | None) -> Floats:
    if ties is None:
        return scores
    codes = codes_of(ties, len(scores), "ties")
    return np.asarray((np.bincount(codes, scores) / np.bincount(codes))[codes])
