"""Pretrained forecasters of every Chronos family, by hub name or from a folder."""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.core.protocols import Files, Learner, Predictor
from iclgauge.core.registry import register
from iclgauge.core.table import LEVELS, Predictions
from iclgauge.data.series.covariates import Columns
from iclgauge.errors import InputError, NotApplicableError, missing_extra
from iclgauge.learners import hub
from iclgauge.problems.forecasting.queries import SeriesQueries
from iclgauge.problems.numeric import NumericDevelopment
from iclgauge.settings.training import TrainingSettings

_SOURCE = "source.json"
_UNIVARIATE = (None, "ChronosPipeline", "ChronosBoltPipeline")
# The models work in float32. Past these, a series' movements would be lost in it.
_LARGEST_LEVEL, _LARGEST_SPREAD = 1e3, 1e12
# A CPU takes about so many values of history in a pass, whose arrays then stay in its cache.
_VALUES_IN_A_PASS, _FEWEST_IN_A_PASS = 16_384, 8


def is_chronos(config: Mapping[str, Any]) -> bool:
    return "chronos_config" in config or "chronos_pipeline_class" in config


@register
class Chronos(Learner):
    names = ("chronos",)
    frozen = True
    assumption = (
        "The pretrained model never saw this data, which it may have if the data is public."
    )

    _carried: Files | None = None
    """The model's own files, on a machine that may not have them."""

    @classmethod
    def recognises(cls, name: str) -> bool:
        return hub.is_location(name)

    def fingerprint(self, data: NumericDevelopment) -> Sequence[object]:
        if data.task is not None:
            raise NotApplicableError(f"{self.name} forecasts series, not a task's episodes.")
        if self.options.get("cross_learning"):
            raise InputError(
                "With cross_learning, a later cutoff in a batch would show an earlier one its "
                "future. Leave that option out."
            )
        config = hub.read_config(str(self.found.path))
        reads = config.get("chronos_pipeline_class") not in _UNIVARIATE
        self.covariates = [*data.known, *data.past] if reads else []
        return [self.found.hash, self.settings.seed]

    @cached_property
    def found(self) -> hub.Snapshot:
        return self._fetch(self.argument, self.options.get("revision"))

    def fit(self, data: Any, others: Mapping[str, Predictor]) -> Predictor:
        return Pipeline(self.found, self, self.settings.seed)

    def load(self, files: Files, others: Mapping[str, Predictor]) -> Predictor:
        saved = json.loads(files[_SOURCE])
        found = hub.unpacked(self._carried, saved) if self._carried else self._audited(saved)
        return Pipeline(found, self, saved["seed"])

    def portable(self, files: Files) -> Learner:
        learner = Chronos(self.address, self.settings, self.options)
        learner._carried = hub.packed(self._audited(json.loads(files[_SOURCE])))
        return learner

    def _audited(self, saved: Mapping[str, Any]) -> hub.Snapshot:
        moved = saved["revision"] is None and not Path(saved["location"]).is_dir()
        found = self._fetch(self.argument if moved else saved["location"], saved["revision"])
        if found.hash != saved["hash"]:
            raise InputError(
                f"The weights of {self.name} are not those that the run audited. Restore them, or "
                "run the audit again."
            )
        return found

    def _fetch(self, name: str, revision: str | None) -> hub.Snapshot:
        if not find_spec("chronos"):
            cause = ImportError("chronos-forecasting is not installed")
            raise missing_extra(f"{self.name} needs", "forecast", cause)
        if not is_chronos(hub.read_config(name, revision)):
            raise InputError(
                f"--model {name} is not a Chronos model, so it cannot forecast series. Give one "
                "such as amazon/chronos-bolt-small, or wrap it as python:MODULE:OBJECT."
            )
        return hub.fetch(name, revision)


