"""Variants of a language model: calibrated, zero-shot, or with searched demonstrations."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import log_softmax, logsumexp

from iclgauge import progress
from iclgauge.arrays import Floats
from iclgauge.core.protocols import Files, Predictor
from iclgauge.core.registry import register
from iclgauge.core.table import Predictions
from iclgauge.data.text import Row
from iclgauge.data.text.mixing import Demonstrations, mixed
from iclgauge.errors import InputError, NotApplicableError, StoppedError
from iclgauge.learners.prompted import PromptedModel, TextLearner, find_prompted, read_prompt
from iclgauge.problems.text import (
    TextDevelopment,
    TextExamples,
    TextQueries,
    as_predictions,
    replies_of,
)
from iclgauge.records.frozen_prompt import FrozenPrompt
from iclgauge.records.text import Search
from iclgauge.settings.text import DEFAULT_SHOTS
from iclgauge.stats.calibration import CONTENT_FREE, LabelCalibration

_BASE = "base.json"
_CALIBRATION_ROWS = {"quick": 96, "standard": 160, "thorough": 1024}
_FEWEST_ROWS = 8


class Variant(PromptedModel):
    """It passes its queries on, and so shares the other model's weights, cache and calls."""

    capabilities, costly = frozenset({"runs"}), False

    def __init__(self, saved: FrozenPrompt, base: Predictor, about: dict[str, Any]) -> None:
        super().__init__(saved, {_BASE: json.dumps(about).encode()})
        self._base, self.members, self.description = base, [about["of"]], about["description"]
        self.search = Search(**about["search"]) if "search" in about else None

    def predict(self, queries: TextQueries) -> Predictions:
        if self.saved.calibration == "none":
            # A search may keep the model's own prompt, whose replies are then already known.
            kept = self.shown == getattr(getattr(self._base, "predictor", None), "shown", None)
            asked = queries if queries.shown or kept else queries.with_demonstrations(self.shown)
            return self._base.predict(asked)
        replies = replies_of(self._base.predict(queries))
        logs = np.array([each["logprobs"] for each in replies])
        if self.saved.scale:
            logs = LabelCalibration(self.saved.scale, tuple(self.saved.offsets))(logs)
        else:
            logs = log_softmax(logs - self._content_free_logs(queries), axis=1)
        labels = self.saved.labels
        return as_predictions(
            [
                reply | {"text": labels[own.argmax()], "logprobs": own.tolist()}
                for reply, own in zip(replies, logs, strict=True)
            ]
        )

    def _content_free_logs(self, queries: TextQueries) -> Floats:
        """Return [query, label] log scores of content-free texts after the same demonstrations."""
        prompts: dict[tuple[Row, ...], int] = {}
        own = [prompts.setdefault(tuple(k), len(prompts)) for _, k in queries.prompts(self.shown)]
        blanks = TextQueries(
            CONTENT_FREE * len(prompts), [k for k in prompts for _ in CONTENT_FREE]
        )
        logs = np.array([each["logprobs"] for each in replies_of(self._base.predict(blanks))])
        return np.asarray(logsumexp(logs.reshape(len(prompts), len(CONTENT_FREE), -1), axis=1)[own])


