"""Settings of a sweep's cells, and of the commands that run them."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from iclgauge.settings.audit import AuditSettings, ModelSettings
from iclgauge.settings.base import Settings
from iclgauge.settings.runs import ComputeSettings

Scale = Literal["quick", "paper"]
TRANSFORMER = "transformer"


class CellSettings(ModelSettings):
    """What a grid may set: the audit's data and training options, and these."""

    architecture: Literal["gpt2", "paper"] = "gpt2"
    """GPT-2 with a linear read-in and read-out, or the paper's Def. 1-2 transformer."""
    model: str = TRANSFORMER
    """Any name that the audit's --model takes for numbers, such as python:MODULE:OBJECT."""
    model_option: list[str] = []
    """The model's own options, as KEY=VALUE."""
    measure: Literal["risk", "stability", "constants", "bounds"] = "risk"
    """Risks beside baselines, replace-one twins, Lipschitz and smoothness constants, or all of
    these with Theorems 1 and 4."""
    cap: float | None = Field(None, gt=0)
    """Clip every measured loss here, which gives the theorems an M. Training is not clipped."""
    delta: float = Field(0.05, gt=0, lt=1)
    """The chance that a bound on the gap is wrong."""
    by_shots: bool = False
    """Also score the model and the baselines with fewer demonstrations."""
    target_samples: int = Field(4000, ge=8)
    """Target episodes to draw from a task. Cells are scored on the validation share."""
    baselines: Literal["all", "floors"] = "all"
    """Every baseline of the audit, or only zero and Bayes, which need no fitting."""
    checkpoints: int = Field(0, ge=0, le=1000)
    """Also score the model at about this many steps of its training."""
    weights: Literal["uniform", "recency", "eq5"] = "uniform"
    """How the training samples are weighted."""
    group_share: dict[str, float] = {}
    """Total weight of each named group of samples. The other groups share what is left."""
    twins: int = Field(8, ge=1)
    """Samples to replace, when measuring stability."""
    twin_seeds: int = Field(2, ge=1)
    """Seeds under which each twin is trained."""
    probes: int = Field(8, ge=1)
    """Episodes on which constants are measured."""
    probe_inputs: bool = True
    """Also measure the Lipschitz constant in the input, which is slow for a large model."""

    @model_validator(mode="after")
    def _check_cell(self) -> Self:
        if self.init is not None:
            raise ValueError("A sweep trains each cell from its seed: leave out init.")
        shares = self.group_share.values()
        if min(shares, default=0) < 0 or sum(shares) > 1 + 1e-9:
            raise ValueError("The values of group_share must be 0 or more, and sum to at most 1.")
        if self.measure == "bounds" and self.cap is None and self.max_norm is None:
            raise ValueError("The theorems need a bounded loss. Give a cap, such as cap = 4.")
        if self.by_shots and self.measure in ("stability", "constants"):
            raise ValueError(f"by_shots measures risks. Leave it out with {self.measure}.")
        has_twins = self.measure in ("stability", "bounds")
        if self.fresh and (shares or self.weights != "uniform" or has_twins):
            raise ValueError("With fresh there are no samples to weight or replace. Leave it out.")
        if shares and self.weights != "uniform":
            raise ValueError("Give either weights or group_share, not both.")
        return self

    @property
    def model_options(self) -> dict[str, Any]:
        return self.for_audit().options_by_model([self.model])[self.model]

    def for_audit(self) -> AuditSettings:
        """Return the settings with which an audit would read this data and make this model."""
        given = self.model_dump(include=set(ModelSettings.model_fields), exclude_defaults=True)
        own = {"target_samples": self.target_samples, "model_option": self.model_option}
        return AuditSettings.checked(given | own)


class MixSettings(ComputeSettings):
    """Settings of the cell that tunes a language model, which only table4 uses."""

    model: str
    model_digest: str
    samples: int
    queries: int
    """From each domain."""
    steps: int


class ExecutorSettings(Settings):
    jobs: int | None = Field(None, ge=1)
    """Local processes: by default one a core, or one in all if there is a GPU."""
    scheduler: str | None = None
    """Send the cells to the Dask scheduler at this address, such as tcp://10.0.0.5:8786."""
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """Where each worker computes."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The first seed. The others count up from it."""
    seeds: int | None = Field(None, ge=1, le=10_000)
    """How many seeds to run, in place of the grid's own number."""
    dry_run: bool = False
    """Only count the cells, and estimate their time and memory."""

    @model_validator(mode="after")
    def _check_executor(self) -> Self:
        if self.jobs is not None and self.scheduler is not None:
            raise ValueError("--jobs counts local processes: leave it out with --scheduler.")
        return self


class SweepSettings(ExecutorSettings):
    pass


class ReproduceSettings(ExecutorSettings):
    scale: Scale = "quick"
    """Small models and 5 seeds, or the paper's own model."""
    data: Path | None = None
    """For table4: the folder that holds rt_polarity/ and poem_sentiment/."""
    model: str = "openai-community/gpt2"
    """For table4: the language model, by name or folder."""
