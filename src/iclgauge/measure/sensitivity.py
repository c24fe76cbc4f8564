"""How strongly predictions respond to the values that they are made from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from iclgauge.arrays import Floats
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.measure.curvature import derivative
from iclgauge.nets.network import SCORING, Pass, TrainedForecaster

_VALUES_AT_ONCE = 2**23
_ASCENT_STEPS = 40


@dataclass(frozen=True, eq=False)
class Responses:
    """Spectral norms of the blocks of one episode's Jacobian."""

    by_step: Floats
    """[step]: of a prediction in its whole context."""
    by_lag: list[Floats]
    """For lag 1, 2, ...: of each prediction in the output that many steps before it."""


def responses(learner: TrainedForecaster, episode: NumericEpisodes) -> Responses:
    """Measure the block norms of the exact Jacobian of an episode's teacher-forced predictions."""
    (batch,) = learner.batches(episode)
    by_step, blocks = [], []
    for rows in _jacobians(learner, episode, batch[0, 0], range(episode.horizon)):
        by_step.append(np.linalg.norm(rows.reshape(episode.dim, -1), 2))
        blocks.append(np.linalg.norm(rows[:, episode.prompt_len :], 2, axis=(0, 2)))
    by_output = np.array(blocks)  # [predicted step, output that it reads]
    return Responses(
        np.array(by_step), [np.diagonal(by_output, -lag) for lag in range(1, episode.horizon)]
    )


def ascend(learner: TrainedForecaster, episode: NumericEpisodes, step: int, radius: float) -> float:
    """Search for one step's largest Jacobian norm, by gradient ascent on the values.

    It starts from the episode, and keeps every value's norm within `radius`.
    """

    def examine(values: Tensor) -> tuple[float, Tensor]:
        (rows,) = _jacobians(learner, episode, values, range(step, step + 1))
        left, singular, _ = np.linalg.svd(rows.reshape(episode.dim, -1), full_matrices=False)
        return float(singular[0]), torch.tensor(left[:, 0]).to(values)

    values = learner.batches(episode)[0][0, 0]
    best, direction = examine(values)
    slope, stride = _slope(learner, episode, values, step, direction), radius / 4
    for _ in range(_ASCENT_STEPS):
        if not 0 < slope.norm() < torch.inf:
            break
        moved = values + stride * slope / slope.norm()
        moved = moved * (radius / moved.norm(dim=-1, keepdim=True).clamp(min=radius))
        reached, direction = examine(moved)
        if reached > best:
            values, best, stride = moved, reached, 1.5 * stride
            slope = _slope(learner, episode, values, step, direction)
        else:
            stride /= 2
    return best


@torch.enable_grad()
def _slope(
    learner: TrainedForecaster, episode: NumericEpisodes, values: Tensor, step: int, top: Tensor
) -> Tensor:
    """Differentiate the Jacobian's norm in the values, given its top left singular vector."""
    leaf = values.detach().requires_grad_()
    how = Pass(twice_differentiable=True)
    predicted = learner.network.predict(
        learner.theta[None], leaf[None, None], episode.prompt_len, how
    )
    row = derivative(predicted[0, 0, step] @ top, leaf, differentiable=True)
    return derivative(row.norm(), leaf)


def _jacobians(
    learner: TrainedForecaster, episode: NumericEpisodes, values: Tensor, steps: range
) -> Iterator[Floats]:
    """Yield each step's [output variable, position, variable] Jacobian."""
    dim = episode.dim
    at_once = max(1, _VALUES_AT_ONCE // learner.network.working_size(episode))
    outputs = torch.arange(steps.start * dim, steps.stop * dim, device=values.device)
    pending = np.empty((0, *values.shape))
    for wanted in outputs.split(at_once):
        # One copy of the episode for each output makes one backward pass give many rows.
        with torch.enable_grad():
            copies = values.detach().repeat(len(wanted), 1, 1).requires_grad_()
            predicted = learner.network.predict(
                learner.theta[None], copies[None], episode.prompt_len, SCORING
            )
            rows = derivative(predicted[0].flatten(1).gather(1, wanted[:, None]).sum(), copies)
        if not rows.isfinite().all():
            raise FloatingPointError("the Jacobian is not finite")
        pending = np.concatenate([pending, rows.cpu().numpy()])
        while len(pending) >= dim:
            yield pending[:dim]
            pending = pending[dim:]
