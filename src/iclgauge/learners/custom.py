"""The user's own function, `Forecaster`, `Predictor` or torch module, as a learner."""

import copy
import io
import os
import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from importlib import import_module, invalidate_caches
from importlib.util import module_from_spec, spec_from_file_location
from inspect import Parameter, isfunction, signature
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from iclgauge import progress
from iclgauge.arrays import Floats
from iclgauge.checkpoints import digest
from iclgauge.core.protocols import Files, Learner, Predictor, Queries
from iclgauge.core.registry import register
from iclgauge.core.runner import Runner
from iclgauge.data.series.covariates import Columns
from iclgauge.errors import InputError, explain
from iclgauge.learners.episodic import EpisodePredictor
from iclgauge.learners.function import FunctionPredictor
from iclgauge.learners.identity import code_digest
from iclgauge.learners.transformer import GIVEN, Transformer
from iclgauge.nets.learner import Forecaster
from iclgauge.problems.forecasting.queries import SeriesQueries
from iclgauge.problems.numeric import NumericDevelopment
from iclgauge.run import folder
from iclgauge.settings.audit import AuditSettings

SAMPLES, OUTPUTS = "samples.npz", "outputs.npy"
"""A few queries and the model's predictions, to check later that it is the same model."""
CODE = "code.sha256"
"""A digest of the code, saved instead if the model is random."""
_NOT_FOUND = "Run iclgauge in the folder that holds the module, or give the path of its .py file."
_NOT_BUILT = "Check the object's name and its options."


def name_of(given: object) -> str:
    if isinstance(given, Forecaster):
        return given.name
    return str(getattr(given, "__name__", type(given).__name__))


def is_module(given: object) -> bool:
    """True for a torch module, found without importing torch."""
    return "torch" in sys.modules and isinstance(given, sys.modules["torch"].nn.Module)


def is_trainable(given: Any) -> bool:
    return is_module(given) and any(each.requires_grad for each in given.parameters())


@register
class Custom(Learner):
    """A Python object, given directly or named as python:MODULE:OBJECT.

    A class, or a function that needs no input, is called with the options to make the model. That
    happens under the seed, and it gets the data's `dim` if it asks for one.
    """

    names = ("python",)
    assumption = GIVEN
    reseeds = False
    """True to run MODULE again if OBJECT is a torch module, so that the seed sets its weights."""
    dim: Callable[[], int] | None = None
    _network: Transformer | None = None
    _named: Any = None

    @classmethod
    def of(cls, given: object, name: str, settings: AuditSettings) -> "Custom":
        learner = cls(name, settings, {})
        learner.given, learner.kind = given, ""
        return learner

    @cached_property
    def given(self) -> Any:
        module, _, attribute = self.argument.rpartition(":")
        if not module or not attribute.isidentifier():
            raise InputError(f"Write --model {self.name} as python:MODULE:OBJECT.")
        try:
            if self._named is None:
                self._named = getattr(_import(module), attribute)
            found = self._named
            if self.reseeds and is_module(found):
                with _seeded(self.settings.seed):
                    return getattr(_run_again(_import(module)), attribute)
            needed = _required_parameters(found) - set(self.options)
            if isinstance(found, type) or (isfunction(found) and needed <= {"dim"}):
                sized = {"dim": self.dim()} if "dim" in needed and self.dim else {}
                with _seeded(self.settings.seed):
                    return found(**sized, **self.options)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"Cannot load --model {self.name} ({explain(error)}). "
                + (_NOT_FOUND if isinstance(error, ImportError | OSError) else _NOT_BUILT)
            ) from error
        return partial(found, **self.options) if self.options else found

    def size_for(self, data: Any) -> None:
        """Pass this data's `dim` to a class that asks for it. Call this before `given`."""
        self.dim = lambda: data.windows().train.dim

    def fingerprint(self, data: NumericDevelopment) -> Sequence[object]:
        self.size_for(data)
        code = self._code = code_digest(self.given)
        if is_module(self.given):
            weights = (each.float().cpu().numpy() for each in self.given.state_dict().values())
            code = digest([code, repr(self.given), *weights])
        self._network = self._network or self._as_network(code)
        if self._network:
            self.trains, recipe = True, self._network.fingerprint(data)
            return [code, *recipe, _predict(self._network.untrained(), data.samples)]
        # A Forecaster's episodes, and so its predictions, follow from the queries alone.
        self.frozen, predictor = True, self._frozen(data)
        self._outputs = _predict(predictor, data.samples)
        self._lengths = {*predictor.lengths} if isinstance(predictor, FunctionPredictor) else set()
        if (data.known or data.past) and _reads_covariates(predictor, data.samples):
            assert isinstance(data.samples, SeriesQueries)
            plain = _predict(predictor, data.samples.without_covariates())
            self.covariates = [*data.known, *data.past]
            self.needs_covariates = bool(np.isnan(plain).all())
        if not _agree(self._outputs, _predict(predictor, data.samples)):
            progress.note(f"{self.name} is random, so no later run can reuse its predictions.")
            self._outputs = np.empty(0)
            return [os.urandom(16)]
        return [code, self._outputs]

    def companions(self) -> Sequence[Learner]:
        companions = []
        for network in self._network.companions() if self._network else ():
            companions.append(before := copy.copy(self))
            assert isinstance(network, Transformer)
            before.name, before._network = network.name, network
        return companions

    def fit(self, data: NumericDevelopment, others: Mapping[str, Predictor]) -> Predictor:
        predictor = self._network.fit(data, others) if self._network else self._frozen(data)
        if isinstance(data.samples, SeriesQueries):
            outputs = io.BytesIO()
            np.save(outputs, _predict(predictor, data.samples) if self._network else self._outputs)
            own = {SAMPLES: data.samples.to_bytes(), OUTPUTS: outputs.getvalue()}
            if not (self._network or self._outputs.size):
                own, predictor.random = {CODE: self._code.encode()}, True
            if isinstance(predictor, FunctionPredictor) and len(self._lengths) == 1:
                (predictor.length,) = self._lengths
            predictor.files = {**predictor.files, **own}
        return predictor

    def load(self, files: Files, others: Mapping[str, Predictor]) -> Predictor:
        if folder.PROBES in files:
            from iclgauge.fitting.model_files import arrays_from

            self.dim = lambda: arrays_from(files[folder.PROBES], folder.PROBES)["values"].shape[2]
        network = self._network or self._as_network()
        if bool(network) != any(name.endswith(".safetensors") for name in files):
            raise self._mismatch_error()
        predictor = network.load(files, others) if network else self._frozen(None)
        if OUTPUTS in files:
            samples = SeriesQueries.from_bytes(files[SAMPLES])
            audited = np.load(io.BytesIO(files[OUTPUTS]), allow_pickle=False)
            if not _agree(audited, _predict(predictor, samples), samples.ranges):
                raise self._mismatch_error()
        if CODE in files and files[CODE].decode() != code_digest(self.given):
            raise self._mismatch_error()
        return predictor

    def portable(self, files: Files) -> Learner:
        """Copy it for a worker, which calls a named class again, but gets a torch module whole."""
        if self._named is None or is_module(self.given):
            return type(self).of(self.given, self.address, self.settings)
        learner = type(self)(self.address, self.settings, self.options)
        learner._named = self._named
        return learner

    def _as_network(self, identity: str = "") -> Transformer | None:
        if not is_trainable(self.given):
            return None
        network = Transformer(self.name, self.settings, {})
        network.module, network.module_identity = self.given, identity
        return network

    def _frozen(self, data: NumericDevelopment | None) -> Predictor:
        given = self.given
        if is_module(given):
            from iclgauge.fitting.setup import frozen_module

            given = frozen_module(given, data.windows().train if data else None, self.settings)
        if isinstance(given, Predictor):
            own = copy.copy(given)
            own.fails_by_query = True
            return own
        if isinstance(given, Forecaster):
            predictor = EpisodePredictor(given, "your own Forecaster")
            predictor.mixes_cutoffs, predictor.fails_by_query = False, True
            return predictor
        if isinstance(given, type):
            raise InputError(f"The learner {self.name} is a class. Give an instance of it.")
        if not callable(given):
            raise InputError(
                f"The learner {self.name} is a {type(given).__name__}. Give a function from a "
                "history to the next values, a torch module, or an iclgauge.Forecaster."
            )
        return FunctionPredictor(given, self.name)

    def _mismatch_error(self) -> InputError:
        return InputError(
            f"This is not the {self.name} that the run audited: it gives other forecasts, of which "
            "the run's errors and intervals say nothing. Pass the audited one, or audit this one."
        )


