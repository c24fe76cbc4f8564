"""The theory's constants as seen on sampled episodes. Each is a lower estimate of a supremum."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from iclgauge import progress
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.errors import InputError, first_line, out_of_memory
from iclgauge.measure import curvature, sensitivity
from iclgauge.nets.kernels import repeatable
from iclgauge.nets.learner import EpisodeModel
from iclgauge.nets.network import E, Trained, TrainedForecaster
from iclgauge.records.probes import NOT_FED_BACK, Constants
from iclgauge.stats.intervals import finite_losses
from iclgauge.training.hardware import machine_memory

HESSIAN_BYTES = 64
"""The memory that Hessian products need for each coordinate."""
HESSIAN_TOO_LARGE = "Second derivatives would not fit in this machine's memory."

_OF_PARAMETERS = ("gradient_norm", "smoothness")
_OF_INPUTS = ("input_lipschitz_sampled", "input_lipschitz", "lag_gains")


class _Findings:
    """The fields of `Constants` found so far, and why others are absent."""

    def __init__(self) -> None:
        self.fields: dict[str, Any] = {}
        self.absent: dict[str, str] = {}

    def skip(self, names: Sequence[str], reason: str) -> None:
        self.absent |= dict.fromkeys(names, reason)

    @contextmanager
    def attempting(self, *names: str) -> Iterator[None]:
        """Record a failure as the reason for `names`. A user's module may lack a derivative."""
        try:
            yield
        except (RuntimeError, FloatingPointError, MemoryError) as error:
            if out_of_memory(error):
                return self.skip(names, "The device ran out of memory.")
            self.skip(names, f"Differentiating the model failed: {first_line(error)}.")


def measure_constants(
    learner: EpisodeModel[E], episodes: E, *, samples: int, seed: int, inputs: bool = True
) -> Constants:
    """Probe up to `samples` of the episodes, one at a time and with dropout off.

    Without `inputs`, only derivatives in the parameters are taken.
    """
    if samples < 1 or not len(episodes):
        raise InputError(
            f"Cannot probe {samples} of {len(episodes)} episodes. Ask for at least 1 --episodes."
        )
    probed = episodes.take(np.random.default_rng(seed).permutation(len(episodes))[:samples])
    device = learner.theta.device if isinstance(learner, Trained) else "cpu"
    with progress.task("Probing constants", 1), repeatable(device):
        return _constants(learner, episodes, probed, seed, inputs)


def _constants(
    learner: EpisodeModel[E], episodes: E, probed: E, seed: int, inputs: bool
) -> Constants:
    singles = list(probed.in_parts(1))
    found = _Findings()
    # This comes first, since a module that fails on the GPU moves to the CPU when it forecasts.
    loss_max = float(finite_losses(learner.losses(probed)).max())
    if not isinstance(learner, Trained):
        found.skip(_OF_PARAMETERS + _OF_INPUTS, f"{learner.name} has no gradients.")
    elif torch.is_inference_mode_enabled():
        found.skip(_OF_PARAMETERS + _OF_INPUTS, "Nothing can be differentiated in inference_mode.")
    else:
        _probe_parameters(learner, singles, seed, found)
        if not inputs:
            found.skip(_OF_INPUTS, "It was not asked for.")
        elif isinstance(learner, TrainedForecaster) and isinstance(episodes, NumericEpisodes):
            radius = float(np.nanmax(np.linalg.norm(episodes.values, axis=-1)))
            _probe_inputs(learner, singles, radius, found)
        else:
            found.skip(_OF_INPUTS, f"The inputs of {learner.name} are not numbers.")
    return Constants(
        episodes=len(probed), loss_max=loss_max, not_measured=found.absent, **found.fields
    )


def _probe_parameters(learner: Trained[E], singles: list[E], seed: int, found: _Findings) -> None:
    if not learner.network.size:
        return found.skip(_OF_PARAMETERS, f"{learner.name} has no trainable parameters.")
    loss_of = partial(curvature.episode_loss, learner)
    with found.attempting("gradient_norm"):
        norms = [curvature.gradient_norm(loss_of(episode)) for episode in singles]
        if not all(map(math.isfinite, norms)):
            raise FloatingPointError("the gradient is not finite")
        found.fields["gradient_norm"] = max(norms)
    if not learner.network.has_second_derivatives:
        return found.skip(["smoothness"], f"{learner.name} has no second derivatives.")
    with found.attempting("smoothness"):
        tops = []
        # gamma bounds each sample's curvature, and a batch's Hessian would average that away.
        for loss in map(loss_of, singles):
            # A GPU reports its own lack of memory, but on a CPU the system kills the process.
            needed = learner.theta.nbytes + HESSIAN_BYTES * len(loss.point)
            if learner.theta.is_cpu and needed > machine_memory():
                return found.skip(["smoothness"], HESSIAN_TOO_LARGE)
            tops.append(
                curvature.largest_eigenvalue(curvature.hessian_product(loss), loss.point, seed=seed)
            )
        sharpest = max(tops, key=lambda top: abs(top.eigenvalue))
        found.fields |= {
            "curvature": sharpest,
            "smoothness": abs(sharpest.eigenvalue),
            "unconverged": sum(not top.converged for top in tops),
        }


def _probe_inputs(
    learner: TrainedForecaster, singles: list[Any], radius: float, found: _Findings
) -> None:
    with found.attempting(*_OF_INPUTS):
        responses = [sensitivity.responses(learner, episode) for episode in singles]
        by_step = np.stack([each.by_step for each in responses])
        by_lag = [np.stack(lag) for lag in zip(*(each.by_lag for each in responses), strict=True)]
        found.fields["input_lipschitz_sampled"] = float(by_step.max())
        if learner.network.feeds_back:
            found.fields["lag_gains"] = [float(gains.max()) for gains in by_lag]
            found.fields["lag_gains_typical"] = [float(np.mean(g**2) ** 0.5) for g in by_lag]
        else:
            found.skip(["lag_gains"], NOT_FED_BACK)
        if not learner.network.has_second_derivatives:
            return found.skip(["input_lipschitz"], f"{learner.name} has no second derivatives.")
        with found.attempting("input_lipschitz"):
            worst, step = divmod(int(by_step.argmax()), by_step.shape[1])
            raised = sensitivity.ascend(learner, singles[worst], step, radius)
            found.fields["input_lipschitz"] = max(raised, float(by_step.max()))
