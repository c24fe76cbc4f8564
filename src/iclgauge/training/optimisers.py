"""Optimiser steps on stacked state."""

import torch
from torch import Tensor

from iclgauge.training.recipe import Recipe

State = tuple[Tensor, ...]
"""Parameters first, then the optimiser's moments; each [replica, parameter]."""

BETAS = (0.9, 0.99)
EPSILON = 1e-6
# Plain Adam has torch's defaults, since it is there to repeat published runs.
_ADAM = (0.9, 0.999), 1e-8


def initial_state(theta: Tensor, recipe: Recipe) -> State:
    if recipe.optimizer == "sgd":
        return (theta,)
    return theta, torch.zeros_like(theta), torch.zeros_like(theta)


def update(state: State, gradient: Tensor, recipe: Recipe, step: int) -> None:
    """Take step `step`, counted from 1, in place. Autograd can differentiate it on a copy."""
    lr = recipe.step_size(step)
    shrink = gradient.new_ones(())
    if recipe.clip is not None:
        norm = torch.linalg.vector_norm(gradient, dim=1, keepdim=True)
        shrink = recipe.clip / norm.clamp(min=recipe.clip)
    if recipe.optimizer == "sgd":
        state[0].addcmul_(gradient, shrink, value=-lr)
        return

    theta, mean, square = state
    plain = recipe.optimizer == "adam"
    betas, epsilon = _ADAM if plain else (BETAS, EPSILON)
    gradient = gradient * shrink
    mean.lerp_(gradient, 1 - betas[0])
    square.mul_(betas[1]).addcmul_(gradient, gradient, value=1 - betas[1])
    correction = (1 - betas[1] ** step) ** 0.5
    # The floor keeps the root's derivative finite for parameters that get no gradient.
    spread = square.clamp(min=1e-30).sqrt_() + epsilon * correction
    rate = lr * correction / (1 - betas[0] ** step)
    theta.mul_(1 if plain else 1 - lr * recipe.weight_decay).addcdiv_(mean, spread, value=-rate)
