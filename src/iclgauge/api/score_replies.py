"""`score` for a model that writes its answer: an endpoint, or a local model under --match."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from iclgauge import progress
from iclgauge.data.text import Row
from iclgauge.data.text.chat import Chat
from iclgauge.errors import InputError, StoppedError
from iclgauge.learners.endpoint import Endpoint
from iclgauge.learners.prompted import PromptedModel
from iclgauge.problems.text import Reply, TextQueries, answer_of, matcher_for, replies_of
from iclgauge.records.frozen_prompt import FrozenPrompt
from iclgauge.reports.wording import listed
from iclgauge.settings.audit import AuditSettings
from iclgauge.settings.text import ScoreSettings
from iclgauge.words import counted

_FOR_ENDPOINTS = {"base_url", "max_calls", "model_option", "match", "template"}

Shown = dict[str, list[Row]]
"""The demonstrations of each distinct text."""


@dataclass
class Labelled:
    """What a model made of the texts."""

    by_text: dict[str, dict[str, Any]]
    """Fields of each text's `ScoredRow`."""
    held: Shown
    """The demonstrations that fitted in each prompt."""
    about: dict[str, Any] = field(default_factory=dict)
    """Fields of `Scores`."""
    notes: list[str] = field(default_factory=list)
    stopped: StoppedError | None = None


def ask_endpoint(
    name: str, chat: Chat, labels: list[str], shown: Shown, settings: ScoreSettings
) -> Labelled:
    if settings.max_tokens:
        raise InputError("--max-tokens is for a local model, whose tokens can be counted here.")
    own = AuditSettings.checked(settings.model_dump(include=_FOR_ENDPOINTS, exclude_unset=True))
    endpoint = Endpoint(name, own, own.options_by_model([name])[name])
    served = endpoint.connect(
        FrozenPrompt(
            model=endpoint.argument,
            text_columns=[],
            fields=list(chat.fields),
            labels=labels,
            messages=list(chat.messages),
        )
    )
    if (limit := settings.max_calls) is not None and limit < len(shown):
        raise InputError(f"These texts take {len(shown):,} calls, and --max-calls is {limit:,}.")
    progress.note(f"{name}: {counted(len(shown), 'call')}, one for each distinct text.")
    found = ask(served, shown, settings)
    found.about |= {"model": name, "calls": served.spent["calls"]}
    return found


def ask(model: PromptedModel, shown: Shown, settings: ScoreSettings) -> Labelled:
    """Collect the replies. If the model stops, keep those so far: they may have been paid for."""
    queries, size = TextQueries(list(shown), list(shown.values())), model.batch_size or len(shown)
    unasked = {text: {"error": "Scoring stopped before this row had a reply."} for text in shown}
    found = Labelled(unasked, shown, {"match": settings.match or "normalised"})
    matcher, replies = matcher_for(model.saved.labels, settings.model_dump()), list[Reply]()
    with progress.task("Reading replies", len(shown)) as advance:
        for index in np.split(np.arange(len(shown)), range(size, len(shown), size)):
            batch = queries.take(index)
            try:
                made = model.predict(batch)
            except StoppedError as stop:
                found.stopped = stop
                if stop.made is None:
                    break
                made = stop.made
            for text, reply in zip(batch.texts, replies_of(made), strict=True):
                if reply is not None:
                    replies.append(reply)
                    found.by_text[text] = {
                        "predicted": answer_of(reply, matcher),
                        "reply": reply["text"],
                        "shortened": reply.get("shortened", False),
                    }
                elif made.error:
                    found.by_text[text] = {"error": made.error}
            if found.stopped:
                break
            advance(len(index))
    if not replies:
        raise found.stopped or InputError(f"{model.description} gave no reply. {made.error}")
    if len(names := sorted({each.get("served_by", "") for each in replies} - {""})) > 1:
        found.notes.append(f"The server changed its model, between {listed(names)}.")
    return found
