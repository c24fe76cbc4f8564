"""Hashes that tell an edited task from the one whose run or checkpoints a folder holds."""

import json
import linecache
from collections.abc import Iterable, Iterator
from functools import partial
from hashlib import sha256
from inspect import unwrap
from typing import Any

from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.tasks.base import Task
from iclgauge.data.tasks.mixture import Mixture
from iclgauge.data.tasks.own import OwnFunction

OWN_CODE = "the task's code and fields"
"""The key of the hash that only a user's own task has."""


def task_hashes(task: Task, drawn: Iterable[NumericEpisodes]) -> dict[str, str]:
    """Hash the episodes, and a user's code too, since --fresh draws far more than `drawn`."""
    episodes = sha256()
    for part in drawn:
        layout = part.values.shape, part.prompt_len, part.segment_len, part.trained_on
        episodes.update(repr((*layout, part.loss_factor)).encode())
        episodes.update(part.values.tobytes() + part.group.tobytes())
    hashes = {"the episodes drawn": episodes.hexdigest()}
    if own := list(_definitions(task)):
        # The repr of anything but plain data may hold an address, which differs in every process.
        text = json.dumps(own, skipkeys=True, default=lambda value: type(value).__name__)
        hashes[OWN_CODE] = sha256(text.encode()).hexdigest()
    return hashes


def _definitions(task: Task) -> Iterator[object]:
    if isinstance(task, Mixture):
        for part in task.parts:
            yield from _definitions(part)
    elif isinstance(task, OwnFunction):
        yield _file_of(task.function)
        if task.has_bayes:
            yield _file_of(task.bound_bayes())
    elif not type(task).__module__.startswith("iclgauge."):
        yield _file_of(task.sample), dict(task)
        if task.has_bayes:
            yield _file_of(task.bayes)


def _file_of(function: Any) -> list[str]:
    """Read the lines of the file or notebook cell that defines a function, if possible."""
    function = unwrap(function)
    if isinstance(function, partial):
        return _file_of(function.func)
    code = getattr(function, "__code__", None) or getattr(function.__call__, "__code__", None)
    if code is None:
        return []
    linecache.checkcache(code.co_filename)
    return linecache.getlines(code.co_filename)
