"""The interface that Eq. 5 and its rivals share: a `Weighter` makes a `Weighting`."""

from dataclasses import dataclass
from typing import Protocol

from iclgauge.arrays import Floats, Ints, Names
from iclgauge.errors import InputError
from iclgauge.measure.heads import HeadInputs
from iclgauge.records.weights import Eq5Solve
from iclgauge.reweight import diagnostics


@dataclass(frozen=True, eq=False)
class SourceAndTarget:
    """The episodes to weight, and a sample of those that they should resemble."""

    source: HeadInputs
    target: HeadInputs
    source_units: Names | Ints
    target_units: Names | Ints
    times: Floats | None = None
    """When each source episode falls; only recency decay reads it."""
    ties: Names | Ints | None = None
    """Source episodes with the same label get the same weight: pass units or group names."""
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Weighting:
    q: Floats
    """[episode]: non-negative, with sum 1."""
    solve: Eq5Solve | None = None

    @property
    def effective_size(self) -> float:
        return diagnostics.effective_size(self.q)

    @property
    def largest_weight(self) -> float:
        """As a multiple of the uniform weight."""
        return float(self.q.max() * len(self.q))

    @property
    def warnings(self) -> list[str]:
        return diagnostics.concentration_warnings(self.q) + diagnostics.solver_warnings(self.solve)


class Weighter(Protocol):
    @property
    def description(self) -> str: ...

    def __call__(self, shift: SourceAndTarget) -> Weighting: ...


def check_share(share: float) -> None:
    if not 0 < share < 1:
        raise InputError(
            f"The effective share is {share}. Give a number above 0 and below 1, such as 0.5; "
            "a share of 1 would be uniform weights."
        )
