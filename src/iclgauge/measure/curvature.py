"""First and second derivatives of one episode's loss in the parameters."""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy.linalg import eigh_tridiagonal
from torch import Tensor

from iclgauge.nets.network import SCORING, E, LocalLoss, Pass, Trained
from iclgauge.records.probes import Curvature

Product = Callable[[Tensor], Tensor]

_PART = 2**20
# A random start can pass for an eigenvector when one large eigenvalue hides among many equal ones.
_FEWEST_STEPS = 8


def derivative(output: Tensor, leaf: Tensor, *, differentiable: bool = False) -> Tensor:
    """Return the gradient of a scalar, which is zero if it does not depend on `leaf`."""
    if not output.requires_grad:
        return torch.zeros_like(leaf)
    (gradient,) = torch.autograd.grad(
        output, leaf, retain_graph=True, create_graph=differentiable, materialize_grads=True
    )
    return gradient


def episode_loss(learner: Trained[E], episode: E) -> LocalLoss:
    (batch,) = learner.batches(episode)
    return learner.network.local_loss(learner.theta, batch, episode)


@torch.enable_grad()
def _gradient(loss: LocalLoss, how: Pass) -> tuple[Tensor, Tensor]:
    point = loss.point.detach().requires_grad_()
    return point, derivative(loss.at(point, how), point, differentiable=how.twice_differentiable)


def gradient_norm(loss: LocalLoss) -> float:
    """Return the norm of the loss's gradient, with dropout off."""
    return _norm(_gradient(loss, SCORING)[1])


def hessian_product(loss: LocalLoss) -> Product:
    """Return a function that multiplies by the loss's Hessian, with dropout off."""
    point, gradient = _gradient(loss, Pass(twice_differentiable=True))
    return torch.enable_grad()(lambda vector: derivative(gradient @ vector, point))


def largest_eigenvalue(
    product: Product, like: Tensor, *, seed: int, tolerance: float = 1e-3, steps: int = 200
) -> Curvature:
    """Find the eigenvalue of largest magnitude of a symmetric map on vectors such as `like`.

    The Lanczos recurrence keeps three vectors and no basis, so a large model fits in memory. Its
    value cannot overstate the magnitude but by rounding. It has converged when the
    residual |Hv - value v| is within `tolerance` of that magnitude.

    >>> found = largest_eigenvalue(lambda v: torch.tensor([-5.0, 3.0]) * v, torch.zeros(2), seed=0)
    >>> round(found.eigenvalue, 4), found.converged
    (-5.0, True)
    """
    current = torch.randn(len(like), generator=torch.Generator().manual_seed(seed)).to(like)
    current /= _norm(current)
    previous = current
    diagonal: list[float] = []
    lengths = [0.0]
    for _ in range(steps):
        image = product(current).sub(previous, alpha=lengths[-1])
        diagonal.append(_dot(image, current))
        lengths.append(_norm(image.sub_(current, alpha=diagonal[-1])))
        if not math.isfinite(lengths[-1]):
            raise FloatingPointError("the Hessian is not finite")
        values, vectors = eigh_tridiagonal(diagonal, lengths[1:-1])
        top = np.abs(values).argmax()
        value, residual = float(values[top]), lengths[-1] * abs(float(vectors[-1, top]))
        converged = residual <= tolerance * abs(value)
        if converged and (len(diagonal) >= min(_FEWEST_STEPS, len(like)) or not lengths[-1]):
            break
        previous, current = current, image.div_(lengths[-1])
    return Curvature(eigenvalue=value, residual=residual, converged=converged)


def _dot(first: Tensor, second: Tensor) -> float:
    """Sum in float64, in parts so that no copy of a whole model is made."""
    # Other devices, such as Apple's GPUs, have no float64.
    wide = torch.float64 if first.is_cpu or first.is_cuda else torch.float32
    parts = zip(first.split(_PART), second.split(_PART), strict=True)
    return float(sum(a.to(wide) @ b.to(wide) for a, b in parts))


def _norm(vector: Tensor) -> float:
    return math.sqrt(_dot(vector, vector))
