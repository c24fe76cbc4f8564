"""How far source and target differ, and whether weighting the source helped."""

from iclgauge.records.base import Interval, Kind, Record


class ShiftTest(Record):
    """Source units that the pilot model never trained on, against target units."""

    kind: Kind = "estimate"
    supremum: float
    """Largest difference in risk over a ball of linear heads; biased upward by sampling noise."""
    radius: float
    p_value: float
    """From permuting units, for "there is no shift"."""
    permutations: int
    source_units: int
    target_units: int
    overlap: float
    """From 0 (a classifier tells every target episode from the source) to 1 (it cannot)."""
    warnings: list[str] = []


class Discrepancy(Record):
    plug_in: Interval
    """Target risk minus weighted held-out source risk, for the audited model."""
    test: ShiftTest | None = None


class Candidate(Record):
    description: str
    validation: Interval
    """Teacher-forced risk."""
    target: Interval
    """Teacher-forced risk on the holdout, which played no part in the choice."""
    validation_gain: Interval
    """Uniform's risk minus this one's, paired by unit; widened for the number of candidates."""
    target_gain: Interval
    effective_size: float
    largest_weight: float


class GroupShift(Record):
    group: str
    before: float
    """The group's share of the training weight under uniform weights."""
    after: float


class Reweighting(Record):
    chosen: str
    reason: str
    """Why, in a sentence."""
    effective_size: float
    samples: int
    candidates: dict[str, Candidate]
    """Always has "uniform"."""
    groups_of: str | None = None
    """The candidate that `groups` describes: the chosen one, or else the best rejected one."""
    groups: list[GroupShift] = []
    warnings: list[str] = []
