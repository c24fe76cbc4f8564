"""Prompts that draw on both the source and the target, and their control with wrong labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from iclgauge.data.text.demonstrations import Nearest, Shared
from iclgauge.data.text.rows import Row
from iclgauge.records.frozen_prompt import FrozenPrompt, Pool
from iclgauge.records.scores import Demonstration
from iclgauge.settings.text import Selection

_SHUFFLES = 8


@dataclass(frozen=True)
class Retrieval:
    """For each text, its `nearest` rows of this pool."""

    pool: Sequence[Row]
    nearest: int

    @cached_property
    def chooser(self) -> Nearest:
        return Nearest(self.pool, self.nearest)


@dataclass(frozen=True)
class Demonstrations:
    """A chooser that is plain data, so that it can be stored. No text is its own demonstration."""

    shared: Sequence[Row] = ()
    retrieved: Sequence[Retrieval] = ()

    def __call__(self, text: str) -> list[Row]:
        found = [row for retrieval in self.retrieved for row in retrieval.chooser(text)]
        return Shared(self.shared)(text) + found

    @property
    def shots(self) -> int:
        return len(self.shared) + sum(each.nearest for each in self.retrieved)

    @classmethod
    def of(cls, saved: FrozenPrompt) -> Self:
        pools = [Retrieval(as_rows(pool.rows), pool.nearest) for pool in saved.pools]
        return cls(as_rows(saved.demonstrations), pools)

    @property
    def saved(self) -> dict[str, Any]:
        """As the fields of a `FrozenPrompt`."""
        pools = [Pool(nearest=each.nearest, rows=as_saved(each.pool)) for each in self.retrieved]
        return {"demonstrations": as_saved(self.shared), "pools": pools}

    def with_shuffled_labels(self, seed: int) -> Self:
        """Keep the texts, and permute their labels."""
        return replace(
            self,
            shared=_shuffled(self.shared, seed),
            retrieved=[replace(each, pool=_shuffled(each.pool, seed)) for each in self.retrieved],
        )


def as_rows(saved: Sequence[Demonstration]) -> list[Row]:
    return [Row(each.text, each.label, place=each.place) for each in saved]


def as_saved(rows: Sequence[Row]) -> list[Demonstration]:
    return [Demonstration(text=row.text, label=row.label or "", place=row.place) for row in rows]


def mixed(
    parts: Sequence[tuple[Sequence[Row], int]], selection: Selection, seed: int | Sequence[int]
) -> Demonstrations:
    """Take `count` demonstrations from each pool. Retrieved ones keep the pools' order."""
    wanted = [(pool, count) for pool, count in parts if count]
    if selection == "nearest":
        return Demonstrations(retrieved=[Retrieval(pool, count) for pool, count in wanted])
    rng = np.random.default_rng(seed)
    chosen: list[Row] = []
    seen: Counter[str | None] = Counter()
    # The smaller pool goes first, since the larger can more likely make up the balance.
    for pool, count in sorted(wanted, key=lambda part: len(part[0])):
        free = [pool[i] for i in rng.permutation(len(pool))]
        for _ in range(count):
            rarest = min(range(len(free)), key=lambda i: seen[free[i].label])
            chosen.append(free.pop(rarest if selection == "balanced" else 0))
            seen[chosen[-1].label] += 1
    return Demonstrations(shared=[chosen[i] for i in rng.permutation(len(chosen))])


def _shuffled(rows: Sequence[Row], seed: int) -> list[Row]:
    """Permute labels, keeping of a few tries the one that changes the most typical number.

    One shuffle of a short prompt might change no label, or swap every one, which is a pattern too.
    """
    if not rows:
        return []
    rng = np.random.default_rng(seed)
    labels = np.array([row.label for row in rows], dtype=object)
    chance = 1 - sum((count / len(rows)) ** 2 for count in Counter(labels).values())
    dealt = min(
        (rng.permutation(labels) for _ in range(_SHUFFLES)),
        key=lambda each: (bool((each == labels).all()), abs((each != labels).mean() - chance)),
    )
    return [replace(row, label=label) for row, label in zip(rows, dealt, strict=True)]
