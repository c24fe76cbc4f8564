"""Settings of the commands that use a finished run."""

from typing import Literal

from pydantic import Field

from iclgauge.settings.base import Settings
from iclgauge.settings.data import LayoutSettings


class ComputeSettings(Settings):
    seed: int = Field(0, ge=0, lt=2**32)
    """Seed of whatever is random: starting weights, batches, dropout, probes."""
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """Where to compute."""


class PredictSettings(ComputeSettings, LayoutSettings):
    level: Literal[50, 80, 90, 95] = 90
    """Percent coverage of the prediction intervals."""


class ProbeSettings(ComputeSettings):
    episodes: int = Field(64, ge=1)
    """Validation episodes to probe; a run keeps up to 256."""
