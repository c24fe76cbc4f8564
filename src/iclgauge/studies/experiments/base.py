"""The `Experiment` type, and the training recipes that experiments share."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from iclgauge.records.studies import Chart, Curve
from iclgauge.settings.studies import ReproduceSettings, Scale
from iclgauge.studies.cells import Files, Point, task_cell
from iclgauge.studies.evidence import Claim
from iclgauge.studies.table import trace

PAPER, LEARNED = "paper's task", "learned task"
TASKS = (PAPER, LEARNED)
# In two dimensions, a horizon of 1 is not learned within these few steps.
TWO_SIGNS = ("dim=1", "source_means=0.8,-0.8", "source_weights=1,1", "target_means=0.8,-0.8")
SEEDS: dict[Scale, int] = {"quick": 5, "paper": 3}


@dataclass(frozen=True)
class Experiment:
    points: Callable[[ReproduceSettings, Files], Iterable[Point]]
    claims: Callable[[pl.DataFrame], Iterable[Claim]]
    chart: Callable[[pl.DataFrame], Chart]
    departures: Callable[[Scale], list[str]]


def seeds(settings: ReproduceSettings, usual: int | None = None) -> range:
    return range(settings.seed, settings.seed + (settings.seeds or usual or SEEDS[settings.scale]))


def points(
    source: str, options: Mapping[str, Any], labels: Mapping[str, Any], seeds: Iterable[int]
) -> Iterator[Point]:
    for seed in seeds:
        yield Point({**labels, "seed": seed}, task_cell(source, options, seed))


def algorithm_1(scale: Scale, samples: int) -> dict[str, Any]:
    """Return section 5's recipe: GPT-2, batches of sqrt(N), 200 steps of size 1 / t."""
    width, layers, heads = (256, 12, 8) if scale == "paper" else (32, 2, 2)
    return {
        "width": width,
        "layers": layers,
        "heads": heads,
        "lags": 1,
        "optimizer": "sgd",
        "steps": 200,
        "samples": samples,
        "batch_size": round(math.sqrt(samples)),
        "baselines": "floors",
    }


def learning_recipe(scale: Scale, samples: int) -> dict[str, Any]:
    """Return a recipe under which `task:signed-recurrence` is learned from the context."""
    return {
        "width": 32,
        "layers": 2,
        "heads": 2,
        "steps": 600 if scale == "paper" else 300,
        "samples": samples,
        "batch_size": 16,
        "baselines": "floors",
    }


def floors(table: pl.DataFrame, metric: str, along: str, **fixed: Any) -> list[Curve]:
    return [
        trace(table, metric, along, learner=name, **fixed).curve(name, role="baseline")
        for name in ("zero", "bayes")
    ]


def recipe_departures(scale: Scale) -> list[str]:
    model = {
        "paper": "The paper gives no width: 256 is used, after the code that it follows.",
        "quick": "GPT-2 is 32 wide with 2 layers and 2 heads, not 256, 12 and 8.",
    }
    return [
        model[scale],
        "Gradients are clipped to norm 1, and dropout is off. The paper mentions neither.",
        'Every "0.1 I" is read as a variance, and each episode has one coefficient vector.',
    ]
