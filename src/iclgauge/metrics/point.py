"""The errors of point predictions."""

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.core.protocols import Metric
from iclgauge.core.registry import register
from iclgauge.core.table import Predictions, PredictionTable


def errors(table: PredictionTable, predicted: Predictions) -> Floats:
    assert table.actual is not None
    return predicted.point - table.actual


def mean_size(table: PredictionTable) -> float:
    """Return the mean absolute value of the truth, which WAPE and WQL divide by."""
    assert table.actual is not None
    return float(np.nanmean(np.abs(table.actual)))


@register
class MeanAbsoluteError(Metric):
    name, label = "mae", "MAE"
    description = "the mean absolute error, on the data's own scale"

    def losses(self, table: PredictionTable, predicted: Predictions) -> Floats:
        return np.abs(errors(table, predicted))


@register
class AbsoluteError(MeanAbsoluteError):
    name = "absolute"


@register
class SquaredError(Metric):
    name, label = "squared", "MSE"
    description = "the mean squared error of the values as they are (an MSE, not an RMSE)"

    def losses(self, table: PredictionTable, predicted: Predictions) -> Floats:
        with np.errstate(over="ignore"):
            return np.square(errors(table, predicted))


@register
class RootMeanSquaredError(SquaredError):
    name, label, root = "rmse", "RMSE", True
    description = "the root mean squared error, on the data's own scale"


@register
class MeanAbsoluteScaledError(Metric):
    name, label, by_series = "mase", "MASE", True
    description = "the absolute error as a multiple of the naive error in each series' own past"

    def losses(self, table: PredictionTable, predicted: Predictions) -> Floats:
        assert table.scale is not None
        with np.errstate(over="ignore"):
            return np.abs(errors(table, predicted)) / table.scale

    def obstacle(self, table: PredictionTable) -> str | None:
        if table.scale is None:
            return "needs the past values of series. With certify, give them as --history FILE"
        return super().obstacle(table)


@register
class ScaledSquaredError(Metric):
    name, label, by_series = "scaled-squared", "Scaled MSE", True
    description = "the mean squared error as a multiple of the recent values' variance"

    def losses(self, table: PredictionTable, predicted: Predictions) -> Floats:
        assert table.spread is not None
        with np.errstate(over="ignore"):
            return np.square(errors(table, predicted) / table.spread)

    def obstacle(self, table: PredictionTable) -> str | None:
        return "is only for an audit. Choose another" if table.spread is None else None


@register
class WeightedPercentageError(Metric):
    name, label = "wape", "WAPE"
    description = "the sum of absolute errors as a share of the sum of absolute actual values"

    def losses(self, table: PredictionTable, predicted: Predictions) -> Floats:
        return np.abs(errors(table, predicted)) / mean_size(table)

    def obstacle(self, table: PredictionTable) -> str | None:
        if table.actual is not None and not mean_size(table):
            return "divides by the actual values, which are all zero. Choose another"
        return super().obstacle(table)


@register
class SymmetricPercentageError(Metric):
    name, label, bound, by_series = "smape", "sMAPE", 200.0, True
    description = "the symmetric percentage error of the M4 competition, from 0 to 200"

    def losses(self, table: PredictionTable, predicted: Predictions) -> Floats:
        assert table.actual is not None
        size = np.abs(table.actual) + np.abs(predicted.point)
        return 200 * (np.abs(errors(table, predicted)) / np.where(size == 0, 1, size))


@register
class Bias(Metric):
    name, label, decides = "bias", "Bias", False
    description = "the mean of prediction minus actual value"

    def losses(self, table: PredictionTable, predicted: Predictions) -> Floats:
        return errors(table, predicted)