def module_name(module: str) -> str:
    """Return its key in `sys.modules`, made unique since files can share a name."""
    if not module.endswith(".py"):
        return module
    file = Path(module).expanduser().resolve()
    return f"{file.stem}_{digest([file])[:8]}"


def _import(module: str) -> ModuleType:
    """Import a .py file, or a module that may be in the working folder, as `python -m` would."""
    file = Path(module).expanduser().resolve()
    home = str(file.parent if module.endswith(".py") else Path.cwd())
    if home not in sys.path:
        sys.path.insert(0, home)
    if not module.endswith(".py"):
        invalidate_caches()
        return import_module(module)
    spec = spec_from_file_location(module_name(module), file)
    assert spec is not None
    sys.modules[spec.name] = found = module_from_spec(spec)
    exec(compile(file.read_bytes(), file, "exec"), vars(found))
    return found


def _run_again(module: ModuleType) -> ModuleType:
    assert module.__spec__ is not None
    again, file = module_from_spec(module.__spec__), Path(str(module.__file__))
    exec(compile(file.read_bytes(), file, "exec"), vars(again))
    return again


def _required_parameters(found: Any) -> set[str]:
    """Name the parameters with no default, except a class's *args: every torch module has it."""
    try:
        parameters = signature(found).parameters.values()
    except (TypeError, ValueError):
        return set()
    rest = {Parameter.VAR_KEYWORD, *[Parameter.VAR_POSITIONAL] * isinstance(found, type)}
    return {
        each.name for each in parameters if each.default is each.empty and each.kind not in rest
    }


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed the global generators that a constructor may draw from, and then put them back."""
    torch = sys.modules.get("torch")
    states = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch:
        torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        if torch:
            torch.set_rng_state(states[2])


def _predict(predictor: Predictor, samples: Queries) -> Floats:
    """Predict the samples, giving NaN on failure. The holdout's prediction will report it."""
    try:
        with progress.watched_by(None):
            return Runner("", predictor).predict(samples).point
    except Exception:
        return np.full(samples.shape, np.nan)


def _reads_covariates(predictor: Predictor, samples: Queries) -> bool:
    """True if it accesses covariates, which may well leave the samples' forecasts unchanged."""
    read = []

    class Watched(SeriesQueries):
        @property
        def past_covariates(self) -> list[Columns]:
            read.append(True)
            return super().past_covariates

        @property
        def future_covariates(self) -> list[Columns]:
            read.append(True)
            return super().future_covariates

    _predict(predictor, Watched(**vars(samples)))
    return bool(read)


def _agree(a: Floats, b: Floats, ranges: Floats | None = None) -> bool:
    """True if equal but for rounding. Give the series' `ranges` to allow for another machine."""
    slack = 0.0 if ranges is None else 1e-4 * ranges[:, None]
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-12, atol=slack, equal_nan=True)
