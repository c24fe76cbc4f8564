"""Rows of text as episodes: each is a query with its demonstrations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from iclgauge.arrays import Ints
from iclgauge.data.episodes import Episodes
from iclgauge.data.text.demonstrations import Chooser
from iclgauge.data.text.rows import Row

Shown = tuple[Row, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class TextEpisodes(Episodes):
    """An episode has one loss: of its label, or per token of its answer."""

    query: NDArray[Any]
    """[episode] `Row`s."""
    shown: NDArray[Any]
    """[episode] tuples of the `Row`s that are demonstrated before it."""

    @classmethod
    def of(cls, rows: Sequence[Row], shown: Sequence[Sequence[Row]] = ()) -> Self:
        """Make an episode of each row, by default with no demonstrations."""
        return cls(
            unit=np.array([row.digest for row in rows], dtype=str),
            group=np.array([row.origin for row in rows], dtype=str),
            label=np.array([row.place for row in rows], dtype=str),
            time=np.full(len(rows), np.nan),
            query=_objects(rows),
            shown=_objects(map(tuple, shown or [()] * len(rows))),
        )

    @property
    def rows(self) -> list[Row]:
        return list(self.query)

    @property
    def horizon(self) -> int:
        return 1

    @property
    def shots(self) -> int:
        return max(map(len, self.shown), default=0)

    def with_demonstrations(self, chooser: Chooser) -> Self:
        return replace(self, shown=_objects(tuple(chooser(row.text)) for row in self.query))

    def with_context_of(self, donors: Ints, demonstration: int | None = None) -> Self:
        """Take a donor's demonstrations, or replace one demonstration by the donor's query.

        Episodes that shared a prompt share that donor, so that the prompt is still encoded once.
        """
        if demonstration is None:
            return replace(self, shown=self.shown[donors])
        shared: dict[Shown, Row] = {}
        swapped = []
        for query, shown, donor in zip(self.query, self.shown, self.query[donors], strict=True):
            stand_in = shared.setdefault(shown, donor)
            stand_in = donor if stand_in.unit == query.unit else stand_in
            swapped.append(
                tuple(stand_in if k == demonstration else r for k, r in enumerate(shown))
            )
        return replace(self, shown=_objects(swapped))


def _objects(items: Iterable[object]) -> NDArray[Any]:
    return np.fromiter(items, dtype=object)
