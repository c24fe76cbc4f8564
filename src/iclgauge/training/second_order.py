"""How a batch's losses and gradient change along a direction in parameter space."""

import torch
from torch import Tensor

from iclgauge.nets.network import E, Pass
from iclgauge.training.gradients import Batches, Gradients


def slopes_and_curvature(
    gradients: Gradients[E], theta: Tensor, batch: Batches, direction: Tensor
) -> tuple[Tensor, Tensor]:
    """Return one replica's directional derivatives of the losses, and Hessian-vector product."""
    if not gradients.by_hand:
        return _by_autograd(gradients, theta, batch, direction)
    # The model is smooth, and two written-out gradients are quicker than autograd's one product.
    pair, both, per_unit = _straddle(theta, batch, direction)
    if gradients.replicas_per_pass > 1:
        losses, gradient = gradients(pair, both)
        return losses.diff(dim=0) * per_unit, gradient.diff(dim=0).mul_(per_unit)
    behind, ahead = gradients(pair[:1], batch), gradients(pair[1:], batch)
    return (ahead[0] - behind[0]) * per_unit, ahead[1].sub_(behind[1]).mul_(per_unit)


def slopes_along(
    gradients: Gradients[E], theta: Tensor, batch: Batches, direction: Tensor
) -> Tensor:
    """Return only the losses' directional derivatives, which is cheaper."""
    if not gradients.by_hand:
        return _by_autograd(gradients, theta, batch, direction)[0]
    pair, both, per_unit = _straddle(theta, batch, direction)
    losses = gradients.sample_losses(pair, both.samples, Pass(both.dropout_seeds))
    return losses.diff(dim=0) * per_unit


def _straddle(theta: Tensor, batch: Batches, direction: Tensor) -> tuple[Tensor, Batches, float]:
    """Return the two replicas of a central difference, their batches, and 1 / its step."""
    # The usual balance of rounding and truncation for a central difference.
    reach = torch.finfo(theta.dtype).eps ** (1 / 3)
    length = float(torch.linalg.vector_norm(direction))
    sides = theta.new_tensor([[-reach], [reach]])
    pair = torch.addcmul(theta, direction / (length or 1), sides)
    samples, coefficients, seeds = batch
    both = Batches(samples.expand(2, -1), coefficients.expand(2, -1), seeds and [*seeds, *seeds])
    return pair, both, length / (2 * reach)


@torch.enable_grad()
def _by_autograd(
    gradients: Gradients[E], theta: Tensor, batch: Batches, direction: Tensor
) -> tuple[Tensor, Tensor]:
    theta, coefficients = (part.detach().requires_grad_() for part in (theta, batch.coefficients))
    how = Pass(batch.dropout_seeds, twice_differentiable=True)
    losses = gradients.sample_losses(theta, batch.samples, how)
    (gradient,) = torch.autograd.grad((losses * coefficients).sum(), theta, create_graph=True)
    slopes, product = torch.autograd.grad(
        gradient, (coefficients, theta), direction, materialize_grads=True
    )
    return slopes, product
