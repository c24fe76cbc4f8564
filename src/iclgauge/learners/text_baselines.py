"""What a language model has to beat: the commonest label, and a bag of words."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.core.protocols import Files, Predictor
from iclgauge.core.registry import register
from iclgauge.core.table import Predictions
from iclgauge.data.text import Row
from iclgauge.data.text.word_counts import PENALTIES, BagOfWords
from iclgauge.errors import NotApplicableError
from iclgauge.learners.prompted import TextLearner
from iclgauge.problems.text import Reply, TextDevelopment, TextQueries, as_predictions

_FIT = "fit.json"
_FEWEST_ROWS = 20


class _Classifier(Predictor):
    cached, batch_size = False, None

    def __init__(
        self, about: str, fit: dict[str, Any], logs: Callable[[Sequence[str]], Floats] | None
    ) -> None:
        self.description, self._fit, self._logs = about, fit, logs
        self.files = {_FIT: json.dumps(fit).encode()}

    def predict(self, queries: TextQueries) -> Predictions:
        if self._logs is None:
            return as_predictions([Reply(text=self._fit["label"], as_label=True)] * len(queries))
        labels, logs = self._fit["labels"], self._logs(queries.texts)
        return as_predictions([Reply(text=labels[k.argmax()], logprobs=k.tolist()) for k in logs])


@register
class Majority(TextLearner):
    names = ("majority",)

    def fingerprint(self, data: Any) -> Sequence[object]:
        if not self.require_text(data).matcher.labels:
            raise NotApplicableError(f"{self.name} needs labels.")
        if data.commonest is not None:
            self.assumption = "The commonest of these rows' labels is the commonest in general."
        return [data.commonest]

    def fit(self, data: TextDevelopment, others: Mapping[str, Predictor]) -> Predictor:
        rows, where = (
            (data.validation.labelled, "validation") if data.validation else (data.pool, "source")
        )
        counts = Counter(row.label for row in rows)
        label = data.commonest or max(data.matcher.labels, key=counts.__getitem__)
        fit = {"label": label, "of": "scored" if data.commonest else where}
        return self.load({_FIT: json.dumps(fit).encode()}, others)

    def load(self, files: Files, others: Mapping[str, Predictor]) -> Predictor:
        fit = json.loads(files[_FIT])
        return _Classifier(f"the commonest label of the {fit['of']} rows", fit, None)


@register
class WordCounts(TextLearner):
    """It saves its rows and is fitted again on loading, since scikit-learn saves only pickles."""

    names = ("bag_of_words",)
    _ABOUT = "logistic regression on words and character triples"

    def fingerprint(self, data: Any) -> Sequence[object]:
        pool = self.require_text(data).pool
        if not data.matcher.labels or len(pool) < _FEWEST_ROWS or len({r.label for r in pool}) < 2:
            raise NotApplicableError(f"{self.name} needs {_FEWEST_ROWS} labelled rows to fit on.")
        return ()

    def fit(self, data: TextDevelopment, others: Mapping[str, Predictor]) -> Predictor:
        labels = list(data.matcher.labels)

        def coded(rows: Sequence[Row]) -> tuple[list[str], Any]:
            return [row.text for row in rows], np.array([labels.index(r.label or "") for r in rows])

        texts, truth = coded(data.pool)
        checked = coded(data.validation.labelled) if data.validation else None
        model = BagOfWords((texts, truth), checked, len(labels), PENALTIES)
        fit = {"labels": labels, "penalty": model.penalty, "texts": texts, "truth": truth.tolist()}
        return _Classifier(self._ABOUT, fit, model)

    def load(self, files: Files, others: Mapping[str, Predictor]) -> Predictor:
        fit = json.loads(files[_FIT])
        rows, count = (fit["texts"], np.array(fit["truth"])), len(fit["labels"])
        return _Classifier(self._ABOUT, fit, BagOfWords(rows, None, count, [fit["penalty"]]))
