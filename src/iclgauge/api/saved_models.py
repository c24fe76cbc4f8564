"""Every model of a leaderboard, as a run folder keeps it and gives it back."""

import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from iclgauge.api.models import by_name
from iclgauge.core import registry
from iclgauge.core.audit import Audit
from iclgauge.core.cluster import on_workers
from iclgauge.core.line_up import LineUp
from iclgauge.core.protocols import Files, Learner
from iclgauge.core.runner import Runner
from iclgauge.errors import InputError
from iclgauge.learners.custom import Custom
from iclgauge.learners.language import Language
from iclgauge.learners.text_function import TextFunction
from iclgauge.problems.forecasting.ablation import SUFFIX, Ablated
from iclgauge.records.audit import AuditResult
from iclgauge.records.base import Record
from iclgauge.run import folder
from iclgauge.run.prompts import top_files
from iclgauge.settings.audit import AuditSettings


class SavedModel(Record):
    learner: str
    """The name of the learner that loads it."""
    given: bool = False
    """True if that was a Python object, which the user must pass again."""
    options: dict[str, JsonValue] = {}
    home: str = ""
    """What goes before the names of its files."""
    files: list[str] = []


class SavedModels(Record):
    models: dict[str, SavedModel]


def model_files(audit: Audit, line_up: LineUp) -> Files:
    """Collect every model's files. The best trained network or named prompt goes at the top."""
    result, saved, files = audit.result, {}, dict[str, bytes]()
    trained = [k for k in result.order if "trained" in audit.runners[k].capabilities]
    trained += [
        k for k in result.order if k in audit.named and "prompted" in audit.runners[k].capabilities
    ]
    top = result.measured_on.get("stability") or next(iter(trained), None)
    for number, name in enumerate(result.models, 1):
        loader = line_up.candidates[line_up.candidates[name].brought_by or name].learner
        own, home = audit.runners[name].predictor.files, "" if name == top else f"models/{number}/"
        given = isinstance(loader, Custom) and loader.kind != "python"
        saved[name] = SavedModel(
            learner=loader.address,
            given=given,
            options=loader.options,
            home=home,
            files=sorted(own),
        )
        files |= {home + file: content for file, content in own.items()}
    return files | {folder.MODELS: folder.record_bytes(SavedModels(models=saved))}


class RunModels(Mapping[str, Runner]):
    """A run's models by name, each loaded on first use and refused if it is not the audited one.

    `given` is what the user passed as learner=. A module that a run names is imported if the user
    typed that name, or if it lies in the working folder. `more` holds an endpoint's settings, and
    `moved_to` is where a language model's weights are now. A Dask `client`'s workers predict.
    """

    def __init__(
        self,
        run: Path,
        result: AuditResult,
        given: Any = None,
        *,
        device: str = "auto",
        typed: str | None = None,
        trust_code: bool = False,
        more: Mapping[str, Any] | None = None,
        moved_to: str | None = None,
        client: Any = None,
    ) -> None:
        self._run, self._given, self._typed, self._trust_code = run, given, typed, trust_code
        asked = {"device": device, "trust_remote_code": trust_code, **(more or {})}
        self._settings, self._moved_to = AuditSettings.checked(asked), moved_to
        self._client = client
        self._own = TextFunction if result.data.origin == "text" else Custom
        self._saved, self._loaded = _saved_in(run, result), dict[str, Runner]()
        own = [each for each in self._saved.values() if each.given or _is_python(each.learner)]
        if given is not None and not own:
            raise InputError(f"{run} holds its own models, and none of yours: omit learner=.")

    @property
    def at_top(self) -> str | None:
        """The model whose files are at the top of the folder."""
        return next((name for name, each in self._saved.items() if not each.home), None)

    def __contains__(self, name: object) -> bool:
        return name in self._saved

    def __iter__(self) -> Iterator[str]:
        return iter(self._saved)

    def __len__(self) -> int:
        return len(self._saved)

    def __getitem__(self, name: str) -> Runner:
        if name not in self._saved:
            known = ", ".join(self._saved)
            raise InputError(f"{self._run} has no model called {name}. Choose one of {known}.")
        if name not in self._loaded:
            self._loaded[name] = self._load(name, self._saved[name])
        return self._loaded[name]

    def _load(self, name: str, saved: SavedModel) -> Runner:
        contents = folder.read_files(self._run, [saved.home + file for file in saved.files])
        files, learner = (
            dict(zip(saved.files, contents.values(), strict=True)),
            self._learner(saved),
        )
        if name == saved.learner + SUFFIX:
            learner = Ablated(learner, None)
        predictor = learner.load(files, self)
        return Runner(name, predictor, None, on_workers(self._client, learner, predictor, files))

    def _learner(self, saved: SavedModel) -> Learner:
        name, objects = saved.learner, by_name(self._given)
        if saved.given or (_is_python(name) and objects):
            found = objects.get(name, objects.get(name.removesuffix(" (yours)")))
            if found is None and not isinstance(self._given, Mapping):
                found = self._given
            if found is not None:
                return self._own.of(found, name, self._settings)
        if saved.given:
            raise InputError(
                f"{self._run} audited your own {name}, and a run never stores code. From Python, "
                "pass it again as learner=."
            )
        trusted = self._trust_code or self._typed in (name, name + SUFFIX)
        if _is_python(name) and not (trusted or _in_working_folder(name, self._run)):
            raise InputError(
                f"{self._run} names {name}, which is not a module in the working folder. If you "
                "trust that code, add --trust-remote-code."
            )
        kind = registry.learner_class(name)
        moved = {"moved_to": self._moved_to} if issubclass(kind, Language) else {}
        return (self._own if kind is Custom else kind)(name, self._settings, saved.options | moved)


def _saved_in(run: Path, result: AuditResult) -> dict[str, SavedModel]:
    if folder.has_file(run, folder.MODELS):
        return folder.read_record(run, folder.MODELS, SavedModels).models
    # Format 1 kept one model, at the top of the folder.
    if result.data.origin == "text":
        return {result.chosen or "": SavedModel(learner="hf", files=list(top_files(run)))}
    name, network = result.chosen or "", (folder.MODEL, folder.WEIGHTS, folder.PROBES)
    files = [each for each in network if folder.has_file(run, each)]
    files = files if folder.WEIGHTS in files else []
    return {name: SavedModel(learner=name, given=folder.MODEL not in files, files=files)}


def _is_python(name: str) -> bool:
    return name.lower().startswith("python:")


def _in_working_folder(name: str, run: Path) -> bool:
    """True for the user's own module. A run must not import installed code, or its own files."""
    module = name.partition(":")[2].rpartition(":")[0]
    home, origin = Path.cwd(), module
    if not module.endswith(".py"):
        top = module.partition(".")[0]
        spec = getattr(sys.modules.get(top), "__spec__", None) or PathFinder.find_spec(
            top, [str(home)]
        )
        origin = getattr(spec, "origin", None) or ""
        if not origin or top in sys.stdlib_module_names:
            return False
    path = Path(origin).expanduser().resolve()
    installed = path.is_relative_to(Path(sys.prefix).resolve()) or "site-packages" in path.parts
    return path.is_relative_to(home) and not (installed or path.is_relative_to(run.resolve()))
