"""A language model as a `Network`, so that it can be trained and probed like the others."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from iclgauge.data.text import Row
from iclgauge.data.text.episodes import Shown, TextEpisodes
from iclgauge.nets.language.chat import ChatPrompter
from iclgauge.nets.language.forest import Request
from iclgauge.nets.language.model import Likelihoods
from iclgauge.nets.language.prompts import Prompt, Prompter
from iclgauge.nets.language.tuning import TunableWeights
from iclgauge.nets.network import SCORING, Network, Pass

TOKENS_AT_ONCE = 1024
"""Beyond this many in a batch, its activations are recomputed in parts rather than kept."""
_EPISODES_AT_ONCE = 16

Asked = list[Request]
"""What must be scored to give one row's loss."""


class TextNetwork(Network[TextEpisodes]):
    """Subclasses choose which requests to score for a row, and compute its loss from them."""

    has_features = True

    def __init__(
        self, tuning: TunableWeights, prompter: Prompter | ChatPrompter, shots: int
    ) -> None:
        self.tuning, self.model, self.prompter, self.shots = tuning, tuning.model, prompter, shots
        self.layout = tuning.layout
        how = {"none": "", "lora": f", LoRA of rank {tuning.rank}", "full": ", tuned in full"}
        self.name = self.model.name + how[tuning.method]
        self._codes: dict[tuple[Row, Shown], int] = {}
        self._known: list[tuple[Row, Shown]] = []

    @property
    def identity(self) -> str:
        return self.tuning.fingerprint

    @abstractmethod
    def asked(self, row: Row, offered: Asked, *, training: bool) -> Asked:
        """Choose what to score for `row`, given the prompter's requests for it."""

    @abstractmethod
    def row_losses(self, rows: Sequence[Row], asked: Sequence[Asked], found: Likelihoods) -> Tensor:
        """Compute [row] losses from the likelihoods of the requests in `asked`, in order."""

    def prompts(self, episodes: TextEpisodes) -> list[Prompt]:
        pairs = zip(episodes.query, episodes.shown, strict=True)
        return [self.prompter.prompt(row.text, shown) for row, shown in pairs]

    def requests(self, episodes: TextEpisodes) -> list[Request]:
        """List every request that the episodes' losses need."""
        pairs = zip(episodes.query, self.prompts(episodes), strict=True)
        return [r for row, each in pairs for r in self.asked(row, each.requests, training=False)]

    def initial(self, seed: int) -> Tensor:
        return self.tuning.initial(seed)

    def working_size(self, episodes: TextEpisodes) -> int:
        return 2**21 // _EPISODES_AT_ONCE

    def encode(self, episodes: TextEpisodes, like: Tensor) -> Tensor:
        """Encode each episode as an ID, since its tokens depend on the other rows of its batch."""
        keys = list(zip(episodes.query, episodes.shown, strict=True))
        for key in keys:
            if self._codes.setdefault(key, len(self._known)) == len(self._known):
                self._known.append(key)
        return torch.tensor([self._codes[key] for key in keys], device=like.device)

    def losses(
        self, theta: Tensor, batch: Tensor, episodes: TextEpisodes, how: Pass = SCORING
    ) -> Tensor:
        known = [self._known[code] for code in batch[0].tolist()]
        offered = [self.prompter.prompt(row.text, shown).requests for row, shown in known]
        return self._losses(
            theta, [row for row, _ in known], [dict(enumerate(offered))], how, False
        )

    def training_losses(
        self, theta: Tensor, batch: Tensor, episodes: TextEpisodes, how: Pass = SCORING
    ) -> Tensor:
        """Use a batch's rows as each other's demonstrations, so one pass scores every row."""
        rows = [self._known[code][0] for code in batch[0].tolist()]
        return self._losses(theta, rows, _grouped(self.training_prompts(rows)), how, True)

    def _losses(
        self,
        theta: Tensor,
        rows: Sequence[Row],
        groups: Sequence[dict[int, Asked]],
        how: Pass,
        training: bool,
    ) -> Tensor:
        (parameters,) = theta

        def of_group(group: dict[int, Asked], values: Tensor) -> Tensor:
            members = [rows[slot] for slot in group]
            asked = [self.asked(rows[k], group[k], training=training) for k in group]
            requests = [request for each in asked for request in each]
            with sdpa_kernel(SDPBackend.MATH) if how.twice_differentiable else nullcontext():
                found = self.tuning.run(values, lambda: self.model.forward(requests))
            return self.row_losses(members, asked, found)

        recompute = len(groups) > 1 and torch.is_grad_enabled()
        run = partial(checkpoint, of_group, use_reentrant=False) if recompute else of_group
        losses = torch.cat([run(group, parameters) for group in groups])
        slots = torch.tensor([slot for group in groups for slot in group])
        return losses[slots.argsort()].to(theta.dtype).to(theta.device)[None, :, None]

    def training_prompts(self, rows: Sequence[Row]) -> list[dict[int, Asked]]:
        """Split a batch into prompts of up to `shots` + 1 rows, each a dict of requests by slot.

        Slots are assigned round-robin, since a weighted batch is sorted. A row drawn twice goes
        into two prompts, and rows that do not fit the model's length start another.
        """
        count = -(-len(rows) // (self.shots + 1))
        dealt: list[list[int]] = [[] for _ in range(count)]
        for slot, row in enumerate(rows):
            home = dealt[slot % count]
            if any(rows[other].unit == row.unit for other in home):
                dealt.append(home := [])
            home.append(slot)
        prompts = []
        while dealt:
            slots = dealt.pop()
            fitted = self.prompter.chain([rows[slot] for slot in slots])
            prompts.append(dict(zip(slots, fitted, strict=False)))
            if left := slots[len(fitted) :]:
                dealt.append(left)
        return prompts


def _grouped(prompts: Sequence[dict[int, Asked]]) -> list[dict[int, Asked]]:
    groups: list[dict[int, Asked]] = []
    room = 0
    for prompt in prompts:
        tokens = max(asked[0].length for asked in prompt.values())
        if tokens > room:
            groups.append({})
            room = TOKENS_AT_ONCE
        groups[-1] |= prompt
        room -= tokens
    return groups
