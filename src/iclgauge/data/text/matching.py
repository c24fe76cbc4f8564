"""From a written reply to an answer, and whether that answer is right."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction

from iclgauge.words import caseless

# Only what ends a sentence: the last characters of "C#" and "5%" belong to the answer.
_FINAL = ".,;:!?\u2026\u3002\uff01\uff1f\u0964\u061f "
_NUMBER = re.compile(
    r"(?:(?<![\w.])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:e-?\d{1,3})?"
    r"(?:[/:]\d+)*"
)


@dataclass(frozen=True)
class Matcher:
    rule: str = "normalised"
    labels: Sequence[str] = ()
    """Empty for free answers."""
    stop: Sequence[str] = ()
    codes: Mapping[str, str] = field(default_factory=dict)
    """The labels' names by the codes that the file has for them."""

    def answer(self, reply: str) -> str | None:
        """Extract the answer. None if the reply is no label, or lacks the JSON field.

        >>> Matcher(labels=["yes", "no"]).answer(" Yes.\\n"), Matcher("numeric").answer("2+2=4.")
        ('yes', '4')
        """
        found: str | None = until(reply, self.stop)
        if self.rule.startswith("json:"):
            found = _json_field(found or "", self.rule.removeprefix("json:"))
        elif self.rule == "numeric" and (numbers := _numbers(found or "")):
            found = numbers[-1]
        if found is None or not self.labels:
            return found
        names = {**self.codes, **{label: label for label in self.labels}}
        if found in names or self.rule == "exact":
            return names.get(found)
        alike = {name for code, name in names.items() if normalised(code) == normalised(found)}
        return alike.pop() if len(alike) == 1 else None

    def score(self, answer: str | None, accepted: Sequence[str]) -> float:
        """Score from 0 to 1, against the nearest of the right answers."""
        if answer is None or self.labels:
            return float(answer in accepted)
        return max(self._against(answer, right) for right in accepted)

    def _against(self, answer: str, right: str) -> float:
        if self.rule == "exact":
            return float(answer == right)
        if self.rule == "f1":
            return token_f1(answer, right)
        if self.rule == "numeric" and _numbers(right) and _numbers(answer):
            ours, theirs = (_value(_numbers(each)[-1]) for each in (answer, right))
            return float(ours == theirs)
        if self.rule.startswith("json:"):
            right = _json_field(right, self.rule.removeprefix("json:")) or right
        return float(normalised(answer) == normalised(right))


def until(reply: str, stop: Sequence[str]) -> str:
    """Cut the reply at the first stop string after its opening spaces."""
    reply = reply.lstrip()
    ends = [end for each in stop if each and (end := reply.find(each)) >= 0]
    return reply[: min(ends, default=None)].strip()


def normalised(text: str) -> str:
    plain = " ".join(caseless(text).split())
    return plain.rstrip(_FINAL) or plain


def token_f1(answer: str, right: str) -> float:
    """Compute SQuAD's F1 of words, ignoring case, punctuation and English articles.

    >>> token_f1("The big red barn.", "a red barn")
    0.8
    """
    ours, theirs = _words(answer), _words(right)
    if not (ours and theirs):
        return float(normalised(answer) == normalised(right))
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total())


def _words(text: str) -> Counter[str]:
    bare = "".join(char for char in caseless(text) if unicodedata.category(char)[0] != "P")
    return Counter(word for word in bare.split() if word not in ("a", "an", "the"))


def _numbers(text: str) -> list[str]:
    plain = text.lower().replace("\u2212", "-").replace("-$", "-")
    return [each.replace(",", "") for each in _NUMBER.findall(plain)]


def _value(number: str) -> Fraction | str:
    """Parse a number exactly. A time or a date stays text, and equals only itself."""
    with suppress(ValueError, ZeroDivisionError):
        return Fraction(number)
    return number


def _json_field(text: str, path: str) -> str | None:
    """Read a field, such as a.b, of the JSON object that starts at the first brace."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        value = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
        for key in path.split("."):
            value = value[key]
        return "" if value is None else value if isinstance(value, str) else json.dumps(value)
    return None
