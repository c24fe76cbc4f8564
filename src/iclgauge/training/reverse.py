"""Back-propagation through a whole training run."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from iclgauge import progress
from iclgauge.arrays import Floats, Ints
from iclgauge.models.network import E, Pass
from iclgauge.training import optimisers
from iclgauge.training.loop import Lane, Trainer
from iclgauge.training.optimisers import State
from iclgauge.training.recipe import Replica
from iclgauge.training.sampling import Sampler


@dataclass(frozen=True)
class FirstOrderEffects:
    """How a function of the final parameters changes, to first order, for each sample."""

    of_removal: Floats
    of_replacement: Floats | None


def sample_effects(
    trainer: Trainer[E],
    replica: Replica,
    final_gradient: Callable[[Tensor], Tensor],
    replacements: Ints | None = None,
) -> FirstOrderEffects:
    """Differentiate a function of the trained parameters in every sample's share of the loss.

    Args:
        final_gradient: The function's gradient at given [parameter] values.
        replacements: For each sample, the pool episode that would replace it.
    """
    lanes = [Lane(replica, Sampler(replica, trainer.samples, trainer.recipe))]
    removal, insertion = np.zeros((2, lanes[0].sampler.samples))
    steps = trainer.recipe.steps

    def advance(state: State, step: int) -> None:
        trainer.step(state, lanes, step)

    start = trainer.initial_state([replica.seed])
    capacity = trainer.hardware.memory // sum(part.nbytes for part in start)
    adjoint: State = ()
    with progress.task("Screening every sample", steps) as done:
        for step, state in _backwards(start, 1, steps, _fan_out(steps, capacity), advance):
            if step == steps:
                final = _copy(state)
                advance(final, step)
                adjoint = (final_gradient(final[0][0])[None], *map(torch.zeros_like, final[1:]))

            index, coefficients, seeds = trainer.batches(lanes, step)
            how = Pass(seeds, twice_differentiable=True)
            leaves = tuple(part.detach().requires_grad_() for part in state)
            shares = torch.ones_like(coefficients, requires_grad=True)
            with torch.enable_grad():
                losses = trainer.gradients.sample_losses(leaves[0], index, how)
                loss = (losses * coefficients * shares).sum()
                (gradient,) = torch.autograd.grad(loss, leaves[0], create_graph=True)
                after = optimisers.update(leaves, gradient, trainer.recipe, step)
                by_share, by_gradient, *by_state = torch.autograd.grad(
                    after, (shares, gradient, *leaves), adjoint
                )
            adjoint = tuple(by_state)
            drawn = index[0].cpu().numpy()
            np.subtract.at(removal, drawn, by_share[0].cpu().numpy())

            if replacements is not None:
                # An inserted sample adds its gradient, so it acts through its loss's slope
                # along the adjoint of the batch gradient.
                inserted = torch.from_numpy(replacements[drawn]).to(index.device)[None]
                with torch.no_grad(), forward_ad.dual_level():
                    dual = forward_ad.make_dual(state[0], by_gradient)
                    losses = trainer.gradients.sample_losses(dual, inserted, how)
                    slopes = forward_ad.unpack_dual(losses).tangent
                np.add.at(insertion, drawn, (slopes * coefficients)[0].cpu().numpy())
            done(1)
    return FirstOrderEffects(removal, None if replacements is None else removal + insertion)


def _backwards(
    state: State, first: int, last: int, fan_out: int, advance: Callable[[State, int], None]
) -> Iterator[tuple[int, State]]:
    """The state before each step from `last` down to `first`, given the state before `first`.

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
    """Checkpoints per level for the fewest levels that hold `capacity` states or fewer."""
    for levels in range(1, steps.bit_length()):
        fan_out = math.ceil(steps ** (1 / levels))
        if levels * fan_out <= capacity:
            return fan_out
    return 2


def _copy(state: State) -> State:
    return tuple(part.clone() for part in state)
