"""A language model that writes free-text answers by greedy decoding."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from iclgauge.arrays import Floats
from iclgauge.data.text import Row
from iclgauge.data.text.chat import Chat
from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.data.text.templates import BETWEEN_EXAMPLES
from iclgauge.errors import InputError
from iclgauge.nets.language.chat import ChatPrompter, Form, prompter_for
from iclgauge.nets.language.forest import Request, Tokens
from iclgauge.nets.language.loading import quietly
from iclgauge.nets.language.model import Likelihoods
from iclgauge.nets.language.network import Asked, TextNetwork
from iclgauge.nets.language.prompts import Prompt
from iclgauge.nets.language.tokenising import PieceTokenizer, shared_length
from iclgauge.nets.language.tuning import TunableWeights, TunedModel
from iclgauge.nets.network import Trained

# Replaces the answer while a prompt is built, so that the prompt cannot depend on it.
_PLACEHOLDER = "a"
_NO_TOKEN = -1


class AnswerTokens:
    """Tokenises an answer as it appears in a prompt, with the separator that ends an example."""

    def __init__(self, tokenizer: Any, form: Form) -> None:
        self._pieces, self._form = PieceTokenizer(tokenizer), form
        if isinstance(form, Chat):
            self._chat = ChatPrompter(tokenizer, form, [_PLACEHOLDER], sys.maxsize)
            self.ending = self._chat.end_of_turn()
            return
        following = form.opening + _PLACEHOLDER
        whole, rest = self._pieces.later([form.closing + BETWEEN_EXAMPLES + following, following])
        self.ending = whole[: max(1, len(whole) - shared_length(whole[::-1], rest[::-1]))]

    def __call__(self, row: Row) -> Tokens:
        if isinstance(self._form, Chat):
            return self._chat.reply(row.label or "") + self.ending
        _, scored = self._form.parts(row.text, self._pieces.as_text(row.label or ""))
        return self._pieces.later([scored])[0] + self.ending

    def length_of(self, written: Sequence[int]) -> int:
        """Count the written tokens up to and including the first end of an answer."""
        size = len(self.ending)
        ends = (k for k in range(size, len(written)) if tuple(written[k - size : k]) == self.ending)
        return next(ends, len(written))


class AnswerNetwork(TextNetwork):
    """The loss is the mean over an answer's tokens, of which at most `longest` are written."""

    def __init__(
        self, tuning: TunableWeights, form: Form, limit: int, shots: int, longest: int
    ) -> None:
        if longest > limit // 2:
            raise InputError(
                f"Answers of {longest:,} tokens take over half of the {limit:,} that a prompt may "
                "have. Lower --horizon, or use a larger --max-tokens or --model."
            )
        tokenizer = tuning.model.tokenizer
        prompter = prompter_for(tokenizer, form, [_PLACEHOLDER], limit - longest)
        super().__init__(tuning, prompter, shots)
        self.answer_tokens, self.longest = AnswerTokens(tokenizer, form), longest

    def asked(self, row: Row, offered: Asked, *, training: bool) -> Asked:
        return [replace(offered[0], answer=self.answer_tokens(row)[: self.longest])]

    def row_losses(self, rows: Sequence[Row], asked: Sequence[Asked], found: Likelihoods) -> Tensor:
        return -found.logprobs / torch.tensor([len(each.answer) for (each,) in asked])

    def trained(self, theta: Tensor) -> "AnswerWriter":
        return AnswerWriter(self, theta)


@dataclass(frozen=True)
class Attempt:
    """The model's answer compared with the right one, token by token."""

    losses: Floats
    """Minus the log-probability of each right token."""
    wrong: np.typing.NDArray[np.bool_]
    """Whether another token was likelier or, running free, the answer had already ended."""
    complete: bool
    """Whether the right answer is short enough to be written at all."""

    @property
    def exact(self) -> bool:
        """True if the whole answer is right, which does not depend on teacher forcing."""
        return self.complete and not self.wrong.any()


