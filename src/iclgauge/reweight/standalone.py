"""Weights for use in another trainer, where no validation can tell whether they helped."""

from dataclasses import replace
from typing import Literal

import numpy as np

from iclgauge.measure.discrepancy import SIGNIFICANCE, supremum_discrepancy
from iclgauge.measure.domain_classifier import NO_OVERLAP
from iclgauge.measure.heads import HeadBall
from iclgauge.records.reweighting import ShiftTest
from iclgauge.records.weights import Weights
from iclgauge.reweight.eq5 import Eq5
from iclgauge.reweight.rivals import Classifier, Recency, Uniform
from iclgauge.reweight.weighting import SourceAndTarget, Weighter

Method = Literal["eq5", "classifier", "recency"]

_FLOOR_WITHOUT_OVERLAP = 0.05


def weigh(
    shift: SourceAndTarget,
    test: ShiftTest,
    method: Method,
    share: float,
    *,
    reach: float,
    force: bool,
) -> Weights:
    """Fit the method's weights if the test found a shift or `force` is set; else keep uniform."""
    warnings = list(test.warnings)
    weighters: dict[str, Weighter] = {
        "eq5": Eq5(share, reach),
        "classifier": Classifier(share),
        "recency": Recency(share),
    }
    shifted = test.p_value <= SIGNIFICANCE
    if not shifted:
        outcome = "the weights may only add noise" if force else "the weights are uniform"
        warnings.append(f"No shift was found (p = {test.p_value:.2f}), so {outcome}.")
    fitted = shifted or force
    weighting = (weighters[method] if fitted else Uniform())(shift)
    source, target = shift.source, shift.target
    if test.overlap < NO_OVERLAP:
        # Such weights are an extrapolation, which is no ground for dropping a row.
        floor = _FLOOR_WITHOUT_OVERLAP
        weighting = replace(weighting, q=(1 - floor) * weighting.q + floor / len(source))
    ball = HeadBall.between(source, target, reach=reach)
    return Weights(
        method=method if fitted else "uniform",
        weights=weighting.q * len(source) if fitted else np.ones(len(source)),
        effective_size=weighting.effective_size,
        largest_weight=weighting.largest_weight,
        discrepancy_before=supremum_discrepancy(source, target, ball=ball),
        discrepancy_after=supremum_discrepancy(source, target, weighting.q, ball=ball),
        duality_gap=weighting.solve.relative_gap if weighting.solve else None,
        shift=test,
        warnings=warnings + weighting.warnings,
    )
