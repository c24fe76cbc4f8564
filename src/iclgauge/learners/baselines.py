"""The baselines as learners: naive forecasts, and classical fits that validation tunes."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict

import numpy as np

from iclgauge.core.protocols import Files, Learner, Predictor
from iclgauge.core.registry import register
from iclgauge.errors import NotApplicableError
from iclgauge.fitting.lags import lags_for
from iclgauge.learners import covariate_ridge
from iclgauge.learners.classical import ClassicalFit, Seasonal, TunedFit, Zero, baseline_fits
from iclgauge.learners.episodic import EpisodePredictor
from iclgauge.learners.ridge import InContextRidge, PooledRidge
from iclgauge.problems.numeric import NumericDevelopment

_FIT = "fit.json"


@register
class Naive(Learner):
    names = ("zero", "last_value", "seasonal")

    def fingerprint(self, data: NumericDevelopment) -> Sequence[object]:
        self.refuse_options()
        context = self.settings.context
        if self.kind == "seasonal" and not (data.period and data.period <= (context or np.inf)):
            raise NotApplicableError(
                "seasonal needs series with a season that fits the context. Give --period, or a "
                "longer --context."
            )
        if self.kind == "last_value" and data.task and data.windows().train.labelled:
            raise NotApplicableError("last_value is for series, not for labelled inputs.")
        if data.task and data.windows().train.tokens:
            raise NotApplicableError(f"{self.name} is not for tokens. Try uniform or bigram.")
        return ()

    def fit(self, data: NumericDevelopment, others: Mapping[str, Predictor]) -> Predictor:
        lag = {"last_value": 1, "seasonal": data.period}.get(self.kind)
        fit = {"lag": lag, "centred": data.task is None}
        return self.load({_FIT: json.dumps(fit).encode()}, others)

    def load(self, files: Files, others: Mapping[str, Predictor]) -> Predictor:
        fit = json.loads(files[_FIT])
        if lag := fit["lag"]:
            about = "the last value" if lag == 1 else f"the value {lag} steps earlier"
            predictor = EpisodePredictor(Seasonal(lag), about, lag, scale=False)
        else:
            about = "the mean of the latest values" if fit["centred"] else "always zero"
            predictor = EpisodePredictor(Zero(), about)
        predictor.cached, predictor.files, predictor.parallel = False, files, "threads"
        return predictor


@register
class Classical(Learner):
    names = (
        *("ridge", "ridge_in_context", "least_squares", "lasso", "nearest_neighbours"),
        *("averaging", "greedy_tree", "memorising", "bayes"),
        *("uniform", "unigram", "bigram", "trigram"),
    )

    def fingerprint(self, data: NumericDevelopment) -> Sequence[object]:
        self.refuse_options()
        if self.kind not in self._fits(data):
            raise NotApplicableError(f"{self.name} is not for this kind of data. Leave it out.")
        self.covariates = [*data.known, *data.past] if self.kind == "ridge" else []
        return [lags_for(data.windows().train, self.settings)]

    def fit(self, data: NumericDevelopment, others: Mapping[str, Predictor]) -> Predictor:
        if self.covariates:
            lags = lags_for(data.windows().train, self.settings)
            return covariate_ridge.CovariateRidge.fitted(data, lags)
        model = self._fits(data)[self.kind]()
        predictor = EpisodePredictor(model, model.description)
        if data.task is None and isinstance(model, TunedFit):
            fit = json.dumps(asdict(model), default=np.ndarray.tolist)
            predictor.files, predictor.parallel = {_FIT: fit.encode()}, "threads"
        return predictor

    def load(self, files: Files, others: Mapping[str, Predictor]) -> Predictor:
        if covariate_ridge.FIT in files:
            return covariate_ridge.CovariateRidge.loaded(files)
        fit = json.loads(files[_FIT])
        forced, rolled = (
            PooledRidge.of(own) if self.kind == "ridge" else InContextRidge(**own)
            for own in (fit["teacher_forced"], fit["rolled_out"])
        )
        predictor = EpisodePredictor(
            TunedFit(forced, rolled, fit["description"]), fit["description"]
        )
        predictor.files, predictor.parallel = files, "threads"
        return predictor

    def _fits(self, data: NumericDevelopment) -> dict[str, Callable[[], ClassicalFit]]:
        splits = data.windows()
        tuning, lags = splits.validation.join(splits.adapt), lags_for(splits.train, self.settings)
        return baseline_fits(splits.train, tuning, lags=lags, period=data.period, task=data.task)
