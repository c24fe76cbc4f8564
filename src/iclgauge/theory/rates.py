"""Orders of growth in N, with batches of N^zeta1: Corollaries 1-4 and Table 2."""

from iclgauge.errors import InputError
from iclgauge.theory.formula import formula
from iclgauge.theory.inputs import Inputs
from iclgauge.theory.magnitude import Magnitude
from iclgauge.theory.stability import SMOOTH_SGD

_FIXED_CONSTANTS = "M, G and gamma do not grow with N; constants and logarithms are dropped"


def _step_share(x: Inputs) -> float:
    return (x.smoothness / (1 + x.smoothness)).value


@formula(
    "Corollaries 1-4, Table 2",
    "invalid",
    "scenario n_samples zeta1 zeta2 zeta3 zeta4",
    *SMOOTH_SGD,
    _FIXED_CONSTANTS,
)
def rate_printed(x: Inputs) -> Magnitude:
    """N to the printed exponent. Smooth scenarios also need smoothness; shift_nonsmooth, n_layers.

    beta_nonsmooth (Corollary 2) is valid. beta_smooth (Corollary 1) is false for alpha < 1.
    iid (Corollary 3), shift_smooth and shift_nonsmooth (Corollary 4) are unproved.
    """
    if x.scenario == "iid":
        if x.zeta1 > 0.5:
            raise InputError(f"zeta1 cannot be {x.zeta1:g}: Corollary 3 needs at most 0.5.")
        exponent = -0.5
    elif x.scenario == "beta_nonsmooth":
        exponent = x.zeta1 - 1
    elif x.scenario == "shift_nonsmooth":
        exponent = max(2 * x.n_layers * x.zeta2 + x.zeta3, x.zeta4, x.zeta1 - 1)
    else:
        exponent = x.zeta1 + x.zeta2 * _step_share(x) - 1
        if x.scenario == "shift_smooth":
            exponent = max(x.zeta3, exponent)
    return Magnitude.of(x.n_samples) ** exponent


@formula(
    "Corollaries 1-3",
    "valid",
    "scenario n_samples zeta1 zeta2",
    *SMOOTH_SGD[:3],
    "for beta_smooth, plain SGD with step sizes t^-alpha on a smooth loss",
    _FIXED_CONSTANTS,
)
def rate_sound(x: Inputs) -> Magnitude:
    """The order of beta, and so of the expected gap, after N^zeta2 steps.

    The scenario is beta_nonsmooth, or beta_smooth, which also needs alpha and smoothness.
    """
    if not x.scenario.startswith("beta"):
        raise InputError(
            f"There is no sound rate for {x.scenario}. Use beta_smooth or beta_nonsmooth."
        )
    draws = x.zeta1 + x.zeta2
    if x.scenario == "beta_smooth" and x.alpha >= 1:
        draws *= _step_share(x) if x.alpha == 1 else 0
    return Magnitude.of(x.n_samples) ** (draws - 1)
