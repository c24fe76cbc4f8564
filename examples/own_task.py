"""Audit in-context learning of a task of your own, with no change to iclgauge.

python examples/own_task.py
iclgauge audit task:examples.own_task:quadratic --task-option dim=2 --out runs/quadratic
iclgauge audit task:examples.own_task:Rotation --task-option target_angle=1.5 --out runs/turn
"""

import numpy as np

import iclgauge


def quadratic(inputs, rng):
    """Draw one function from `rng`, and label the [point, variable] inputs with it.

    That is enough for every shift, pool, curriculum and baseline of the built-in function classes.
    """
    w = rng.standard_normal(inputs.shape[1])
    return (inputs**2 - 1) @ w / np.sqrt(2 * len(w))


class Rotation(iclgauge.Task):
    """A point turns by the same angle at every step. The demonstrations show which."""

    shots: int = 1
    horizon: int = 4
    angle: float = 1.0
    """The largest angle in the source. Every field is a --task-option."""
    target_angle: float = 1.0

    def sample(self, n, rng, *, target):
        largest = self.target_angle if target else self.angle
        angles = rng.uniform(-largest, largest, (n, 1, 1))
        starts = rng.uniform(0, 2 * np.pi, (n, self.shots + 1, 1))
        phases = (starts + angles * np.arange(self.horizon + 1)).reshape(n, -1)
        return self.episodes(np.stack([np.cos(phases), np.sin(phases)], axis=-1))


def main(**options):
    options = {"effort": "quick", "fresh": True} | options
    shifted = ["dim=2", "shift=scaled-inputs"]
    result = iclgauge.audit(quadratic, task_option=shifted, **options)
    print(
        f"quadratic: error {result.risk.source.mean:.3f}, and {result.risk.target.mean:.3f} with "
        f"inputs twice as large, where zero scores {result.baselines['zero'].target.mean:.3f}"
    )
    result = iclgauge.audit(Rotation(target_angle=1.5), **options)
    print(
        f"Rotation: error {result.risk.source.mean:.3f}, and {result.risk.target.mean:.3f} with "
        f"wider angles; {result.horizon.safe} of 4 steps certified"
    )


if __name__ == "__main__":
    main()
