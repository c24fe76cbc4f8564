"""Settings of the commands that use a finished run."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from iclgauge.errors import InputError
from iclgauge.settings.base import Settings
from iclgauge.settings.data import LayoutSettings

LEVELS = (50, 80, 90, 95)
"""Percent coverage of the prediction intervals that a run stores, in the stored order."""


class ComputeSettings(Settings):
    seed: int = Field(0, ge=0, lt=2**32)
    """Seed of whatever is random: starting weights, batches, dropout, probes."""
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """Where to compute."""


class ClusterSettings(Settings):
    scheduler: str | None = None
    """Forecast series on the workers of this Dask scheduler, such as tcp://10.0.0.5:8786."""

    def refuse_scheduler(self) -> None:
        if self.scheduler is not None:
            raise InputError("--scheduler is for series, not for text or tasks. Leave it out.")


class EndpointSettings(Settings):
    base_url: str | None = None
    """Where openai:NAME is served, such as http://127.0.0.1:8080/v1. Texts go only there. The key
    is read from OPENAI_API_KEY."""
    max_calls: int | None = Field(None, ge=0)
    """Stop after this many calls to an endpoint. An audit can go on from there."""

    @model_validator(mode="after")
    def _check_url(self) -> Self:
        """Check the URL without repeating it, since it may hold a secret."""
        if self.base_url is not None:
            url = urlsplit(self.base_url)
            if url.scheme not in ("http", "https") or not url.hostname:
                raise ValueError("--base-url must start with http:// or https://, and name a host.")
            if "@" in url.netloc or url.query or url.fragment:
                raise ValueError(
                    "--base-url is saved with the run, so it may hold no password or query. Put "
                    "the key in OPENAI_API_KEY."
                )
        return self


class PredictSettings(ClusterSettings, EndpointSettings, ComputeSettings, LayoutSettings):
    level: int = 90
    """Percent coverage of the prediction intervals: 50, 80, 90 or 95."""
    text: str | None = None
    """For a run on text: the column of texts. Inferred if obvious."""
    model: str | None = None
    """The row of the leaderboard to use: by default the chosen one. For a run on text, it may
    instead be the folder to which its language model has moved."""
    trust_remote_code: bool = False
    """Run code that the run names: a language model's own, or an installed python:MODULE:OBJECT."""

    @field_validator("level")
    @classmethod
    def _check_level(cls, level: int) -> int:
        if level not in LEVELS:
            raise ValueError(f"choose one of {', '.join(map(str, LEVELS))}")
        return level


class ProbeSettings(ComputeSettings):
    episodes: int | None = Field(None, ge=1)
    """Validation episodes to probe: by default 64 of the 256 that a run keeps; 4 of 64 texts."""
    trust_remote_code: bool = False
    """Run code that the run names: a language model's own, or an installed python:MODULE:OBJECT."""
