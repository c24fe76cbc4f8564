"""A user's grid file: what it may say, and the points that it stands for."""

import itertools
import json
import math
import tomllib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from iclgauge.data.sources import TASK_PREFIX
from iclgauge.errors import InputError
from iclgauge.settings.base import as_list
from iclgauge.settings.studies import TRANSFORMER, CellSettings
from iclgauge.settings.training import TrainingSettings
from iclgauge.studies.cells import Cell, Data, Files, Point, file_cell, task_cell
from iclgauge.studies.models import identify
from iclgauge.studies.own_code import is_model
from iclgauge.studies.work import scratch

_MOST_CELLS = 100_000
_TABLES = ("task_option", "model_option", "group_share")
_TRANSFORMER_OPTIONS = ("architecture", "preset", "width", "layers", "heads", "dropout", "max_norm")
# A python: model is identified under one seed, and before any training.
_NOT_OF_OWN_CODE = frozenset({*TrainingSettings.model_fields, "split_seed", "samples"})
_NOT_OPTIONS = {
    "seed": "Put `seeds = N` at the top of the file, and give the first with --seed.",
    "seeds": "Put `seeds = N` at the top of the file, before any [table].",
    "case": 'Cases are numbered for you. Write each as a [[case]] table, with a name = "...".',
    "device": "Give --device on the command line.",
}


Names = Annotated[list[str], BeforeValidator(as_list)]


