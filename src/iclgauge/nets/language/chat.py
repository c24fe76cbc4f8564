"""From chat messages to tokens, by the model's own chat template."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jinja2 import TemplateError

from iclgauge.data.text import Row, Template
from iclgauge.data.text.chat import Chat
from iclgauge.errors import InputError
from iclgauge.nets.language.forest import Request, Tokens
from iclgauge.nets.language.model import LanguageModel
from iclgauge.nets.language.prompts import Prompt, Prompter, cut_to_fit, has_prefix_label
from iclgauge.nets.language.tokenising import PieceTokenizer
from iclgauge.records.frozen_prompt import Message
from iclgauge.settings.text import PromptSettings

Form = Template | Chat
"""How rows are written for a model."""


class ChatPrompter:
    """A `Prompter` for chat. Prompts are tokenised whole, and `Forest` finds shared prefixes."""

    scoring = "direct"

    def __init__(self, tokenizer: Any, chat: Chat, labels: Sequence[str], limit: int) -> None:
        self.chat, self.labels, self.limit = chat, list(labels), limit
        self._tokenizer, self._pieces = tokenizer, PieceTokenizer(tokenizer)
        self._opening = self._written(chat.render("a", ()), opens_reply=True)
        replies = list(map(self.reply, labels))
        self.ending = self.end_of_turn() if has_prefix_label(replies, labels) else ()
        """Scored after each label if one is a prefix of another, which could never win."""
        self._answers = [tokens + self.ending for tokens in replies]
        self._room = limit - max(map(len, self._answers))
        self._fixed = len(self._context("a", ()))
        if self._fixed >= self._room:
            raise InputError(
                f"The prompt takes {self._fixed:,} tokens before any text, and {self._room:,} are "
                "free. Shorten it, or use a larger --max-tokens or --model."
            )

    def prompt(self, text: str, demonstrations: Sequence[Row]) -> Prompt:
        """Build the prompt. To fit, drop the earliest demonstrations before cutting the text."""
        start, kept = text, list(demonstrations)
        if len(context := self._context(text, kept)) > self._room:
            start = cut_to_fit(
                text, lambda own: len(self._context(own, ())), self._room, self._fixed
            )
            kept = []
            for row in reversed(demonstrations):
                if len(self._context(start, [row, *kept])) <= self._room:
                    kept.insert(0, row)
            context = self._context(start, kept)
        return Prompt([Request((context,), each) for each in self._answers], kept, start != text)

    def chain(self, rows: Sequence[Row]) -> list[list[Request]]:
        """Build [row][label] training requests, each row after the earlier ones, while they fit."""
        asked: list[list[Request]] = []
        for count, row in enumerate(rows):
            prompt = self.prompt(row.text, rows[:count])
            if len(prompt.demonstrations) < count:
                break
            asked.append(prompt.requests)
        return asked

    def reply(self, text: str) -> Tokens:
        """Tokenise `text` as the start of the assistant's turn."""
        text = self._pieces.as_text(text)
        before, whole = self._pieces.encode([self._opening, self._opening + text])
        return (
            whole[len(before) :]
            if whole[: len(before)] == before
            else self._pieces.later([text])[0]
        )

    def end_of_turn(self) -> Tokens:
        turn = [*self.chat.render("a", ()), {"role": "assistant", "content": "ANSWER"}]
        after = self._written(turn, opens_reply=False).rpartition("ANSWER")[2]
        return self._pieces.later([after.strip(" ") or "\n"])[0][:1]

    def _context(self, text: str, demonstrations: Sequence[Row]) -> Tokens:
        plain = self._pieces.as_text
        # Escape the prompt file's text too: only the chat template may write control tokens.
        messages = self.chat.render(text, demonstrations)
        messages = [each | {"content": plain(each["content"])} for each in messages]
        return self._pieces.encode([self._written(messages, opens_reply=True)])[0]

    def _written(self, messages: list[dict[str, str]], *, opens_reply: bool) -> str:
        try:
            return str(
                self._tokenizer.apply_chat_template(
                    messages, tokenize=False, add_generation_prompt=opens_reply
                )
            )
        except TemplateError as error:
            raise InputError(
                f"The model's chat template refuses the prompt ({error}). Change its messages."
            ) from error


def prompter_for(
    tokenizer: Any, form: Form, labels: Sequence[str], limit: int
) -> Prompter | ChatPrompter:
    if isinstance(form, Chat):
        return ChatPrompter(tokenizer, form, labels, limit)
    return Prompter(tokenizer, form, labels, limit)


def form_for(
    model: LanguageModel, chat: Chat | None, labels: Sequence[str], settings: PromptSettings
) -> Form:
    """Choose the user's prompt file or template, or else the model's own chat format."""
    if not model.tokenizer.chat_template or settings.has_template:
        if chat is not None:
            raise InputError(
                f"{model.name} has no chat template, so it cannot read --prompt. Give an "
                "instruction-tuned --model, or write the prompt as --template."
            )
        return Template.parse(settings.template, settings.scoring)
    if chat is not None:
        return chat
    chat = Chat.default(labels)
    try:
        model.tokenizer.apply_chat_template(chat.render("a", ()), tokenize=False)
    except TemplateError:  # Some templates take no system message.
        content = "\n\n".join(each.content for each in chat.messages)
        return replace(chat, messages=(Message(role="user", content=content),))
    return chat
