"""Sample weights, and how the computation behind them ended."""

from typing import Annotated, Literal

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from iclgauge.arrays import Floats
from iclgauge.records.base import Kind, Record
from iclgauge.records.reweighting import ShiftTest

_Vector = Annotated[
    Floats,
    PlainValidator(lambda values: np.asarray_chkfinite(values, dtype=float)),
    PlainSerializer(lambda values: values.tolist(), return_type=list[float]),
]


class Eq5Solve(Record):
    """How a solve of Eq. 5 ended. Values are in the loss's units, for weights that sum to 1."""

    objective: float
    """The supremum plus both penalties, at the returned weights."""
    lower_bound: float
    """No weights have a smaller objective."""
    relative_gap: float
    """Objective minus lower bound, over the objective's size (at least 1e-6 radius^2)."""
    converged: bool
    evaluations: int
    lambda1: float
    lambda2: float
    radius: float
    discrepancy_before: float
    """The supremum under uniform weights."""
    discrepancy_after: float
    """The supremum under the returned weights, on the samples that they were fitted to."""


class Weights(Record):
    """Weights for the source rows that bring them closer to the target."""

    kind: Kind = "estimate"
    method: Literal["eq5", "classifier", "recency", "uniform"]
    """What made the weights: "uniform" when the test found no shift."""
    weights: _Vector
    """One for each source row, in order: non-negative, with mean 1."""
    effective_size: float
    """How many equally weighted rows would give a mean with the same variance."""
    largest_weight: float
    """On the scale of `weights`, where 1 is uniform."""
    discrepancy_before: float
    discrepancy_after: float
    """On the rows that the weights were fitted to, so a fall promises no lower target error."""
    duality_gap: float | None
    """Relative to the objective; None unless Eq. 5 was solved."""
    shift: ShiftTest
    warnings: list[str]


class KeyedWeights(Weights):
    """Weights with the user's own identifiers. Their mean, size and largest are over the keys."""

    per: Literal["row", "episode", "series"]
    """What each weight belongs to."""
    keys: dict[str, list[str]]
    """Columns that identify each weight."""
    notes: list[str]
    """How the data was read."""
