"""The field's standard figure: error against the number of demonstrations."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from iclgauge import progress
from iclgauge.arrays import Floats
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.tasks import Task
from iclgauge.data.tasks.splits import draw_part
from iclgauge.errors import NotApplicableError
from iclgauge.nets.learner import Forecaster
from iclgauge.records.base import Interval
from iclgauge.records.shots import ErrorByShots
from iclgauge.stats.intervals import finite_losses

_MOST_COUNTS = 41
_RESAMPLES = 1000


def error_by_shots(
    model: Forecaster,
    baselines: Mapping[str, Forecaster],
    task: Task,
    *,
    episodes: int,
    split_seed: int,
    part: str = "holdout",
    cap: float | None = None,
) -> ErrorByShots:
    """Score a part of the target with 0, 1, ... demonstrations, and for the holdout the source too.

    Each length is drawn again from the part's seed, not sliced from it, because a shift may
    treat the query differently from the demonstrations.
    """
    check_lengths(task)
    counts = np.unique(np.linspace(0, task.shots, _MOST_COUNTS).round().astype(int)).tolist()
    on_target = [model, *baselines.values()]
    shifted = task.shifted and part == "holdout"
    parts = {part: on_target} | ({"source_holdout": [model]} if shifted else {})
    errors: list[list[Floats]] = []  # [count, curve, episode]
    with progress.task("Varying the demonstrations", len(counts)) as advance:
        for shots in counts:
            row = []
            try:
                for name, learners in parts.items():
                    drawn = draw_part(task.resized(shots), name, episodes, split_seed)
                    drawn = replace(drawn, cap=cap)
                    row += [_errors(each, drawn, signs=task.classifies) for each in learners]
                errors.append(row)
            except Exception:  # A user's task or model may need a few demonstrations to start.
                if errors or shots == task.shots:
                    raise
            advance(1)
    curves = [bootstrap_means(each) for each in np.array(errors).swapaxes(0, 1)]
    return ErrorByShots(
        metric="error rate" if task.classifies else "loss",
        shots=counts[-len(errors) :],
        episodes=episodes,
        model=curves[0],
        model_on_source=curves[-1] if shifted else None,
        baselines=dict(zip(baselines, curves[1:], strict=False)),
    )


def check_lengths(task: Task) -> None:
    """Refuse a task that ignores `shots`: its curve would be flat, whatever the model does."""
    rng = np.random.default_rng(0)
    counts = task.shots, abs(task.shots - 1)
    if len({task.resized(shots).sample(2, rng, target=True).prompt_len for shots in counts}) < 2:
        raise NotApplicableError(
            f"task:{task.name} draws prompts of one length only. Make its sample follow self.shots."
        )


def bootstrap_means(errors: Floats) -> list[Interval]:
    """Return the mean of each row of [row, episode] errors, with a 95% percentile interval."""
    n, rng = errors.shape[1], np.random.default_rng(0)
    means = errors.mean(axis=1)
    if n < 2:
        return [Interval(mean=mean, low=None, high=None) for mean in means]
    resampled = [
        errors @ np.bincount(rng.integers(n, size=n), minlength=n) / n for _ in range(_RESAMPLES)
    ]
    ends = np.quantile(resampled, [0.025, 0.975], axis=0)
    return [Interval(mean=m, low=a, high=b) for m, a, b in zip(means, *ends, strict=True)]


def _errors(learner: Forecaster, episodes: NumericEpisodes, *, signs: bool) -> Floats:
    first = replace(episodes, values=episodes.values[:, : episodes.prompt_len + 1])
    forecasts = learner.forecast(first)
    if not signs:
        return finite_losses(first.losses(forecasts))[:, 0]
    return np.nan_to_num((1 - np.sign(forecasts) * first.outputs)[:, 0, 0] / 2, nan=1.0)
