"""Transformer operations on stacked replicas: rows are [replica, row, feature]."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


def linear(rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.baddbmm(bias, rows, weight)


def layer_norm(rows: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return torch.addcmul(bias, functional.layer_norm(rows, rows.shape[-1:]), gain)


def gelu(rows: Tensor) -> Tensor:
    return functional.gelu(rows, approximate="tanh")


class Dropout:
    """Masks that depend on a replica's seed alone, so that twins share them."""

    def __init__(self, rate: float, seeds: Sequence[int] | None, device: torch.device) -> None:
        self.rate = rate
        self.seeds = seeds if rate and seeds else ()
        self._generators = {s: torch.Generator(device).manual_seed(s) for s in set(self.seeds)}

    def __call__(self, stacked: Tensor) -> Tensor:
        if not self.seeds:
            return stacked
        kept = {
            seed: torch.rand(stacked.shape[1:], generator=generator, device=stacked.device)
            >= self.rate
            for seed, generator in self._generators.items()
        }
        return stacked * torch.stack([kept[seed] for seed in self.seeds]) / (1 - self.rate)


def attend(query: Tensor, key: Tensor, value: Tensor, *, fused: bool) -> Tensor:
    """Causal attention on [sequence, head, position, feature]; queries are the last positions."""
    asked, known = query.shape[-2], key.shape[-2]
    if fused and asked in (1, known):
        return functional.scaled_dot_product_attention(query, key, value, is_causal=asked > 1)
    future = query.new_full((asked, known), -torch.inf).triu(known - asked + 1)
    if fused:
        return functional.scaled_dot_product_attention(query, key, value, attn_mask=future)
    scores = torch.baddbmm(
        future, query.flatten(0, 1), key.flatten(0, 1).mT, alpha=query.shape[-1] ** -0.5
    )
    return torch.bmm(scores.softmax(dim=-1), value.flatten(0, 1)).view(query.shape)
