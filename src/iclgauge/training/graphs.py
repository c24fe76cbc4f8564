"""CUDA graphs: a small model spends its time launching kernels, and a graph is one launch."""

from collections.abc import Callable

import torch
from torch import Tensor

Stacked = Callable[..., tuple[Tensor, Tensor]]
"""A function of tensors whose rows, in inputs and outputs alike, are independent replicas."""


class Replayed:
    """Calls `compute` through captured graphs. Results are valid until the next call."""

    def __init__(self, compute: Stacked) -> None:
        self.compute = compute
        self._graphs: dict[int, Stacked] = {}

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        # Rounding the count up keeps the graphs few while twins join one by one.
        count = len(inputs[0])
        room = 1 << (count - 1).bit_length()
        rows = torch.arange(room, device=inputs[0].device).clamp(max=count - 1)
        padded = [part[rows] for part in inputs]
        if room not in self._graphs:
            self._graphs[room] = _captured(self.compute, *padded)
        first, second = self._graphs[room](*padded)
        return first[:count], second[:count]


def _captured(compute: Stacked, *inputs: Tensor) -> Stacked:
    """Record `compute` on `inputs`, whose memory every replay then reads."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        # Libraries allocate their workspaces on a stream's first use, which no graph can hold.
        for _ in range(3):
            compute(*inputs)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        outputs = compute(*inputs)

    def replay(*fresh: Tensor) -> tuple[Tensor, Tensor]:
        for fixed, value in zip(inputs, fresh, strict=True):
            fixed.copy_(value)
        graph.replay()
        return outputs

    return replay
