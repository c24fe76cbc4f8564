"""A few-shot classifier: a language model, a template, demonstrations and a calibration."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, logsumexp

from iclgauge import progress
from iclgauge.arrays import Floats, Ints
from iclgauge.data.text import Chooser, Row
from iclgauge.errors import InputError
from iclgauge.nets.language.chat import ChatPrompter
from iclgauge.nets.language.model import LanguageModel
from iclgauge.nets.language.prompts import Prompter
from iclgauge.nets.language.tuning import TunedModel
from iclgauge.progress import silent
from iclgauge.stats.calibration import CONTENT_FREE

# Requests held in memory at once. Shared demonstrations are encoded once for each such block.
_BLOCK = 20_000


@dataclass(frozen=True)
class Labelling:
    logprobs: Floats
    """[row, label] log-likelihoods, before any calibration."""
    log_probabilities: Floats
    """[row, label] after calibration, normalised over the labels."""
    demonstrations: list[list[Row]]
    """[row] demonstrations that were in the prompt."""
    dropped: Ints
    """[row] demonstrations that were chosen but did not fit."""
    shortened: np.typing.NDArray[np.bool_]
    """[row] whether the text was cut."""
    plain_because: str | None
    hidden: Floats | None = None
    """[row, width] the model's last state before the label, if asked for."""

    @property
    def predicted(self) -> Ints:
        return np.asarray(self.log_probabilities.argmax(axis=1))


@dataclass(frozen=True)
class FewShotClassifier:
    model: LanguageModel
    prompter: Prompter | ChatPrompter
    chooser: Chooser
    calibrated: bool = False

    def __call__(self, texts: Sequence[str]) -> Labelling:
        with progress.task("Scoring labels", len(texts)) as advance:
            chosen = [self.chooser(text) for text in texts]
            return label_texts(
                self.model, self.prompter, texts, chosen, advance, contextual=self.calibrated
            )


def label_texts(
    model: LanguageModel | TunedModel,
    prompter: Prompter | ChatPrompter,
    texts: Sequence[str],
    chosen: Sequence[Sequence[Row]],
    advance: progress.Advance = silent,
    /,
    *,
    contextual: bool = False,
    hidden: bool = False,
) -> Labelling:
    """Label each text given its demonstrations. Other texts affect it only by rounding.

    Args:
        contextual: Divide by the mean probabilities of `CONTENT_FREE` texts in that prompt.
    """
    size = max(1, _BLOCK // len(prompter.labels))
    spans = (slice(start, start + size) for start in range(0, len(texts), size))
    blocks = [
        _block(model, prompter, texts[span], chosen[span], advance, contextual, hidden)
        for span in spans
    ]
    states = [block.hidden for block in blocks if block.hidden is not None]
    return Labelling(
        logprobs=np.concatenate([block.logprobs for block in blocks]),
        log_probabilities=np.concatenate([block.log_probabilities for block in blocks]),
        demonstrations=[rows for block in blocks for rows in block.demonstrations],
        dropped=np.concatenate([block.dropped for block in blocks]),
        shortened=np.concatenate([block.shortened for block in blocks]),
        plain_because=next(filter(None, (block.plain_because for block in blocks)), None),
        hidden=np.concatenate(states) if states else None,
    )


def _block(
    model: LanguageModel | TunedModel,
    prompter: Prompter | ChatPrompter,
    texts: Sequence[str],
    chosen: Sequence[Sequence[Row]],
    advance: progress.Advance,
    contextual: bool,
    hidden: bool,
) -> Labelling:
    prompts = [prompter.prompt(text, rows) for text, rows in zip(texts, chosen, strict=True)]
    contexts: dict[tuple[Row, ...], int] = {}
    context_of = [contexts.setdefault(tuple(p.demonstrations), len(contexts)) for p in prompts]
    blanks = [
        prompter.prompt(text, rows)
        for rows in (contexts if contextual else ())
        for text in CONTENT_FREE
    ]

    requests = [request for prompt in prompts + blanks for request in prompt.requests]
    result = model.score(requests, hidden=hidden, advance=lambda share: advance(share * len(texts)))
    labels = len(prompter.labels)
    logprobs, of_blanks = np.split(result.logprobs.numpy().reshape(-1, labels), [len(texts)])
    if not result.logprobs.isfinite().all():
        raise InputError(
            f"{model.name} gave log-likelihoods that are not finite. Check its weights, "
            "or use another --model."
        )
    bias = np.zeros_like(logprobs)
    if contextual:
        shares = log_softmax(of_blanks, axis=1).reshape(-1, len(CONTENT_FREE), labels)
        bias = logsumexp(shares, axis=1)[context_of]
    states = result.hidden
    return Labelling(
        logprobs=logprobs,
        log_probabilities=log_softmax(logprobs - bias, axis=1),
        demonstrations=[prompt.demonstrations for prompt in prompts],
        dropped=np.array(
            [len(r) - len(p.demonstrations) for r, p in zip(chosen, prompts, strict=True)]
        ),
        shortened=np.array([prompt.shortened for prompt in prompts]),
        plain_because=result.plain_because,
        hidden=None if states is None else states[: len(texts) * labels : labels].cpu().numpy(),
    )
