"""Tokenising pieces of a prompt apart, as they would be tokenised in place."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from iclgauge.nets.language.forest import Tokens

# Many tokenizers treat the start of a string specially, so later pieces go behind one of these.
_ANCHORS = ("a", "\n", "0")
# A noncharacter, which breaks up a control token's spelling and is dropped when that is encoded.
_BREAK = "\ufdd0"


class PieceTokenizer:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder.items()
        self._controls = {each.content: code for code, each in added if each.special}
        spellings = sorted(self._controls, key=len, reverse=True)
        self._control = re.compile(f"({'|'.join(map(re.escape, spellings)) or '(?!)'})")
        self._anchors = dict(zip(_ANCHORS, self.encode(_ANCHORS), strict=True))
        marked, bare = tuple(tokenizer("a")["input_ids"]), self._anchors["a"]
        self._start = tuple(takewhile(lambda token: token not in bare[:1], marked))

    def at_start(self, pieces: Sequence[str]) -> list[Tokens]:
        """Tokenise each piece as the start of a prompt, after any start token."""
        return [self._start + tokens for tokens in self.encode(pieces)]

    def later(self, pieces: Sequence[str]) -> list[Tokens]:
        """Tokenise each piece as if it followed other text."""
        found: dict[str, Tokens] = {}
        for anchor, lead in [*self._anchors.items(), ("", ())]:
            if not (waiting := [piece for piece in pieces if piece not in found]):
                break
            for piece, tokens in zip(
                waiting, self.encode([anchor + piece for piece in waiting]), strict=True
            ):
                if tokens[: len(lead)] == lead:
                    found[piece] = tokens[len(lead) :]
        return [found[piece] for piece in pieces]

    def as_text(self, text: str) -> str:
        """Escape control tokens, so that a user's "<|endoftext|>" is read as plain text."""
        return self._control.sub(lambda found: found[0][0] + _BREAK + found[0][1:], text)

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        encoded = self._ids(texts, spelt=False)
        return [
            self._in_parts(text) if _BREAK in text else tokens
            for text, tokens in zip(texts, encoded, strict=True)
        ]

    def _in_parts(self, text: str) -> Tokens:
        parts = self._control.split(text)
        between = self._ids([part.replace(_BREAK, "") for part in parts[::2]], spelt=True)
        tokens = between[0]
        for control, following in zip(parts[1::2], between[1:], strict=True):
            tokens += (self._controls[control], *following)
        return tokens

    def _ids(self, texts: Sequence[str], *, spelt: bool) -> list[Tokens]:
        encoded = self._tokenizer(
            list(texts), add_special_tokens=False, split_special_tokens=spelt, verbose=False
        )
        return [tuple(ids) for ids in encoded["input_ids"]]


def shared_length(first: Tokens, second: Tokens) -> int:
    """Count the tokens in the common prefix."""
    pairs = zip(first, second, strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
