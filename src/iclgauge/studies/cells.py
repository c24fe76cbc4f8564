"""A cell is one training and its measurements, named by a hash of its settings and data."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from iclgauge.data.sources import TASK_PREFIX
from iclgauge.data.tables.limits import check_bytes
from iclgauge.data.tasks import load_task
from iclgauge.errors import InputError
from iclgauge.files import write_atomically
from iclgauge.records.studies import CellResult, TaskState
from iclgauge.settings.base import Settings
from iclgauge.settings.data import DataSettings
from iclgauge.settings.studies import CellSettings
from iclgauge.studies import own_code

# They change where and how fast a cell runs, and its numbers only by rounding.
PLACEMENT = frozenset({"device", "memory"})
_FINGERPRINTED = 16

Files = dict[str, bytes]
"""Contents by digest. They travel with the cells, so that workers need no shared disk."""


@dataclass(frozen=True)
class Data:
    """A task, a file or a model, by name and by a hash of what it holds."""

    name: str
    digest: str
    state: TaskState | None = field(default=None, compare=False)
    """For a user's own task or model: its files' hashes and a sample of its output."""

    @classmethod
    def of_file(cls, path: Path, files: Files) -> "Data":
        """Hash the file, and put its bytes in `files`."""
        try:
            check_bytes(path.stat().st_size, str(path))
            content = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        data = cls(path.name, hashlib.sha256(content).hexdigest())
        files[data.digest] = content
        return data

    @classmethod
    def of_task(cls, name: str, settings: CellSettings) -> "Data":
        """Hash a few of the task's episodes, so that editing its code changes its cells' keys."""
        state = own_code.state_of(name, settings) if own_code.modules_of(name) else None
        task = load_task(name.removeprefix(TASK_PREFIX), settings)
        digest = hashlib.sha256()
        for target in (False, True):
            drawn = task.sample(_FINGERPRINTED, np.random.default_rng(0), target=target)
            # Few digits, so that another machine's rounding gives the same text.
            sums = np.abs(drawn.values.astype(np.float64)).sum(axis=(1, 2))
            digest.update(" ".join(f"{total:.4g}" for total in sums).encode())
        # A user's module may also change in ways that those episodes do not show.
        digest.update(own_code.code_of(name))
        return cls(name, digest.hexdigest(), state)

    @property
    def is_task(self) -> bool:
        return self.name.startswith(TASK_PREFIX)

    def unpacked(self, files: Files, folder: Path) -> str | Path:
        """Return a source to read: the task's name, or the file written out under `folder`."""
        if self.is_task:
            return self.name
        path = folder / self.digest[:8] / self.name
        if not path.exists():
            write_atomically(path, files[self.digest])
        return path


@dataclass(frozen=True)
class Cell:
    source: tuple[Data, ...]
    target: tuple[Data, ...]
    settings: Settings
    earlier_split: bool = False
    """True for a cell that version 0.1 stored. On series, it has a key of its own."""
    model: Data | None = None
    """None for our transformer."""

    @cached_property
    def key(self) -> str:
        """A hash without the options at their defaults, so that a new option changes no key."""
        return self.digest(without=PLACEMENT)

    @property
    def on_series(self) -> bool:
        return isinstance(self.settings, CellSettings) and not self.source[0].is_task

    def chosen(self, *, without: frozenset[str]) -> dict[str, Any]:
        chosen = self.settings.model_dump(mode="json", exclude_defaults=True, exclude=set(without))
        if "task_option" in chosen:
            chosen["task_option"] = sorted(chosen["task_option"])
        return chosen

    def digest(self, *, without: frozenset[str]) -> str:
        chosen = self.chosen(without=without)
        data = [[(each.name, each.digest) for each in side] for side in (self.source, self.target)]
        split = {"series_split": 2} if self.on_series and not self.earlier_split else {}
        model = {"model": self.model.digest} if self.model else {}
        text = json.dumps({"data": data, "settings": chosen, **split, **model}, sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:20]

    def unpacked(self, files: Files, folder: Path) -> tuple[list[str | Path], list[str | Path]]:
        return (
            [each.unpacked(files, folder) for each in self.source],
            [each.unpacked(files, folder) for each in self.target],
        )

    def result(self, **outcome: Any) -> CellResult:
        return CellResult(
            key=self.key,
            source=[each.name for each in self.source],
            target=[each.name for each in self.target],
            settings=self.settings.model_dump(mode="json"),
            **outcome,
        )


@dataclass(frozen=True)
class Point:
    """A cell at its place in a grid. Two places may share one cell."""

    labels: Mapping[str, Any]
    """The columns that tell it from the others, among them "seed"."""
    cell: Cell

    @property
    def place(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.labels.items())


def task_cell(
    source: str, options: Mapping[str, Any], seed: int, known: dict[str, Data] | None = None
) -> Cell:
    """Make a cell on a task. Each seed draws its own data, unless `split_seed` is given.

    `known` keeps the tasks that were already looked at, for the other cells of one grid.
    """
    settings = CellSettings.checked({"split_seed": seed, **options, "seed": seed})
    known = {} if known is None else known
    key = source + settings.model_dump_json(include=set(DataSettings.model_fields))
    if key not in known:
        known[key] = Data.of_task(source, settings)
    return Cell((known[key],), (), settings)


def file_cell(
    source: Sequence[Data], target: Sequence[Data], options: Mapping[str, Any], seed: int
) -> Cell:
    """Make a cell on files. Seeds share one split, so a later audit's holdout stays unread."""
    # The series reader refuses any target_samples but the audit's default.
    usual = {"target_samples": DataSettings().target_samples}
    settings = CellSettings.checked({**usual, **options, "seed": seed})
    return Cell(tuple(source), tuple(target), settings)
