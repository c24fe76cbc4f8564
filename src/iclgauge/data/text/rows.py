"""A row of text, and when two rows count as one."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from iclgauge.data.splits import deal_units
from iclgauge.words import caseless


@dataclass(frozen=True)
class Row:
    text: str
    label: str | None = None
    """The label's name, as the model reads it. None if it is not known."""
    origin: str = ""
    """The file that the row came from."""
    place: str = ""
    """File and line, for a message."""
    also: tuple[str, ...] = ()
    """Further answers that are right."""

    @cached_property
    def unit(self) -> str:
        return normalise_text(self.text)

    @cached_property
    def digest(self) -> str:
        """A name for the unit that is short however long the text is."""
        return hashlib.sha256(self.unit.encode(errors="surrogatepass")).hexdigest()[:16]


def normalise_text(text: str) -> str:
    """Normalise case, spacing and Unicode form, so that copies of a text are equal.

    >>> normalise_text("Good  film .") == normalise_text("good film.")
    True
    """
    return "".join(caseless(text).split())


def deal_rows(rows: Sequence[Row], shares: Mapping[str, float], seed: int) -> dict[str, list[Row]]:
    """Deal rows into parts, with all copies of a text in one part."""
    parts = deal_units((row.unit for row in rows), shares, seed)
    home = {unit: part for part, units in parts.items() for unit in units}
    return {part: [row for row in rows if home[row.unit] == part] for part in parts}
