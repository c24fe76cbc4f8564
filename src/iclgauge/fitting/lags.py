"""How many past values a fitted model reads at once. Imports no torch."""

from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.series.histories import Histories
from iclgauge.data.series.limits import MAX_LENGTH
from iclgauge.errors import InputError
from iclgauge.settings.training import TrainingSettings

MAX_TOKEN_VALUES = 8192
_PATCHES = 16


def lags_for(train: NumericEpisodes, settings: TrainingSettings) -> int:
    """Choose the lags for the transformer and for ridge, whose cost is cubic in its inputs."""
    # Series were checked before their windows were cut, so only a task can be this long.
    if (length := train.prompt_len + train.horizon) > MAX_LENGTH:
        raise InputError(
            f"An episode would have {length:,} steps; the limit is {MAX_LENGTH:,}. "
            "Lower --shots or --horizon."
        )
    usual = 3 * train.prompt_len // 4 if train.is_series else 2
    if isinstance(train, Histories):
        usual = -(-train.prompt_len // _PATCHES)
    fitting = settings.width // train.dim if settings.architecture == "paper" else usual
    lags = settings.lags or max(1, min(usual, fitting, train.prompt_len))
    if lags > train.prompt_len:
        raise InputError(
            f"--lags {lags} is more than the {train.prompt_len} values of a prompt. "
            f"Use --lags {train.prompt_len} or less."
        )
    if lags * train.dim > MAX_TOKEN_VALUES:
        raise InputError(
            f"{lags:,} lags of {train.dim:,} variables pass the limit of {MAX_TOKEN_VALUES:,} "
            f"values at once. Give --lags {max(1, MAX_TOKEN_VALUES // train.dim)} or less, or "
            "choose fewer --values."
        )
    return lags
