"""Counts and users' text, as every message writes them."""

import re
import unicodedata

# Control characters, line separators, direction overrides and unpaired surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def counted(amount: int, noun: str) -> str:
    """
    >>> counted(1, "step"), counted(1200, "time block"), counted(3, "series")
    ('1 step', '1,200 time blocks', '3 series')
    """
    return f"{amount:,} {noun if amount == 1 else plural(noun)}"


def plural(noun: str) -> str:
    return noun if noun.endswith("s") else f"{noun}s"


def printable(text: str) -> str:
    r"""`text` with the characters that could steer a terminal or reorder a line spelt out.

    >>> print(printable("a\x1b[2Jb\n"))
    a\x1b[2Jb\n
    """
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def caseless(text: str) -> str:
    """`text` without its letter case and Unicode form, for comparing it with another."""
    return unicodedata.normalize("NFKC", text).casefold()
