"""Rough time and memory of a cell, from its sizes alone. Good to a factor of about two.

Any other model is taken to cost what our transformer would.
"""

from dataclasses import dataclass
from functools import cache
from time import process_time

import numpy as np
import torch

from iclgauge.data.sources import TASK_PREFIX
from iclgauge.data.tasks import load_task
from iclgauge.fitting.limits import copies_held
from iclgauge.measure.constants import HESSIAN_BYTES
from iclgauge.problems.inputs import load_inputs
from iclgauge.settings.studies import CellSettings, MixSettings
from iclgauge.settings.training import DEFAULT_BATCH_SIZE, TrainingSettings
from iclgauge.studies.cells import PLACEMENT, Cell, Files
from iclgauge.studies.work import scratch

PROCESS_BYTES = 4e8
# Up to this many parameters, a stack of replicas trains faster than they would one by one.
_STACKS_UP_TO = 1e6
_LAYER_SECONDS = 2e-4  # of calls into torch, for a pass of any size
_UPDATE_SECONDS = 4e-9  # per parameter and step
_SCORED = 4000  # episodes in all the scoring passes
_SHOT_COUNTS = 41
_HESSIAN_PRODUCTS = 20  # per probe
_ASCENT_PASSES = 1000
_GPT2_ROW, _GPT2_BYTES = 6e9, 2.5e9  # operations to read a sentence; memory to tune the model


@dataclass(frozen=True)
class Cost:
    seconds: float
    """On one core."""
    memory: float
    """Bytes, beside the process's own."""
    stacks: bool


class Estimator:
    """Reads each set of files once for each way of reading it, to learn its episodes' length."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._shapes: dict[str, tuple[int, int]] = {}

    def __call__(self, cell: Cell) -> Cost:
        settings = cell.settings
        if isinstance(settings, MixSettings):
            rows = 2.5 * 16 * settings.steps + 8 * 2 * settings.queries
            return Cost(rows * _GPT2_ROW / _operations_per_second(), _GPT2_BYTES, stacks=False)
        assert isinstance(settings, CellSettings)
        tokens, horizon = self._shape(cell, settings)
        width, layers, heads = settings.width, settings.layers, settings.heads
        is_gpt2 = settings.architecture == "gpt2"
        parameters = layers * width**2 * (12 if is_gpt2 else 4 * heads + 2)
        # The paper's model needs a pass for each prefix.
        tokens *= 1 if is_gpt2 else horizon
        # Narrow models spend most of their time outside the matrix products.
        forward = 2 * parameters * tokens * (1 + 64 / width) / _operations_per_second()
        activations = 4 * tokens * layers * (16 * width + heads * tokens)
        batch = settings.batch_size or DEFAULT_BATCH_SIZE
        step = 3 * batch * forward + parameters * _UPDATE_SECONDS + layers * _LAYER_SECONDS
        seconds = settings.step_count * step * (2 if settings.weights == "eq5" else 1)
        # Without steps there is no gradient, and nothing temporary.
        copies = copies_held(settings.optimizer) - (0 if settings.step_count else 3)
        memory = 4.0 * parameters * copies + batch * activations

        if settings.by_shots:
            seconds += _SCORED * forward * min(tokens, _SHOT_COUNTS) / 8
        if settings.measure in ("stability", "bounds"):
            seconds *= (settings.twins + 1) * settings.twin_seeds
            memory += min(settings.memory * 2**30, memory * (settings.twins + 1))
        elif settings.measure == "constants":
            # See nets/subspace.py.
            spanned = layers * 16 * width * tokens if is_gpt2 and not cell.model else parameters
            coordinates = min(spanned, parameters)
            product = 2 * forward + 12 * layers * _LAYER_SECONDS
            product += (parameters / 2 + 10 * coordinates) * _UPDATE_SECONDS
            seconds += settings.probes * _HESSIAN_PRODUCTS * product
            if settings.probe_inputs:
                seconds += _ASCENT_PASSES * forward
            memory += HESSIAN_BYTES * coordinates
        else:
            seconds += _SCORED * forward * (1 + settings.checkpoints / 2)
        stacks = settings.measure == "risk" and parameters <= _STACKS_UP_TO and not cell.model
        return Cost(seconds, memory, stacks)

    def _shape(self, cell: Cell, settings: CellSettings) -> tuple[int, int]:
        """Count an episode's tokens and outputs."""
        name = cell.source[0].name
        if cell.source[0].is_task:
            task = load_task(name.removeprefix(TASK_PREFIX), settings)
            drawn = task.sample(1, np.random.default_rng(0), target=False)
            return drawn.values.shape[1], drawn.horizon
        of_training = frozenset(TrainingSettings.model_fields) - {"lags"}
        key = cell.digest(without=PLACEMENT | of_training)
        if key not in self._shapes:
            with scratch() as folder:
                source, target = cell.unpacked(self._files, folder)
                train = load_inputs(source, target, settings, steps=0).splits.train
            untokened = settings.lags or 3 * train.prompt_len // 4
            self._shapes[key] = max(train.values.shape[1] - untokened, 1), train.horizon
        return self._shapes[key]


@cache
def _operations_per_second() -> float:
    """Time a matrix product on one core of this machine."""
    size, repeats = 384, 0
    matrix = torch.ones(size, size)
    matrix @ matrix
    began = process_time()
    while (spent := process_time() - began) < 0.05:
        matrix @ matrix
        repeats += 1
    return 2 * size**3 * repeats / spent
