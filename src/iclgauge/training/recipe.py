"""What to train: the optimiser's settings, and the replicas that share them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from iclgauge.arrays import Floats

_WARM_UP_SHARE = 0.1


@dataclass(frozen=True, kw_only=True)
class Recipe:
    steps: int
    batch_size: int
    lr: float
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    """"adam" keeps its step size and has no weight decay; "sgd" is the paper's Algorithm 1."""
    alpha: float = 1.0
    """Algorithm 1's step size is lr * t^-alpha."""
    clip: float | None = None
    """Largest norm of a step's gradient."""
    weight_decay: float = 0.01
    """AdamW only."""
    fresh: bool = False
    """Every step has episodes of its own, so there are no samples to weight or replace."""

    def step_size(self, step: int) -> float:
        """Return the step size at step 1, 2, ... AdamW has a linear warm-up and cosine decay."""
        if self.optimizer == "sgd":
            return float(self.lr * step**-self.alpha)
        if self.optimizer == "adam":
            return self.lr
        warm_up = math.ceil(_WARM_UP_SHARE * self.steps)
        if step <= warm_up:
            return self.lr * step / warm_up
        return self.lr * (1 + math.cos(math.pi * (step - warm_up) / (self.steps + 1 - warm_up))) / 2


@dataclass(frozen=True, kw_only=True, eq=False)
class Replica:
    """One training run. Replicas of one seed share their start, batches and dropout."""

    seed: int = 0
    weights: Floats | None = None
    """Weights of the first len(weights) episodes, at any scale. None is uniform."""
    draw_by_weight: bool = False
    """Draw batches in proportion to the weights, rather than scaling the gradients by them."""
    swaps: Mapping[int, int | None] = field(default_factory=dict)
    """For a twin: sample -> the episode that takes its place, or None to leave it out."""
