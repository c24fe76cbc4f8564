"""Any model of the statsforecast library, fitted anew on each history."""

import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from importlib.metadata import version
from inspect import signature
from typing import Any

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.core.protocols import Learner, Predictor
from iclgauge.core.registry import register
from iclgauge.core.table import LEVELS, Predictions
from iclgauge.data.series.covariates import Columns, common_categories, forward_fill
from iclgauge.errors import InputError, NotApplicableError, explain, missing_extra
from iclgauge.problems.forecasting.queries import SeriesQueries
from iclgauge.problems.numeric import NumericDevelopment

_PERCENTS = [round(100 - 200 * level) for level in LEVELS if level < 0.5]
_MOST_CATEGORIES = 12
_COLUMNS = [*(f"lo-{p}" for p in _PERCENTS), "mean", *(f"hi-{p}" for p in _PERCENTS[::-1])]


@register
class StatsForecast(Learner):
    names = ("statsforecast",)
    frozen = True

    def fingerprint(self, data: NumericDevelopment) -> Sequence[object]:
        if data.task is not None:
            raise NotApplicableError(f"{self.name} forecasts series, not a task's episodes.")
        self.covariates = data.known if self.build(data.period).uses_exog else ()
        return [version("statsforecast")]

    def fit(self, data: Any, others: Mapping[str, Predictor]) -> Predictor:
        return _Refitted(self)

    def build(self, period: int | None) -> Any:
        try:
            from statsforecast import models
        except ImportError as error:
            raise missing_extra(f"{self.name} needs", "forecast", error) from error
        known = {name.lower(): name for name in models.__all__}
        if self.argument.lower() not in known:
            raise InputError(
                f"--model {self.name} is not a model of statsforecast. After the colon, give one "
                f"of {', '.join(known.values())}."
            )
        kind = getattr(models, known[self.argument.lower()])
        seasonal = "season_length" in signature(kind).parameters
        options = ({"season_length": period or 1} if seasonal else {}) | self.options
        if not (isinstance(context := options.pop("context", 1), int) and context > 0):
            raise InputError(f"The context of {self.name} must be a count of values.")
        try:
            return kind(**options)
        except Exception as error:  # The library raises plain `Exception`s.
            raise InputError(
                f"{self.name} cannot be set up ({explain(error)}). Give each of its options as "
                f"--model-option {self.name}.KEY=VALUE."
            ) from error


class _Refitted(Predictor):
    batch_size = 8
    mixes_cutoffs = True
    parallel = "processes"

    def __init__(self, learner: StatsForecast) -> None:
        self._learner = learner
        self.description = f"statsforecast's {learner.argument}, fitted on each history"
        if context := learner.options.get("context"):
            self.description += f", up to its latest {context:,} values"
        self._latest = slice(-(context or 0), None)
        # Some models have intervals only with options that the user did not give.
        trial = 10 + np.random.default_rng(0).random(40)
        try:
            made = _forecast(learner.build(None), trial, 1, _PERCENTS)
            self._has_quantiles = np.isfinite(made).all()
        except Exception:
            self._has_quantiles = np.False_

    def predict(self, queries: SeriesQueries) -> Predictions:
        percents = _PERCENTS if self._has_quantiles else None
        made, error = np.full((*queries.shape, len(_COLUMNS) if percents else 1), np.nan), None
        model = self._learner.build(queries.period)
        given = zip(queries.past_covariates, queries.future_covariates, strict=True)
        for k, (history, (past, future)) in enumerate(zip(queries.filled, given, strict=True)):
            past = {name: column[self._latest] for name, column in past.items()}
            regressors = _regressors(past, future, queries.horizon) if model.uses_exog else {}
            for variable, values in enumerate(history[self._latest].T):
                try:
                    made[k, :, variable] = _forecast(
                        model, values.copy(), queries.horizon, percents, **regressors
                    )
                except Exception as cause:
                    error = error or f"{queries.series[k]} at {queries.label[k]}: {explain(cause)}"
        if not percents:
            return Predictions(made[..., 0], error=error)
        return Predictions(made[..., _COLUMNS.index("mean")], made, LEVELS, error)


def _forecast(
    model: Any, values: Floats, steps: int, percents: list[int] | None, **x: Any
) -> Floats:
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        # A copy, so that nothing which a model keeps of one history reaches the next.
        made = deepcopy(model).forecast(values, steps, level=percents, **x)
    return np.column_stack([made[name] for name in (_COLUMNS if percents else ["mean"])])


def _regressors(past: Columns, future: Columns, horizon: int) -> dict[str, Floats]:
    """Encode the known covariates, dropping any that are constant or collinear so far."""
    kept: list[Floats] = []
    for name in future:
        whole = forward_fill(np.concatenate([past[name], future[name]]))
        columns = [whole]
        if whole.dtype.kind == "U":
            columns = [(whole == c) * 1.0 for c in common_categories(past[name], _MOST_CATEGORIES)]
        for column in (column for column in columns if np.ptp(column[:-horizon]) > 0):
            standard = (column - column[:-horizon].mean()) / column[:-horizon].std()
            trial = np.column_stack([*kept, standard])[:-horizon]
            if np.linalg.matrix_rank(trial, rtol=1e-6) > len(kept):
                kept.append(standard)
    if not kept:
        return {}
    matrix = np.column_stack(kept)
    return {"X": matrix[:-horizon].copy(), "X_future": matrix[-horizon:].copy()}
