"""Networks that are trained here: the built-in transformer, or the user's torch module."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from iclgauge.checkpoints import digest
from iclgauge.core.protocols import Files, Learner, Predictor
from iclgauge.core.registry import register
from iclgauge.core.table import DECILES, Predictions
from iclgauge.data.series.histories import cut
from iclgauge.learners.episodic import EpisodePredictor
from iclgauge.nets.learner import Forecaster
from iclgauge.problems.forecasting.queries import SeriesQueries
from iclgauge.problems.numeric import NumericDevelopment, NumericProblem, NumericQueries
from iclgauge.run import folder
from iclgauge.settings.training import TrainingSettings

if TYPE_CHECKING:
    from torch import nn

    from iclgauge.core.audit import Audit
    from iclgauge.data.episodes import NumericEpisodes
    from iclgauge.data.splits import Splits
    from iclgauge.fitting.choices import Training
    from iclgauge.fitting.setup import Setup
    from iclgauge.nets.network import NumericNetwork, TrainedForecaster
    from iclgauge.nets.patched import QuantileForecaster

GIVEN = "The model that was given must never have been fitted to the holdout."
_PROBES_KEPT = 256


class TrainedPredictor(EpisodePredictor):
    capabilities = frozenset({"runs", "stepwise", "trained"})
    model: TrainedForecaster
    training: Callable[[], Training]
    """Returns its training, which must run again if the model came from the cache."""


class PatchPredictor(TrainedPredictor):
    """Gives the whole horizon at once, so that nothing is fed back."""

    capabilities = frozenset({"runs", "trained"})
    model: QuantileForecaster

    def predict(self, queries: NumericQueries) -> Predictions:
        assert isinstance(queries, SeriesQueries)
        # The network's forecasts follow the unit, so any scale that suits float32 will do.
        context, scale = self.model.network.patches.context, queries.ranges
        prompts, centre = cut(queries.values, queries.start, queries.end, context, 0, scale)
        point, deciles = self.model.quantiles(prompts)
        centre, scale = centre[:, None], scale[:, None]
        quantiles = deciles * scale[..., None] + centre[..., None]
        return Predictions(point * scale + centre, quantiles, DECILES)


def training_of(audit: Audit, model: str) -> Training | None:
    predictor = audit.runners[model].predictor
    return predictor.training() if isinstance(predictor, TrainedPredictor) else None


def problem_and_training(audit: Audit, model: str) -> tuple[NumericProblem, Training]:
    training = training_of(audit, model)
    assert training is not None
    assert isinstance(audit.problem, NumericProblem)
    return audit.problem, training


def splits_of(audit: Audit, model: str) -> Splits[NumericEpisodes]:
    """Return the splits, cut into the kind of window that the model was trained on, if any."""
    problem, training = audit.problem, training_of(audit, model)
    assert isinstance(problem, NumericProblem)
    return problem.splits_like(training.validation) if training else problem.splits


@register
class Transformer(Learner):
    names = ("transformer",)
    trains = True
    module: nn.Module | None = None
    """The user's own, in place of ours."""
    module_identity = ""
    _untuned = False
    _training: Callable[[], Training]

    def fingerprint(self, data: NumericDevelopment) -> Sequence[object]:
        from iclgauge.fitting.choices import train
        from iclgauge.fitting.setup import reads_patches, set_up, summarise

        self.refuse_options()
        settings, ours = self.settings, self.module is None
        if data.histories and ours and reads_patches(settings, data.samples.shape[2]):
            splits = data.histories()
        else:
            splits = data.windows()
        steps = 0 if self._untuned else settings.step_count
        self._setup: Setup = set_up(splits, settings, steps, self.module, self.module_identity)
        study = self._setup.study
        self._training = cache(lambda: train(study, splits, settings))
        if self.module is not None or study.start is not None:
            self.assumption = GIVEN
        recipe = settings.model_dump(include={*TrainingSettings.model_fields, "reweight", "effort"})
        start = study.start is not None and digest([study.start.numpy()])
        return [recipe, steps, start, summarise(study).loss]

    def untrained(self) -> Predictor:
        study = self._setup.study
        theta = study.network.initial(0) if study.start is None else study.start
        model = study.network.trained(theta.to(study.hardware.device))
        assert isinstance(model, Forecaster)
        return EpisodePredictor(model, model.name)

    def companions(self) -> Sequence[Learner]:
        if self._untuned or self.assumption is None or not self.settings.step_count:
            return ()
        before = copy.copy(self)
        before.name, before._untuned = "untuned", True
        return [before]

    def fit(self, data: NumericDevelopment, others: Mapping[str, Predictor]) -> Predictor:
        from iclgauge.fitting.model_files import probes_bytes, weights_bytes

        training, spec = self._training(), self._setup.spec
        files = {
            folder.WEIGHTS: weights_bytes(training.model),
            folder.PROBES: probes_bytes(training.validation.at_most(_PROBES_KEPT)),
        }
        files |= {folder.MODEL: folder.record_bytes(spec)} if spec else {}
        return self._predictor(training.model, files)

    def load(self, files: Files, others: Mapping[str, Predictor]) -> Predictor:
        from iclgauge.fitting.model_files import weights_from
        from iclgauge.fitting.setup import on_device

        network = self._network(files)
        theta = weights_from(files[folder.WEIGHTS], network)
        return self._predictor(on_device(network, theta, self.settings.device), files)

    def _network(self, files: Files) -> NumericNetwork:
        from iclgauge.fitting.model_files import has_labels
        from iclgauge.nets.module import ModuleNetwork
        from iclgauge.nets.spec import ModelSpec

        if self.module is None:
            return folder.parse_record(folder.MODEL, files[folder.MODEL], ModelSpec).build()
        return ModuleNetwork(self.module, labels=has_labels(files[folder.PROBES]))

    def _predictor(self, model: TrainedForecaster, files: Files) -> Predictor:
        about = f"{model.name}, before this training" if self._untuned else model.name
        predictor = (TrainedPredictor if model.network.feeds_back else PatchPredictor)(model, about)
        predictor.files, predictor.training = files, lambda: self._training()
        return predictor
