"""Lagged input tokens, and padding for predicted labels."""

from torch import Tensor
from torch.nn import functional


def lagged(values: Tensor, lags: int, first: int = 0) -> Tensor:
    """Build [..., position, variable * lags] tokens for the positions from `first` on.

    Each holds its own value and the `lags - 1` before it, oldest first, with zeros before the
    start. Attention alone is slow to learn which value followed which.
    """
    if lags == 1:
        return values[..., first:, :]
    oldest = first - lags + 1
    if oldest < 0:
        values = functional.pad(values, (0, 0, -oldest, 0))
    return values[..., max(oldest, 0) :, :].unfold(-2, lags, 1).flatten(-2)


def as_values(predicted: Tensor, dim: int) -> Tensor:
    """Pad predictions to `dim` variables: a label y becomes (y, 0, ..., 0), as in a prompt."""
    missing = dim - predicted.shape[-1]
    return functional.pad(predicted, (0, missing)) if missing else predicted
