"""From rows to tokens. A row has the same tokens as a query, a demonstration or in training."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any

from iclgauge.data.text import Row, Template
from iclgauge.data.text.fields import cut
from iclgauge.data.text.templates import BETWEEN_EXAMPLES
from iclgauge.errors import InputError
from iclgauge.nets.language.forest import Request, Tokens
from iclgauge.nets.language.tokenising import PieceTokenizer, shared_length

Example = tuple[Tokens, Tokens]
"""The tokens that are given, and those that are scored."""


@dataclass(frozen=True)
class Prompt:
    requests: list[Request]
    """One for each label."""
    demonstrations: list[Row]
    """Those that fitted."""
    shortened: bool
    """Whether the text itself was cut."""


def cut_to_fit(text: str, length: Callable[[str], int], limit: int, fixed: int = 0) -> str:
    """Cut a text that is too long, so that it fills half the room left after `fixed` tokens."""
    if length(text) <= limit:
        return text
    half = (limit + fixed) // 2
    too_long = bisect_left(range(len(text)), True, lo=1, key=lambda n: length(cut(text, n)) > half)
    return cut(text, max(1, too_long - 1))


class Prompter:
    """Writes prompts of at most `limit` tokens, the scored ones included."""

    def __init__(
        self, tokenizer: Any, template: Template, labels: Sequence[str], limit: int
    ) -> None:
        self.template, self.labels, self.limit = template, list(labels), limit
        self.scoring = template.scoring
        self._pieces = PieceTokenizer(tokenizer)
        self._lead = template.closing + BETWEEN_EXAMPLES
        self._examples = lru_cache(maxsize=1024)(self._tokenise)
        self._demonstration = lru_cache(maxsize=65536)(self._tokenise_demonstration)
        self.ending = self._ending()
        """Scored after each label if one is a prefix of another, which could never win."""
        if self._length("a", first=True) > limit // 2:
            raise InputError(
                f"The template and the longest label take {self._length('a', first=True)} tokens, "
                f"over half of the {limit} that a prompt may have. Shorten --template, or use a "
                "larger --max-tokens or --model."
            )

    def prompt(self, text: str, demonstrations: Sequence[Row]) -> Prompt:
        """Build one request for each label of `text`.

        Whole demonstrations are left out, earliest first, until the rest fit. A text too long
        even alone is cut to the start that fills half a prompt.
        """
        start = self._cut_to_fit(text)
        room = self.limit - self._length(start, first=False)
        kept: list[Row] = []
        for row in reversed(demonstrations):
            if len(self._demonstration(row.text, row.label, True)) <= room:
                kept.insert(0, row)
                room -= len(self._demonstration(row.text, row.label, False))
        shown = (self._demonstration(row.text, row.label, i == 0) for i, row in enumerate(kept))
        context = tuple(chain.from_iterable(shown))
        return Prompt(self._requests((context,), start, first=not kept), kept, start != text)

    def chain(self, rows: Sequence[Row]) -> list[list[Request]]:
        """Build [row][label] training requests, with each row after the earlier ones.

        The requests share their tokens, so one pass gives a loss at every label. Rows that do
        not fit are left for another chain: the result may be shorter than `rows`, never empty.
        """
        context: tuple[Tokens, ...] = ()
        asked = []
        for row in rows:
            text, first = self._cut_to_fit(row.text), not context
            if sum(map(len, context)) + self._length(text, first) > self.limit:
                break
            asked.append(self._requests(context, text, first))
            context += (self._demonstration(text, row.label, first),)
        return asked

    def _requests(self, context: tuple[Tokens, ...], text: str, first: bool) -> list[Request]:
        examples = self._examples(text, first)
        return [Request((*context, given), scored + self.ending) for given, scored in examples]

    def _tokenise(self, text: str, first: bool) -> list[Example]:
        """Tokenise the text with each label, and split the tokens into given and scored."""
        parts = [self._parts(text, label) for label in self.labels]
        givens = list(dict.fromkeys(given for given, _ in parts))
        encoded = self._encode([*givens, *map("".join, parts)], first)
        alone, wholes = dict(zip(givens, encoded, strict=False)), encoded[len(givens) :]
        # A token may span the cut. Labels are comparable only if they are all cut alike.
        cuts: dict[str, int] = {}
        for (given, _), whole in zip(parts, wholes, strict=True):
            cut = min(shared_length(alone[given], whole), len(whole) - 1)
            cuts[given] = max(1, min(cut, cuts.get(given, cut)))
        return [
            (whole[: cuts[given]], whole[cuts[given] :])
            for (given, _), whole in zip(parts, wholes, strict=True)
        ]

    def _tokenise_demonstration(self, text: str, label: str, first: bool) -> Tokens:
        return self._encode(["".join(self._parts(text, label))], first)[0]

    def _parts(self, text: str, label: str) -> tuple[str, str]:
        return self.template.parts(self._pieces.as_text(text), self._pieces.as_text(label))

    def _encode(self, pieces: list[str], first: bool) -> list[Tokens]:
        if first:
            return self._pieces.at_start(pieces)
        return self._pieces.later([self._lead + piece for piece in pieces])

    def _length(self, text: str, first: bool) -> int:
        examples = self._examples(text, first)
        return max(len(given) + len(scored) for given, scored in examples) + len(self.ending)

    def _cut_to_fit(self, text: str) -> str:
        return cut_to_fit(text, lambda start: self._length(start, first=True), self.limit)

    def _ending(self) -> Tokens:
        wholes = (given + scored for given, scored in self._examples("a", False))
        if has_prefix_label(list(wholes), self.labels) and self.scoring == "direct":
            return self._encode([self.template.opening + "a"], first=False)[0][:1]
        return ()


def has_prefix_label(tokens: Sequence[Tokens], labels: Sequence[str]) -> bool:
    """True if one label's tokens are a prefix of another's. Identical ones are refused."""
    found = False
    for (one, name), (other, rival) in pairwise(sorted(zip(tokens, labels, strict=True))):
        if one == other:
            raise InputError(
                f"The model's tokenizer cannot tell the labels {name!r} and {rival!r} apart. "
                "Rename them with --label-names, or use another --model."
            )
        found |= other[: len(one)] == one
    return found
