"""Theorems 4 and 5 fed with measurements, beside what was observed. They certify nothing."""

import math
from collections.abc import Sequence

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.records.base import Interval
from iclgauge.records.probes import Constants, GapTerms, RolloutForecast, TheoryCheck
from iclgauge.theory.generalisation import gap_printed
from iclgauge.theory.rollout import risks_by_step


def check_theory(
    constants: Constants,
    *,
    discrepancy: float,
    beta: float | None,
    weights: Floats,
    cap: float,
    delta: float,
    observed_gap: Interval,
    teacher_forced: Sequence[float] | Floats,
    rollout: Sequence[float] | Floats,
) -> TheoryCheck:
    """Compute Theorem 4's terms, with `cap` for M, and the rollout risk that lag gains imply.

    Args:
        weights: The training weights q, at any scale.
        teacher_forced: The risk at each step, as is `rollout`.
    """
    q_l2 = float(np.linalg.norm(weights / weights.sum()))
    concentration = gap_printed(beta=0, q_l2=q_l2, loss_max=cap, delta=delta).value
    gap = GapTerms(
        discrepancy=discrepancy,
        stability=beta,
        concentration=concentration,
        total=discrepancy + (beta or 0.0) + concentration,
        loss_max=cap,
        observed=observed_gap,
    )

    def forecast(gains: list[float]) -> list[float | None]:
        risks = risks_by_step(np.asarray(teacher_forced, dtype=np.float64), np.array(gains))
        return [risk.value if math.isfinite(risk.value) else None for risk in risks]

    if not constants.lag_gains:
        return TheoryCheck(constants=constants, gap=gap)
    curves = RolloutForecast(
        from_largest_gains=forecast(constants.lag_gains),
        from_typical_gains=forecast(constants.lag_gains_typical),
        observed=list(rollout),
    )
    return TheoryCheck(constants=constants, gap=gap, rollout=curves)
