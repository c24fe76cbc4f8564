"""The operations of `stacked_ops`, each with its derivative written out.

On a CPU this is quicker than autograd: it works in place, keeps less, and writes weight
gradients straight into their flat vector. It gives first derivatives only.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from iclgauge.nets import stacked_ops as ops
from iclgauge.nets.layout import Weights
from iclgauge.nets.products import operand, product

Pullback = Callable[[Tensor], Tensor]
"""From the gradient of an operation's result to that of its input. It may overwrite the former,
unless the operation ends a residual branch."""


class Taped(ops.Operations):
    """One forward pass that records its backward steps on a tape. Run it without autograd.

    Args:
        gradients: Shaped like `weights`. `pull_back` overwrites every entry.
    """

    def __init__(
        self, weights: Weights, gradients: Weights, heads: int, masks: ops.Dropout
    ) -> None:
        super().__init__(weights, heads, masks)
        self.gradients = gradients
        self._tape: list[Pullback] = []

    def pull_back(self, upstream: Tensor) -> None:
        """Fill `gradients`, given the gradient of the last operation's result."""
        _unwind(self._tape, upstream)

    def embed(self, tokens: Tensor, first: int) -> Tensor:
        def back(upstream: Tensor) -> Tensor:
            self._store_linear("read_in", tokens, upstream)
            positions = self.gradients["wpe.weight"].zero_()
            positions[:, first : first + tokens.shape[2]] = upstream.sum(dim=1)
            return upstream

        tokens = tokens.contiguous()
        self._tape.append(back)
        return super().embed(tokens, first)

    def linear(self, name: str, rows: Tensor) -> Tensor:
        def back(upstream: Tensor) -> Tensor:
            self._store_linear(name, rows, upstream)
            weight = self.weights[f"{name}.weight"]
            return torch.bmm(upstream.flatten(1, 2), weight.mT).view(rows.shape)

        self._tape.append(back)
        weight, bias = self.pair(name)
        return product(rows.flatten(1, 2), weight).add_(bias).view(*rows.shape[:3], -1)

    def norm(self, name: str, rows: Tensor) -> Tensor:
        gain, bias = (part[:, None] for part in self.pair(name))
        shape = rows.shape[-1:]
        standard, mean, scale = torch.native_layer_norm(rows, shape, None, None, ops.NORM_EPSILON)

        def back(upstream: Tensor) -> Tensor:
            self._store_sum(f"{name}.bias", upstream)
            self._store_sum(f"{name}.weight", standard.mul_(upstream))
            by_rows: Tensor = torch.ops.aten.native_layer_norm_backward.default(
                upstream.mul_(gain), rows, shape, mean, scale, None, None, (True, False, False)
            )[0]
            return by_rows

        self._tape.append(back)
        return torch.addcmul(bias, standard, gain)

    def gelu(self, rows: Tensor) -> Tensor:
        gate = ops.gelu_gate(rows)
        # With y = x * gate and gate = sigmoid(u), dy/dx = gate + (1 - gate) * y * du/dx.
        linear = rows.new_tensor(ops.GELU_LINEAR)
        slope = torch.addcmul(linear, rows, rows, value=3 * ops.GELU_CUBIC)
        result = rows.mul_(gate)
        slope.mul_(result).lerp_(rows.new_ones(()), gate)
        self._tape.append(slope.mul_)
        return result

    def dropout(self, rows: Tensor) -> Tensor:
        factors = self.masks.factors(rows)
        if factors is None:
            return rows
        self._tape.append(factors.mul_)
        return rows.mul_(factors)

    def residual(self, rows: Tensor, branch: Callable[[Tensor], Tensor]) -> Tensor:
        before = len(self._tape)
        change = self.dropout(branch(rows))
        inner = self._tape[before:]

        def back(upstream: Tensor) -> Tensor:
            by_rows = _unwind(inner, upstream)
            ops.last(by_rows, upstream.shape[2]).add_(upstream)
            return by_rows

        self._tape[before:] = [back]
        return change.add_(ops.last(rows, change.shape[2]))

    def attend(self, block: str, mixed: Tensor, asked: int) -> Tensor:
        shape, by_head = mixed.shape, self.by_head(mixed)
        query, (key, value) = operand(ops.last(by_head[0], asked)), operand(by_head[1:])
        scale = query.shape[3] ** -0.5
        shares = ops.causal_shares(product(query, operand(key.mT)), scale)

        def back(upstream: Tensor) -> Tensor:
            by_read = operand(self._heads_of(upstream))
            by_scores = product(by_read, operand(value.mT)).mul_(shares)
            by_scores.addcmul_(shares, by_scores.sum(dim=-1, keepdim=True), value=-1).mul_(scale)

            by_mixed = upstream.new_empty(shape)
            by_query, by_key, by_value = self.by_head(by_mixed)
            if asked < shape[2]:
                by_query = ops.last(by_query.zero_(), asked)
            product(by_scores, key, by_query)
            product(by_scores.mT, query, by_key)
            product(shares.mT, by_read, by_value)
            return by_mixed

        self._tape.append(back)
        read = mixed.new_empty((*shape[:2], asked, shape[3] // 3))
        product(shares, value, self._heads_of(read))
        return read

    def _heads_of(self, rows: Tensor) -> Tensor:
        """View as [sequence, head, position, feature]."""
        return rows.view(-1, rows.shape[2], self.heads, rows.shape[3] // self.heads).transpose(1, 2)

    def _store_linear(self, name: str, rows: Tensor, upstream: Tensor) -> None:
        product(rows.flatten(1, 2).mT, upstream.flatten(1, 2), self.gradients[f"{name}.weight"])
        self._store_sum(f"{name}.bias", upstream)

    def _store_sum(self, name: str, rows: Tensor) -> None:
        torch.sum(rows.flatten(1, 2), dim=1, keepdim=True, out=self.gradients[name])


def _unwind(tape: list[Pullback], upstream: Tensor) -> Tensor:
    """Run the tape backwards, freeing each operation's saved values once they are used."""
    while tape:
        upstream = tape.pop()(upstream)
    return upstream
