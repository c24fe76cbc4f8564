"""Tokens that hold the values before them."""

from torch import Tensor
from torch.nn import functional


def lagged(values: Tensor, lags: int, first: int = 0) -> Tensor:
    """Tokens [..., position, variable * lags] for positions `first`.. of [..., position, variable].

    Each holds its own value and the `lags - 1` before it, oldest first, with zeros before the
    start. Attention alone is slow to learn which value followed which.
    """
    if lags == 1:
        return values[..., first:, :]
    oldest = first - lags + 1
    if oldest < 0:
        values = functional.pad(values, (0, 0, -oldest, 0))
    return values[..., max(oldest, 0) :, :].unfold(-2, lags, 1).flatten(-2)
