"""The training loop."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np
import torch
from torch import Tensor

from iclgauge import progress
from iclgauge.checkpoints import Checkpoint
from iclgauge.errors import DivergenceError, InputError
from iclgauge.nets.kernels import repeatable
from iclgauge.nets.network import E, Network
from iclgauge.nets.products import single_threaded
from iclgauge.training import optimisers
from iclgauge.training.gradients import Batches, Gradients
from iclgauge.training.hardware import CPU, Hardware
from iclgauge.training.optimisers import State
from iclgauge.training.recipe import Recipe, Replica
from iclgauge.training.resuming import Notes, Position, as_array
from iclgauge.training.sampling import Sampler, dropout_seed, whole_batch, with_swaps
from iclgauge.training.workers import ALONE, Workers, workers

Observer = Callable[[int, int, Tensor], None]
"""Called with a step, a replica's position in the list, and its [parameter] values then."""

NO_SAMPLES = (
    "With --fresh every step draws new episodes, so there is no training set to replace a sample "
    "of or to weight. Give --samples N instead."
)

# A batch loss this many times the first is divergence, even though it is still finite.
_RUNAWAY = 1e12


@dataclass(frozen=True)
class Lane:
    """One replica's row in the trainer's stacked state."""

    replica: Replica
    sampler: Sampler
    start: int = 1
    """The first step that it computes itself. Until then a twin equals its original."""
    original: int | None = None
    """The row that a twin branches from."""
    position: int | None = None
    """In the caller's list; None for an original that only its twins need."""