@register
class PromptVariant(TextLearner):
    names, combines = ("calibrated", "zero_shot", "searched"), True
    base: str | None = None
    """By default the first model that reads a prompt."""

    def fingerprint(self, data: Any) -> Sequence[object]:
        self.require_text(data)
        options = {"calibration", "search", "seed", "effort", "match", "stop"}
        return [self.settings.model_dump(include=options)]

    def fit(self, data: TextDevelopment, others: Mapping[str, Predictor]) -> Predictor:
        name, model = find_prompted(others, self.base)
        about: dict[str, Any] = {"of": name}
        if self.kind == "calibrated":
            own, how = self._calibration(data, model, others[name])
        elif not model.reads_demonstrations or (self.kind == "zero_shot" and not model.shown.shots):
            raise NotApplicableError(f"{name} reads no demonstrations.")
        elif self.kind == "zero_shot":
            own, how = Demonstrations().saved, "no demonstrations"
        else:
            shown, found = self._search(data, model, others[name])
            own, how, about["search"] = shown.saved, "searched demonstrations", dict(found)
        saved = model.saved.model_copy(update=own | {"files": {}})
        return Variant(saved, others[name], about | {"description": f"{name}, with {how}"})

    def load(self, files: Files, others: Mapping[str, Predictor]) -> Predictor:
        about = json.loads(files[_BASE])
        return Variant(read_prompt(files), others[about["of"]], about)

    def _calibration(
        self, data: TextDevelopment, model: PromptedModel, runner: Predictor
    ) -> tuple[dict[str, Any], str]:
        if not model.gives_probabilities:
            raise NotApplicableError(
                "A calibration needs the labels' probabilities, and the model gives none."
            )
        if self.settings.calibration == "contextual":
            return {"calibration": "contextual"}, "contextual calibration"
        assert data.validation is not None
        count = min(len(data.validation.labelled), _CALIBRATION_ROWS[self.settings.effort])
        some = data.validation.take(np.arange(count))
        logs = np.array([each["logprobs"] for each in replies_of(runner.predict(some.queries))])
        truth = np.array([model.saved.labels.index(row.label or "") for row in some.labelled])
        found = LabelCalibration.fitted(logs, truth)
        own = {"calibration": "fitted", "scale": found.scale, "offsets": list(found.offsets)}
        return own, f"a calibration fitted on {count:,} validation rows"

    def _search(
        self, data: TextDevelopment, model: PromptedModel, runner: Predictor
    ) -> tuple[Demonstrations, Search]:
        assert data.validation is not None
        settings, own = self.settings, list(model.shown.shared)
        pool = list({row.unit: row for row in [*own, *data.pool]}.values())
        shots = model.shown.shots or DEFAULT_SHOTS
        if shots > len(pool):
            raise InputError(
                f"--search needs {shots} rows to demonstrate, and has {len(pool)}. Give more rows."
            )
        candidates = [model.shown] * bool(own)
        for draw in range(len(candidates), settings.search or 0):
            candidates.append(mixed([(pool, shots)], "balanced", [settings.seed, draw]))
        rounds = halving(len(candidates), len(data.validation.labelled))
        calls = search_calls(rounds)
        progress.note(f"{self.name}: {calls:,} calls to choose among {len(candidates)} prompts.")
        best = _best_of(candidates, rounds, data.validation, runner)
        places = [row.place for row in best.shared]
        return best, Search(
            model=self.name,
            candidates=len(candidates),
            rows=rounds[-1][1],
            calls=calls,
            demonstrations=places,
        )


def halving(candidates: int, rows: int) -> list[tuple[int, int]]:
    """Plan successive halving: each round has half as many candidates, on twice the rows.

    >>> halving(16, 96), search_calls(halving(16, 96))
    ([(16, 12), (8, 24), (4, 48), (2, 96)], 480)
    """
    count = math.ceil(math.log2(candidates))
    return [
        (math.ceil(candidates / 2**k), min(rows, max(_FEWEST_ROWS, rows >> (count - 1 - k))))
        for k in range(count)
    ]


def search_calls(rounds: Sequence[tuple[int, int]]) -> int:
    """Count the calls, given that a round reuses the replies of the one before it."""
    before = [0, *(rows for _, rows in rounds)]
    return sum(count * (rows - done) for (count, rows), done in zip(rounds, before, strict=False))


def _best_of(
    candidates: list[Demonstrations],
    rounds: Sequence[tuple[int, int]],
    validation: TextExamples,
    runner: Predictor,
) -> Demonstrations:
    def errors(shown: Demonstrations, rows: int) -> tuple[float, float]:
        """Count errors. Ties go to the lower log loss, and then to the earlier candidate."""
        some = validation.take(np.arange(rows)).with_demonstrations(shown)
        marked = some.rows(runner.predict(some.queries))
        if marked.error and np.isnan(marked.point).all():
            raise StoppedError(f"The search got no reply. {marked.error}")
        log_loss = sum((each or {}).get("log_loss", 0) for each in replies_of(marked))
        return float(np.nan_to_num(marked.point, nan=1).sum()), log_loss

    with progress.task("Searching prompts", len(rounds)) as advance, progress.watched_by(None):
        for count, rows in rounds:
            found = [errors(shown, rows) for shown in candidates[:count]]
            candidates = [candidates[k] for k in sorted(range(count), key=found.__getitem__)]
            advance(1)
    return candidates[0]
