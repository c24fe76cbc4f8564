"""A closed form together with what is known about it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from iclgauge.errors import InputError
from iclgauge.records.bounds import Status
from iclgauge.theory.inputs import INPUTS, Inputs
from iclgauge.theory.magnitude import Magnitude

Compute = Callable[[Inputs], Magnitude]


@dataclass(frozen=True)
class Formula:
    """Call it with named inputs. Those that belong to other formulas are checked and ignored."""

    name: str
    place: str
    """The part of the paper that it states or replaces."""
    status: Status
    """`invalid` has a counterexample or a wrong derivation; `unproved` has a gap in its proof."""
    assumptions: tuple[str, ...]
    inputs: tuple[str, ...]
    compute: Compute

    @property
    def description(self) -> str:
        return " ".join((self.compute.__doc__ or "").split())

    def __call__(self, **inputs: Any) -> Magnitude:
        checked = Inputs(inputs)
        given = vars(checked)
        missing = [n for n in self.inputs if n not in given and INPUTS[n].default is None]
        if missing:
            raise InputError(f"{self.name} also needs {', '.join(missing)}.")
        return self.compute(checked)


def formula(
    place: str, status: Status, inputs: str, *assumptions: str
) -> Callable[[Compute], Formula]:
    """Make a function of `Inputs` a `Formula`. `inputs` is names separated by spaces."""

    def declare(compute: Compute) -> Formula:
        return Formula(compute.__name__, place, status, assumptions, tuple(inputs.split()), compute)

    return declare