class Pipeline(Predictor):
    mixes_cutoffs = True
    batch_size = 64
    training: TrainingSettings | None = None
    """Set before the model loads, if it will be fine-tuned on its device."""

    def __init__(self, found: hub.Snapshot, learner: Chronos, seed: int) -> None:
        self._path, self._device, self._seed = found.path, learner.settings.device, seed
        self._found = found  # An unpacked model's files last as long as this does.
        self._options = {k: v for k, v in learner.options.items() if k != "revision"}
        self.batch_size = self._options.pop("batch_size", self.batch_size)
        self.description = "a pretrained Chronos model, used as it is"
        source = {"location": found.location, "revision": found.revision, "hash": found.hash}
        self.files = {_SOURCE: json.dumps(source | {"seed": seed}).encode()}

    @property
    def loaded(self) -> Any:
        """The library's pipeline."""
        with _quietly():
            return self._model

    @cached_property
    def _model(self) -> Any:
        """Loaded on first use, since the cache may hold every prediction."""
        import torch
        from chronos import BaseChronosPipeline

        from iclgauge.training.hardware import device_for_weights

        # Weights that are stored in half precision double.
        size = 2 * sum(file.stat().st_size for file in self._path.glob("*.safetensors"))
        # By default transformers may download and run kernels in place of the model's layers.
        how = {"dtype": torch.float32, "use_safetensors": True, "use_kernels": False}
        device = device_for_weights(self._device, size, training=self.training)
        return BaseChronosPipeline.from_pretrained(str(self._path), device_map=device, **how)

    def predict(self, queries: SeriesQueries) -> Predictions:
        with _quietly():
            histories = [each[-self._model.model_context_length :] for each in queries.histories]
            centre, unit = np.stack([_centre_and_unit(each) for each in histories], axis=1)
            inputs = [
                ((each - c) / u).T for each, c, u in zip(histories, centre, unit, strict=True)
            ]
            own = getattr(self._model, "quantiles", LEVELS)
            # A model repeats its outermost quantile for any level beyond it.
            levels = [level for level in LEVELS if level in own]
            made = self._quantiles(inputs, queries, levels).swapaxes(1, 2)
        quantiles = made * unit[:, None, :, None] + centre[:, None, :, None]
        return Predictions(quantiles[..., levels.index(0.5)], quantiles, tuple(levels))

    def steps_at_once(self) -> int | None:
        if "max_output_patches" in self._options:
            return None
        with _quietly():
            return int(self._model.model_prediction_length)

    def _quantiles(
        self, inputs: list[Floats], queries: SeriesQueries, levels: list[float]
    ) -> Floats:
        """From [variable, time] histories to [query, variable, step, level]."""
        import torch
        from chronos import ChronosBoltPipeline, ChronosPipeline

        from iclgauge.training.workers import workers

        horizon = queries.horizon

        def call(batch: list[Any], **more: Any) -> Any:
            asked = {"prediction_length": horizon, "quantile_levels": levels}
            return self._model.predict_quantiles(batch, **asked, **self._options | more)[0]

        tensors = [torch.tensor(each, dtype=torch.float32) for each in inputs]
        rows, parts = [row for each in tensors for row in each], []
        if isinstance(self._model, ChronosBoltPipeline):
            on_cpu = self._model.model.device.type == "cpu"
            most = max(_VALUES_IN_A_PASS // max(map(len, rows)), _FEWEST_IN_A_PASS)
            with workers(wanted=on_cpu) as each_core:
                size = most if on_cpu else len(rows)
                parts = [each_core.in_passes(lambda some: call(rows[some]), len(rows), size)]
        elif isinstance(self._model, ChronosPipeline):
            # This family samples, so each history gets the same draws whatever its batch.
            for row in rows:
                with torch.random.fork_rng():
                    torch.manual_seed(self._seed)
                    parts.append(call([row]))
        elif queries.covariates is None:
            parts = call(tensors, cross_learning=False)
        else:
            given = zip(tensors, queries.past_covariates, queries.future_covariates, strict=True)
            items = [with_covariates(*each) for each in given]
            # Beside several variables, the library numbers categories across its whole batch.
            batches = [[item] for item in items] if queries.shape[2] > 1 else [items]
            parts = [part for batch in batches for part in call(batch, cross_learning=False)]
        made = torch.cat(parts).double().numpy()
        return np.asarray(made.reshape(len(inputs), -1, horizon, len(levels)))


def with_covariates(target: Any, past: Columns, future: Columns) -> dict[str, Any]:
    past = {name: own[-target.shape[1] :] for name, own in past.items()}
    for name in [name for name, own in past.items() if own.dtype.kind == "f"]:
        centre, unit = _centre_and_unit(past[name][:, None])
        for part in (part for part in (past, future) if name in part):
            part[name] = (part[name] - centre) / unit
    return {"target": target, "past_covariates": past, "future_covariates": future}


def _centre_and_unit(history: Floats) -> Floats:
    """0 and 1 for each variable, unless float32 could not hold its movements."""
    # With an axis, nanmedian takes a far slower path on short histories.
    middle = np.array([np.nanmedian(values) for values in history.T])
    spread = np.nanmean(np.abs(history - middle), axis=0)
    centre = np.where(np.abs(middle) > _LARGEST_LEVEL * spread, middle, 0.0)
    extreme = (spread > _LARGEST_SPREAD) | ((spread > 0) & (spread < 1 / _LARGEST_SPREAD))
    return np.stack([centre, np.where(extreme, spread, 1.0)])


@contextmanager
def _quietly() -> Iterator[None]:
    from iclgauge.nets.language.loading import quietly

    with quietly(), warnings.catch_warnings(action="ignore"):
        yield