class Plot(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    x: str
    y: Names = []
    by: str | None = None
    log_x: bool | None = None
    log_y: bool = False


class _GridFile(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    source: Names = []
    target: Names = []
    seeds: int = Field(3, ge=1)
    settings: dict[str, Any] = {}
    grid: dict[str, Any] = {}
    case: list[dict[str, Any]] = []
    plot: list[Plot] = []
    compare: Names | None = None


@dataclass(frozen=True)
class SweepGrid:
    points: list[Point]
    files: Files
    axes: list[str]
    """The columns that are crossed. The [[case]] tables are one, named "case"."""
    plots: list[Plot]
    compared: list[str]
    """The axes whose values are compared in pairs."""
    paths: list[Path]
    """The files of series that were read."""


def read_grid(path: Path, first_seed: int, seeds: int | None) -> SweepGrid:
    """Read the grid and check every cell's settings, so that a typo costs no training."""
    try:
        return _expanded(_parsed(path), path.parent, first_seed, seeds)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _parsed(path: Path) -> _GridFile:
    try:
        return _GridFile(**tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"{error.strerror}. Check the path.") from error
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(str(part) for part in problem["loc"] if isinstance(part, str))
        if problem["type"] != "extra_forbidden":
            raise InputError(f"{where}: {problem['msg']}.") from error
        known = ", ".join((Plot if "." in where else _GridFile).model_fields)
        hint = "" if "." in where else " Options go under [settings], or under [grid] to vary."
        raise InputError(f"There is no key {where}. The keys there are {known}.{hint}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not UTF-8 TOML: {error}.") from error


def _expanded(file: _GridFile, folder: Path, first_seed: int, seeds: int | None) -> SweepGrid:
    fixed = {
        name: value
        for name, value in file.model_dump(include={"source", "target"}).items()
        if value
    }
    fixed |= _flat(file.settings)
    crossed, cases = _flat(file.grid), [_flat(case) for case in file.case]
    numbered = [{"case": name, **case} for name, case in zip(_names(cases), cases, strict=True)]
    for name, values in crossed.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"[grid] {name} must be a list of values. Fix one under [settings].")
        if len({_comparable(value) for value in values}) < len(values):
            raise InputError(f"[grid] {name} lists a value twice. Keep one.")
        if name in fixed or any(name in case for case in cases):
            raise InputError(f"{name} is set both in [grid] and outside it. Keep one.")
    seeds = seeds or file.seeds
    count = math.prod(map(len, crossed.values())) * max(len(cases), 1) * seeds
    if count > _MOST_CELLS:
        raise InputError(f"It has {count:,} cells; the limit is {_MOST_CELLS:,}. Split it up.")

    axes: list[str] = [*crossed, *["case"] * bool(cases)]
    compared: list[str] = [name for name in ("case", "model") if name in axes]
    compared = compared if file.compare is None else [*dict.fromkeys(file.compare)]
    if unknown := [name for name in compared if name not in axes]:
        raise InputError(f"compare cannot be {unknown[0]!r}. Name what varies: {', '.join(axes)}.")

    maker, points = _Cells(folder), []
    for case, values in itertools.product(numbered or [{}], itertools.product(*crossed.values())):
        labels = case | dict(zip(crossed, values, strict=True))
        options = {name: value for name, value in (fixed | labels).items() if name != "case"}
        try:
            points += [
                Point({**labels, "seed": seed}, maker.cell(options, seed))
                for seed in range(first_seed, first_seed + seeds)
            ]
        except InputError as error:
            place = ", ".join(f"{name}={value}" for name, value in labels.items())
            raise InputError(f"At {place}: {error}" if place else str(error)) from error
    if maker.has_model_options and not any(point.cell.model for point in points):
        raise InputError("The transformer takes no model_option. Name a model, or leave it out.")
    return SweepGrid(points, maker.files, axes, file.plot, compared, maker.paths)


def _names(cases: Sequence[dict[str, Any]]) -> list[Any]:
    """Take each case's name out of it. One that has none is known by its number."""
    names = [case.pop("name", number) for number, case in enumerate(cases, 1)]
    if names == list(range(1, len(cases) + 1)):
        return names
    texts = [str(name) for name in names]
    if "" in texts or len(set(texts)) < len(texts):
        raise InputError("Two cases have one name, or a name is empty. Give each its own.")
    return texts


def _comparable(value: Any) -> Hashable:
    return value if isinstance(value, Hashable) else repr(value)


def _flat(table: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten the options, naming each as its column.

    >>> _flat({"batch-size": 8, "task_option": {"dim": 2}})
    {'batch_size': 8, 'task_option.dim': 2}
    """
    flat: dict[str, Any] = {}
    for key, value in table.items():
        name = key.replace("-", "_") if "." not in key else key
        if name in _NOT_OPTIONS:
            raise InputError(f"{name} is not set there. {_NOT_OPTIONS[name]}")
        if name in _TABLES and isinstance(value, dict):
            flat |= {f"{name}.{inner}": each for inner, each in value.items()}
        else:
            flat[name] = value
    return flat


class _Cells:
    """Makes cells from flat options, reading each file once."""

    def __init__(self, folder: Path) -> None:
        self.files: Files = {}
        self.paths: list[Path] = []
        self.has_model_options = False
        self._folder = folder
        self._models: dict[str, Data] = {}
        self._tasks: dict[str, Data] = {}
        self._read: dict[str, Data] = {}

    def cell(self, flat: Mapping[str, Any], seed: int) -> Cell:
        """Make a cell without the options that its model ignores, so equal points share one."""
        options = _nested(flat)
        self.has_model_options |= bool(options["model_option"])
        ours = options.get("model", TRANSFORMER) == TRANSFORMER
        for name in ("model_option",) if ours else _TRANSFORMER_OPTIONS:
            options.pop(name, None)
        cell = self._on_data(options, seed)
        settings = cell.settings
        assert isinstance(settings, CellSettings)
        if settings.by_shots and cell.on_series:
            raise InputError("by_shots needs a task, since series have no demonstrations.")
        if ours:
            return cell
        key = cell.digest(without=_NOT_OF_OWN_CODE) if is_model(settings.model) else cell.key
        if key not in self._models:
            with scratch() as folder:
                self._models[key] = identify(settings, *cell.unpacked(self.files, folder))
        return replace(cell, model=self._models[key])

    def _on_data(self, options: dict[str, Any], seed: int) -> Cell:
        source, target = (as_list(options.pop(side, [])) for side in ("source", "target"))
        if not (source and _all_text(source) and _all_text(target)):
            raise InputError('Give `source = "task:NAME"`, or the paths of files of series.')
        if not any(name.startswith(TASK_PREFIX) for name in source + target):
            return file_cell(self._data(source), self._data(target), options, seed)
        if target or not all(name.startswith(TASK_PREFIX) for name in source):
            raise InputError("A task brings its own target. Give no file beside it.")
        mixture = "+".join(name.removeprefix(TASK_PREFIX) for name in source)
        return task_cell(TASK_PREFIX + mixture, options, seed, self._tasks)

    def _data(self, names: Sequence[str]) -> list[Data]:
        for name in set(names) - set(self._read):
            self.paths.append(self._folder / Path(name).expanduser())
            self._read[name] = Data.of_file(self.paths[-1], self.files)
        return [self._read[name] for name in names]


def _all_text(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(each, str) for each in values)


def _nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Convert flat options to the form that the settings take."""
    options = dict(flat)
    given = [as_list(options.pop(name, [])) for name in ("task_option", "model_option")]
    if not all(map(_all_text, given)):
        raise InputError("Write options as `task_option.NAME = VALUE`, or `model_option.NAME`.")
    of_task, of_model, shares = list(given[0]), list(given[1]), {}
    for key in flat:
        table, dot, name = key.partition(".")
        if dot and table == "task_option":
            value = options.pop(key)
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            of_task.append(f"{name}={text}")
        elif dot and table == "model_option":
            of_model.append(f"{name}={json.dumps(options.pop(key), default=str)}")
        elif dot and table == "group_share":
            shares[name] = options.pop(key)
    options |= {"task_option": of_task, "model_option": sorted(of_model)}
    return options | ({"group_share": shares} if shares else {})
