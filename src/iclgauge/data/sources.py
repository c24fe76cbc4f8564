"""What a user may give as a source or a target."""

import os
from typing import Any

from iclgauge.data.tasks.base import Task

TASK_PREFIX = "task:"


def is_task(source: object) -> bool:
    """True for "task:NAME", a `Task` or its class, or a function that labels inputs."""
    if isinstance(source, str):
        return source.startswith(TASK_PREFIX)
    return isinstance(source, Task) or callable(source)


def as_sources(given: Any) -> list[Any]:
    """List the sources. A list of files, frames or tasks is several; one of arrays is one.

    >>> [as_sources(each) for each in (None, "a.csv", ["a.csv", "b.csv"], [1.0, 2.0])]
    [[], ['a.csv'], ['a.csv', 'b.csv'], [[1.0, 2.0]]]
    """
    if given is None:
        return []
    many = isinstance(given, list | tuple) and all(
        isinstance(each, str | os.PathLike) or _is_frame(each) or is_task(each) for each in given
    )
    return list(given) if many else [given]


def _is_frame(given: object) -> bool:
    # Asking the class spares a lazy frame from working out its columns.
    return hasattr(type(given), "columns")
