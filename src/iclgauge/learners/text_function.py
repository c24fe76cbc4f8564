"""The user's own function from a text, or from chat messages, to a label or an answer."""

import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from inspect import signature
from typing import Any

from iclgauge import progress
from iclgauge.core.protocols import Files, Predictor
from iclgauge.core.table import Predictions
from iclgauge.data.text.fields import values_of
from iclgauge.errors import InputError, explain
from iclgauge.learners.custom import Custom
from iclgauge.learners.identity import code_digest
from iclgauge.learners.prompted import PromptedModel, TextLearner, read_prompt
from iclgauge.problems.text import Reply, TextQueries, as_predictions, replies_of
from iclgauge.records.frozen_prompt import FrozenPrompt

_IDENTITY = "identity.json"


class _FunctionModel(PromptedModel):
    description, batch_size = "your own function", 16

    def __init__(self, saved: FrozenPrompt, function: Callable[..., Any]) -> None:
        super().__init__(saved)
        self._function, self.reads_demonstrations = function, bool(saved.messages)

    def predict(self, queries: TextQueries) -> Predictions:
        replies, error, fields = list[Reply | None](), None, self.saved.fields
        for text, shown in queries.prompts(self.shown):
            given: object = text if len(fields) == 1 else values_of(text, fields)
            try:
                found = self._function(
                    self.chat.render(text, shown) if self.saved.messages else given
                )
            except (Exception, SystemExit) as cause:  # An exit with status 0 would pass a gate.
                replies.append(None)
                error = error or explain(cause)
            else:
                found = json.dumps(found, default=str) if isinstance(found, dict) else found
                replies.append({"text": "" if found is None else str(found)})
        return as_predictions(replies, error)

    def outputs(self, texts: Sequence[str]) -> list[Reply | None]:
        return replies_of(self.predict(TextQueries(texts)))


class TextFunction(Custom, TextLearner):
    frozen = True

    def fingerprint(self, data: Any) -> Sequence[object]:
        if not callable(self.given) or isinstance(self.given, type):
            raise InputError(
                f"The learner {self.name} must be a function from a text to its label."
            )
        saved, first = self.chat_prompt(data, model=self.name), None
        with suppress(ValueError):  # Some built-in functions have no signature.
            first = next(iter(signature(self.given).parameters), None)
        if self.chat is None and first != "messages":
            saved = FrozenPrompt(**dict(data.data.layout), model=self.name)
        self._model, texts = _FunctionModel(saved, self.given), data.samples.texts
        code, outputs = code_digest(self.given), self._model.outputs(texts)
        random = outputs != self._model.outputs(texts)
        known = {
            "code": code,
            "python": sys.version,
            "texts": texts,
            "outputs": None if random else outputs,
        }
        self._model.files = {**self._model.files, _IDENTITY: json.dumps(known).encode()}
        if random:
            progress.note(f"{self.name} is random, so no later run can reuse its answers.")
        return [saved, code, os.urandom(16) if random else outputs]

    def fit(self, data: Any, others: Mapping[str, Predictor]) -> Predictor:
        return self._model

    def load(self, files: Files, others: Mapping[str, Predictor]) -> Predictor:
        """Check that it is the audited function: by sample replies and, in one Python, by code."""
        model, known = _FunctionModel(read_prompt(files), self.given), json.loads(files[_IDENTITY])
        comparable = known["python"] == sys.version or known["outputs"] is None
        edited = comparable and known["code"] != code_digest(self.given)
        if edited or (known["outputs"] and known["outputs"] != model.outputs(known["texts"])):
            raise InputError(
                f"This is not the {self.name} that the run audited, so the run's errors say "
                "nothing of it. Pass the audited one, or audit this one."
            )
        return model
