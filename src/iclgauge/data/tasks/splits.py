"""Drawing an audit's splits from a task."""

from dataclasses import replace
from zlib import crc32

import numpy as np

from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.splits import Splits
from iclgauge.data.tasks.base import Task
from iclgauge.errors import InputError
from iclgauge.records.data import DataSummary, SplitSize
from iclgauge.settings.data import DataSettings


def task_splits(
    task: Task, settings: DataSettings, *, default_samples: int
) -> Splits[NumericEpisodes]:
    """Draw each part from a random stream of its own, so that resizing one changes no other."""
    samples = settings.samples or default_samples
    target = _target_sizes(settings)
    source = {"train": samples, "spare": samples, "source_holdout": target["holdout"]}
    sizes = source | target

    def draw(part: str) -> NumericEpisodes:
        stream = np.random.SeedSequence(settings.split_seed, spawn_key=[crc32(part.encode())])
        episodes = task.sample(sizes[part], np.random.default_rng(stream), target=part in target)
        return replace(episodes, unit=np.strings.add(f"{part}-", episodes.unit))

    parts = {part: draw(part) for part in sizes}
    summary = DataSummary(
        origin="task",
        source=f"task:{task.name}",
        target=f"the target law of task:{task.name}" if task.shifted else None,
        rows_read=0,
        rows_dropped=0,
        source_units=samples + source["source_holdout"],
        target_units=settings.target_samples,
        unit="episode",
        splits={
            part: SplitSize(units=n, episodes=n) for part, n in sizes.items() if part != "spare"
        },
        context=parts["train"].prompt_len,
        horizon=task.horizon,
        variables=[f"x{k + 1}" for k in range(parts["train"].dim)],
        loss="squared error, summed over coordinates",
        noise_floor=task.noise_floor,
    )
    return Splits(**parts, summary=summary)


def _target_sizes(settings: DataSettings) -> dict[str, int]:
    shares = settings.target_shares
    cuts = np.rint(np.cumsum([0.0, *shares.values()]) * settings.target_samples)
    sizes = {part: int(size) for part, size in zip(shares, np.diff(cuts), strict=True)}
    for part in ("validation", "holdout"):
        if not sizes[part]:
            raise InputError(
                f"--split {settings.split} leaves none of the {settings.target_samples} target "
                f"episodes for {part}. Raise --target-samples, or that share."
            )
    return sizes
