"""Discrepancy and the generalisation gap: Theorems 2-4 as printed, and their sound forms.

A gap is target risk minus weighted training risk, so no formula here includes the latter.
"""

import math

import numpy as np

from iclgauge.errors import InputError
from iclgauge.theory.architecture import ASSUMES
from iclgauge.theory.formula import formula
from iclgauge.theory.inputs import Inputs
from iclgauge.theory.magnitude import Magnitude
from iclgauge.theory.stability import BOUNDED_LOSS

_STABLE = "beta bounds the algorithm's stability"
_FIXED_WEIGHTS = "the sample weights do not depend on the data"
_IID = (_STABLE, "samples and target are i.i.d.", "risks are averaged over training seeds")
_INDEPENDENT = (_STABLE, BOUNDED_LOSS, _FIXED_WEIGHTS, "the samples are independent")
_RELATED = "under weights v the source risk is within epsilon of the target's"
_COVERABLE = (
    BOUNDED_LOSS,
    _FIXED_WEIGHTS,
    "the parameters lie in a set of the given radius, fixed in advance, where G is a "
    "Lipschitz constant of the loss",
)
_BALL = "loss_max lipschitz n_params param_radius delta"


def _ln_inverse_delta(x: Inputs, events: int = 1) -> float:
    """Return ln(events / delta), which stays finite for the smallest delta."""
    return math.log(events) - math.log(x.delta)


@formula("Theorem 2", "valid", "beta q_l2 n_samples delta", *_IID)
def disc_iid_printed(x: Inputs) -> Magnitude:
    """2 beta |q| N sqrt(ln(2 / delta))."""
    return 2 * x.beta * x.q_l2 * x.n_samples * math.sqrt(_ln_inverse_delta(x, 2))


@formula("Theorem 2", "valid", "beta n_samples delta", *_IID)
def disc_iid_sound(x: Inputs) -> Magnitude:
    """beta sqrt(N ln(2 / delta) / 2), by Azuma-Hoeffding. For a frozen model it is simply 0."""
    return x.beta * (Magnitude.of(x.n_samples) * _ln_inverse_delta(x, 2) / 2) ** 0.5


@formula(
    "Theorem 3",
    "unproved",
    "epsilon sup_term loss_max n_samples output_radius input_lipschitz prompt_len horizon b_p "
    "qv_l2 delta variant",
    *ASSUMES,
    _RELATED,
)
def disc_shift_printed(x: Inputs) -> Magnitude:
    """Discrepancy under shift. Its complexity term treats a Lipschitz class as a linear one."""
    length = Magnitude.of(x.prompt_len + x.horizon)
    complexity = 4 * x.output_radius * x.input_lipschitz * length**0.5 * x.b_p * x.qv_l2
    factor, extra = (6, x.qv_l2) if x.variant == "lemma3" else (3, Magnitude.of(0))
    total = (
        factor * x.loss_max * math.sqrt(math.pi * math.log(x.n_samples)) * complexity
        + x.loss_max * x.qv_l2 * math.sqrt(2 * _ln_inverse_delta(x))
        + extra
    )
    return total.shifted(x.epsilon + x.sup_term)


def _uniform_deviation(x: Inputs, l1: Magnitude, l2: Magnitude) -> Magnitude:
    if not l2 > 0:
        return l2
    fineness = 4 * x.param_radius * x.lipschitz * l1 / (x.loss_max * l2)
    ln_cover = Magnitude.of(np.logaddexp(0.0, fineness.ln)) * x.n_params
    return x.loss_max * l2 * (1 + ((ln_cover + _ln_inverse_delta(x)) / 2) ** 0.5)


@formula("Theorem 3", "valid", f"a_l1 a_l2 {_BALL}", *_COVERABLE)
def uniform_deviation_sound(x: Inputs) -> Magnitude:
    """U(a): how far a-weighted risks exceed a-weighted losses, for all models at once.

    It covers the parameters with a net and holds under any dependence between samples.
    """
    if x.a_l2 > x.a_l1 * (1 + 1e-9):
        raise InputError(f"a_l2 ({x.a_l2}) cannot exceed a_l1 ({x.a_l1}). Are they swapped?")
    return _uniform_deviation(x, x.a_l1, x.a_l2)


@formula("Theorem 3", "valid", f"epsilon sup_term qv_l2 n_samples {_BALL}", *_COVERABLE, _RELATED)
def disc_shift_sound(x: Inputs) -> Magnitude:
    """epsilon + sup_term + U(v - q), where the 1-norm of v - q is at most 2 and sqrt(N) |v - q|."""
    l1 = min(Magnitude.of(2), x.qv_l2 * Magnitude.of(x.n_samples) ** 0.5)
    return _uniform_deviation(x, l1, x.qv_l2).shifted(x.epsilon + x.sup_term)


@formula("Theorem 4", "invalid", "disc q_l1 beta q_l2 loss_max delta", _STABLE, BOUNDED_LOSS)
def gap_printed(x: Inputs) -> Magnitude:
    """disc + |q|_1 beta + 2 |q| M sqrt(2 ln(4 / delta)).

    beta is a mean over seeds, so it cannot control one run with high probability.
    """
    concentration = 2 * x.q_l2 * x.loss_max * math.sqrt(2 * _ln_inverse_delta(x, 4))
    return (x.q_l1 * x.beta + concentration).shifted(x.disc)


@formula(
    "Theorem 4",
    "valid",
    "disc beta q_l2 n_samples loss_max delta",
    *_INDEPENDENT,
    "risks are averaged over training seeds",
)
def gap_seed_averaged_sound(x: Inputs) -> Magnitude:
    """McDiarmid's inequality, as sample i moves the gap by at most 2 beta + q_i M."""
    squares = 4 * x.beta**2 * x.n_samples + 4 * x.beta * x.loss_max + (x.loss_max * x.q_l2) ** 2
    return (x.beta + (squares * _ln_inverse_delta(x) / 2) ** 0.5).shifted(x.disc)


@formula("Theorem 4", "valid", "disc beta q_l2 loss_max delta", *_INDEPENDENT)
def gap_single_run_sound(x: Inputs) -> Magnitude:
    """disc + sqrt((M^2 |q|^2 + 8 M beta) / delta), by Chebyshev's inequality."""
    second_moment = (x.loss_max * x.q_l2) ** 2 + 8 * x.loss_max * x.beta
    return ((second_moment / x.delta) ** 0.5).shifted(x.disc)


@formula("Theorem 4", "valid", f"disc q_l2 {_BALL}", *_COVERABLE)
def gap_uniform_sound(x: Inputs) -> Magnitude:
    """disc + U(q). It needs no stability, so it covers any optimiser and any number of steps."""
    return _uniform_deviation(x, Magnitude.of(1), x.q_l2).shifted(x.disc)
