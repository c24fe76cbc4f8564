"""Log-likelihoods from a causal language model, with prompts packed wherever that is exact."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from iclgauge import progress
from iclgauge.errors import InputError, out_of_memory
from iclgauge.nets.language import passes
from iclgauge.nets.language.forest import Forest, Request
from iclgauge.nets.language.limits import attention_reach, context_length
from iclgauge.progress import silent
from iclgauge.settings.text import DEFAULT_MODEL

PACK = 384
"""Tokens in a call. More wastes attention on masked pairs; fewer makes small matrix products."""
TOLERANCE = 5e-4
"""Largest difference between the two paths in a token's log-probability: rounding stays below."""
# How architectures refuse a mask, positions or a cache of a form that they do not expect.
_REFUSALS = (AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True)
class Likelihoods:
    logprobs: Tensor
    """[request] sums over each answer's tokens, as float64 on the CPU."""
    token_logprobs: Tensor
    """The log-probability of each answer token, for all the answers in order."""
    likeliest: Tensor
    """The model's most likely token at each of those positions."""
    hidden: Tensor | None
    """[request, width] inputs of the output layer just before each answer, if asked for."""
    plain_because: str | None
    """Why some requests took the slower, unpacked path. None if all were packed."""


class LanguageModel:
    """A transformers causal language model, with or without a peft adapter, and its tokenizer."""

    def __init__(self, network: Any, tokenizer: Any, name: str | None = None) -> None:
        self.network, self.tokenizer = network, tokenizer
        self.name = name or network.name_or_path or type(network).__name__
        self.context_length = context_length(network, tokenizer)
        self._reach = attention_reach(network)
        self._longest_checked = 0
        self.plain_because: str | None = None
        with _evaluating(network):
            self._probe()

    def forward(
        self,
        requests: Sequence[Request],
        *,
        hidden: bool = False,
        advance: progress.Advance = silent,
    ) -> Likelihoods:
        """Compute differentiable log-likelihoods, with dropout if the network is in train mode.

        `advance` is called with shares of the work, which add up to 1.
        """
        if (longest := max(request.length for request in requests)) > self.context_length:
            raise InputError(
                f"A prompt has {longest:,} tokens, but {self.name} holds {self.context_length:,}. "
                "Shorten it."
            )
        if self.plain_because is None:
            try:
                return self._run(requests, self._packable(requests), hidden, advance)
            except _REFUSALS as error:
                self._refused(error)
        return self._run(requests, np.zeros(len(requests), bool), hidden, advance)

    def score(
        self,
        requests: Sequence[Request],
        *,
        hidden: bool = False,
        advance: progress.Advance = silent,
    ) -> Likelihoods:
        """Run `forward` without gradients or dropout.

        Some architectures change only on long inputs, so the longest request is checked against
        the plain path whenever it is the longest yet.
        """
        with _evaluating(self.network):
            result = self.forward(requests, hidden=hidden, advance=advance)
            lengths = np.array([request.length for request in requests]) * self._packable(requests)
            longest = int(lengths.argmax())
            if lengths[longest] <= self._longest_checked:
                return result
            start = sum(len(request.answer) for request in requests[:longest])
            packed = result.token_logprobs[start : start + len(requests[longest].answer)]
            if self._agrees(packed, self._plain([requests[longest]])):
                self._longest_checked = int(lengths[longest])
                return result
            return self.forward(requests, hidden=hidden)

    def _packable(self, requests: Sequence[Request]) -> np.typing.NDArray[np.bool_]:
        reach = 0 if self.plain_because else self._reach or self.context_length
        return np.array([request.length <= reach for request in requests])

    def _run(
        self,
        requests: Sequence[Request],
        packable: np.typing.NDArray[np.bool_],
        hidden: bool,
        advance: progress.Advance,
        pack: int | None = None,
    ) -> Likelihoods:
        sizes = np.array([len(request.answer) for request in requests])
        logprobs, choices, states = [], [], []
        for packed in np.unique(packable):
            members = np.flatnonzero(packable == packed)
            forest = Forest([requests[int(i)] for i in members])
            share = len(members) / len(requests)
            steps = (
                passes.packed_passes(self.network, forest, pack or PACK, self._reach)
                if packed
                else passes.plain_passes(self.network, forest)
            )
            firsts = np.cumsum(sizes[members]) - sizes[members] if hidden else np.arange(0)
            values, best, state = passes.run(
                self.network, forest, steps, firsts, _scaled(advance, share)
            )
            choices.append(best)
            logprobs.append(values)
            states.append(state)

        owners = torch.as_tensor(np.repeat(np.arange(len(requests)), sizes))
        places = _places(np.repeat(packable, sizes))
        terms = torch.cat(logprobs)[places].cpu().double()
        why = self.plain_because or f"it attends differently beyond {self._reach} tokens"
        return Likelihoods(
            logprobs=terms.new_zeros(len(requests)).index_add(0, owners, terms),
            token_logprobs=terms,
            likeliest=torch.cat(choices)[places].cpu(),
            hidden=torch.cat(states)[_places(packable)] if hidden else None,
            plain_because=None if packable.all() else why,
        )

    def _plain(self, requests: Sequence[Request]) -> Tensor:
        return self._run(requests, np.zeros(len(requests), bool), False, silent).token_logprobs

    def _probe(self) -> None:
        """Try both paths on a small forest that has branches, two roots and several packs."""
        vocabulary = self.network.get_input_embeddings().weight.shape[0]
        longest = min(self.context_length, self._reach or self.context_length)
        size = max(1, min(4, longest // 3))
        drawn = np.random.default_rng(0).integers(vocabulary, size=(7, size)).tolist()
        a, b, c, d, e, f, g = map(tuple, drawn)
        requests = [Request((a, b), c), Request((a, b), d), Request((a,), e), Request((f,), g)]
        try:
            plain = self._plain(requests)
            alone = self._plain([Request((a, b), c[:1])])
        except NotImplementedError as error:
            raise InputError(
                f"{self.name} cannot be scored: {error}. Try another --model."
            ) from None
        # Half precision rounds too coarsely to tell.
        if torch.finfo(self.network.dtype).bits >= 32 and abs(alone[0] - plain[0]) > TOLERANCE:
            raise InputError(
                f"{self.name} is not a causal language model: what it predicts depends on later "
                f"tokens. Give a --model such as {DEFAULT_MODEL}."
            )
        try:
            packed = self._run(requests, np.ones(len(requests), bool), False, silent, 2 * size + 1)
        except _REFUSALS as error:
            self._refused(error)
        else:
            self._agrees(packed.token_logprobs, plain)

    def _agrees(self, packed: Tensor, plain: Tensor) -> bool:
        gap = float((packed - plain).abs().max())
        if not gap <= TOLERANCE:
            self.plain_because = f"packing changed a log-probability by {gap:.2g}"
        return gap <= TOLERANCE

    def _refused(self, error: Exception) -> None:
        if out_of_memory(error):
            raise error
        self.plain_because = f"it does not take packed input ({type(error).__name__})"


def _places(packed: np.typing.NDArray[np.bool_]) -> np.typing.NDArray[np.intp]:
    """Return each item's position when the plain items are sorted before the packed ones."""
    return np.argsort(np.argsort(packed, kind="stable"))


def _scaled(advance: progress.Advance, share: float) -> progress.Advance:
    return lambda amount: advance(amount * share)


@contextmanager
def _evaluating(network: torch.nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in network.modules()]
    network.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes:
            module.training = mode
