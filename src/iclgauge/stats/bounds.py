"""Upper bounds on a mean in [0, 1] that fail with probability at most delta.

Each needs independent draws from one distribution, and delta fixed before they are seen.
"""

import math

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.errors import InputError


def bernstein_upper(x: Floats, delta: float) -> float:
    """Return Maurer and Pontil's empirical Bernstein bound, which ignores the order of `x`."""
    x = checked_shares(x, delta)
    n, log_term = len(x), math.log(2 / delta)
    if n < 2:
        return 1.0
    radius = math.sqrt(2 * x.var(ddof=1) * log_term / n) + 7 * log_term / (3 * (n - 1))
    return min(1.0, float(x.mean()) + radius)


def clopper_pearson_upper(errors: int, n: int, delta: float) -> float:
    """Return the exact binomial bound on an error rate.

    >>> round(clopper_pearson_upper(0, 100, 0.05), 4)
    0.0295
    """
    from scipy.special import betainccinv

    check_delta(delta)
    if not 0 <= errors <= n:
        raise InputError(f"There cannot be {errors} errors in {n} trials.")
    return 1.0 if errors == n else float(betainccinv(errors + 1, n - errors, delta))


def units_needed(risk: float, cap: float, delta: float) -> int:
    """Return the fewest units with which a certificate reaches `risk`, if every loss is zero.

    >>> units_needed(0.05, 1.0, 0.05)
    59
    """
    check_delta(delta)
    if not 0 < risk < cap < math.inf:
        raise InputError(f"The risk to certify must lie between 0 and the cap {cap}, not {risk}.")
    return math.ceil(math.log(delta) / math.log1p(-max(risk / cap, 1e-300)))


def check_delta(delta: float) -> None:
    if not 0 < delta < 1:
        raise InputError(f"--delta must lie between 0 and 1, not {delta}. 0.05 is usual.")


def checked_shares(x: Floats, delta: float) -> Floats:
    check_delta(delta)
    x = np.asarray(x, dtype=np.float64)
    if x.ndim != 1 or not len(x) or not ((x >= 0) & (x <= 1)).all():
        raise InputError(
            "A bound needs one value in [0, 1] per unit: clip, then divide by the cap."
        )
    return x
