"""A few-shot classifier: a language model, a template, demonstrations and a calibration."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, logsumexp

from iclgauge import progress
from iclgauge.arrays import Floats, Ints
from iclgauge.data.text import Chooser, Row
from iclgauge.errors import InputError
from iclgauge.models.language.model import LanguageModel
from iclgauge.models.language.prompts import Prompt, Prompter

CONTENT_FREE = ("N/A", "", "[MASK]")
# Requests held in memory at once. Shared demonstrations are encoded once for each such block.
_BLOCK = 20_000


@dataclass(frozen=True)
class Labelling:
    logprobs: Floats
    """[row, label] log-likelihoods, before any calibration."""
    log_probabilities: Floats
    """[row, label] after calibration, normalised over the labels."""
    demonstrations: list[list[Row]]
    """Those that each row's prompt held."""
    dropped: Ints
    """[row] demonstrations that were chosen but did not fit."""
    shortened: np.typing.NDArray[np.bool_]
    """[row] whether the text was cut."""
    plain_because: str | None

    @property
    def predicted(self) -> Ints:
        return np.asarray(self.log_probabilities.argmax(axis=1))


@dataclass(frozen=True)
class FewShotClassifier:
    """Labels each text on its own: up to rounding, other texts make no difference."""

    model: LanguageModel
    prompter: Prompter
    chooser: Chooser
    calibrated: bool = False
    """Divide by the mean label probabilities of `CONTENT_FREE` texts behind the same prompt."""

    def __call__(self, texts: Sequence[str]) -> Labelling:
        size = max(1, _BLOCK // len(self.prompter.labels))
        with progress.task("Scoring labels", len(texts)) as advance:
            blocks = [self._block(texts[i : i + size], advance) for i in range(0, len(texts), size)]
        return Labelling(
            logprobs=np.concatenate([block.logprobs for block in blocks]),
            log_probabilities=np.concatenate([block.log_probabilities for block in blocks]),
            demonstrations=[rows for block in blocks for rows in block.demonstrations],
            dropped=np.concatenate([block.dropped for block in blocks]),
            shortened=np.concatenate([block.shortened for block in blocks]),
            plain_because=next(filter(None, (block.plain_because for block in blocks)), None),
        )

    def _block(self, texts: Sequence[str], advance: progress.Advance) -> Labelling:
        prompts: list[Prompt] = []
        dropped = []
        for text in texts:
            chosen = self.chooser(text)
            prompts.append(self.prompter.prompt(text, chosen))
            dropped.append(len(chosen) - len(prompts[-1].demonstrations))
        contexts: dict[tuple[Row, ...], int] = {}
        context_of = [contexts.setdefault(tuple(p.demonstrations), len(contexts)) for p in prompts]
        blanks = [
            self.prompter.prompt(text, rows)
            for rows in (contexts if self.calibrated else ())
            for text in CONTENT_FREE
        ]

        requests = [request for prompt in prompts + blanks for request in prompt.requests]
        result = self.model.score(requests, advance=lambda share: advance(share * len(texts)))
        labels = len(self.prompter.labels)
        logprobs, of_blanks = np.split(result.logprobs.numpy().reshape(-1, labels), [len(texts)])
        if not result.logprobs.isfinite().all():
            raise InputError(
                f"{self.model.name} gave log-likelihoods that are not finite. Check its weights, "
                "or use another --model."
            )
        bias = np.zeros_like(logprobs)
        if self.calibrated:
            shares = log_softmax(of_blanks, axis=1).reshape(-1, len(CONTENT_FREE), labels)
            bias = logsumexp(shares, axis=1)[context_of]
        return Labelling(
            logprobs=logprobs,
            log_probabilities=log_softmax(logprobs - bias, axis=1),
            demonstrations=[prompt.demonstrations for prompt in prompts],
            dropped=np.array(dropped),
            shortened=np.array([prompt.shortened for prompt in prompts]),
            plain_because=result.plain_because,
        )
