"""From what the user named to a problem, or to splits of episodes to train on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from iclgauge import progress
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.series.splitting import SeriesData, read_series
from iclgauge.data.sources import TASK_PREFIX, as_sources, is_task
from iclgauge.data.splits import Splits
from iclgauge.data.tasks import Task, load_task, task_splits
from iclgauge.data.tasks.fresh import FreshEpisodes
from iclgauge.errors import InputError
from iclgauge.problems.forecasting.histories import history_splits, loss_for
from iclgauge.problems.forecasting.problem import ForecastingProblem
from iclgauge.problems.numeric import NumericProblem
from iclgauge.problems.synthetic import SyntheticProblem
from iclgauge.run import folder
from iclgauge.settings.audit import AuditSettings, ModelSettings
from iclgauge.settings.data import DataSettings
from iclgauge.settings.training import DEFAULT_BATCH_SIZE

_TASK_SAMPLES = 1600
_SAMPLES = (1000, 100_000)
_MOST_DEFAULT_VALUES = 2**24


@dataclass(frozen=True)
class TrainingData:
    splits: Splits[NumericEpisodes]
    task: Task | None
    histories: Callable[[], Splits[NumericEpisodes]] | None = None
    """For series: cuts the patch transformer's windows, for the default metric."""


def load_problem(source: Any, target: Any, settings: AuditSettings) -> NumericProblem:
    data = _read(source, target, settings, settings.step_count)
    problem: NumericProblem
    if isinstance(data, TrainingData):
        assert data.task is not None
        problem = SyntheticProblem(data.task, data.splits, settings)
    else:
        problem = ForecastingProblem(data, settings)
        if settings.init is not None and _has_seen_holdout(data, settings, settings.init):
            problem.doubt(
                f"The model in {settings.init} was fitted on this same data under another split, "
                "so it has probably seen the holdout, which voids the certificate. Repeat that "
                "run's data options, or leave out --init."
            )
    progress.note(*problem.summary.notes)
    return problem


def load_inputs(source: Any, target: Any, settings: ModelSettings, steps: int) -> TrainingData:
    """Read and split the data. `steps` sizes the sample of windows that is trained on."""
    data = _read(source, target, settings, steps)
    if not isinstance(data, TrainingData):
        data = TrainingData(data.splits, None, partial(history_splits, data, loss_for(None)))
    progress.note(*data.splits.summary.notes)
    return data


def _read(
    source: Any, target: Any, settings: ModelSettings, steps: int
) -> TrainingData | SeriesData:
    sources, targets = as_sources(source), as_sources(target)
    if not sources:
        raise InputError("Give a SOURCE: a file of series, or a task such as task:recurrence.")
    batch_size = settings.batch_size or DEFAULT_BATCH_SIZE
    samples = int(np.clip(steps * batch_size // 2, *_SAMPLES))  # each is drawn about twice
    if any(map(is_task, sources + targets)):
        if targets or not all(map(is_task, sources)):
            raise InputError(
                "A task brings its own target. Give it as the only SOURCE, without --target; "
                "--task-option shifts it."
            )
        named = [s.removeprefix(TASK_PREFIX) if isinstance(s, str) else s for s in sources]
        task = load_task(named, settings)
        stream = None
        if settings.fresh and steps:
            stream = FreshEpisodes(task, settings, steps=steps, batch_size=batch_size)
        samples = _task_samples(task, samples)
        return TrainingData(
            task_splits(task, settings, default_samples=samples, stream=stream), task
        )
    if settings.fresh:
        raise InputError("--fresh needs a task, since a file has only its own data. Leave it out.")
    context = settings.context
    if settings.init is not None:
        earlier = folder.load_result(settings.init).data
        context = context or earlier.context
        settings = settings.model_copy(update={"horizon": settings.horizon or earlier.horizon})
    return read_series(
        sources,
        targets,
        settings,
        default_samples=samples,
        budget=(settings.budget.cutoffs, settings.budget.forecasts),
        by=getattr(settings, "by", ()),
        context=context,
    )


def _task_samples(task: Task, for_the_steps: int) -> int:
    """Choose the training set's size: the paper's N, or far more for a function class."""
    one = task.sample(1, np.random.default_rng(0), target=False)
    if one.trained_on == "outputs":
        return _TASK_SAMPLES
    held = max(one.values.size, task.parameter_count)
    return min(for_the_steps, max(_SAMPLES[0], _MOST_DEFAULT_VALUES // held))


def _has_seen_holdout(data: SeriesData, settings: ModelSettings, run: Path) -> bool:
    summary, earlier = data.summary, folder.load_result(run).data
    hashes = list(summary.hashes.values())
    if set(hashes[data.sources :] or hashes).isdisjoint(earlier.hashes.values()):
        return False
    # These may be given in one run and follow from the data in the other, so their values count.
    resolved = {"context", "horizon", "cutoffs"}
    harmless = {"samples", "period", "split_seed", "known", "past"}
    decisive = set(DataSettings.model_fields) - resolved - harmless
    same = summary.model_dump(include=resolved) == earlier.model_dump(include=resolved)
    return not (same and folder.split_alike(run, earlier, summary, settings, decisive))
