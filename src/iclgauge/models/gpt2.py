"""GPT-2 with a linear read-in and read-out, computed for many replicas at once."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from iclgauge.data.episodes import NumericEpisodes
from iclgauge.errors import InputError
from iclgauge.models import stacked_ops as ops
from iclgauge.models.layout import Layout, Weights
from iclgauge.models.network import SCORING, NumericNetwork, Pass
from iclgauge.models.tokens import lagged


@dataclass
class _Cache:
    """Keys and values of the tokens seen so far, by layer, with room for `capacity`."""

    capacity: int
    length: int = 0
    layers: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def extend(self, layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        if layer not in self.layers:
            shape = (*key.shape[:2], self.capacity, key.shape[3])
            self.layers[layer] = key.new_empty(shape), key.new_empty(shape)
        keys, values = self.layers[layer]
        end = self.length + key.shape[2]
        keys[:, :, self.length : end] = key
        values[:, :, self.length : end] = value
        return keys[:, :, :end], values[:, :, :end]


class GPT2(NumericNetwork):
    """The blocks of Hugging Face's `GPT2Model`, under its weight names.

    Args:
        dim: Variables per value.
        positions: Most tokens in a sequence.
        lags: Values in each token.
        skip: Leading values that get no token of their own and appear only as lags.
        predicts_change: Add the read-out to the latest value.
        dropout: Rate on the embeddings and on both branches of each block.
    """

    stacks = True
    has_features = True

    def __init__(
        self,
        *,
        dim: int,
        positions: int,
        width: int,
        layers: int,
        heads: int,
        lags: int = 1,
        skip: int = 0,
        predicts_change: bool = False,
        dropout: float = 0.0,
    ) -> None:
        if width % heads:
            raise InputError(
                f"--width {width} must be a multiple of --heads {heads}. "
                f"Try --width {-(-width // heads) * heads}."
            )
        self.positions, self.width, self.layers, self.heads = positions, width, layers, heads
        self.lags, self.skip, self.predicts_change = lags, skip, predicts_change
        self.dropout, self.has_dropout = dropout, dropout > 0
        self.name = f"GPT-2 {width}/{layers}/{heads} (width/layers/heads), {lags} values a token"

        maps = {"read_in": (dim * lags, width)}
        for layer in range(layers):
            maps |= {
                f"h.{layer}.ln_1": (1, width),
                f"h.{layer}.attn.c_attn": (width, 3 * width),
                f"h.{layer}.attn.c_proj": (width, width),
                f"h.{layer}.ln_2": (1, width),
                f"h.{layer}.mlp.c_fc": (width, 4 * width),
                f"h.{layer}.mlp.c_proj": (4 * width, width),
            }
        maps |= {"ln_f": (1, width), "read_out": (width, dim)}
        shapes = {"wpe.weight": (positions, width)}
        for name, shape in maps.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": (1, shape[1])}
        self.layout = Layout(shapes)

    def initial(self, seed: int) -> Tensor:
        generator = torch.Generator().manual_seed(seed)
        theta = torch.zeros(self.size)
        for name, weight in self.layout.split(theta).items():
            if name.endswith("bias"):
                continue
            if "ln_" in name:
                weight.fill_(1)
            elif name.startswith("read_in"):
                bound = weight.shape[0] ** -0.5
                weight.uniform_(-bound, bound, generator=generator)
            else:
                # GPT-2 shrinks the maps that write into the residual stream.
                shrink = (2 * self.layers) ** -0.5 if "c_proj" in name else 1
                weight.normal_(0, 0.02 * shrink, generator=generator)
        return theta

    def working_size(self, episodes: NumericEpisodes) -> int:
        tokens = episodes.values.shape[1] - self.skip
        per_token = 16 * self.width + self.heads * tokens
        return int(tokens * (self.layers * per_token + episodes.dim * self.lags))

    def predict(
        self, theta: Tensor, values: Tensor, prompt_len: int, how: Pass = SCORING
    ) -> Tensor:
        weights, seen = self.layout.split(theta), values[:, :, :-1]
        hidden = self._hidden(weights, seen, values.shape[2] - prompt_len, how)
        return self._read_out(weights, hidden, seen[:, :, prompt_len - 1 :])

    def features(self, theta: Tensor, values: Tensor, prompt_len: int) -> Tensor:
        outputs = values.shape[2] - prompt_len
        hidden = self._hidden(self.layout.split(theta), values[:, :, :-1], outputs, SCORING)
        return hidden.unflatten(1, (-1, outputs))

    def roll_out(self, theta: Tensor, prompts: Tensor, steps: int) -> Tensor:
        weights, values = self.layout.split(theta), prompts
        cache = _Cache(prompts.shape[2] - self.skip + steps - 1)
        for _ in range(steps):
            hidden = self._hidden(weights, values, 1, SCORING, cache)
            values = torch.cat([values, self._read_out(weights, hidden, values[:, :, -1:])], dim=2)
        return values[:, :, prompts.shape[2] :]

    def _read_out(self, weights: Weights, hidden: Tensor, latest: Tensor) -> Tensor:
        output = ops.linear(hidden, *_pair(weights, "read_out")).view(latest.shape)
        return output + latest if self.predicts_change else output

    def _hidden(
        self, weights: Weights, values: Tensor, outputs: int, how: Pass, cache: _Cache | None = None
    ) -> Tensor:
        """Final states [replica, episode * outputs, width] of the last `outputs` tokens."""
        past = cache.length if cache else 0
        tokens = lagged(values, self.lags, self.skip + past)
        replicas, episodes, length, _ = tokens.shape
        if past + length > self.positions:
            raise InputError(
                f"The model holds {self.positions} tokens, but these episodes need "
                f"{past + length}. Use the --context and --horizon that it was trained with."
            )
        drop = ops.Dropout(self.dropout, how.dropout_seeds, values.device)
        shape = (replicas, episodes, length, self.width)

        rows = ops.linear(tokens.flatten(1, 2), *_pair(weights, "read_in")).view(shape)
        rows = drop((rows + weights["wpe.weight"][:, None, past : past + length]).flatten(1, 2))
        for layer in range(self.layers):
            block = f"h.{layer}"
            normed = ops.layer_norm(rows, *_pair(weights, f"{block}.ln_1"))
            mixed = ops.linear(normed, *_pair(weights, f"{block}.attn.c_attn"))
            by_head = mixed.view(replicas * episodes, length, 3, self.heads, -1)
            query, key, value = (part.transpose(1, 2) for part in by_head.unbind(2))
            if cache:
                key, value = cache.extend(layer, key, value)
            if layer == self.layers - 1 and outputs < length:
                # Nothing reads the last block's result at the other positions.
                query = query[:, :, -outputs:]
                rows = rows.view(shape)[:, :, -outputs:].flatten(1, 2)
            read = ops.attend(query, key, value, fused=not how.twice_differentiable)
            read = read.transpose(1, 2).reshape(rows.shape)
            rows = rows + drop(ops.linear(read, *_pair(weights, f"{block}.attn.c_proj")))

            normed = ops.layer_norm(rows, *_pair(weights, f"{block}.ln_2"))
            inner = ops.gelu(ops.linear(normed, *_pair(weights, f"{block}.mlp.c_fc")))
            rows = rows + drop(ops.linear(inner, *_pair(weights, f"{block}.mlp.c_proj")))
        if cache:
            cache.length += length
        return ops.layer_norm(rows, *_pair(weights, "ln_f"))


def _pair(weights: Weights, name: str) -> tuple[Tensor, Tensor]:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]