class Trainer(Generic[E]):
    """Trains replicas of a network on a pool of episodes.

    Args:
        pool: The training samples, followed by any episodes that twins swap in.
        samples: How many of the pool are training samples; all by default.
        start: [parameter] values to start from, instead of each seed's own.
        stream: For a fresh recipe, the batch of step 1, 2, ..., which all replicas share. `pool`
            then only shows how large episodes get.
    """

    def __init__(
        self,
        network: Network[E],
        pool: E,
        recipe: Recipe,
        *,
        samples: int | None = None,
        start: Tensor | None = None,
        hardware: Hardware = CPU,
        stream: Callable[[int], E] | None = None,
    ) -> None:
        if recipe.fresh and stream is None:
            raise InputError(NO_SAMPLES)
        self.stream = stream if recipe.fresh else None
        self.network, self.pool, self.recipe, self.hardware = network, pool, recipe, hardware
        self.samples = len(pool) if samples is None else samples
        self.start = start
        self.gradients = Gradients(network, pool, recipe.batch_size, hardware)

    def train(self, replicas: Sequence[Replica], label: str = "Training") -> list[Tensor]:
        """Train the replicas, and return the final [parameter] values of each."""
        final: Notes = {}

        def keep(_step: int, position: int, theta: Tensor) -> None:
            final[str(position)] = theta.clone()

        self.watch(replicas, keep, [self.recipe.steps], label, final)
        return [torch.as_tensor(final[str(position)]) for position in range(len(replicas))]

    def watch(
        self,
        replicas: Sequence[Replica],
        observe: Observer,
        at: Collection[int],
        label: str,
        notes: Notes | None = None,
    ) -> None:
        """Train, and call `observe` for every replica after the steps `at` (0 is the start).

        The values that `observe` gets are overwritten by the next step. An original is shown
        before its twins. If `observe` keeps all that it learns in `notes`, the training can be
        checkpointed and resumed.
        """
        if self.stream and any(each.swaps or each.weights is not None for each in replicas):
            raise InputError(NO_SAMPLES)
        groups, steps = list(self._groups(replicas)), self.recipe.steps
        describe = None if notes is None else lambda: [label, at, *self.describe_training(replicas)]
        checkpoint, kept = Checkpoint(describe), {} if notes is None else notes
        saved = checkpoint.load()
        now = Position.restored(saved, kept, self.hardware.device) if saved else Position()
        work = sum(
            steps + 1 - max(lane.start, 1 if k else now.step + 1)
            for k, lanes in enumerate(groups[now.group :])
            for lane in lanes
        )
        together = self.gradients.suits_workers and len(replicas) > 1
        with (
            progress.task(label, work) as advance,
            workers(wanted=together) as team,
            repeatable(self.hardware.device),
            single_threaded(),
        ):
            for lanes in groups[now.group :]:
                for active in self._run(lanes, team, now):
                    advance(active if now.step else 0)
                    for row, lane in enumerate(lanes if now.step in at else ()):
                        if lane.position is not None:
                            source = row if row < active else lane.original
                            observe(now.step, lane.position, now.state[0][source])
                    checkpoint.offer(lambda: now.arrays(kept))
                now.group, now.step, now.state = now.group + 1, 0, ()
        checkpoint.offer(lambda: now.arrays(kept), final=True)

    def describe_training(self, replicas: Sequence[Replica]) -> Iterator[object]:
        """Yield what distinguishes this training from the run's others, for its checkpoint key."""
        start = None if self.start is None else as_array(self.start)
        yield from (self.network.identity, self.recipe, self.samples, self.pool.unit, start)
        for replica in replicas:
            yield from (replica.seed, replica.weights, replica.draw_by_weight, replica.swaps)

    def initial_state(self, seeds: Sequence[int]) -> State:
        starts = {
            seed: self.network.initial(seed) if self.start is None else self.start
            for seed in set(seeds)
        }
        rows = [starts[seed] for seed in seeds]
        # Stacking copies, and memory may hold a large model only once.
        is_new = len(rows) == 1 and self.start is None
        theta = (rows[0][None] if is_new else torch.stack(rows)).to(self.gradients.like)
        return optimisers.initial_state(self.network.project(theta), self.recipe)

    def batches(self, lanes: Sequence[Lane], step: int) -> Batches:
        samplers, size = {lane.sampler for lane in lanes}, self.recipe.batch_size
        if self.stream:
            self.gradients.load(self.stream(step))
            drawn = dict.fromkeys(samplers, whole_batch(size))
        else:
            drawn = {sampler: sampler.batch(step) for sampler in samplers}
        index, coefficients = zip(
            *(with_swaps(*drawn[lane.sampler], lane.replica) for lane in lanes), strict=True
        )
        like = self.gradients.like
        return Batches(
            torch.from_numpy(np.stack(index)).to(like.device),
            torch.from_numpy(np.stack(coefficients)).to(like.dtype).to(like.device),
            [dropout_seed(lane.replica.seed, step) for lane in lanes]
            if self.network.has_dropout
            else None,
        )

    def step(self, state: State, lanes: Sequence[Lane], step: int, team: Workers = ALONE) -> Tensor:
        """Advance the first len(lanes) rows of `state` in place; returns their batch losses."""
        batches = self.batches(lanes, step)

        def advance(rows: slice) -> Tensor:
            part, batch = tuple(whole[rows] for whole in state), batches.of(rows)
            losses, gradient = self.gradients(part[0], batch)
            optimisers.update(part, gradient, self.recipe, step)
            if self.network.projects:
                part[0].copy_(self.network.project(part[0]))
            return (losses * batch.coefficients).sum(dim=1)

        return team.in_passes(advance, len(lanes), self.gradients.replicas_per_pass)

    def _run(self, lanes: Sequence[Lane], team: Workers, now: Position) -> Iterator[int]:
        """Advance `now`, and after each step yield how many of the state's rows have started."""
        active = sum(lane.original is None or lane.start <= now.step for lane in lanes)
        if not now.state:
            now.state = self.initial_state([lane.replica.seed for lane in lanes])
            yield active
        for step in range(now.step + 1, self.recipe.steps + 1):
            while active < len(lanes) and lanes[active].start == step:
                for part in now.state:
                    part[active] = part[lanes[active].original]
                active += 1
            loss = float(self.step(now.state, lanes[:active], step, team).max())
            now.step, now.first_loss = step, max(loss, 1.0) if step == 1 else now.first_loss
            broken = step == self.recipe.steps and not now.state[0].sum().isfinite()
            if broken or not loss < _RUNAWAY * now.first_loss:
                raise DivergenceError(_divergence_advice(self.recipe, step, loss))
            yield active

    def _groups(self, replicas: Sequence[Replica]) -> Iterator[list[Lane]]:
        """Group the lanes to fit the memory budget: originals, then twins by starting step."""
        families: dict[tuple[int, int, bool], list[int]] = {}
        for position, replica in enumerate(replicas):
            key = replica.seed, id(replica.weights), replica.draw_by_weight
            families.setdefault(key, []).append(position)
        per_parameter = optimisers.initial_state(self.gradients.like.new_empty(1), self.recipe)
        state_bytes = self.network.size * sum(part.nbytes for part in per_parameter)
        room = max(2, self.hardware.memory // state_bytes)

        originals: list[Lane] = []
        twins: list[Lane] = []
        for positions in families.values():
            for original, branches in self._branches(replicas, positions, room):
                if len(originals) + len(twins) + 1 + len(branches) > room:
                    yield originals + sorted(twins, key=lambda lane: lane.start)
                    originals, twins = [], []
                twins += [
                    Lane(replicas[position], original.sampler, start, len(originals), position)
                    for start, position in branches
                ]
                originals.append(original)
        if originals:
            yield originals + sorted(twins, key=lambda lane: lane.start)

    def _branches(
        self, replicas: Sequence[Replica], positions: list[int], room: int
    ) -> Iterator[tuple[Lane, list[tuple[int, int]]]]:
        """Yield a family's original, with as many (start, position) twins as fit in memory."""
        first = replicas[positions[0]]
        sampler = Sampler(first, self.samples, self.recipe)
        listed = next((p for p in positions if not replicas[p].swaps), None)
        draws = sampler.first_draws(sample for p in positions for sample in replicas[p].swaps)
        never = self.recipe.steps + 1

        def start(replica: Replica) -> int:
            changed = [
                i for i, other in replica.swaps.items() if not self._is_same_episode(i, other)
            ]
            return min((draws.get(sample, never) for sample in changed), default=never)

        branches = sorted((start(replicas[p]), p) for p in positions if p != listed)
        for k in range(0, max(len(branches), 1), room - 1):
            original = Lane(Replica(seed=first.seed), sampler, position=None if k else listed)
            yield original, branches[k : k + room - 1]

    def _is_same_episode(self, sample: int, other: int | None) -> bool:
        """True if a swap changes nothing. Such a twin must not branch, or rounding would show."""
        encoded = self.gradients.encoded
        return other is not None and torch.equal(encoded[sample], encoded[other])


def _divergence_advice(recipe: Recipe, step: int, loss: float) -> str:
    remedies = [f"a smaller step size (--lr {recipe.lr / 10:g})"]
    if recipe.clip is None:
        remedies.insert(0, "gradient clipping (--clip 1)")
    if recipe.optimizer == "sgd":
        remedies.append("--optimizer adamw")
    return (
        f"Training diverged at step {step} of {recipe.steps}, with a batch loss of {loss:.3g}. "
        f"Try {' or '.join(remedies)}."
    )
