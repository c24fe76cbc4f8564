"""Scoring all models at the same quantiles. The loss at an outer one is lower by nature."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from iclgauge.core.table import Predictions


def shared_levels(predictions: Iterable[Predictions]) -> tuple[float, ...] | None:
    """The levels that all models with quantiles have. None if they differ in all but the median."""
    own = [{0.5, *(round(k, 9) for k in each.levels)} for each in predictions if each.levels]
    shared = tuple(sorted(set.intersection(*own))) if own else ()
    return None if len(shared) == 1 and any(len(each) > 1 for each in own) else shared


def at_levels(predicted: Predictions, levels: tuple[float, ...] | None) -> Predictions:
    """Keep only these quantiles. The point forecast serves as a missing median."""
    if not (levels and predicted.levels) or predicted.levels == levels:
        return predicted
    own = (predicted.quantile(level) for level in levels)
    parts = [predicted.point if each is None else each for each in own]
    return replace(predicted, quantiles=np.stack(parts, axis=-1), levels=levels)
