"""What the models that read a prompt of text have in common."""

from collections.abc import Mapping
from typing import Any

from iclgauge.core.protocols import Files, Learner, Predictor
from iclgauge.data.text.chat import Chat
from iclgauge.data.text.mixing import Demonstrations, mixed
from iclgauge.errors import NotApplicableError
from iclgauge.problems.text import TextDevelopment
from iclgauge.records.frozen_prompt import FrozenPrompt
from iclgauge.run import folder
from iclgauge.settings.text import DEFAULT_SHOTS

ANSWER_TOKENS = 256
"""The most that a model may write, unless --horizon says otherwise."""
CHANGE_BUDGETS = {"quick": (2, 40, 2), "standard": (5, 120, 3), "thorough": (20, 1000, 8)}
"""For varying the demonstrations, by --effort: (calls per holdout row, the most rows for one
change, random draws of other demonstrations)."""


class PromptedModel(Predictor):
    capabilities = frozenset({"runs", "prompted"})
    costly = True
    reads_demonstrations = True
    gives_probabilities = False

    def __init__(self, saved: FrozenPrompt, files: Files | None = None) -> None:
        self.saved, self.shown = saved, Demonstrations.of(saved)
        self.chat = Chat(tuple(saved.messages), tuple(saved.fields))
        """It has no messages if the model reads a plain template."""
        self.files = {**(files or {}), folder.PROMPT: folder.record_bytes(saved)}


class TextLearner(Learner):
    chat: Chat | None = None
    """The user's prompt file."""

    def require_text(self, data: Any) -> TextDevelopment:
        if not isinstance(data, TextDevelopment):
            raise NotApplicableError(
                f"{self.name} is for text. Name its columns with --text and --label."
            )
        return data

    def chat_prompt(self, data: TextDevelopment, **more: Any) -> FrozenPrompt:
        """Build the prompt of a model that is reached through chat messages alone."""
        layout, shown, settings = data.data.layout, data.data.demonstrations, self.settings
        if shown is None:
            shots = min(DEFAULT_SHOTS if settings.shots is None else settings.shots, len(data.pool))
            shown = mixed([(data.pool, shots)], settings.selection or "balanced", settings.seed)
        chat = self.chat or Chat.default(layout.labels, layout.fields)
        return FrozenPrompt(**dict(layout), messages=list(chat.messages), **shown.saved, **more)


def read_prompt(files: Files) -> FrozenPrompt:
    return folder.parse_record(folder.PROMPT, files[folder.PROMPT], FrozenPrompt)


def find_prompted(others: Mapping[str, Predictor], name: str | None) -> tuple[str, PromptedModel]:
    """Return the named model, or else the first that reads a prompt, with its name."""
    for key in others if name is None else filter(others.__contains__, [name]):
        if isinstance(found := getattr(others[key], "predictor", None), PromptedModel):
            return key, found
    raise NotApplicableError(f"It is made from {name or 'a language model'}, which failed.")
