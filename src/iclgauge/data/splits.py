"""The parts that data is split into, and the random assignment of units to them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from iclgauge.data.episodes import Episodes
from iclgauge.records.data import DataSummary

E = TypeVar("E", bound=Episodes, covariant=True)


@dataclass(frozen=True)
class Splits(Generic[E]):
    """Everything that an audit reads. No part is empty, except possibly `adapt`."""

    train: E
    spare: E
    """Further draws from the training distribution, which twins swap in."""
    adapt: E
    """Target data that fits weights and may be trained on."""
    validation: E
    """Target data for every choice."""
    source_holdout: E
    holdout: E
    """Target data that is read once, for the reported figures."""
    summary: DataSummary

    @property
    def known_target(self) -> E:
        """The target's episodes outside the holdout. Empty if the source's stand in for them."""
        alike = self.validation is self.source_holdout
        return self.adapt if alike else self.validation.join(self.adapt)


def deal_units(
    names: Iterable[str], shares: Mapping[str, float], seed: int
) -> dict[str, list[str]]:
    """Split units at random into parts of the given relative sizes, whatever their order.

    >>> parts = deal_units("abcd", {"train": 3, "holdout": 1}, seed=0)
    >>> [len(units) for units in parts.values()]
    [3, 1]
    """
    ordered = sorted(set(names))
    shuffled = [ordered[i] for i in np.random.default_rng(seed).permutation(len(ordered))]
    edges = np.cumsum([0.0, *shares.values()])
    cuts = np.rint(edges / edges[-1] * len(ordered)).astype(int)
    return {part: shuffled[cuts[k] : cuts[k + 1]] for k, part in enumerate(shares)}
