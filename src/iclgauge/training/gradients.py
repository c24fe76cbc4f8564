"""The loop's back ends: batch gradients for stacked replicas, or for one replica at a time."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple

import torch
from torch import Tensor

from iclgauge.nets.gpt2 import GPT2
from iclgauge.nets.network import E, Network, Pass
from iclgauge.training.graphs import Replayed
from iclgauge.training.hardware import Hardware

# Activations per pass. On a CPU, larger passes fall out of the cache and run slower.
_PASS_SIZE = {"cpu": 2**22, "cuda": 2**28, "mps": 2**26}


class Batches(NamedTuple):
    """What each replica trains on in one step."""

    samples: Tensor
    """[replica, slot] positions in the pool."""
    coefficients: Tensor
    """[replica, slot] shares of the step's loss."""
    dropout_seeds: Sequence[int] | None = None

    def of(self, rows: slice) -> "Batches":
        seeds = self.dropout_seeds
        return Batches(self.samples[rows], self.coefficients[rows], seeds and seeds[rows])


class Gradients(Generic[E]):
    """Computes batch losses and their gradients on one pool of episodes."""

    def __init__(self, network: Network[E], pool: E, batch_size: int, hardware: Hardware) -> None:
        self.network, self.pool, self.hardware = network, pool, hardware
        self.like = torch.empty(0, dtype=hardware.dtype, device=hardware.device)
        self.encoded = network.encode(pool, self.like)
        fitting = _PASS_SIZE[hardware.device] // (batch_size * network.working_size(pool))
        self.replicas_per_pass = max(1, fitting) if network.stacks else 1
        small = network.stacks and fitting > 0
        self.suits_workers = small and hardware.device == "cpu"

        self.by_hand: Callable[..., tuple[Tensor, Tensor]] | None = None
        squared = not getattr(pool, "tokens", False)  # the only loss with a written-out gradient
        if isinstance(network, GPT2) and squared and hardware.device == "cpu" and not hardware.bf16:
            self.by_hand = network.losses_and_gradient
        # A graph replays fixed kernels, which rules out dropout's freshly seeded generators.
        captures = small and hardware.device == "cuda" and not network.has_dropout
        self._replayed = Replayed(self._by_autograd) if captures else None

    def load(self, pool: E) -> None:
        """Replace the pool of episodes."""
        self.pool, self.encoded = pool, self.network.encode(pool, self.like)
        self._replayed = None  # its graphs read the earlier episodes' memory

    def __call__(self, theta: Tensor, batches: Batches) -> tuple[Tensor, Tensor]:
        """Return [replica, slot] losses and each replica's gradient, valid until the next call."""
        samples, coefficients, seeds = batches
        if self.by_hand:
            return self.by_hand(theta, self.encoded[samples], self.pool, coefficients, seeds)
        if self._replayed:
            return self._replayed(theta, samples, coefficients)
        return self._by_autograd(theta, samples, coefficients, seeds)

    def sample_losses(self, theta: Tensor, samples: Tensor, how: Pass) -> Tensor:
        """Return [replica, slot] losses of the pool's episodes at `samples`."""
        with self.hardware.precision():
            losses = self.network.training_losses(theta, self.encoded[samples], self.pool, how)
        return losses.to(theta.dtype).mean(dim=-1)

    @torch.enable_grad()
    def _by_autograd(
        self,
        theta: Tensor,
        samples: Tensor,
        coefficients: Tensor,
        seeds: Sequence[int] | None = None,
    ) -> tuple[Tensor, Tensor]:
        # A copy, because autograd takes another worker's update of its rows for a change to these.
        theta = theta.detach().clone().requires_grad_()
        losses = self.sample_losses(theta, samples, Pass(seeds))
        (gradient,) = torch.autograd.grad((losses * coefficients).sum(), theta)
        return losses.detach(), gradient
