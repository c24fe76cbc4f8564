"""How a text and its label are written as one example."""

import re
from dataclasses import dataclass
from typing import Self

from iclgauge.data.text.fields import FIELD, fields_in, fill
from iclgauge.errors import InputError
from iclgauge.settings.text import Scoring

BETWEEN_EXAMPLES = "\n\n"
# A field that starts a line, or follows an opening bracket or quotation mark, gets no space.
_NEEDS_SPACE = re.compile(r"(?<=[^\s(\[{\"'`\u2018\u201c\u300c]) *(?=\{label\})")


@dataclass(frozen=True)
class Template:
    """An example is `opening`, what is given, `middle`, what is scored, and `closing`."""

    opening: str
    middle: str
    closing: str
    scoring: Scoring
    body: str = "{text}"
    """What stands for a row's text: from its first field to its last."""
    fields: tuple[str, ...] = ("text",)

    @classmethod
    def parse(cls, template: str, scoring: Scoring = "direct") -> Self:
        r"""Read a template. For channel scoring, the lines of the two fields change places.

        >>> Template.parse(r"Review: {text}\nMood:{label}").example("Fine.", "good")
        'Review: Fine.\nMood: good'
        >>> Template.parse(r"Review: {text}\nMood: {label}", "channel").example("Fine.", "good")
        'Mood: good\nReview: Fine.'
        """
        written = re.sub(r"\\([nt\\])", lambda m: {"n": "\n", "t": "\t"}.get(m[1], "\\"), template)
        names = [found[2] for found in FIELD.finditer(written) if found[2]]
        if names.count("label") != 1 or len(names) < 2 or len(set(names)) < len(names):
            raise InputError(
                f"--template {template!r} must hold {{text}} and {{label}} once each, as in "
                r"'Text: {text}\nLabel: {label}'. Other columns may join or replace {text}."
            )
        first, second = ("{text}", "{label}") if scoring == "direct" else ("{label}", "{text}")
        if names[-1 if scoring == "direct" else 0] != "label":
            lines = written.split("\n")
            held = [i for i, line in enumerate(lines) if fields_in([line])]
            if scoring == "direct" or len(held) != 2 or len(names) > 2:
                raise InputError(
                    f"--scoring {scoring} needs {first} before {second}, but --template is "
                    f"{template!r}. Write it in that order, or change --scoring."
                )
            lines[held[0]], lines[held[1]] = lines[held[1]], lines[held[0]]
            written = "\n".join(lines)
        written = _NEEDS_SPACE.sub(" ", written)
        spans = {found[2]: found.span() for found in FIELD.finditer(written) if found[2]}
        label = spans.pop("label")
        text = min(spans.values())[0], max(spans.values())[1]
        a, b, c, d = sorted([*label, *text])
        opening, middle, closing = (
            fill(part, ["text"], "") for part in (written[:a], written[b:c], written[d:].rstrip())
        )
        fields = tuple(name for name in fields_in([template]) if name != "label")
        return cls(opening, middle, closing, scoring, written[slice(*text)], fields)

    def parts(self, text: str, label: str) -> tuple[str, str]:
        """Split an example into what is given and what is scored, which gets any space between."""
        text = fill(self.body, self.fields, text)
        given, scored = (text, label) if self.scoring == "direct" else (label, text)
        middle = self.middle.rstrip(" ")
        return self.opening + given + middle, self.middle[len(middle) :] + scored

    def example(self, text: str, label: str) -> str:
        return "".join(self.parts(text, label)) + self.closing
