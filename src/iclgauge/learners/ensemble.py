"""The plain mean of the models that did best together before the holdout."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from iclgauge.core.levels import at_levels, shared_levels
from iclgauge.core.losses import counted_losses, figure
from iclgauge.core.protocols import Development, Files, Learner, Predictor, Queries
from iclgauge.core.registry import register
from iclgauge.core.table import Predictions
from iclgauge.errors import InputError

_MEMBERS = "members.json"


@register
class Ensemble(Learner):
    names = ("ensemble",)
    combines = True

    def fingerprint(self, data: Development) -> Sequence[object]:
        self.refuse_options()
        if data.validation is None:
            raise InputError(
                "The ensemble picks its members on cutoffs before the holdout, and the series have "
                "no room for one. Give fewer --cutoffs, or a shorter --horizon."
            )
        return ()

    def fit(self, data: Development, others: Mapping[str, Predictor]) -> Predictor:
        """Start from the best model, add the best partner, and go on while another one helps."""
        validation, metric = data.validation, data.metric
        assert validation is not None
        made = {name: model.predict(validation.queries) for name, model in others.items()}
        levels = shared_levels(made.values())
        made = {name: at_levels(each, levels) for name, each in made.items()}
        usable = [name for name, each in made.items() if not np.isnan(each.point).any()]
        if len(usable) < 2:
            raise InputError("The ensemble needs two other models that make every prediction.")
        table, members, best = validation.table, list[str](), np.inf

        def error_with(name: str) -> float:
            mean = validation.rows(average([made[each] for each in (*members, name)]))
            return figure(table, counted_losses(table, mean, metric), metric)

        while errors := {name: error_with(name) for name in usable if name not in members}:
            name = min(errors, key=errors.__getitem__)
            if len(members) >= 2 and errors[name] >= best:
                break
            members.append(name)
            best = errors[name]
        return self.load({_MEMBERS: json.dumps(members).encode()}, others)

    def load(self, files: Files, others: Mapping[str, Predictor]) -> Predictor:
        predictor = _Mean({name: others[name] for name in json.loads(files[_MEMBERS])})
        predictor.files = files
        return predictor


class _Mean(Predictor):
    cached = False

    def __init__(self, models: Mapping[str, Predictor]) -> None:
        self._models, self.members = list(models.values()), list(models)
        *first, last = self.members
        self.description = f"the mean of {', '.join(first)} and {last}"

    def predict(self, queries: Queries) -> Predictions:
        return average([model.predict(queries) for model in self._models])


def average(parts: Sequence[Predictions]) -> Predictions:
    """Average the points, and the quantiles' offsets from them in the parts that have any."""
    point = np.mean([part.point for part in parts], axis=0)
    error = next((part.error for part in parts if part.error), None)
    spread = [part for part in parts if part.levels]
    levels = tuple(sorted(set.intersection(*(set(p.levels) for p in spread)))) if spread else ()
    if not levels:
        return Predictions(point, error=error)
    offsets = [
        np.stack([np.asarray(part.quantile(level)) - part.point for level in levels], axis=-1)
        for part in spread
    ]
    return Predictions(point, point[..., None] + np.mean(offsets, axis=0), levels, error)
