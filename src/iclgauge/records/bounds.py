"""The paper's chain of bounds: as printed, in sound form, and as measured."""

from typing import Literal

from iclgauge.records.base import FORMAT_VERSION, Kind, Record

Status = Literal["valid", "invalid", "unproved"]
Stage = Literal["constants", "stability", "discrepancy", "gap", "rollout"]


class Figure(Record):
    """One cell of the chain. A sound bound that does not apply has no number at all."""

    kind: Kind
    text: str
    """For display; sound bounds are rounded up."""
    value: float | None = None
    """None outside the range of floats."""
    log10: float | None = None
    """None if the value is not positive, or even its logarithm overflows."""
    low: float | None = None
    """With `high`, the 95% interval of a measured mean."""
    high: float | None = None
    formula: str | None = None
    """Its name in `iclgauge.theory.FORMULAS`."""
    status: Status | None = None
    """The worst among its formula and those that feed it."""
    applies: bool = True
    vacuous: bool = False
    reason: str | None = None
    """Why it does not apply, or else why it is vacuous."""


class Link(Record):
    stage: Stage
    name: str
    place: str
    """Where the paper gives it; empty if it does not."""
    printed: Figure | None = None
    sound: Figure | None = None
    measured: Figure | None = None


class Inversion(Record):
    """What one setting must be for a sound bound to reach a goal, with the others unchanged."""

    kind: Kind = "conditional"
    goal: float
    answer: Literal["at least", "at most", "any", "none"]
    count: int | None = None
    """None for "any" and "none", and past 10^15, where `log10` stands in."""
    log10: float | None = None
    reason: str | None = None


class BoundsResult(Record):
    format_version: int = FORMAT_VERSION
    subject: str
    """The model and its training, in words."""
    delta: float
    inputs: dict[str, int | float]
    """What the formulas were given, under their own names."""
    links: dict[str, Link]
    """loss_max, lipschitz, smoothness, input_lipschitz, loss_range (when clipped), beta,
    discrepancy, overfitting_mean, overfitting_seed_averaged, overfitting, gap, rollout, and for a
    run, certificate."""
    inversions: dict[str, Inversion] = {}
    """samples, steps and batch_size for a wanted gap; units for a wanted risk."""
    assumptions: list[str]
    """What the sound figures rest on."""
    notes: list[str] = []
