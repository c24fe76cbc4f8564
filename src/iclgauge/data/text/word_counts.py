"""The bag-of-words baseline: logistic regression on TF-IDF vectors."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax

from iclgauge.arrays import Floats, Ints
from iclgauge.data.text.similarity import Similarity

PENALTIES = (0.1, 1.0, 0.01)
_UNSEEN = -20.0
"""The log-probability of a label that no row had."""

Labelled = tuple[Sequence[str], Ints]


class BagOfWords:
    """Fits each of the L2 `penalties`, and keeps the one with the least log loss on `checked`."""

    def __init__(
        self,
        train: Labelled,
        checked: Labelled | None,
        labels: int,
        penalties: Sequence[float] = PENALTIES,
    ) -> None:
        self._similarity, self._labels = Similarity(train[0]), labels
        from sklearn.linear_model import LogisticRegression

        known, least = self._similarity.vectors(train[0]), np.inf
        for penalty in penalties if checked else penalties[:1]:
            self._model = LogisticRegression(C=1 / penalty, max_iter=1000).fit(known, train[1])
            loss = -self(checked[0])[np.arange(len(checked[1])), checked[1]].sum() if checked else 0
            if loss < least:
                least, best, self.penalty = loss, self._model, penalty
        self._model = best

    def __call__(self, texts: Sequence[str]) -> Floats:
        """Return [text, label] log-probabilities."""
        logs = np.full((len(texts), self._labels), _UNSEEN)
        found = self._model.predict_log_proba(self._similarity.vectors(texts))
        logs[:, self._model.classes_] = np.maximum(found, _UNSEEN)
        return np.asarray(log_softmax(logs, axis=1))
