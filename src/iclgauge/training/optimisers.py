"""Optimiser steps as pure functions of stacked state, so that they can be differentiated."""

import torch
from torch import Tensor

from iclgauge.training.recipe import Recipe

State = tuple[Tensor, ...]
"""Parameters first, then the optimiser's moments; each [replica, parameter]."""

BETAS = (0.9, 0.99)
EPSILON = 1e-6


def initial_state(theta: Tensor, recipe: Recipe) -> State:
    if recipe.optimizer == "sgd":
        return (theta,)
    return theta, torch.zeros_like(theta), torch.zeros_like(theta)


def update(state: State, gradient: Tensor, recipe: Recipe, step: int) -> State:
    """The state after step `step`, counted from 1."""
    lr = recipe.step_size(step)
    if recipe.clip is not None:
        norm = torch.linalg.vector_norm(gradient, dim=1, keepdim=True)
        gradient = gradient * (recipe.clip / norm.clamp(min=recipe.clip))
    if recipe.optimizer == "sgd":
        return (state[0].add(gradient, alpha=-lr),)

    theta, mean, square = state
    mean = mean.lerp(gradient, 1 - BETAS[0])
    square = square.lerp(gradient.square(), 1 - BETAS[1])
    correction = (1 - BETAS[1] ** step) ** 0.5
    # The floor keeps the root's derivative finite for parameters that get no gradient.
    spread = square.clamp(min=1e-30).sqrt() + EPSILON * correction
    rate = lr * correction / (1 - BETAS[0] ** step)
    return (theta * (1 - lr * recipe.weight_decay)).addcdiv(mean, spread, value=-rate), mean, square
