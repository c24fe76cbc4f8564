"""Finite-sample statements about the target."""

from iclgauge.records.base import Kind, Record


class Certificate(Record):
    """With probability 1 - delta, mean clipped rollout loss is at most `risk_upper`."""

    kind: Kind
    risk_upper: float
    cap: float
    delta: float
    units: int
    method: str
    order_seed: int
    """Seed of the order in which the betting bound met the units."""
    clipped_mean: float
    unclipped_mean: float
    share_clipped: float
    best_possible: float
    """The bound that these many units would give at zero loss."""
    assumption: str | None = None
    loss_correlation: float | None = None
    """Mean correlation of losses between series at equal times; an estimate."""
    block_correlation: float | None = None
    """Correlation of losses between neighbouring time blocks; an estimate."""


class HorizonStep(Record):
    step: int
    teacher_forced: float
    """Unclipped mean; an estimate."""
    rollout: float
    """Unclipped mean; an estimate."""
    rollout_clipped: float
    upper: float
    """Bound on the clipped rollout risk at this step alone, at delta."""
    band: float
    """The same bound at delta / horizon, so that it holds at all steps together."""


class Horizon(Record):
    """With probability 1 - delta, steps 1..`safe` each have clipped risk within `tolerance`."""

    kind: Kind
    safe: int
    tolerance: float
    tolerance_origin: str
    """Where the tolerance came from, in words."""
    units_needed: int
    """The fewest units that could certify the tolerance, even at zero loss."""
    too_few_units: bool
    """The next step's observed clipped mean is within tolerance, but its bound is not; or no
    losses at all could have been certified with these units."""
    steps: list[HorizonStep]
