"""The loop's back ends: batch gradients for stacked replicas, or for one replica at a time."""

from collections.abc import Callable, Sequence
from typing import Generic

import torch
from torch import Tensor

from iclgauge.models.network import E, Network, Pass
from iclgauge.training.hardware import Hardware

# Activations per pass. On a CPU, larger passes fall out of the cache and run slower.
_PASS_SIZE = {"cpu": 2**21, "cuda": 2**28, "mps": 2**26}

GradientFunction = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


class Gradients(Generic[E]):
    """Computes weighted batch losses and their gradients on one pool of episodes."""

    def __init__(self, network: Network[E], pool: E, batch_size: int, hardware: Hardware) -> None:
        self.network, self.pool, self.hardware = network, pool, hardware
        self.like = torch.empty(0, dtype=hardware.dtype, device=hardware.device)
        self.encoded = network.encode(pool, self.like)
        fitting = _PASS_SIZE[hardware.device] // (batch_size * network.working_size(pool))
        self.replicas_per_pass = max(1, fitting) if network.stacks else 1
        # A captured graph replays fixed kernels, which rules out fresh dropout masks.
        self._captures = hardware.device == "cuda" and network.stacks and not network.has_dropout
        self._graphs: dict[int, GradientFunction] = {}

    def sample_losses(self, theta: Tensor, index: Tensor, how: Pass) -> Tensor:
        """[replica, sample] losses of the episodes at `index`."""
        with self.hardware.precision():
            losses = self.network.losses(theta, self.encoded[index], self.pool, how)
        return losses.to(theta.dtype).mean(dim=-1)

    def __call__(
        self, theta: Tensor, index: Tensor, coefficients: Tensor, seeds: Sequence[int] | None
    ) -> tuple[Tensor, Tensor]:
        """Each replica's loss and gradient, valid until the next call."""
        if not self._captures:
            return self._compute(theta, index, coefficients, seeds)
        # Rounding the count up keeps the graphs few while twins join one by one.
        count = len(theta)
        room = 1 << (count - 1).bit_length()
        rows = torch.arange(room, device=theta.device).clamp(max=count - 1)
        inputs = theta[rows], index[rows], coefficients[rows]
        if room not in self._graphs:
            self._graphs[room] = _captured(self._compute, *inputs)
        loss, gradient = self._graphs[room](*inputs)
        return loss[:count], gradient[:count]

    def _compute(
        self, theta: Tensor, index: Tensor, coefficients: Tensor, seeds: Sequence[int] | None = None
    ) -> tuple[Tensor, Tensor]:
        theta = theta.detach().requires_grad_()
        with torch.enable_grad():
            loss = (self.sample_losses(theta, index, Pass(seeds)) * coefficients).sum(dim=1)
            (gradient,) = torch.autograd.grad(loss.sum(), theta)
        return loss.detach(), gradient


def _captured(compute: GradientFunction, *examples: Tensor) -> GradientFunction:
    """Record `compute` as one CUDA graph: small models spend their time launching kernels."""
    inputs = [example.clone() for example in examples]
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        # Libraries allocate their workspaces on first use, which must precede the capture.
        for _ in range(3):
            compute(*inputs)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = compute(*inputs)

    def replay(*fresh: Tensor) -> tuple[Tensor, Tensor]:
        for fixed, value in zip(inputs, fresh, strict=True):
            fixed.copy_(value)
        graph.replay()
        return outputs

    return replay
