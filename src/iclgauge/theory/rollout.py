"""How errors grow when outputs are fed back: Theorem 5, Corollary 5 and their sound forms."""

import math

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.errors import InputError
from iclgauge.theory.formula import formula
from iclgauge.theory.inputs import Inputs
from iclgauge.theory.magnitude import Magnitude

_LIPSCHITZ = "K is a Lipschitz constant in the generated tokens, wherever a rollout can go"


@formula("Theorem 5", "invalid", "step_risks input_lipschitz", _LIPSCHITZ)
def rollout_printed(x: Inputs) -> Magnitude:
    """Mean rollout risk. It grows polynomially in the horizon; the truth can be geometric."""
    risks, gain, horizon = x.step_risks, x.input_lipschitz, len(x.step_risks)
    total = Magnitude.of(risks[-1])
    # Going back from the last step: the product of 1 + K/k over k > j, and the sum of later ones.
    product, later = Magnitude.of(1), Magnitude.of(0)
    for j in range(horizon - 1, 0, -1):
        total += risks[j - 1] * (1 + gain * (later + product if j == 1 else later))
        later += product
        product *= 1 + gain / j
    return total / horizon


@formula("Corollary 5", "invalid", "n_samples zeta2 n_layers", "the horizon is (ln N)^zeta2")
def psi_printed(x: Inputs) -> Magnitude:
    """(ln N)^(zeta2 (ln N)^(2 L zeta2)) / sqrt(N). It diverges unless 2 L zeta2 < 1."""
    if x.n_samples < 2:
        raise InputError(
            "n_samples cannot be 1: Corollary 5 raises ln N to a power. Use 2 or more."
        )
    ln_n = Magnitude.of(math.log(x.n_samples))
    exponent = (x.zeta2 * ln_n ** (2 * x.n_layers * x.zeta2)).value
    return ln_n**exponent / Magnitude.of(x.n_samples) ** 0.5


def risks_by_step(step_risks: Floats, lag_gains: Floats) -> list[Magnitude]:
    """Return each step's e_j^2, where e_j = sqrt(L_j) + sum_k a_k e_(j-k). Missing a_k are 0."""
    errors, gains = (Magnitude.of(step_risks) ** 0.5).ln, Magnitude.of(lag_gains).ln
    for j in range(1, len(errors)):
        lags = min(j, len(gains))
        fed_back = Magnitude(gains[:lags] + errors[j - lags : j][::-1]).sum()
        errors[j] = np.logaddexp(errors[j], fed_back.ln)
    return [Magnitude(2 * error) for error in errors]


@formula(
    "Theorem 5",
    "valid",
    "step_risks lag_lipschitz",
    "a_k bounds an output's response to the output k steps earlier, wherever a rollout can go",
)
def rollout_lags_sound(x: Inputs) -> Magnitude:
    """The mean of e_j^2, where e_j = sqrt(L_j) + sum_k a_k e_(j-k), by Minkowski's inequality."""
    risks = risks_by_step(x.step_risks, x.lag_lipschitz)
    return Magnitude(np.array([risk.ln for risk in risks])).mean()


@formula("Theorem 5", "valid", "step_risks input_lipschitz", _LIPSCHITZ)
def rollout_joint_sound(x: Inputs) -> Magnitude:
    """The mean of e_j^2, where e_j = sqrt(L_j) + K sqrt(sum_(i<j) e_i^2)."""
    total = Magnitude.of(0)
    for risk in x.step_risks:
        total += (math.sqrt(risk) + x.input_lipschitz * total**0.5) ** 2
    return total / len(x.step_risks)
