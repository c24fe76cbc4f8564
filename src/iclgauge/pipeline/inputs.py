"""From what the user named to splits of episodes."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from iclgauge import progress
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.series import series_splits
from iclgauge.data.splits import Splits
from iclgauge.data.tasks import Task, load_task, task_splits
from iclgauge.errors import InputError
from iclgauge.pipeline import folder
from iclgauge.records.data import DataSummary
from iclgauge.settings.audit import ModelSettings
from iclgauge.settings.data import DataSettings
from iclgauge.settings.training import DEFAULT_BATCH_SIZE

_TASK_PREFIX = "task:"
_TASK_SAMPLES = 1600
_SERIES_SAMPLES = (1000, 100_000)


@dataclass(frozen=True)
class Inputs:
    splits: Splits[NumericEpisodes]
    task: Task | None


def load_inputs(source: Any, target: Any, settings: ModelSettings, steps: int) -> Inputs:
    """Read and split the data. `steps` sizes the sample of windows that is trained on."""
    sources, targets = _listed(source), _listed(target)
    if not sources:
        raise InputError("Give a SOURCE: a file of series, or a task such as task:recurrence.")
    task = None
    if any(isinstance(each, str) and each.startswith(_TASK_PREFIX) for each in sources + targets):
        if len(sources) > 1 or targets:
            raise InputError(
                "A built-in task brings its own target. Give it as the only SOURCE, "
                "without --target."
            )
        task = load_task(sources[0].removeprefix(_TASK_PREFIX), settings)
        splits = task_splits(task, settings, default_samples=_TASK_SAMPLES)
    else:
        twice_each = steps * (settings.batch_size or DEFAULT_BATCH_SIZE) // 2
        samples = int(np.clip(twice_each, *_SERIES_SAMPLES))
        splits = _read_series(sources, targets, settings, samples)
    for note in splits.summary.notes:
        progress.note(note)
    return Inputs(splits, task)


def _read_series(
    sources: list[Any], targets: list[Any], settings: ModelSettings, samples: int
) -> Splits[NumericEpisodes]:
    splits = series_splits(sources, targets, settings, default_samples=samples)
    if settings.init is None:
        return splits
    earlier = folder.load_result(settings.init).data
    window = {
        "context": settings.context or earlier.context,
        "horizon": settings.horizon or earlier.horizon,
    }
    if window != splits.summary.model_dump(include=set(window)):
        splits = series_splits(
            sources, targets, settings.model_copy(update=window), default_samples=samples
        )

    summary = splits.summary
    hashes = list(summary.hashes.values())
    held_out_from = set(hashes[len(sources) :] or hashes)
    if held_out_from.isdisjoint(earlier.hashes.values()) or _split_alike(
        summary, earlier, settings, settings.init
    ):
        return splits
    seen = (
        f"The model in {settings.init} was fitted on this same data under another split, so it "
        "has probably seen the holdout, which voids the certificate. Repeat that run's data "
        "options, or leave out --init."
    )
    update = {"notes": [*summary.notes, seen], "assumption": f"{summary.assumption} {seen}"}
    return replace(splits, summary=summary.model_copy(update=update))


def _split_alike(
    summary: DataSummary, earlier: DataSummary, settings: ModelSettings, run: Path
) -> bool:
    asked = folder.load_json(run / folder.SETTINGS).get("request", {}).get("settings", {})
    options = settings.model_dump(mode="json", include=set(DataSettings.model_fields) - {"samples"})
    return (
        list(summary.hashes.values()) == list(earlier.hashes.values())
        and (summary.target is None) == (earlier.target is None)
        and options.items() <= asked.items()
    )


def _listed(given: Any) -> list[Any]:
    """A list of files or frames is several sources; a list of arrays or numbers is one."""
    if given is None:
        return []
    several = isinstance(given, list | tuple) and all(
        isinstance(each, str | os.PathLike) or hasattr(each, "columns") for each in given
    )
    return list(given) if several else [given]
