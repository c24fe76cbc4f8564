"""How much of each measurement a text audit does, and how long that should take."""

from dataclasses import dataclass, replace
from time import perf_counter
from typing import TypeVar

import numpy as np
import torch

from iclgauge import progress
from iclgauge.data.splits import Splits
from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.errors import InputError
from iclgauge.measure.detail import Detail
from iclgauge.nets.language.forest import Forest
from iclgauge.nets.language.network import TextNetwork
from iclgauge.settings.audit import AuditSettings, StabilitySettings
from iclgauge.training.loop import Lane
from iclgauge.training.sampling import Sampler
from iclgauge.training.study import Study

S = TypeVar("S", bound=StabilitySettings)


@dataclass(frozen=True)
class TextPlan:
    steps: int
    candidates: tuple[str, ...]
    mixes: int
    draws: int
    rows: int
    """Validation rows for every choice. Weightings are compared on twice as many held out."""
    twins: int
    twin_seeds: int
    twin_steps: int
    probes: int

    @property
    def detail(self) -> Detail:
        return Detail(
            curve_points=3,
            curve_episodes=self.rows // 2,
            twin_points=2,
            twin_probes=self.rows // 16,
            gap_episodes=self.rows // 8,
            screen_probes=self.rows // 4,
            sensitivity_episodes=self.rows // 8,
        )


PLANS = {
    "quick": TextPlan(50, ("pooled",), 3, 2, 96, 2, 1, 4, 1),
    "standard": TextPlan(100, ("eq5", "pooled"), 5, 3, 160, 3, 2, 8, 1),
    "thorough": TextPlan(300, ("eq5", "classifier", "pooled"), 9, 5, 1024, 8, 3, 100, 4),
}
_USUAL_TOKENS = 64
_FEWEST_ROWS = 64
_TIMED_ROWS = 24
# Passes of a batch, forward and back, that one step of the screen and one Lanczos run cost.
_SCREEN_COST, _PROBE_COST = 8, 25


def make_plan(settings: S) -> tuple[TextPlan, S]:
    """Apply the options to the effort's plan, and fill the options' defaults from that plan."""
    if settings.screen == "remove" and "screen" in settings.model_fields_set:
        raise InputError(
            "--screen remove would leave a row in the prompts of others. For text, use "
            "--screen replace, which is the default."
        )
    given = settings.model_dump(include={"steps", "draws", "twins", "twin_seeds", "twin_steps"})
    plan = replace(PLANS[settings.effort], **{k: v for k, v in given.items() if v is not None})
    screen = "off" if settings.screen == "off" else "replace"
    filled = {"twins": plan.twins, "twin_seeds": plan.twin_seeds, "screen": screen}
    return plan, settings.model_copy(update=filled)


def scale_to_lengths(plan: TextPlan, network: TextNetwork, validation: TextEpisodes) -> TextPlan:
    """Plan fewer rows if each costs many tokens: long texts, many labels, retrieved prompts."""
    tokens = _tokens_a_row(network, validation)
    affordable = int(plan.rows * _USUAL_TOKENS / tokens)
    return replace(plan, rows=int(np.clip(affordable, _FEWEST_ROWS, plan.rows)))


def announce_time(
    plan: TextPlan,
    study: Study[TextEpisodes],
    splits: Splits[TextEpisodes],
    settings: AuditSettings,
) -> None:
    """Time a few rows and one step, and scale them up by the work that is planned."""
    network = study.network
    assert isinstance(network, TextNetwork)
    sample = splits.validation.take(slice(_TIMED_ROWS))
    requests, began = network.requests(sample), perf_counter()
    with torch.no_grad():
        network.model.forward(requests)
    # A longer pass spreads the cost of shared demonstrations over more rows.
    token = (perf_counter() - began) / len(Forest(requests))
    row = token * _tokens_a_row(network, splits.validation)
    step = _seconds_a_step(study) if plan.steps else 0.0

    detail, compared = plan.detail, min(plan.rows, len(splits.validation))
    holdout = splits.summary.splits["holdout"].units
    held = min(2 * plan.rows, holdout)
    tried = len(plan.candidates)
    prompts = plan.mixes * plan.draws
    rows = (prompts + tried + 5) * compared + (tried + 6) * held + 3 * holdout
    rows += len(splits.train) * bool(plan.steps) + 4 * plan.rows
    main = rows * row + (1 + tried) * plan.steps * step + plan.probes * _PROBE_COST * step

    twins = 0.0
    if plan.twins and plan.steps:
        runs = (plan.twins + 1) * plan.twin_seeds
        rows = runs * detail.twin_points * 2 * (detail.twin_probes + detail.gap_episodes)
        if settings.screen != "off":
            checks = max(plan.twins, detail.fewest_confirmed) + 1
            runs, rows = runs + checks + _SCREEN_COST, rows + checks * detail.screen_probes
        twins = runs * min(plan.twin_steps, plan.steps) * step + rows * row
    share = f", of which {_in_words(twins)} for twins (--twins 0 skips them)" if twins else ""
    progress.note(f"Estimated time: {_in_words(main + twins)}{share}.")


def _tokens_a_row(network: TextNetwork, validation: TextEpisodes) -> float:
    sample = validation.take(slice(2 * _FEWEST_ROWS))
    return len(Forest(network.requests(sample))) / len(sample)


def _seconds_a_step(study: Study[TextEpisodes]) -> float:
    trainer = study.trainer
    lanes = [Lane(study.replica, Sampler(study.replica, trainer.samples, study.recipe))]
    state, began = trainer.initial_state([study.replica.seed]), perf_counter()
    trainer.step(state, lanes, 1)
    return perf_counter() - began


def _in_words(seconds: float) -> str:
    if seconds < 90:
        return "a minute or less"
    return f"about {seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"
