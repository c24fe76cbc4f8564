"""A language model that picks one of a set of labels."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from iclgauge.arrays import Floats, Ints
from iclgauge.data.text import Row
from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.nets.language.chat import ChatPrompter
from iclgauge.nets.language.classifier import Labelling, label_texts
from iclgauge.nets.language.model import Likelihoods
from iclgauge.nets.language.network import Asked, TextNetwork
from iclgauge.nets.language.prompts import Prompter
from iclgauge.nets.language.tuning import TunableWeights, TunedModel
from iclgauge.nets.network import Trained

MOST_CONTRASTED = 8
"""With more labels, training scores only the right one, without normalising over the others."""


class LabelNetwork(TextNetwork):
    """The loss is minus the log of the right label's share among the labels."""

    def __init__(
        self, tuning: TunableWeights, prompter: Prompter | ChatPrompter, shots: int
    ) -> None:
        super().__init__(tuning, prompter, shots)
        # Channel scoring puts the label first, so it gives no embedding of the text alone.
        self.has_features = self.prompter.scoring == "direct"

    def truth(self, rows: Sequence[Row]) -> Ints:
        return np.array([self.prompter.labels.index(row.label or "") for row in rows])

    def asked(self, row: Row, offered: Asked, *, training: bool) -> Asked:
        if training and len(offered) > MOST_CONTRASTED:
            return [offered[self.truth([row])[0]]]
        return offered

    def row_losses(self, rows: Sequence[Row], asked: Sequence[Asked], found: Likelihoods) -> Tensor:
        logprobs = found.logprobs.view(len(rows), -1)
        if logprobs.shape[1] == 1:
            return -logprobs[:, 0]
        return -logprobs.log_softmax(dim=1)[torch.arange(len(rows)), self.truth(rows)]

    def trained(self, theta: Tensor) -> "Labeller":
        return Labeller(self, theta)


class Labeller(Trained[TextEpisodes]):
    network: LabelNetwork

    def __init__(self, network: LabelNetwork, theta: Tensor) -> None:
        super().__init__(network, theta)
        self._model = TunedModel(network.tuning, self.theta)
        self._answered: dict[tuple[object, ...], Labelling] = {}

    def labelling(self, episodes: TextEpisodes, *, contextual: bool = False) -> Labelling:
        """Label the episodes. Results are cached, since several measurements ask for them."""
        key = (*episodes.query, *episodes.shown, contextual)
        if key not in self._answered:
            self._answered[key] = self._label(episodes, contextual=contextual)
        return self._answered[key]

    def losses(self, episodes: TextEpisodes, *, rollout: bool = False) -> Floats:
        logs, truth = self.labelling(episodes).log_probabilities, self.network.truth(episodes.rows)
        return -np.take_along_axis(logs, truth[:, None], axis=1)

    def features(self, episodes: TextEpisodes) -> tuple[Floats, Floats]:
        """Return hidden states and label residuals, whose squared norm is the Brier score."""
        found = self._label(episodes, hidden=True)
        self._answered.setdefault((*episodes.query, *episodes.shown, False), found)
        assert found.hidden is not None
        residuals = -np.exp(found.log_probabilities)
        residuals[np.arange(len(episodes)), self.network.truth(episodes.rows)] += 1
        return found.hidden[:, None], residuals[:, None]

    def _label(self, episodes: TextEpisodes, **how: bool) -> Labelling:
        texts, shown = [row.text for row in episodes.query], list(episodes.shown)
        return label_texts(self._model, self.network.prompter, texts, shown, **how)
