"""New episodes at every training step, which may start easy."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.tasks.base import Task
from iclgauge.errors import InputError
from iclgauge.settings.data import DataSettings, start_and_rise

_FRESH_STREAM = 0xF4E5


@dataclass(frozen=True)
class Ramp:
    """A size that rises in stages until it is full."""

    start: int
    rise: int
    full: int

    @classmethod
    def of(cls, text: str | None, full: int) -> Self:
        return cls(*(start_and_rise(text) if text else (full, 1)), full)

    def at(self, stage: int) -> int:
        return min(self.start + stage * self.rise, self.full)

    @property
    def stages(self) -> int:
        """How many stages pass before the size is full."""
        return max(0, -((self.start - self.full) // self.rise))


class FreshEpisodes:
    """The batches of a run. Each depends on the split seed and its step alone."""

    def __init__(self, task: Task, settings: DataSettings, *, steps: int, batch_size: int) -> None:
        self.task, self.seed = task, settings.split_seed
        self.steps, self.batch_size = steps, batch_size
        self.stage_steps = settings.curriculum_steps
        if settings.curriculum_dims and task.input_dims is None:
            raise InputError(
                f"task:{task.name} has no inputs to bring in one by one. Leave out "
                "--curriculum-dims."
            )
        self.shots = Ramp.of(settings.curriculum_shots, task.shots)
        self.dims = Ramp.of(settings.curriculum_dims, task.input_dims or 0)
        stages = max(self.shots.stages, self.dims.stages)
        self.first_full_step = stages * self.stage_steps + 1
        if self.first_full_step > steps:
            raise InputError(
                f"The curriculum reaches the task's full size at step {self.first_full_step:,}, "
                f"after the last of {steps:,}. Raise --steps, or lower --curriculum-steps; "
                "0 turns the curriculum off."
            )

    def __call__(self, step: int) -> NumericEpisodes:
        """Draw the batch of a step, counted from 1."""
        task = self.task
        if step < self.first_full_step:
            stage = (step - 1) // self.stage_steps
            task = task.resized(self.shots.at(stage), self.dims.at(stage) or None)
        seed = np.random.SeedSequence(self.seed, spawn_key=[_FRESH_STREAM, step])
        return task.sample(self.batch_size, np.random.default_rng(seed), target=False)

    def trained_on(self, count: int) -> NumericEpisodes:
        """Redraw about `count` of the training episodes, from steps after the curriculum."""
        spread = np.linspace(self.first_full_step, self.steps, -(-count // self.batch_size))
        batches = []
        for step in np.unique(spread.round().astype(int)).tolist():
            batch = self(step)
            names = np.strings.add(f"step {step}-", batch.label)
            batches.append(replace(batch, unit=names, label=names))
        return reduce(NumericEpisodes.join, batches)
