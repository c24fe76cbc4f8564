"""Tasks by name, and the options that change them."""

from collections.abc import Collection, Sequence
from typing import Any

from pydantic import ValidationError

from iclgauge.data.tasks import own
from iclgauge.data.tasks.base import Task
from iclgauge.data.tasks.drift import DriftTask
from iclgauge.data.tasks.dynamics import LinearDynamics
from iclgauge.data.tasks.family import Family
from iclgauge.data.tasks.function_classes import (
    DecisionTree,
    Linear,
    LinearClassification,
    ReluNetwork,
    SparseLinear,
)
from iclgauge.data.tasks.functions import FunctionTask
from iclgauge.data.tasks.mixture import Mixture
from iclgauge.data.tasks.recurrence import Recurrence
from iclgauge.errors import InputError
from iclgauge.settings.base import broken_rule, cannot_be, flag
from iclgauge.settings.data import DataSettings, LayoutSettings

_BUILT_IN = (
    Recurrence(
        name="recurrence",
        shots=2,
        horizon=4,
        dim=10,
        noise_variance=0.1,
        start_variance=0.1,
        prior_variance=0.1,
        source_means=(0.1,),
        source_weights=(1,),
        target_means=(0.1,),
        target_weights=(1,),
    ),
    Recurrence(
        name="recurrence-shift",
        shots=1,
        horizon=4,
        dim=10,
        noise_variance=0.1,
        start_variance=1,
        prior_variance=0.1,
        source_means=(1, 0.2),
        source_weights=(0.5, 0.5),
        target_means=(0.1,),
        target_weights=(1,),
        demonstration="separate",
    ),
    Recurrence(
        name="signed-recurrence",
        shots=2,
        horizon=8,
        dim=2,
        noise_variance=0.02,
        start_variance=1,
        prior_variance=0.005,
        source_means=(0.8, 0.3, -0.3, -0.8),
        source_weights=(0.55, 0.25, 0.17, 0.03),
        target_means=(0.8, -0.8),
        target_weights=(0.3, 0.7),
    ),
    DriftTask(name="drift"),
    Linear(name="linear"),
    SparseLinear(name="sparse-linear"),
    LinearClassification(name="linear-classification"),
    DecisionTree(name="decision-tree"),
    ReluNetwork(name="relu-network"),
    LinearDynamics(name="linear-dynamics", shots=20, horizon=8),
)
TASKS: dict[str, Task] = {task.name: task for task in _BUILT_IN}

_FILES_ONLY = (
    *LayoutSettings.model_fields,
    "known",
    "past",
    "context",
    "target_where",
    "target_after",
)
_OWN_FLAGS = ("horizon", "shots")
_NOT_OPTIONS = {Mixture: {"parts"}, own.OwnFunction: {"function"}}

Described = tuple[type[Task], dict[str, Any]]
"""A task's class, and the fields that it has before any option applies."""


def load_task(given: object, settings: DataSettings) -> Task:
    """Build the task, with the settings' horizon, shots and task options applied.

    Args:
        given: A built-in's name, `module.path:Name`, a function, or a `Task` or its class. A
            list of them, or names joined by "+", is their mixture.

    >>> load_task("recurrence", DataSettings(task_option=["dim=5"])).noise_floor
    0.5
    """
    listed = given if isinstance(given, list) else [given]
    found = [
        _resolve(one)
        for each in listed
        for one in (each.split("+") if isinstance(each, str) else [each])
    ]
    name = "+".join(fields["name"] for _, fields in found)
    for field in _FILES_ONLY:
        if getattr(settings, field) is not None:
            raise InputError(
                f"{flag(field)} applies to files, not to task:{name}. Leave it out: "
                "a task is shaped by --shots, --horizon and --task-option."
            )
    kinds = [kind for kind, _ in found] + [Mixture] * (len(found) > 1)
    known = dict.fromkeys(option for kind in kinds for option in _options_of(kind))
    options = _options(name, known, settings.task_option)
    parts = [_configure(each, options, settings) for each in found]
    if len(parts) == 1:
        return parts[0]
    for part in parts:
        if not isinstance(part, FunctionTask):
            raise InputError(
                f"task:{part.name} has no inputs and labels, so it cannot join a mixture. Give it "
                "as the only SOURCE."
            )
    fields = {"name": name, "parts": tuple(parts), "shots": parts[0].shots}
    return _configure((Mixture, fields), options, settings)


def _resolve(given: object) -> Described:
    if not isinstance(given, str):
        return own.describe_task(given, None)
    if ":" in given:
        return own.describe_task(own.import_task(given), given)
    if given not in TASKS:
        known = ", ".join(f"task:{each}" for each in TASKS)
        raise InputError(
            f"There is no task:{given}. The built-in tasks are {known}. Name your own as "
            "task:module.path:Name."
        )
    return own.describe_task(TASKS[given], given)


def _configure(described: Described, options: dict[str, str], settings: DataSettings) -> Task:
    kind, fields = described
    seed = {"pool_seed": settings.split_seed} if issubclass(kind, Family) else {}
    options = {name: options[name] for name in _options_of(kind) if name in options}
    flags = settings.model_dump(include=set(_OWN_FLAGS), exclude_none=True)
    try:
        task = kind.model_validate(seed | fields | options | flags)
    except ValidationError as error:
        problem = error.errors()[0]
        if not problem["loc"]:
            raise InputError(f"task:{fields['name']}: {broken_rule(problem)}.") from None
        option = str(problem["loc"][0])
        where = flag(option) if option in _OWN_FLAGS else f"--task-option {option}"
        if problem["type"] == "missing":
            raise InputError(f"task:{fields['name']} needs {where}: it has no default.") from None
        value = options.get(option, problem["input"])
        raise InputError(cannot_be(where, value, problem)) from None
    if kind is not Mixture and kind not in map(type, _BUILT_IN):
        own.check_draws(task)
    return task


def _options_of(kind: type[Task]) -> list[str]:
    hidden = {*Task.model_fields, *_NOT_OPTIONS.get(kind, ())}
    own = [field for field in kind.model_fields if field not in hidden]
    # Families and their mixtures always train at every position.
    return own if issubclass(kind, Family | Mixture) else [*own, "every_position"]


def _options(task: str, known: Collection[str], texts: Sequence[str]) -> dict[str, str]:
    options = {}
    for text in texts:
        name, equals, value = text.partition("=")
        name = name.strip().replace("-", "_")
        if not equals:
            raise InputError(f"--task-option {text!r} has no value. Write it as NAME=VALUE.")
        if name in _OWN_FLAGS:
            raise InputError(f"{name} is not a --task-option. Use {flag(name)} {value}.")
        if name not in known:
            raise InputError(
                f"task:{task} has no --task-option {name!r}. It has {', '.join(known) or 'none'}."
            )
        if name in options:
            raise InputError(f"--task-option {name} is given twice. Keep one.")
        options[name] = value.strip()
    return options
