"""The scores of a model's own quantiles, before any calibration."""

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.core.protocols import Metric
from iclgauge.core.registry import register
from iclgauge.core.table import DECILES, Predictions, PredictionTable
from iclgauge.metrics.point import WeightedPercentageError, mean_size


@register
class WeightedQuantileLoss(WeightedPercentageError):
    """At the nine deciles, or at a model's own levels if it lacks some of those.

    Where it decides, a model with no quantiles has them all at its point, and so scores its WAPE.
    """

    name, label, needs_quantiles = "wql", "WQL", True
    description = "twice the mean quantile loss, as a share of the mean absolute actual value"

    def losses(self, table: PredictionTable, predicted: Predictions) -> Floats:
        assert table.actual is not None
        if predicted.quantiles is None:
            return super().losses(table, predicted)
        whole = all(predicted.quantile(level) is not None for level in DECILES)
        levels, total = DECILES if whole else predicted.levels, np.zeros(len(table))
        for level in levels:
            miss = table.actual - np.asarray(predicted.quantile(level))
            total += np.maximum(level * miss, (level - 1) * miss)
        return 2 * total / (len(levels) * mean_size(table))


@register
class IntervalCoverage(Metric):
    name, label, decides, needs_quantiles = "coverage", "Coverage", False, True
    description = "the share of actual values inside the model's own central interval"

    def losses(self, table: PredictionTable, predicted: Predictions) -> Floats:
        assert table.actual is not None
        if (level := predicted.interval_level) is None:
            return np.full(len(table), np.nan)
        low, high = (np.asarray(predicted.quantile(0.5 + side * level / 200)) for side in (-1, 1))
        return ((low <= table.actual) & (table.actual <= high)).astype(float)