class AnswerWriter(Trained[TextEpisodes]):
    network: AnswerNetwork

    def __init__(self, network: AnswerNetwork, theta: Tensor) -> None:
        super().__init__(network, theta)
        self._model = TunedModel(network.tuning, self.theta)
        self._attempted: dict[tuple[object, ...], list[Attempt]] = {}

    def attempts(self, episodes: TextEpisodes, *, rollout: bool = False) -> list[Attempt]:
        """Score each token after the right earlier ones or, with `rollout`, the model's own."""
        key = (*episodes.query, *episodes.shown, rollout)
        if key not in self._attempted:
            self._attempted[key] = self._attempt(episodes, rollout)
        return self._attempted[key]

    def losses(self, episodes: TextEpisodes, *, rollout: bool = False) -> Floats:
        return np.array([[each.losses.mean()] for each in self.attempts(episodes, rollout=rollout)])

    def features(self, episodes: TextEpisodes) -> tuple[Floats, Floats]:
        """Return the state before the answer, and its tokens' mean probability of being wrong."""
        requests = self.network.requests(episodes)
        found = self._model.score(requests, hidden=True)
        assert found.hidden is not None
        misses = [np.mean(1 - np.exp(each)) for each in _by_answer(found.token_logprobs, requests)]
        return found.hidden.cpu().numpy()[:, None], np.array(misses)[:, None, None]

    def write(self, prompt: Prompt, stop: Sequence[str]) -> tuple[str, int, bool]:
        """Generate an answer. Return its text, its token count, and whether it was cut off."""
        from transformers import GenerationConfig, StoppingCriteriaList

        model, context = self.network.model, prompt.requests[0].context_tokens
        ids = torch.tensor([context], device=model.network.device)
        own = model.network.generation_config.eos_token_id
        ends = {*(own if isinstance(own, list) else [own]), model.tokenizer.eos_token_id} - {None}
        if isinstance(self.network.prompter, ChatPrompter):
            ends |= set(self.network.answer_tokens.ending) & set(
                model.tokenizer.added_tokens_decoder
            )

        def decoded(tokens: Tensor) -> str:
            written = [token for token in tokens[0, len(context) :].tolist() if token not in ends]
            return str(model.tokenizer.decode(written, clean_up_tokenization_spaces=False))

        def ended(tokens: Tensor, *_: Any, **__: Any) -> bool:
            text = decoded(tokens).lstrip()
            return int(tokens[0, -1]) in ends or any(each in text for each in stop)

        # A model's own settings may sample or penalise repeats, and these override them.
        greedy = GenerationConfig(
            max_new_tokens=self.network.longest,
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,
        )
        options = {"generation_config": greedy, "stopping_criteria": StoppingCriteriaList([ended])}
        with quietly():
            tokens = self.network.tuning.run(
                self.theta,
                lambda: model.network.generate(ids, attention_mask=torch.ones_like(ids), **options),
            )
        return decoded(tokens), tokens.shape[1] - len(context), not ended(tokens)

    def _attempt(self, episodes: TextEpisodes, rollout: bool) -> list[Attempt]:
        requests = self.network.requests(episodes)
        found = self._model.score(requests)
        losses = _by_answer(-found.token_logprobs, requests)
        chosen = _by_answer(found.likeliest, requests)
        if rollout:
            self._run_free(requests, losses, chosen)
            for tokens in chosen:
                tokens[self.network.answer_tokens.length_of(tokens.tolist()) :] = _NO_TOKEN
        lengths = (len(self.network.answer_tokens(row)) for row in episodes.query)
        return [
            Attempt(loss, tokens != request.answer, complete=length <= self.network.longest)
            for loss, tokens, request, length in zip(losses, chosen, requests, lengths, strict=True)
        ]

    def _run_free(self, requests: Sequence[Request], losses: list[Any], chosen: list[Any]) -> None:
        """Redo each teacher-forced answer from its first wrong token on, in place."""
        for position in range(1, max(map(len, chosen))):
            strayed = [
                i
                for i, each in enumerate(requests)
                if position < len(each.answer)
                and (chosen[i][:position] != each.answer[:position]).any()
            ]
            asked = [
                _next(
                    requests[i], tuple(chosen[i][:position].tolist()), requests[i].answer[position]
                )
                for i in strayed
            ]
            if asked:
                found = self._model.score(asked)
                for i, logprob, token in zip(strayed, found.logprobs, found.likeliest, strict=True):
                    losses[i][position], chosen[i][position] = -float(logprob), int(token)


def _next(request: Request, written: Tokens, token: int) -> Request:
    return Request((*request.context, written), (token,))


def _by_answer(values: Tensor, requests: Sequence[Request]) -> list[Any]:
    return [part.numpy().copy() for part in values.split([len(each.answer) for each in requests])]
