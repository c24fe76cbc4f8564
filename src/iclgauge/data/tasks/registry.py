"""The built-in tasks by name, and the options that change them."""

from pydantic import ValidationError

from iclgauge.data.tasks.base import Task
from iclgauge.data.tasks.recurrence import Recurrence
from iclgauge.errors import InputError
from iclgauge.settings.base import flag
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
)
TASKS: dict[str, Task] = {task.name: task for task in _BUILT_IN}

_FILES_ONLY = (*LayoutSettings.model_fields, "context", "target_where", "target_after")
_OWN_FLAGS = ("horizon", "shots")


def load_task(name: str, settings: DataSettings) -> Task:
    """The task `task:NAME`, with the settings' horizon, shots and task options applied.

    >>> load_task("recurrence", DataSettings(task_option=["dim=5"])).noise_floor
    0.5
    """
    if name not in TASKS:
        known = ", ".join(f"task:{each}" for each in TASKS)
        raise InputError(f"There is no task:{name}. The built-in tasks are {known}.")
    for field in _FILES_ONLY:
        if getattr(settings, field) is not None:
            raise InputError(
                f"{flag(field)} applies to files, not to task:{name}. Leave it out: "
                "a task is shaped by --shots, --horizon and --task-option."
            )
    task = TASKS[name]
    options = _options(task, settings.task_option)
    flags = settings.model_dump(include=set(_OWN_FLAGS), exclude_none=True)
    try:
        return task.model_validate(task.model_dump() | options | flags)
    except ValidationError as error:
        problem = error.errors()[0]
        rule = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            raise InputError(f"task:{name}: {rule}.") from None
        option = str(problem["loc"][0])
        raise InputError(
            f"--task-option {option} cannot be {options[option]!r}: {rule[0].lower()}{rule[1:]}."
        ) from None


def _options(task: Task, texts: list[str]) -> dict[str, str]:
    known = [field for field in type(task).model_fields if field not in Task.model_fields]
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
                f"task:{task.name} has no --task-option {name!r}. It has {', '.join(known)}."
            )
        if name in options:
            raise InputError(f"--task-option {name} is given twice. Keep one.")
        options[name] = value.strip()
    return options
