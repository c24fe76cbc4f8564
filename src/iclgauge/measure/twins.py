"""Algorithmic stability (the paper's Def. 3) from replace-one twins."""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy.special import gammaincinv, stdtrit
from torch import Tensor

from iclgauge.arrays import Floats
from iclgauge.measure.curve import recorded_steps
from iclgauge.measure.detail import FINE, Detail
from iclgauge.nets.network import E
from iclgauge.records.base import Interval
from iclgauge.records.stability import Stability, TwinStep
from iclgauge.stats.intervals import finite_losses, mean_interval
from iclgauge.training.resuming import Notes
from iclgauge.training.sampling import independent_generator
from iclgauge.training.study import Study
from iclgauge.words import counted


def measure_stability(
    study: Study[E], validation: E, *, twins: int, seeds: int, detail: Detail = FINE
) -> Stability:
    """Replace `twins` samples, one at a time, and retrain each under `seeds` seeds.

    A twin is probed on shared validation episodes, then on the sample that it lost and the one
    that it gained.
    """
    generator = independent_generator(study.replica.seed)
    weights = study.weights
    twins = min(twins, int(np.count_nonzero(weights)))
    replaced = generator.choice(len(weights), twins, replace=False, p=weights)
    inserted = study.replacements[replaced]

    shared = validation.at_most(detail.twin_probes)
    pool = study.trainer.pool
    probes = [
        shared.join(pool.take(np.array(pair))) for pair in zip(replaced, inserted, strict=True)
    ]
    gap_train = study.train.take(generator.choice(len(weights), detail.gap_episodes, p=weights))
    gap_validation = validation.at_most(detail.gap_episodes)

    steps = recorded_steps(study.recipe.steps, detail.twin_points)
    changes = np.zeros((len(steps), twins, len(shared) + 2, seeds))
    distances, own_rise = np.zeros((2, len(steps), twins, seeds))
    gaps = np.zeros((len(steps), seeds))
    notes: Notes = {"changes": changes, "distances": distances, "rise": own_rise, "gaps": gaps}

    def losses(theta: Tensor, episodes: E) -> Floats:
        return finite_losses(study.network.trained(theta).losses(episodes))

    def compare(step: int, position: int, theta: Tensor) -> None:
        at, (seed, member) = steps.index(step), divmod(position, twins + 1)
        if member == 0:
            notes[f"original {at} {seed}"] = theta.clone()
            gaps[at, seed] = losses(theta, gap_validation).mean() - losses(theta, gap_train).mean()
            return
        twin, original = member - 1, torch.as_tensor(notes[f"original {at} {seed}"])
        distances[at, twin, seed] = float((theta - original).norm())
        if distances[at, twin, seed] > 0:
            # Score both on the same batch, so that rounding adds no difference.
            difference = losses(theta, probes[twin]) - losses(original, probes[twin])
            changes[at, twin, :, seed] = np.abs(difference).mean(axis=1)
            own_rise[at, twin, seed] = difference[-2].mean()

    swaps = [{}, *({int(i): int(j)} for i, j in zip(replaced, inserted, strict=True))]
    replicas = [
        replace(study.replica, seed=study.replica.seed + seed, swaps=swap)
        for seed in range(seeds)
        for swap in swaps
    ]
    label = f"Training {counted(twins, 'twin')}, {counted(seeds, 'seed')} each"
    study.trainer.watch(replicas, compare, steps, label, notes)

    beta_max, beta_mean = largest_mean(changes[-1]), crossed_mean(changes[-1].mean(axis=1))
    return Stability(
        beta_max=beta_max.mean,
        beta_mean=beta_mean.mean,
        twins=twins,
        seeds=seeds,
        probes=len(shared) + 2,
        beta_max_interval=beta_max,
        beta_mean_interval=beta_mean,
        expected_gap=crossed_mean(own_rise[-1], floor=-math.inf),
        steps=study.recipe.steps,
        samples=len(study.train),
        shortened=study.shortened,
        over_steps=[
            TwinStep(
                step=step,
                beta_max=changes[at].mean(axis=-1).max(),
                beta_mean=changes[at].mean(),
                distance_mean=distances[at].mean(),
                distance_max=distances[at].mean(axis=-1).max(),
                gap=gaps[at].mean(),
            )
            for at, step in enumerate(steps)
        ],
    )


def largest_mean(changes: Floats) -> Interval:
    """Return the largest mean over the last axis (seeds), with an interval for seed noise.

    Taking the maximum favours lucky entries, so the lower end holds for all entries together.
    """
    seeds = changes.shape[-1]
    means = changes.mean(axis=-1)
    # If no twin's sample was drawn, nothing was seen that could bound the change.
    if seeds == 1 or not changes.any():
        return Interval(mean=means.max(), low=None, high=None)
    errors = changes.std(axis=-1, ddof=1) / math.sqrt(seeds)
    low = (means - stdtrit(seeds - 1, 1 - 0.025 / means.size) * errors).max()
    high = (means + stdtrit(seeds - 1, 0.975) * errors).max()
    # Changes are skewed, so seeds that understate a mean understate its error too. The upper end
    # also allows for a gamma law with the relative error that the entries have on average.
    if errors.any():
        shape = 1 / np.square(errors[means > 0] / means[means > 0]).mean()
        high = max(high, means.max() * shape / gammaincinv(shape, 0.025))
    return Interval(mean=means.max(), low=max(low, 0.0), high=high)


def crossed_mean(values: Floats, floor: float = 0.0, level: float = 0.95) -> Interval:
    """Average [twin, seed] values, with an interval for the noise of both twins and seeds."""
    mean = float(values.mean())
    below, above = [], []
    for margin in (values.mean(axis=1), values.mean(axis=0)):
        part = mean_interval(margin, np.arange(len(margin)).astype(str), level=level)
        if part.low is None or part.high is None or not values.any():
            return Interval(mean=mean, low=None, high=None)
        below.append(part.mean - part.low)
        above.append(part.high - part.mean)
    return Interval(
        mean=mean, low=max(mean - math.hypot(*below), floor), high=mean + math.hypot(*above)
    )
