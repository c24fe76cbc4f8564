"""The paper's results as calculators, each as printed and in a sound form. Imports no torch.

>>> hit = FORMULAS["beta_hit_sound"]
>>> round(hit(n_samples=1600, batch_size=40, n_steps=200, loss_max=1).value, 3), hit.status
(0.994, 'valid')
"""

from collections.abc import Mapping

from iclgauge.theory import (
    architecture,
    estimators,
    generalisation,
    rates,
    rollout,
    stability,
    tasks,
)
from iclgauge.theory.formula import Formula
from iclgauge.theory.magnitude import Magnitude

__all__ = ["FORMULAS", "Formula", "Magnitude"]

FORMULAS: Mapping[str, Formula] = {
    entry.name: entry
    for module in (architecture, stability, generalisation, rates, rollout, estimators, tasks)
    for entry in vars(module).values()
    if isinstance(entry, Formula)
}
