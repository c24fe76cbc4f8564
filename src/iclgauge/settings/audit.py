"""How much measuring to do, and what to certify."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, field_validator

from iclgauge.errors import InputError
from iclgauge.settings.base import as_list, flag
from iclgauge.settings.data import DataSettings
from iclgauge.settings.runs import ClusterSettings, ComputeSettings
from iclgauge.settings.scoring import ScoringSettings
from iclgauge.settings.text import TextAuditSettings, TextSettings
from iclgauge.settings.training import TrainingSettings


@dataclass(frozen=True)
class Effort:
    steps: int
    twins: int
    twin_seeds: int
    twin_steps: int
    probes: int
    """Episodes on which constants are measured."""
    candidates: tuple[str, ...]
    """Weightings to try beside uniform."""
    cutoffs: int
    """Holdout cutoffs in a backtest of many series. Few series get more, up to `forecasts`."""
    forecasts: int


_FOR_TEXT_TOO = {
    *("target_where", "split", "split_seed", "samples", "target_samples", "shots", "horizon"),
    *("init", "optimizer", "steps", "batch_size", "lr", "alpha", "clip", "bf16", "memory"),
    *TextSettings.model_fields,
}
_STANDARD_CANDIDATES = ("eq5", "eq5_groups", "classifier", "recency", "pooled")
EFFORTS = {
    "quick": Effort(500, 6, 2, 60, 4, ("eq5", "pooled"), 6, 300),
    "standard": Effort(1200, 12, 3, 150, 16, _STANDARD_CANDIDATES, 12, 1200),
    "thorough": Effort(3000, 16, 5, 1000, 64, _STANDARD_CANDIDATES, 24, 9600),
}


class ModelSettings(TrainingSettings, DataSettings):
    effort: Literal["quick", "standard", "thorough"] = "standard"
    """How much to measure: it sets the default cutoffs, training steps and diagnostics."""

    @property
    def budget(self) -> Effort:
        return EFFORTS[self.effort]

    @property
    def step_count(self) -> int:
        """The training steps for series and tasks. Text has a plan of its own."""
        return self.budget.steps if self.steps is None else self.steps


class StabilitySettings(TextSettings, ModelSettings):
    twins: int | None = Field(None, ge=0)
    """Samples to replace, and samples on which to check the screen; 0 skips both."""
    twin_seeds: int | None = Field(None, ge=1)
    """Seeds under which each twin is trained."""
    twin_steps: int | None = Field(None, ge=1)
    """Most steps for twins and the screen. A longer training is scaled down to this."""
    screen: Literal["remove", "replace", "off"] = "remove"
    """Screen every sample for the effect of leaving it out, or of drawing another instead."""

    def check_for_text(self) -> None:
        for name in (*DataSettings.model_fields, *TrainingSettings.model_fields):
            if name in self.model_fields_set and name not in _FOR_TEXT_TOO:
                raise InputError(
                    f"{flag(name)} is for series and tasks, not for text. Leave it out."
                )
        if self.horizon is not None and self.completion is None:
            raise InputError("--horizon limits the tokens of a --completion. A label is one step.")


class AuditSettings(ClusterSettings, TextAuditSettings, ScoringSettings, StabilitySettings):
    diagnostics: Literal["on", "off"] = "on"
    """Whether to measure why the model errs, once the leaderboard and its bounds are saved."""
    reweight: Literal["auto", "off"] = "auto"
    """Try weightings toward the target, and use one only if validation favours it."""
    model_option: list[str] = Field(default_factory=list)
    """An option of a model's own, as KEY=VALUE, or as MODEL.KEY=VALUE among several. Repeats."""

    _one_or_many = field_validator("model_option", mode="before")(as_list)

    @property
    def names_transformer(self) -> bool:
        """True if an option was given that only a model trained here could use."""
        training = TrainingSettings.model_fields.keys() - ComputeSettings.model_fields.keys()
        training |= {"samples", "fresh", "twin_seeds", "twin_steps"}
        given = (getattr(self, name) for name in training & self.model_fields_set)
        return bool(self.twins) or any(each is not None and each is not False for each in given)

    def options_by_model(self, names: Sequence[str]) -> dict[str, dict[str, Any]]:
        """Group --model-option by model. Values are read as JSON if valid, else as text."""
        found: dict[str, dict[str, Any]] = {name: {} for name in names}
        for text in self.model_option:
            left, equals, value = text.partition("=")
            model, _, key = left.rpartition(".")
            model = model or (names[0] if len(names) == 1 else "")
            if not equals or model not in found:
                raise InputError(
                    f"--model-option {text} does not name one of the models given by --model. "
                    "Write it as MODEL.KEY=VALUE."
                )
            found[model][key] = value
            with suppress(ValueError):
                found[model][key] = json.loads(value)
        return found
