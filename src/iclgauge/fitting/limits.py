"""Refusing a model that is too large, before any of it is allocated."""

from iclgauge.data.episodes import NumericEpisodes
from iclgauge.errors import InputError
from iclgauge.nets.network import NumericNetwork
from iclgauge.training.hardware import machine_memory
from iclgauge.training.recipe import Recipe


def memory_needed(
    network: NumericNetwork, train: NumericEpisodes, recipe: Recipe
) -> tuple[int, int]:
    """Estimate the bytes of one model's parameters and their copies, and of its activations."""
    if not recipe.steps:
        return 4 * network.size, 0
    # What a user's own module keeps for its backward pass is unknown.
    activations = recipe.batch_size * network.working_size(train) * network.stacks
    return 4 * copies_held(recipe.optimizer) * network.size, 4 * activations


def copies_held(optimizer: str) -> int:
    """Count the copies of the parameters that a run holds at its peak, temporary ones included."""
    return 4 if optimizer == "sgd" else 7


def check_model(
    network: NumericNetwork, train: NumericEpisodes, recipe: Recipe, device: str
) -> None:
    """Refuse a model that is clearly too large. One that passes may still not fit."""
    states = 4 * network.size * copies_held(recipe.optimizer)
    _, activations = memory_needed(network, train, recipe)
    # A GPU reports its own lack of memory at once, but the parameters are first made on the CPU,
    # where the system kills the process.
    if device != "cpu":
        states, activations = 2 * 4 * network.size, 0
    if states + activations > (memory := machine_memory()):
        lower = "--width or --layers" if states > activations else "--batch-size or --context"
        raise InputError(
            f"A model of {network.size:,} parameters would need about "
            f"{(states + activations) / 1e9:,.0f} GB, and this machine has {memory / 1e9:,.0f} GB. "
            f"Lower {lower}."
        )
