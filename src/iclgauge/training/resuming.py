"""Checkpoints of a training's position and of its observer's notes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from iclgauge.checkpoints import Arrays
from iclgauge.training.optimisers import State

Notes = dict[str, NDArray[Any] | Tensor]
"""All that an observer remembers. Arrays are there from the start; tensors may be added."""


@dataclass
class Position:
    """The group of lanes in training, its last step, and its state (empty before it starts)."""

    group: int = 0
    step: int = 0
    first_loss: float = 1.0
    state: State = ()

    def arrays(self, notes: Notes) -> Arrays:
        held = {f"note {name}": each for name, each in notes.items()}
        held |= {f"state {k}": part for k, part in enumerate(self.state)}
        place = np.array([self.group, self.step, self.first_loss, len(self.state)])
        return {"place": place} | {name: as_array(each) for name, each in held.items()}

    @classmethod
    def restored(cls, saved: Arrays, notes: Notes, device: str) -> Self:
        """Restore a position from a checkpoint, and fill `notes` in place."""
        for key, values in saved.items():
            if key.startswith("note "):
                name = key.removeprefix("note ")
                if isinstance(present := notes.get(name), np.ndarray):
                    present[...] = values
                else:
                    notes[name] = torch.tensor(values, device=device)
        group, step, first_loss, parts = saved["place"].tolist()
        state = (torch.tensor(saved[f"state {k}"], device=device) for k in range(int(parts)))
        return cls(int(group), int(step), first_loss, tuple(state))


def as_array(values: NDArray[Any] | Tensor) -> NDArray[Any]:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values
