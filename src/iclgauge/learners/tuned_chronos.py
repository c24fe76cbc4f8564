"""Chronos-Bolt and Chronos-2, fine-tuned on the data before the holdout."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from iclgauge import progress
from iclgauge.arrays import Floats
from iclgauge.core.losses import counted_losses
from iclgauge.core.protocols import Examples, Files, Learner, Metric, Predictor
from iclgauge.core.registry import register
from iclgauge.core.runner import Runner
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.errors import InputError
from iclgauge.learners import hub
from iclgauge.learners.chronos import Chronos, Pipeline
from iclgauge.learners.chronos_windows import MOST_CONTEXT, MOST_VALUES, as_episodes
from iclgauge.problems.numeric import NumericDevelopment
from iclgauge.settings.training import DEFAULT_BATCH_SIZE, TrainingSettings

if TYPE_CHECKING:
    from torch import Tensor

    from iclgauge.fitting.pretrained import Tuned

_STEPS = 200
_LR = {"ChronosBoltPipeline": 3e-5, "Chronos2Pipeline": 1e-4}
_OWN_OPTIONS = ("steps", "lr")
_RECIPE = {"optimizer", "steps", "batch_size", "lr", "alpha", "clip", "bf16", "seed"}
_FEWEST_WINDOWS, _VALIDATION_WINDOWS, _SPARES = 1000, 400, 64


class TunedPipeline(Pipeline):
    capabilities = frozenset({"runs", "tuned"})
    learner: TunedChronos


@register
class TunedChronos(Learner):
    """tuned:MODEL, which keeps the pretrained weights unless validation shows a gain."""

    names = ("tuned",)
    trains = True
    needs_covariates = True  # The frozen model shows what they add, without a second training.
    assumption = Chronos.assumption
    tuned: Callable[[], Tuned]
    """After loading from the cache, calling this trains it again."""

    @cached_property
    def base(self) -> Chronos:
        if not self.argument:
            raise InputError("Name the model to fine-tune, as --model tuned:amazon/chronos-2.")
        options = {key: value for key, value in self.options.items() if key not in _OWN_OPTIONS}
        return Chronos(self.argument, self.settings, options)

    def fingerprint(self, data: NumericDevelopment) -> Sequence[object]:
        frozen, self.covariates = self.base.fingerprint(data), self.base.covariates
        family = hub.read_config(str(self.base.found.path)).get("chronos_pipeline_class")
        if family not in _LR:
            raise InputError(
                f"Only Chronos-Bolt and Chronos-2 can be fine-tuned, and {self.base.name} is "
                "neither. Name it without tuned: and --steps to audit it as it is."
            )
        given = self.settings.model_dump(include={*_RECIPE, "device", "memory"}, exclude_none=True)
        own = {key: self.options[key] for key in _OWN_OPTIONS if key in self.options}
        self._recipe = TrainingSettings.checked({"steps": _STEPS, "lr": _LR[family]} | given | own)
        if not self._recipe.steps:
            raise InputError(f"{self.name} needs --steps 1 or more. Or name {self.base.name}.")
        data.windows()  # Raises now if the series are too short for training windows.
        self.tuned = cache(lambda: self._tune(data))
        return [*frozen, self._recipe.model_dump(include=_RECIPE), self.settings.reweight]

    def fit(self, data: NumericDevelopment, others: Mapping[str, Predictor]) -> Predictor:
        theta = self.tuned().theta
        return self.load(self._network.files(theta), others)

    def load(self, files: Files, others: Mapping[str, Predictor]) -> Predictor:
        found = hub.unpacked(files, {"location": self.name, "revision": None, "hash": ""})
        predictor = TunedPipeline(found, self.base, 0)
        predictor.files, predictor.learner = files, self
        predictor.description = "fine-tuned here, if that helped on validation data"
        return predictor

    def losses(self, theta: Tensor, examples: Examples, metric: Metric) -> Floats:
        """Compute [row] losses with the weights `theta`, by the same code that later forecasts."""
        runner = Runner(self.name, self._frozen)
        predicted = self._network.run(theta, lambda: runner.predict(examples.queries))
        return counted_losses(examples.table, examples.rows(predicted), metric, self.settings.cap)

    def _tune(self, data: NumericDevelopment) -> Tuned:
        from iclgauge.fitting.pretrained import Validation, tune
        from iclgauge.fitting.setup import recipe_for
        from iclgauge.nets.chronos import ChronosNetwork
        from iclgauge.training.hardware import hardware_for
        from iclgauge.training.recipe import Replica
        from iclgauge.training.study import Study

        splits, recipe, whole = data.windows(), self._recipe, data.whole_windows
        assert whole is not None
        assert recipe.steps is not None
        self._frozen = Pipeline(self.base.found, self.base, 0)
        self._frozen.training = recipe
        pipeline, variables = self._frozen.loaded, data.samples.shape[2]
        self._network = ChronosNetwork(
            pipeline.model, self.base.name, self.base.found.hash, variables
        )

        reweights = self.settings.reweight != "off" and splits.summary.target is not None
        if reweights and not len(splits.adapt):
            reweights = False
            progress.note(
                f"{self.name} tries uniform weights only, since the target's adapt split is too "
                "short for a window. Give it more with --split, or lower --context."
            )
        held_out = splits.validation if reweights else splits.validation.join(splits.adapt)
        drawn = recipe.steps * (recipe.batch_size or DEFAULT_BATCH_SIZE)
        count = self.settings.samples or max(drawn // 2, _FEWEST_WINDOWS)
        longest = min(pipeline.model_context_length, self.settings.context or MOST_CONTEXT)
        count = min(count, MOST_VALUES // (longest * (variables + len(self.covariates))))
        parts = [
            whole(splits.train.at_most(count)),
            whole(splits.spare.at_most(_SPARES)),
            whole(held_out.at_most(_VALIDATION_WINDOWS)),
            *([whole(splits.adapt.at_most(count))] if reweights else []),
        ]
        shape = longest, pipeline.model_prediction_length
        train, spare, validation, *adapt = as_episodes(parts, *shape, bool(self.covariates))

        def by_window(theta: Tensor) -> Floats:
            query, losses = parts[2].query, self.losses(theta, parts[2], data.metric)
            return np.bincount(query, losses) / np.bincount(query)

        batch = min(DEFAULT_BATCH_SIZE, len(train))
        study: Study[NumericEpisodes] = Study(
            network=self._network,
            train=train,
            spare=spare,
            recipe=recipe_for(recipe, recipe.steps, usual_batch=batch, usual_lr=0.0),
            replica=Replica(seed=recipe.seed),
            hardware=hardware_for(recipe, pipeline.model.device.type),
        )
        check = Validation(validation, by_window, data.metric.root)
        return tune(study, next(iter(adapt), None), check)
