"""The few directions of a wide GPT-2's weights in which one episode's loss changes.

If a matrix multiplies the rows X, and G is the loss's gradient in the result, then the matrix's
gradient is X'G. Differentiating again shows that its part of any Hessian product is A'G + X'B for
some A and B. So orthonormal coordinates for matrices of that form give the exact gradient norm and
Hessian eigenvalues. They number about tokens * (rows + columns), not rows * columns.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from iclgauge.nets.layout import Layout, Weights
from iclgauge.nets.network import LocalLoss, Pass
from iclgauge.nets.stacked_ops import Operations

Bases = dict[str, tuple[Tensor, Tensor]]
"""By linear map, orthonormal columns that span the rows of X, and those of G."""


def restricted(loss: Callable[[Pass], Tensor], weights: Weights) -> LocalLoss:
    """Express a loss in the coordinates that this module describes, without copying wide matrices.

    `weights` are one replica's. Each linear map must be applied once in a pass.
    """
    bases = _bases(loss)
    start = dict(weights)
    for name, (inputs, slopes) in bases.items():
        rows, columns = start.pop(f"{name}.weight").shape
        start[f"{name}.along"] = inputs.new_zeros(inputs.shape[1], columns)
        start[f"{name}.across"] = inputs.new_zeros(rows, slopes.shape[1])
    layout = Layout({name: tuple(part.shape) for name, part in start.items()})

    def at(point: Tensor, how: Pass) -> Tensor:
        def moved(fixed: Weights, *others: Any) -> Operations:
            return _Moved(fixed | layout.split(point[None]), *others, bases=bases)

        return loss(replace(how, operations=moved))

    return LocalLoss(layout.join(start), at)


@torch.enable_grad()
def _bases(loss: Callable[[Pass], Tensor]) -> Bases:
    seen: dict[str, tuple[Tensor, Tensor]] = {}
    value = loss(Pass(operations=partial(_Recorded, seen=seen)))
    slopes = torch.autograd.grad(value, [result for _, result in seen.values()]) if seen else ()
    return {
        name: (_spanning(rows), _spanning(slope))
        for (name, (rows, _)), slope in zip(seen.items(), slopes, strict=True)
    }


def _spanning(rows: Tensor) -> Tensor:
    # Not every device has QR.
    basis: Tensor = torch.linalg.qr(rows.detach().flatten(0, -2).T.cpu()).Q
    return basis.to(rows.device)


@dataclass
class _Recorded(Operations):
    """Keeps the input and the result of each linear map that would have fewer coordinates."""

    seen: dict[str, tuple[Tensor, Tensor]] = field(kw_only=True)

    def linear(self, name: str, rows: Tensor) -> Tensor:
        result = super().linear(name, rows)
        if rows.numel() + result.numel() < rows.shape[-1] * result.shape[-1]:
            self.seen[name] = rows, result.requires_grad_()
        return result


@dataclass
class _Moved(Operations):
    """Adds the change that the coordinates describe to each map, without forming its matrix."""

    bases: Bases = field(kw_only=True)

    def linear(self, name: str, rows: Tensor) -> Tensor:
        result = super().linear(name, rows)
        if name not in self.bases:
            return result
        inputs, slopes = self.bases[name]
        along = rows @ inputs
        # Taking out the part along X keeps the two sets of coordinates orthogonal.
        across = (rows - along @ inputs.T) @ self.weights[f"{name}.across"][0]
        return result + along @ self.weights[f"{name}.along"][0] + across @ slopes.T
