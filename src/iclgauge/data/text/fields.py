"""Fields such as {question} in a prompt, and the texts that fill them.

A row with several fields is still one string, with a separator between them, so that whatever
compares, retrieves or stores texts needs no second form.
"""

import re
from collections.abc import Iterable, Sequence

SEPARATOR = "\x1f"
FIELD = re.compile(r"\{(\{\w[\w .-]*\})\}|\{(\w[\w .-]*)\}")
"""Either {{name}}, which is written as {name}, or a field. JSON's braces are neither."""


def fields_in(templates: Iterable[str]) -> list[str]:
    """List the fields' names, with "text" first.

    >>> fields_in(['{{x}} {"a": 1} {topic}', "{text} {topic}"])
    ['text', 'topic']
    """
    names = (found[2] for template in templates for found in FIELD.finditer(template))
    return sorted(dict.fromkeys(filter(None, names)), key=lambda name: name != "text")


def values_of(text: str, fields: Sequence[str]) -> dict[str, str]:
    """Split a text into its fields. One with too few parts, such as "N/A", fills them all."""
    parts = text.split(SEPARATOR, len(fields) - 1)
    return dict(zip(fields, parts * len(fields), strict=False))


def fill(template: str, fields: Sequence[str], text: str) -> str:
    values = values_of(text, fields)
    return FIELD.sub(lambda found: found[1] or values[found[2]], template)


def literal(text: str) -> str:
    """Escape braces, so that `fill` gives the text back."""
    return re.sub(r"\{\w[\w .-]*\}", r"{\g<0>}", text)


def cut(text: str, length: int) -> str:
    """Truncate each field, so that a long one does not push out those after it."""
    return SEPARATOR.join(part[:length].rstrip() for part in text.split(SEPARATOR))


def readable(text: str) -> str:
    return text.replace(SEPARATOR, "\n")
