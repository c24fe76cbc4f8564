"""From what the user named to splits of episodes."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from iclgauge import progress
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.series import series_splits
from iclgauge.data.splits import Splits
from iclgauge.data.tasks import Task, load_task, task_splits
from iclgauge.errors import InputError
from iclgauge.settings.audit import DEFAULT_BATCH_SIZE, ModelSettings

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
        splits = series_splits(sources, targets, settings, default_samples=samples)
    for note in splits.summary.notes:
        progress.note(note)
    return Inputs(splits, task)


def _listed(given: Any) -> list[Any]:
    """A list of files or frames is several sources; a list of arrays or numbers is one."""
    if given is None:
        return []
    several = isinstance(given, list | tuple) and all(
        isinstance(each, str | os.PathLike) or hasattr(each, "columns") for each in given
    )
    return list(given) if several else [given]
