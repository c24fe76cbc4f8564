"""How a text and its label are written as one example."""

import re
from dataclasses import dataclass
from typing import Self

from iclgauge.errors import InputError
from iclgauge.settings.text import Scoring

BETWEEN_EXAMPLES = "\n\n"
_FIELD = re.compile(r"\{(?:text|label)\}")
# A field that starts a line, or follows an opening bracket or quotation mark, gets no space.
_NEEDS_SPACE = re.compile(r"(?<=[^\s(\[{\"'`\u2018\u201c\u300c]) *(?=\{label\})")


@dataclass(frozen=True)
class Template:
    """An example is `opening`, what is given, `middle`, what is scored, and `closing`."""

    opening: str
    middle: str
    closing: str
    scoring: Scoring

    @classmethod
    def parse(cls, template: str, scoring: Scoring = "direct") -> Self:
        r"""Read a template. For channel scoring, the lines of the two fields change places.

        >>> Template.parse(r"Review: {text}\nMood:{label}").example("Fine.", "good")
        'Review: Fine.\nMood: good'
        >>> Template.parse(r"Review: {text}\nMood: {label}", "channel").example("Fine.", "good")
        'Mood: good\nReview: Fine.'
        """
        written = re.sub(r"\\([nt\\])", lambda m: {"n": "\n", "t": "\t"}.get(m[1], "\\"), template)
        fields = _FIELD.findall(written)
        if sorted(fields) != ["{label}", "{text}"]:
            raise InputError(
                f"--template {template!r} must hold {{text}} and {{label}} once each, as in "
                r"'Text: {text}\nLabel: {label}'."
            )
        first, second = ("{text}", "{label}") if scoring == "direct" else ("{label}", "{text}")
        if fields[0] != first:
            lines = written.split("\n")
            held = [i for i, line in enumerate(lines) if _FIELD.search(line)]
            if scoring == "direct" or len(held) == 1:
                raise InputError(
                    f"--scoring {scoring} needs {first} before {second}, but --template is "
                    f"{template!r}. Write it in that order, or change --scoring."
                )
            lines[held[0]], lines[held[1]] = lines[held[1]], lines[held[0]]
            written = "\n".join(lines)
        opening, middle, closing = _FIELD.split(_NEEDS_SPACE.sub(" ", written))
        return cls(opening, middle, closing.rstrip(), scoring)

    def parts(self, text: str, label: str) -> tuple[str, str]:
        """What the model is given and what is scored. A space between goes with the second."""
        given, scored = (text, label) if self.scoring == "direct" else (label, text)
        middle = self.middle.rstrip(" ")
        return self.opening + given + middle, self.middle[len(middle) :] + scored

    def example(self, text: str, label: str) -> str:
        return "".join(self.parts(text, label)) + self.closing
