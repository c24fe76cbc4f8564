"""Back-propagation through a whole training run."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from iclgauge import progress
from iclgauge.arrays import Floats, Ints
from iclgauge.checkpoints import Checkpoint
from iclgauge.errors import InputError
from iclgauge.nets.kernels import repeatable
from iclgauge.nets.network import E
from iclgauge.nets.products import single_threaded
from iclgauge.training import optimisers
from iclgauge.training.loop import NO_SAMPLES, Lane, Trainer
from iclgauge.training.optimisers import State
from iclgauge.training.recipe import Recipe, Replica
from iclgauge.training.resuming import Notes, Position
from iclgauge.training.sampling import Sampler
from iclgauge.training.second_order import slopes_along, slopes_and_curvature


def sample_effects(
    trainer: Trainer[E],
    replica: Replica,
    final_gradient: Callable[[Tensor], Tensor],
    replacements: Ints | None = None,
) -> Floats:
    """Estimate each sample's first-order effect on a function of the trained parameters.

    Args:
        final_gradient: The function's gradient at given [parameter] values.
        replacements: For each sample, a pool episode that takes its place.
    """
    if trainer.stream:
        raise InputError(NO_SAMPLES)
    lanes = [Lane(replica, Sampler(replica, trainer.samples, trainer.recipe))]
    effects = np.zeros(lanes[0].sampler.samples)
    steps, gradients = trainer.recipe.steps, trainer.gradients
    if not steps:
        return effects

    def advance(state: State, step: int) -> None:
        trainer.step(state, lanes, step)

    start = trainer.initial_state([replica.seed])
    capacity = trainer.hardware.memory // sum(part.nbytes for part in start)
    # Here the position's state is the adjoint, and its step the next one to go back through.
    notes: Notes = {"effects": effects}
    checkpoint = Checkpoint(lambda: ["screen", replacements, *trainer.describe_training([replica])])
    saved, device = checkpoint.load(), trainer.hardware.device
    now = Position.restored(saved, notes, device) if saved else Position(step=steps)
    adjoint = now.state
    if not now.step:
        return effects
    with (
        progress.task("Screening every sample", now.step) as done,
        repeatable(device),
        single_threaded(),
    ):
        for step, state in _backwards(start, 1, now.step, _fan_out(steps, capacity), advance):
            if step == steps:
                final = _copy(state)
                advance(final, step)
                adjoint = (final_gradient(final[0][0])[None], *map(torch.zeros_like, final[1:]))

            theta, batch = state[0], trainer.batches(lanes, step)
            _, gradient = gradients(theta, batch)
            by_gradient, by_theta, *by_moments = _through_update(
                state, gradient, trainer.recipe, step, adjoint
            )
            # A sample acts through its gradient, and so through its loss's slope along the
            # adjoint of the batch gradient.
            slopes, curvature = slopes_and_curvature(gradients, theta, batch, by_gradient)
            adjoint = (by_theta + curvature, *by_moments)

            drawn, change = batch.samples[0].cpu().numpy(), -slopes
            if replacements is not None:
                inserted = torch.from_numpy(replacements[drawn]).to(theta.device)[None]
                swapped = batch._replace(samples=inserted)
                change += slopes_along(gradients, theta, swapped, by_gradient)
            np.add.at(effects, drawn, (change * batch.coefficients)[0].cpu().numpy())
            now.step, now.state = step - 1, adjoint
            checkpoint.offer(lambda: now.arrays(notes), final=step == 1)
            done(1)
    return effects


@torch.enable_grad()
def _through_update(
    state: State, gradient: Tensor, recipe: Recipe, step: int, adjoint: State
) -> State:
    """Carry the adjoint of the state after a step back to the gradient and the state before it."""
    leaves = tuple(part.detach().requires_grad_() for part in (gradient, *state))
    after = _copy(leaves[1:])
    optimisers.update(after, leaves[0], recipe, step)
    return torch.autograd.grad(after, leaves, adjoint)


def _backwards(
    state: State, first: int, last: int, fan_out: int, advance: Callable[[State, int], None]
) -> Iterator[tuple[int, State]]:
    """Yield the state before each step from `last` down to `first`. `state` precedes `first`.

    Keeps at most `fan_out` checkpoints on each level of recursion, and recomputes the rest.
    """
    if first == last:
        yield first, state
        return
    stride = math.ceil((last + 1 - first) / fan_out)
    checkpoints = [(first, state)]
    for begin in range(first + stride, last + 1, stride):
        state = _copy(state)
        for step in range(begin - stride, begin):
            advance(state, step)
        checkpoints.append((begin, state))
    while checkpoints:
        begin, state = checkpoints.pop()
        yield from _backwards(state, begin, min(begin + stride - 1, last), fan_out, advance)


def _fan_out(steps: int, capacity: int) -> int:
    """Choose the checkpoints per level that need the fewest levels within `capacity` states."""
    for levels in range(1, steps.bit_length()):
        fan_out = math.ceil(math.pow(steps, 1 / levels))
        if levels * fan_out <= capacity:
            return fan_out
    return 2


def _copy(state: State) -> State:
    return tuple(part.clone() for part in state)
