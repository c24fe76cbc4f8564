"""Bounds on beta, the effect of replacing one training sample: Theorem 1 and its repairs."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.errors import InputError
from iclgauge.theory.formula import formula
from iclgauge.theory.inputs import Inputs, require_at_most
from iclgauge.theory.magnitude import Magnitude

FRESH_BATCHES = "each step draws its batch uniformly and afresh"
FIXED_IN_ADVANCE = "neither the sample weights nor the starting point depend on the data"
BOUNDED_LOSS = "the loss lies in [0, M]"
SMOOTH_SGD = (
    FRESH_BATCHES,
    FIXED_IN_ADVANCE,
    BOUNDED_LOSS,
    "the optimiser is plain SGD",
    "the loss is G-Lipschitz and gamma-smooth wherever training can go",
)
_RUN = "n_samples batch_size n_steps loss_max"
_SMOOTH_RUN = f"{_RUN} alpha lipschitz smoothness"
_STEPS_AT_ONCE = 2**16
MOST_STEPS = 10**9


def _threshold(alpha: float) -> Magnitude:
    if alpha == 0:
        raise InputError("alpha cannot be 0: Theorem 1 divides by it. beta_sound allows it.")
    return Magnitude.of(max(alpha, 1 - alpha)) / alpha


@formula("Theorem 1", "invalid", "alpha")
def regime_threshold_printed(x: Inputs) -> Magnitude:
    """The gamma at which Eq. 4 changes case. The second case comes from a slip in the algebra."""
    return _threshold(x.alpha)


def _theorem1(x: Inputs, *, appendix: bool) -> Magnitude:
    gamma, threshold = x.smoothness, _threshold(x.alpha)
    if not gamma > 0:
        raise InputError("smoothness cannot be 0: Theorem 1 divides by it. beta_sound allows it.")
    exponent = (gamma / (1 + gamma)).value
    if gamma > threshold:
        # (alpha gamma^2 + 1 - alpha) / (1 + gamma), without squaring a huge gamma.
        exponent = ((x.alpha * gamma**2).shifted(1 - x.alpha) / (1 + gamma)).value
    inverse_a = ((x.alpha * (1 + gamma)) ** -1).value
    constants = x.lipschitz**2 / (x.loss_max if appendix else 1)
    if x.n_steps == 0 or not constants > 0:
        return Magnitude.of(0)
    scale = x.batch_size * x.loss_max / (x.n_samples * gamma * x.alpha)
    return scale * constants**inverse_a * Magnitude.of(x.n_steps) ** exponent


@formula("Theorem 1, Eq. 4", "invalid", _SMOOTH_RUN, *SMOOTH_SGD)
def beta_eq4_printed(x: Inputs) -> Magnitude:
    """B M G^(2/a) Q^e / (N gamma alpha), a = alpha (1 + gamma), with the hidden constant at 1."""
    return _theorem1(x, appendix=False)


@formula("Theorem 1, App. C", "invalid", _SMOOTH_RUN, *SMOOTH_SGD)
def beta_appendix_printed(x: Inputs) -> Magnitude:
    """Eq. 4 with M^(1 - 1/a) for M, as its derivation ends."""
    return _theorem1(x, appendix=True)


def _drifts(x: Inputs, ln_growth: Callable[[Any], Floats]) -> Iterator[tuple[Floats, Magnitude]]:
    """Yield blocks of t0 = Q-1, ..., 0, with 2 G^2 sum_(t > t0) eta_t prod_(k > t) growth_k.

    `ln_growth` maps ln(gamma eta_k) to ln(growth_k). The sums only rise from block to block.
    """
    require_at_most(MOST_STEPS, x.n_steps, "n_steps")
    later, total = 0.0, -math.inf
    for top in range(x.n_steps, 0, -_STEPS_AT_ONCE):
        t = np.arange(top, max(top - _STEPS_AT_ONCE, 0), -1, dtype=np.float64)
        eta = x.lr0 * Magnitude.of(t) ** -x.alpha
        with np.errstate(over="ignore"):
            growth = np.cumsum(np.append(later, ln_growth((x.smoothness * eta).ln)))
        sums = np.logaddexp.accumulate(np.append(total, (eta * Magnitude(growth[:-1])).ln))[1:]
        later, total = growth[-1], sums[-1]
        yield t - 1, 2 * x.lipschitz**2 * Magnitude(sums)


@formula("App. C.4", "valid", f"{_SMOOTH_RUN} lr0", *SMOOTH_SGD, "the sample weights are uniform")
def beta_recursion_printed(x: Inputs) -> Magnitude:
    """The recursion that Theorem 1 is simplified from, minimised over its free step count."""
    best = x.loss_max * x.n_steps
    for t0, drift in _drifts(x, np.exp):
        terms = (x.loss_max * t0 + drift).ln
        best = min(best, Magnitude(terms.min(where=t0 >= 1, initial=np.inf)))
        if Magnitude(drift.ln[-1]) > best:
            break
    return best * x.batch_size / x.n_samples


def _drawn_and_missed(x: Inputs, steps: Floats | int) -> tuple[Magnitude, Magnitude]:
    """Return the chances that a given sample is, and is not, in the first `steps` batches."""
    share = Magnitude.of(x.batch_size) / x.n_samples
    if share < 1e-17:
        rate = share
    elif share < 0.5:
        rate = Magnitude.of(-math.log1p(-share.value))
    else:
        rate = Magnitude.of(-(Magnitude.of(x.n_samples - x.batch_size) / x.n_samples).ln)
    ln_draws = (rate * steps).ln
    with np.errstate(over="ignore", divide="ignore"):
        draws = np.exp(ln_draws)
        drawn = np.where(ln_draws < -40, ln_draws, np.log(-np.expm1(-draws)))
    return Magnitude(drawn), Magnitude(-draws)


@formula("Corollary 2", "valid", _RUN, FRESH_BATCHES, FIXED_IN_ADVANCE, BOUNDED_LOSS)
def beta_hit_sound(x: Inputs) -> Magnitude:
    """M times the chance that the replaced sample is ever drawn. Any model, any optimiser."""
    return x.loss_max * _drawn_and_missed(x, x.n_steps)[0]


@formula("Theorem 1", "valid", f"{_SMOOTH_RUN} lr0 q_max", *SMOOTH_SGD)
def beta_sound(x: Inputs) -> Magnitude:
    """The best t0 of: M if the sample is drawn within t0 steps, or else the drift after them."""
    best = beta_hit_sound.compute(x)
    for t0, unweighted in _drifts(x, lambda ln_step: np.logaddexp(0.0, ln_step)):
        drift = x.q_max * unweighted
        drawn, missed = _drawn_and_missed(x, t0)
        best = min(best, Magnitude((x.loss_max * drawn + missed * drift).ln.min()))
        if Magnitude(drift.ln[-1]) > x.loss_max:
            break
    return best
