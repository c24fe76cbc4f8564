"""Drawing an audit's splits from a task."""

from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np

from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.splits import Splits
from iclgauge.data.tasks.base import Task
from iclgauge.data.tasks.fingerprint import task_hashes
from iclgauge.data.tasks.fresh import FreshEpisodes
from iclgauge.errors import InputError
from iclgauge.records.data import DataSummary, SplitSize
from iclgauge.settings.data import DataSettings

_TARGET_PARTS = ("adapt", "validation", "holdout")
_FRESH_KEPT = 2000


@dataclass(frozen=True)
class FreshSplits(Splits[NumericEpisodes]):
    """`train` is only a sample of what `stream` gives to training."""

    stream: FreshEpisodes


def draw_part(task: Task, part: str, size: int, split_seed: int) -> NumericEpisodes:
    """Draw one part from its own random stream, so that resizing it changes no other."""
    stream = np.random.SeedSequence(split_seed, spawn_key=[crc32(part.encode())])
    episodes = task.sample(size, np.random.default_rng(stream), target=part in _TARGET_PARTS)
    return replace(episodes, unit=np.strings.add(f"{part}-", episodes.unit))


def task_splits(
    task: Task,
    settings: DataSettings,
    *,
    default_samples: int,
    stream: FreshEpisodes | None = None,
) -> Splits[NumericEpisodes]:
    """Draw the parts of an audit. With a `stream`, training takes its episodes from there."""
    sizes = _target_sizes(settings)
    sizes = {"source_holdout": sizes["holdout"]} | sizes
    parts = {part: draw_part(task, part, n, settings.split_seed) for part, n in sizes.items() if n}
    parts.setdefault("adapt", parts["holdout"].take(slice(0)))
    if stream:
        samples, train = stream.steps * stream.batch_size, stream.trained_on(_FRESH_KEPT)
        spare = draw_part(task, "spare", stream.batch_size, settings.split_seed)
    else:
        samples = settings.samples or default_samples
        train, spare = (
            draw_part(task, part, samples, settings.split_seed) for part in ("train", "spare")
        )
    if train.values.shape[1:] != parts["holdout"].values.shape[1:]:
        raise InputError(
            f"task:{task.name} draws source episodes of shape {train.values.shape[1:]} and target "
            f"episodes of shape {parts['holdout'].values.shape[1:]}. Make them alike."
        )

    summary = DataSummary(
        origin="task",
        source=f"task:{task.name}",
        target=task.target_name if task.shifted else None,
        rows_read=0,
        rows_dropped=0,
        source_units=samples + sizes["source_holdout"],
        target_units=settings.target_samples,
        unit="episode",
        splits={
            part: SplitSize(units=n, episodes=n) for part, n in ({"train": samples} | sizes).items()
        },
        context=train.prompt_len,
        horizon=train.horizon,
        variables=[f"x{k + 1}" for k in range(train.dim)],
        loss=_loss_in_words(train),
        noise_floor=task.noise_floor,
        hashes=task_hashes(task, [train, parts["holdout"]]),
        notes=[_fresh_note(stream, len(train))] if stream else [],
    )
    if stream:
        return FreshSplits(train=train, spare=spare, **parts, summary=summary, stream=stream)
    return Splits(train=train, spare=spare, **parts, summary=summary)


def _loss_in_words(episodes: NumericEpisodes) -> str:
    if episodes.tokens:
        return "the cross-entropy of each token after the prompt, in nats"
    if not episodes.labelled:
        return "squared error, summed over coordinates"
    loss = f"squared error of the query's label after {episodes.shots} demonstrations"
    return loss if episodes.loss_unit == 1 else f"{loss}, divided by {episodes.loss_unit:g}"


def _fresh_note(stream: FreshEpisodes, kept: int) -> str:
    note = f"Every step draws new episodes. Training risk is measured on {kept:,} of them"
    if stream.first_full_step == 1:
        return f"{note}."
    return f"{note}, from step {stream.first_full_step:,} on, where the curriculum ends."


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
