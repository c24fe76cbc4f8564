"""Closed forms for the paper's synthetic recurrences."""

import math

import numpy as np

from iclgauge.errors import InputError
from iclgauge.theory.formula import formula
from iclgauge.theory.inputs import Inputs
from iclgauge.theory.magnitude import Magnitude


@formula(
    "App. I",
    "unproved",
    "train_means target_mean demo_mean variance dim component",
    "the components are Gaussians with one variance; a heuristic, which bounds nothing",
)
def overlap_weight_printed(x: Inputs) -> Magnitude:
    """A training component's share of v: its overlap with the target times that with the demos."""
    from scipy.special import log_ndtr  # Slow to import, and no other formula needs it.

    if x.component >= len(x.train_means):
        raise InputError(
            f"component cannot be {x.component}: there are {len(x.train_means)} train_means, "
            "counted from 0."
        )
    with np.errstate(over="ignore"):
        distances = np.abs(x.train_means - np.array([[x.target_mean], [x.demo_mean]]))
        ln_masses = log_ndtr(-distances * math.sqrt(x.dim) / (2 * x.variance**0.5)).sum(axis=0)
    if not np.isfinite(ln_masses.max()):
        raise InputError("No component overlaps the target at all. Raise variance.")
    ln_masses -= ln_masses.max()
    return Magnitude(ln_masses[x.component]) / Magnitude(ln_masses).sum()


@formula(
    "Section 5",
    "valid",
    "step dim noise_variance prior_weights prior_means prior_variance reading",
    "the coefficients come from a Gaussian mixture, and the predictor knows them",
)
def rollout_noise_floor(x: Inputs) -> Magnitude:
    """The rollout risk at one step that noise alone causes: d sigma^2 sum_(i<j) E w^2i."""
    if len(x.prior_weights) != len(x.prior_means) or abs(sum(x.prior_weights.tolist()) - 1) > 1e-6:
        raise InputError("prior_weights must sum to 1 and have one entry for each of prior_means.")
    # Even moments do not depend on the sign of the mean.
    mean = Magnitude.of(np.abs(x.prior_means))
    total = even = mean**0
    odd = mean
    for i in range(1, x.step):
        if x.reading == "scalar":
            even *= mean**2 + x.prior_variance
        else:
            even = mean * odd + (2 * i - 1) * x.prior_variance * even
            odd = mean * even + 2 * i * x.prior_variance * odd
        total += even
    return x.dim * x.noise_variance * (total * x.prior_weights).sum()
