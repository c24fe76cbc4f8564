"""Choosing the demonstrations for a text. No choice looks at any other text to be scored."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from iclgauge.data.text.rows import Row, normalise_text
from iclgauge.data.text.similarity import Similarity
from iclgauge.errors import InputError
from iclgauge.settings.text import Selection
from iclgauge.words import counted

Chooser = Callable[[str], list[Row]]
"""A text's demonstrations, in the prompt's order. The text itself is never among them."""


def choose_demonstrations(
    pool: Sequence[Row], shots: int, selection: Selection = "balanced", seed: int = 0
) -> Chooser:
    """Return a chooser. With as many shots as rows, it gives the pool in its own order."""
    if shots > len(pool):
        raise InputError(
            f"--shots {shots} needs {shots} labelled rows to demonstrate, but there "
            f"{'is' if len(pool) == 1 else 'are'} {counted(len(pool), 'row')}. "
            f"Give more rows, or --shots {len(pool)}."
        )
    if shots in (0, len(pool)):
        return Shared(pool[:shots])
    if selection == "nearest":
        return Nearest(pool, shots)
    rng = np.random.default_rng(seed)
    rows = [pool[i] for i in rng.permutation(len(pool))]
    if selection == "balanced":
        rows = _interleave_labels(rows, rng)
    # A prompt that is too long loses its start, so the complete rounds go last.
    return Shared(rows[:shots][::-1], rows[shots:])


@dataclass(frozen=True)
class Shared:
    """The same demonstrations for every text."""

    rows: Sequence[Row]
    spare: Sequence[Row] = ()
    """Stand-ins for a demonstration that is the text itself."""

    def __call__(self, text: str) -> list[Row]:
        unit, chosen = normalise_text(text), []
        for row in self.rows:
            if row.unit != unit:
                chosen.append(row)
                continue
            free = [other for other in self.spare if other.unit != unit and other not in chosen]
            # With the same label, the prompt's mix of labels says nothing about this text's.
            chosen += ([other for other in free if other.label == row.label] or free)[:1]
        return chosen


class Nearest:
    """The rows most like the text, with the nearest last."""

    def __init__(self, pool: Sequence[Row], shots: int) -> None:
        self.pool, self.shots = pool, shots
        self._similarity = Similarity([row.text for row in pool])

    def __call__(self, text: str) -> list[Row]:
        unit, chosen = normalise_text(text), list[Row]()
        for index in np.argsort(-self._similarity(text), kind="stable"):
            if len(chosen) == self.shots:
                break
            if self.pool[index].unit != unit:
                chosen.append(self.pool[index])
        return chosen[::-1]


def _interleave_labels(rows: Sequence[Row], rng: np.random.Generator) -> list[Row]:
    """Order the rows as one of each label, then a second of each, with each round shuffled."""
    seen: dict[str | None, int] = defaultdict(int)
    rounds = []
    for row in rows:
        rounds.append(seen[row.label])
        seen[row.label] += 1
    return [rows[i] for i in np.lexsort((rng.random(len(rows)), np.array(rounds)))]
