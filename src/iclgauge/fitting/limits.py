"""Refusing a model that is too large, before any of it is allocated."""

from iclgauge.data.episodes import NumericEpisodes
from iclgauge.errors import InputError
from iclgauge.nets.network import NumericNetwork
from iclgauge.training.hardware import machine_memory
from iclgauge.training.recipe import Recipe

MAX_PARAMETERS = 2 * 10**9


def memory_needed(
    network: NumericNetwork, train: NumericEpisodes, recipe: Recipe
) -> tuple[int, int]:
    """Estimate the bytes of one model's optimiser state, and of its activations."""
    if not recipe.steps:
        return 4 * network.size, 0
    copies = 2 if recipe.optimizer == "sgd" else 4  # values, gradient, and Adam's two moments
    # What a user's own module keeps for its backward pass is unknown.
    activations = recipe.batch_size * network.working_size(train) * network.stacks
    return 4 * copies * network.size, 4 * activations


def check_model(
    network: NumericNetwork, train: NumericEpisodes, recipe: Recipe, device: str
) -> None:
    """Refuse a model that is clearly too large. One that passes may still not fit."""
    if network.size > MAX_PARAMETERS:
        raise InputError(
            f"The model would have {network.size:,} parameters; the limit is "
            f"{MAX_PARAMETERS:,}. Lower --width or --layers."
        )
    # A GPU reports its own lack of memory at once; on a CPU the system kills the process.
    if device != "cpu" or not recipe.steps:
        return
    states, activations = memory_needed(network, train, recipe)
    if states + activations > (memory := machine_memory()):
        lower = "--width or --layers" if states > activations else "--batch-size or --context"
        raise InputError(
            f"Training would need about {(states + activations) / 1e9:,.0f} GB, and this machine "
            f"has {memory / 1e9:,.0f} GB. Lower {lower}."
        )
