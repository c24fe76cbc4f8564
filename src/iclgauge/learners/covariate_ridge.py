"""The pooled ridge with covariates, which enter as further variables of its autoregression."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.core.protocols import Predictor
from iclgauge.core.table import Predictions
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.series.covariates import Records, common_categories, forward_fill
from iclgauge.learners.classical import POOLED_PENALTIES, TunedFit, tuned
from iclgauge.learners.ridge import PooledRidge, fit_pooled
from iclgauge.problems.forecasting.queries import SeriesQueries
from iclgauge.problems.numeric import NumericDevelopment

FIT = "covariates.json"
Features = list[tuple[str, str | None]]
"""Each feature's covariate and, for a one-hot feature, its category."""

_MOST_CATEGORIES, _MOST_COEFFICIENTS = 12, 1500
_MOST_PRODUCTS, _FEWEST_WINDOWS, _MOST_TUNED_ON = 10**11, 500, 500
_RECENT_STEPS = 1000
_SPREADS_IN_A_RANGE = 4


class CovariateRidge(Predictor):
    capabilities = frozenset({"runs", "stepwise"})
    mixes_cutoffs = True

    def __init__(self, model: TunedFit, features: Features) -> None:
        self._model, self._features, self.description = model, features, model.description
        fit = json.dumps(asdict(model) | {"features": features}, default=np.ndarray.tolist)
        self.files = {FIT: fit.encode()}

    @classmethod
    def fitted(cls, data: NumericDevelopment, lags: int) -> "CovariateRidge":
        splits, windows = data.windows(), data.covariate_windows
        assert windows is not None
        train, tuning = splits.train, splits.validation.join(splits.adapt).at_most(_MOST_TUNED_ON)
        queries, later = windows(train)
        features: Features = []
        for name in (*queries.past, *queries.known):
            text = later.dtype[name].kind == "U"
            categories = common_categories(later[name], _MOST_CATEGORIES) if text else [None]
            features += [(name, category) for category in categories]
        known = sum(name in queries.known for name, _ in features)
        width = train.dim + len(features)
        lags = max(1, min(lags, _MOST_COEFFICIENTS // width))
        most = _MOST_PRODUCTS // (train.horizon * (lags * width) ** 2)
        train = train.at_most(max(most, _FEWEST_WINDOWS))
        train, tuning = (_with_covariates(x, *windows(x), features) for x in (train, tuning))
        fits = fit_pooled(train, lags, POOLED_PENALTIES)
        fits = [replace(fit, past=len(features) - known, known=known) for fit in fits]
        about = (
            f"ridge autoregression of order {lags} on the series and its covariates, fitted on "
            "the training episodes"
        )
        return cls(tuned("ridge", about, fits, tuning, tuning), features)

    @classmethod
    def loaded(cls, files: Mapping[str, bytes]) -> "CovariateRidge":
        fit = json.loads(files[FIT])
        forced, rolled = (PooledRidge.of(fit[use]) for use in ("teacher_forced", "rolled_out"))
        return cls(TunedFit(forced, rolled, fit["description"]), list(map(tuple, fit["features"])))

    def predict(self, queries: SeriesQueries) -> Predictions:
        return self._forecast(queries, None)

    def predict_stepwise(self, queries: SeriesQueries, answers: Floats) -> Predictions:
        return self._forecast(queries, answers)

    def _forecast(self, queries: SeriesQueries, answers: Floats | None) -> Predictions:
        episodes = queries.episodes(None, answers)
        wide = _with_covariates(episodes, queries, queries.ahead, self._features)
        scaled = self._model.forecast(wide, rollout=answers is None)[..., : episodes.dim]
        return Predictions(episodes.in_user_units(scaled))


def _with_covariates(
    episodes: NumericEpisodes, queries: SeriesQueries, later: Records | None, features: Features
) -> NumericEpisodes:
    """Add a variable for each feature. `later` holds [episode, step] future covariates."""
    assert queries.covariates is not None
    context, columns = episodes.prompt_len, [episodes.values]
    before = np.maximum(queries.end[:, None] + np.arange(-context, 0), queries.start[:, None])
    # An effect keeps its size in the user's units, however calm or wild one context happens to be.
    size = _SPREADS_IN_A_RANGE * (_mean_changes(queries) / episodes.scale).mean(axis=1)
    for name, category in features:
        history = queries.covariates[name]
        given = later is not None and name in (later.dtype.names or ())
        ahead = later[name] if later is not None and given else history[before[:, -1:]]
        ahead = np.broadcast_to(ahead, (len(queries), episodes.horizon))
        window: Any = forward_fill(np.concatenate([history[before], ahead], axis=1))
        if category is None:
            seen = window if name in queries.known else window[:, :context]
            unit = _recent_ranges(history, queries, seen)
        else:
            window, unit = (window == category) * 1.0, np.ones(len(window))
        centred = window - window[:, :context].mean(axis=1, keepdims=True)
        scaled = (centred * (size / unit)[:, None]).clip(-1000, 1000)
        if name in queries.known:  # A step early, so that a value's own step is among its lags.
            scaled = np.concatenate([scaled[:, 1:], scaled[:, -1:]], axis=1)
        columns.append(scaled[..., None].astype(np.float32))
    return replace(episodes, values=np.concatenate(columns, axis=2))


def _recent(values: Floats, queries: SeriesQueries) -> list[Floats]:
    starts = np.maximum(queries.start, queries.end - _RECENT_STEPS)
    return [values[start:end] for start, end in zip(starts, queries.end, strict=True)]


def _mean_changes(queries: SeriesQueries) -> Floats:
    """Return the [query, variable] mean absolute change over one step."""
    moves = (np.abs(np.diff(own, axis=0)) for own in _recent(queries.values, queries))
    return np.array(
        [np.nansum(own, axis=0) / max(np.isfinite(own[:, 0]).sum(), 1) for own in moves]
    )


def _recent_ranges(history: Floats, queries: SeriesQueries, window: Floats) -> Floats:
    """Return a covariate's recent range, so that one coefficient suits series of any size."""
    own = _recent(history, queries)
    high = np.fmax([np.fmax.reduce(each) for each in own], window.max(axis=1))
    low = np.fmin([np.fmin.reduce(each) for each in own], window.min(axis=1))
    return np.where(high > low, high - low, np.inf)
