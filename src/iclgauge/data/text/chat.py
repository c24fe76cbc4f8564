"""A prompt file: chat messages whose last one is filled in for each row."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter, ValidationError

from iclgauge.data.text.fields import fields_in, fill, literal
from iclgauge.data.text.rows import Row, normalise_text
from iclgauge.errors import InputError
from iclgauge.records.frozen_prompt import Message
from iclgauge.settings.text import PromptSettings

_EXAMPLE = '[{"role": "system", "content": "..."}, {"role": "user", "content": "{text}"}]'


@dataclass(frozen=True)
class Chat:
    messages: tuple[Message, ...]
    fields: tuple[str, ...] = ("text",)
    """The fields in a row's text. This prompt may use only some of them."""
    name: str = ""
    """Empty for the default prompt."""

    @classmethod
    def default(cls, labels: Sequence[str], fields: Sequence[str] = ("text",)) -> Self:
        task = "Reply with the answer alone."
        if labels:
            task = f"Classify the text. Reply with one of these labels: {', '.join(labels)}."
        system = Message(role="system", content=literal(task))
        user = Message(role="user", content="\n".join(f"{{{name}}}" for name in fields))
        return cls((system, user), tuple(fields))

    def render(self, text: str, demonstrations: Sequence[Row]) -> list[dict[str, str]]:
        """Return the messages that ask about `text`."""
        return [
            {"role": each.role, "content": fill(each.content, self.fields, text)}
            for each in self.with_demonstrations(demonstrations).messages
        ]

    def with_demonstrations(self, demonstrations: Sequence[Row]) -> Self:
        """Insert the demonstrations as turns before the last message."""
        *opening, last = self.messages
        for row in demonstrations:
            asked = literal(fill(last.content, self.fields, row.text))
            opening.append(Message(role="user", content=asked))
            opening.append(Message(role="assistant", content=literal(row.label or "")))
        return replace(self, messages=(*opening, last))

    @property
    def demonstrated_texts(self) -> set[str]:
        """The normalised texts that the prompt file itself demonstrates."""
        return {
            normalise_text(fill(asked.content, self.fields, ""))
            for asked, reply in pairwise(self.messages)
            if (asked.role, reply.role) == ("user", "assistant") and not fields_in([asked.content])
        }

    def without_demonstrated(self, rows: Sequence[Row]) -> list[Row]:
        shown, last = self.demonstrated_texts, self.messages[-1].content
        return [
            row for row in rows if normalise_text(fill(last, self.fields, row.text)) not in shown
        ]

    def to_bytes(self) -> bytes:
        messages = [each.model_dump() for each in self.messages]
        return f"{json.dumps(messages, indent=2, ensure_ascii=False)}\n".encode()


def read_prompts(settings: PromptSettings) -> tuple[list[Chat], list[str]]:
    """Read the prompt files, and list the fields that they or the template take from a row."""
    chats = [_read(source, number) for number, source in enumerate(settings.prompt, 1)]
    fields = fields_in(each.content for chat in chats for each in chat.messages)
    fields = fields or [name for name in fields_in([settings.template]) if name != "label"]
    if len({chat.name for chat in chats}) < len(chats):
        chats = [replace(c, name=name) for c, name in zip(chats, settings.prompt, strict=True)]
    return [replace(chat, fields=tuple(fields)) for chat in chats], fields or ["text"]


def _read(source: str, number: int) -> Chat:
    inline = source.startswith(("[{", "[]"))
    name = f"prompt {number}" if inline else Path(source).name
    try:
        content = json.loads(source if inline else Path(source).expanduser().read_bytes())
        messages = TypeAdapter(list[Message]).validate_python(content)
    except OSError as error:
        raise InputError(f"Cannot read --prompt {source}: {error.strerror}.") from error
    except ValidationError as error:
        problem = error.errors()[0]
        place, *part = problem["loc"] or [None]
        where = (
            f"message {place + 1}, {''.join(map(str, part))}: " if isinstance(place, int) else ""
        )
        raise InputError(
            f"--prompt {name} is not a list of chat messages ({where}{problem['msg']}). Write it "
            f"as {_EXAMPLE}."
        ) from None
    except ValueError as error:
        raise InputError(
            f"--prompt {name} is not JSON in UTF-8 ({error}). Write it as {_EXAMPLE}."
        ) from None
    if extra := sorted({key for each in content for key in each} - {"role", "content"}):
        raise InputError(f"--prompt {name} has the key {extra[0]!r}. Keep only role and content.")
    if not messages or messages[-1].role != "user" or not fields_in([messages[-1].content]):
        raise InputError(
            f"The last message of --prompt {name} must be the user's, and name a column in single "
            f"braces, as in {_EXAMPLE}."
        )
    return Chat(tuple(messages), name=name)
