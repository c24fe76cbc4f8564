"""GPT-2's operations on stacked replicas. Rows are [replica, episode, position, feature]."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional

from iclgauge.nets.layout import Weights

NORM_EPSILON = 1e-5
# GPT-2's tanh GELU is x * sigmoid(GELU_LINEAR * x + GELU_CUBIC * x^3).
GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715 * GELU_LINEAR
# On a CPU, torch's softmax is several times slower on rows shorter than a vector register, and
# its fused attention gains nothing on short sequences.
_SHORT_ROW = 16
_SHORT_SEQUENCE = 48


class Dropout:
    """Masks that depend on a replica's seed alone, so that twins share them."""

    def __init__(self, rate: float, seeds: Sequence[int] | None, device: torch.device) -> None:
        self.rate = rate
        self.seeds = seeds if rate and seeds else ()
        self._generators = {s: torch.Generator(device).manual_seed(s) for s in set(self.seeds)}

    def factors(self, rows: Tensor) -> Tensor | None:
        """Draw the next mask, scaled to a mean of 1. Return None if dropout is off."""
        if not self.seeds:
            return None
        kept = {
            seed: torch.rand(rows.shape[1:], generator=generator, device=rows.device) >= self.rate
            for seed, generator in self._generators.items()
        }
        return torch.stack([kept[seed] for seed in self.seeds]).to(rows.dtype) / (1 - self.rate)


@dataclass
class KeyValueCache:
    """Keys and values of the tokens seen so far, by block, with room for `capacity`."""

    capacity: int
    length: int = 0
    blocks: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def extend(self, block: str, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        if block not in self.blocks:
            shape = (*key.shape[:2], self.capacity, key.shape[3])
            self.blocks[block] = key.new_empty(shape), key.new_empty(shape)
        keys, values = self.blocks[block]
        end = self.length + key.shape[2]
        keys[:, :, self.length : end] = key
        values[:, :, self.length : end] = value
        return keys[:, :, :end], values[:, :, :end]


@dataclass
class Operations:
    """One forward pass, which autograd can differentiate."""

    weights: Weights
    heads: int
    masks: Dropout
    fused: bool = True
    """Whether attention may use kernels that have no second derivative."""
    cache: KeyValueCache | None = None

    def embed(self, tokens: Tensor, first: int) -> Tensor:
        positions = self.weights["wpe.weight"][:, None, first : first + tokens.shape[2]]
        return affine(tokens, *self.pair("read_in")) + positions

    def linear(self, name: str, rows: Tensor) -> Tensor:
        return affine(rows, *self.pair(name))

    def norm(self, name: str, rows: Tensor) -> Tensor:
        gain, bias = self.pair(name)
        standard = functional.layer_norm(rows, rows.shape[-1:], eps=NORM_EPSILON)
        return torch.addcmul(bias[:, None], standard, gain[:, None])

    def gelu(self, rows: Tensor) -> Tensor:
        if not _by_parts(rows):
            return functional.gelu(rows, approximate="tanh")
        return gelu_gate(rows).mul_(rows)

    def dropout(self, rows: Tensor) -> Tensor:
        factors = self.masks.factors(rows)
        return rows if factors is None else rows * factors

    def residual(self, rows: Tensor, branch: Callable[[Tensor], Tensor]) -> Tensor:
        """Add the branch's result, which may cover the last positions only."""
        change = self.dropout(branch(rows))
        return last(rows, change.shape[2]) + change

    def attend(self, block: str, mixed: Tensor, asked: int) -> Tensor:
        """Apply causal attention at the last `asked` positions, given queries, keys and values."""
        query, key, value = self.by_head(mixed).unbind()
        query = last(query, asked)
        if self.cache:
            key, value = self.cache.extend(block, key, value)
        known = key.shape[2]
        if not self.fused or (mixed.is_cpu and known < _SHORT_SEQUENCE):
            read = causal_shares(query @ key.mT, query.shape[3] ** -0.5) @ value
        elif asked in (1, known):
            read = functional.scaled_dot_product_attention(query, key, value, is_causal=asked > 1)
        else:
            read = functional.scaled_dot_product_attention(query, key, value, _future(query, known))
        return read.transpose(1, 2).reshape(*mixed.shape[:2], asked, -1)

    def by_head(self, mixed: Tensor) -> Tensor:
        """View as [query key value, sequence, head, position, feature]."""
        sequences = mixed.shape[0] * mixed.shape[1]
        return mixed.view(sequences, mixed.shape[2], 3, self.heads, -1).permute(2, 0, 3, 1, 4)

    def pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]


def affine(rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.bmm(rows.flatten(1, 2), weight).add_(bias).view(*rows.shape[:3], -1)


def last(rows: Tensor, count: int) -> Tensor:
    """Keep the last `count` positions."""
    return rows if count == rows.shape[2] else rows[:, :, -count:]


def gelu_gate(rows: Tensor) -> Tensor:
    """Compute GELU(x) / x. On a CPU these three passes take under half the time of torch's one."""
    inner = torch.addcmul(rows.new_tensor(GELU_LINEAR), rows, rows, value=GELU_CUBIC)
    return inner.mul_(rows).sigmoid_()


def causal_shares(scores: Tensor, scale: float) -> Tensor:
    """Compute the causal softmax of `scale` times [..., asked, known] scores."""
    known = scores.shape[-1]
    future = _future(scores, known)
    if known >= _SHORT_ROW or not _by_parts(scores):
        return torch.add(future, scores, alpha=scale).softmax(dim=-1)
    # In base 2, because `exp` has a slow path for the mask's infinities.
    scores = torch.add(future, scores, alpha=scale / math.log(2))
    scores.sub_(scores.amax(dim=-1, keepdim=True)).exp2_()
    return scores.div_(scores.sum(dim=-1, keepdim=True))


def _by_parts(rows: Tensor) -> bool:
    """True if a few in-place passes may replace one of torch's slower CPU kernels."""
    return rows.is_cpu and not rows.requires_grad and rows.dtype != torch.bfloat16


def _future(query: Tensor, known: int) -> Tensor:
    """Build the additive mask for queries that are the last of `known` positions."""
    asked = query.shape[-2]
    return query.new_full((asked, known), -torch.inf).triu_(known - asked + 1)
