"""What a run keeps of each period's losses, for later periods to be checked against."""

from collections.abc import Mapping

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.core.table import Groups, PredictionTable
from iclgauge.data.tables import csv_bytes

PERIODS = "periods.csv"


def periods_csv(table: PredictionTable, losses_by_model: Mapping[str, Floats]) -> bytes:
    """Tabulate each model's mean of its finite [row] losses by period, earliest first.

    For RMSE the losses are squares. `separate` marks the periods that do not overlap. Rows that
    have no order in time make one period with no name.
    """
    period = table.period or Groups(np.array([""]), np.zeros(len(table), dtype=np.int64))
    count, models = len(period.names), len(losses_by_model)
    separate = np.ones(count, dtype=bool) if table.separate is None else table.separate
    return csv_bytes(
        {
            "model": np.repeat(list(losses_by_model), count),
            "period": [name or None for name in period.names.tolist()] * models,
            "rows": np.tile(np.bincount(period.codes), models),
            "mean_loss": np.concatenate([period.means(own) for own in losses_by_model.values()]),
            "separate": np.tile(separate, models),
        }
    )
