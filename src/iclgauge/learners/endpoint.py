"""A model behind any OpenAI-compatible endpoint. Only the text that it writes is relied on."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, cast
from urllib.parse import urlsplit

from iclgauge import progress
from iclgauge.core.protocols import Files, Predictor
from iclgauge.core.registry import register
from iclgauge.core.table import Predictions
from iclgauge.errors import InputError, StoppedError, missing_extra
from iclgauge.learners.prompted import (
    ANSWER_TOKENS,
    CHANGE_BUDGETS,
    PromptedModel,
    TextLearner,
    read_prompt,
)
from iclgauge.learners.variants import halving, search_calls
from iclgauge.problems.text import Reply, TextDevelopment, TextQueries, as_predictions
from iclgauge.records.frozen_prompt import FrozenPrompt
from iclgauge.settings.audit import AuditSettings

_CLIENT_OPTIONS = {"concurrency": 8, "timeout": 120, "retries": 6}
_RESERVED_OPTIONS = ("model", "messages", "stream", "n")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_LABEL_TOKENS, _THINKING_TOKENS = 16, 8192
_FAILURES_TO_STOP = 4
# Options are saved with the run, so they must hold no secret.
_SECRET = re.compile(r"^[^=]*(key|header|authorization)|bearer\s", re.IGNORECASE)
_THOUGHT = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.DOTALL)


@dataclass
class Budget:
    """The calls that all the endpoints of one command may still make."""

    left: float
    lock: Lock = field(default_factory=Lock)

    def spend(self) -> None:
        with self.lock:
            if self.left < 1:
                raise StoppedError("--max-calls was reached.")
            self.left -= 1


class EndpointModel(PromptedModel):
    def __init__(self, saved: FrozenPrompt, options: Mapping[str, Any], budget: Budget) -> None:
        try:
            import openai
        except ImportError as error:
            raise missing_extra("An endpoint needs", "api", error) from error
        super().__init__(saved)
        own, self._budget, self._openai = _CLIENT_OPTIONS | dict(options), budget, openai
        self.description = f"{saved.model} at {saved.base_url}"
        self.batch_size = int(max(1, own["concurrency"]))
        self.spent, self._failing, self._refused = Counter[str](), 0, 0
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        local = urlsplit(saved.base_url or "").hostname in _LOOPBACK
        self._client = openai.OpenAI(
            base_url=saved.base_url,
            api_key=self._key or "none",
            timeout=own["timeout"],
            max_retries=own["retries"],
            # Neither a redirect, nor a proxy for a local server, may take the texts elsewhere.
            http_client=openai.DefaultHttpxClient(follow_redirects=False, trust_env=not local),
        )
        self._given = {k: v for k, v in options.items() if k not in _CLIENT_OPTIONS}
        self._defaults: dict[str, Any] = {"temperature": 0}
        if not {"max_tokens", "max_completion_tokens"} & set(self._given):
            self._defaults["max_tokens"] = saved.longest_answer

    def predict(self, queries: TextQueries) -> Predictions:
        chats = [self.chat.render(*each) for each in queries.prompts(self.shown)]
        # The first goes alone, to learn what the server accepts.
        outcomes = [] if self.spent["calls"] else [self._ask(chats.pop(0))]
        if outcomes and self._is_fatal(outcomes[0]):
            raise self._stop_error(outcomes[0])
        with ThreadPoolExecutor(self.batch_size) as pool:
            outcomes += pool.map(self._ask, chats)
        errors = [each for each in outcomes if isinstance(each, Exception)]
        replies = [None if isinstance(each, Exception) else each for each in outcomes]
        if any(isinstance(each, StoppedError) for each in errors):
            stop = StoppedError(
                f"Stopped at --max-calls, after {self.spent['calls']:,} to {self.saved.model}. "
                "An audit saves its replies in --out, and the same command goes on from there."
            )
            stop.made = as_predictions(replies)
            raise stop
        # A status of 400 is about one text, such as a long one. Other failures may go on.
        lasting = [each for each in errors if getattr(each, "status_code", None) != 400]
        self._failing = self._failing + len(lasting) if len(lasting) == len(outcomes) else 0
        if self._failing >= _FAILURES_TO_STOP:
            raise self._stop_error(lasting[0])
        before, refused = self._refused, len(errors) - len(lasting)
        self._refused = 0 if any(replies) else before + refused
        if before < _FAILURES_TO_STOP <= self._refused:
            # These may all be long. A text of one word shows whether any would be answered.
            trial = self._ask(self.chat.render("Hello", self.shown.shared))
            if getattr(trial, "status_code", None) == 400:
                raise StoppedError(
                    f"{self.description} refuses even a text of one word ({self._explain(trial)}). "
                    "Check the model's name, the prompt and --model-option."
                )
        return as_predictions(replies, self._explain(errors[0]) if errors else None)

    def _is_fatal(self, outcome: object) -> bool:
        status = getattr(outcome, "status_code", 0)
        return (
            type(outcome) is self._openai.APIConnectionError
            or status in (401, 404)
            or 300 <= status < 400
        )

    def _explain(self, error: object) -> str:
        return self._redact(f"{type(error).__name__}: {error}")[:300]

    def _stop_error(self, error: object) -> StoppedError:
        return StoppedError(
            f"{self.description} fails ({self._explain(error)}). Check --base-url, the model's "
            "name and OPENAI_API_KEY. An audit goes on from any replies that it saved."
        )

    def _ask(self, messages: list[dict[str, str]]) -> Reply | Exception:
        """Send one chat. If the server rejects a default option, adjust it for all later calls."""
        while True:
            defaults = self._defaults
            try:
                reply = self._send(messages, defaults)
            except self._openai.BadRequestError as error:
                if (adjusted := _drop_rejected_option(defaults, str(error))) is None:
                    return cast(Exception, error)
            except (self._openai.OpenAIError, StoppedError) as error:
                return error
            except (AttributeError, LookupError, TypeError, ValueError):
                return InputError("The server's reply is not a chat completion.")
            else:
                # A reasoning model's thoughts count against the limit.
                short = [
                    k for k, v in defaults.items() if k.startswith("max_") and v < _THINKING_TOKENS
                ]
                if reply["text"].strip() or not (reply["cut_off"] and short):
                    return reply
                adjusted = defaults | {short[0]: _THINKING_TOKENS}
            self._defaults = adjusted

    def _send(self, messages: Any, defaults: dict[str, Any]) -> Reply:
        self._budget.spend()
        with self._budget.lock:
            self.spent["calls"] += 1
        found = self._client.chat.completions.create(
            model=self.saved.model, messages=messages, extra_body=defaults | self._given
        )
        choice = found.choices[0]
        refusal = getattr(choice.message, "refusal", None)
        reply = Reply(
            text=self._redact(_THOUGHT.sub("", refusal or choice.message.content or "")),
            refused=bool(refusal) or choice.finish_reason == "content_filter",
            cut_off=choice.finish_reason == "length",
            served_by=self._redact(found.model or ""),
            fingerprint=self._redact(found.system_fingerprint or ""),
        )
        reply["cut_off"] &= not any(each in reply["text"].lstrip() for each in self.saved.stop)
        if found.usage and found.usage.prompt_tokens:
            reply["prompt_tokens"] = int(found.usage.prompt_tokens)
            reply["tokens"] = int(found.usage.completion_tokens or 0)
            with self._budget.lock:
                self.spent.update(prompt=reply["prompt_tokens"], completion=reply["tokens"])
        return reply

    def _redact(self, text: str) -> str:
        """Hide the API key, which some servers echo. A short placeholder key is left alone."""
        return text.replace(self._key, "[the key]") if len(self._key) >= 8 else text


def _drop_rejected_option(defaults: dict[str, Any], complaint: str) -> dict[str, Any] | None:
    rest = {key: value for key, value in defaults.items() if key not in complaint}
    if "max_tokens" in defaults and "max_completion_tokens" in complaint:
        rest.pop("max_tokens", None)
        return rest | {"max_completion_tokens": defaults["max_tokens"]}
    if "temperature" in defaults and "temperature" not in rest:
        return {key: value for key, value in defaults.items() if key != "temperature"}
    return None


@register
class Endpoint(TextLearner):
    names, frozen = ("openai",), True

    def __init__(self, name: str, settings: AuditSettings, options: Mapping[str, Any]) -> None:
        """Keep the client's options out of the cache key, so that changing them loses no reply."""
        own = {key: value for key, value in options.items() if key not in _CLIENT_OPTIONS}
        super().__init__(name, settings, own)
        self._client = {key: value for key, value in options.items() if key in _CLIENT_OPTIONS}

    def fingerprint(self, data: Any) -> Sequence[object]:
        data = self.require_text(data)
        self._model = self.connect(self.chat_prompt(data, model=self.argument), data.shared)
        return [self._model.saved]

    def connect(self, prompt: FrozenPrompt, shared: dict[str, Any] | None = None) -> EndpointModel:
        """Connect to the model. Endpoints with the same `shared` have one budget of calls."""
        settings, shared = self.settings, {} if shared is None else shared
        if not (self.argument and settings.base_url):
            raise InputError(
                f"Write --model {self.name} as openai:NAME, and say where it is with --base-url, "
                "such as http://127.0.0.1:8080/v1. There is no default."
            )
        if settings.has_template:
            raise InputError("An endpoint reads chat messages. Give --prompt, not --template.")
        for key, value in (self._client | self.options).items():
            if key in _RESERVED_OPTIONS or _SECRET.search(f"{key}={value}"):
                raise InputError(
                    f"--model-option cannot set {key}. The key goes in OPENAI_API_KEY."
                )
            if key in _CLIENT_OPTIONS and not (isinstance(value, int | float) and value >= 0):
                raise InputError(f"--model-option {key} must be a number, and not negative.")
        longest, labels = settings.horizon or ANSWER_TOKENS, prompt.labels
        if labels and not settings.match:
            longest = _LABEL_TOKENS + max(len(label.encode()) for label in labels)
        own = {"base_url": settings.base_url, "longest_answer": longest, "stop": settings.stop}
        budget = shared.setdefault("calls", self._budget())
        return EndpointModel(prompt.model_copy(update=own), self._client | self.options, budget)

    def fit(self, data: TextDevelopment, others: Mapping[str, Predictor]) -> Predictor:
        rows = data.data.splits.summary.splits["holdout"].units
        more = CHANGE_BUDGETS[self.settings.effort][0] * rows * bool(self._model.shown.shots)
        more += rows * (
            len(self.settings.shot_counts) or 2 * bool(more and self.settings.require_risk)
        )
        changes = f", and about {more:,} more if its demonstrations are varied" * bool(more)
        if self.settings.search and data.validation:
            rounds = halving(self.settings.search, len(data.validation.labelled))
            changes = f", {search_calls(rounds) + rows:,} for the search and its winner{changes}"
        progress.note(
            f"{self.name}: {rows:,} calls for the rows{changes}. No saved reply is asked for again."
        )
        return self._model

    def load(self, files: Files, others: Mapping[str, Predictor]) -> Predictor:
        """Require a remote URL again, since a shared run could send texts and key anywhere."""
        saved, url = read_prompt(files), self.settings.base_url
        if url is None and urlsplit(saved.base_url or "").hostname not in _LOOPBACK:
            raise InputError(
                f"The run audited {saved.model} at {saved.base_url}. To send your texts there, "
                "give that as --base-url."
            )
        saved = saved.model_copy(update={"base_url": url or saved.base_url})
        return EndpointModel(saved, self.options, self._budget())

    def _budget(self) -> Budget:
        return Budget(float("inf") if self.settings.max_calls is None else self.settings.max_calls)
