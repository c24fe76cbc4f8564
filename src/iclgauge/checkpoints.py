"""Work in progress, kept on disk so that the same command can go on where it was stopped.

A pipeline is deterministic, so it resumes by running again from the top, and each long piece of
work first looks here. Nothing is kept unless a store is open.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from iclgauge import progress
from iclgauge.files import write_atomically

Arrays = Mapping[str, NDArray[Any]]

SECONDS_BETWEEN = 20.0
SECONDS_WORTH_KEEPING = 1.0
# Large states are saved less often, so that saving takes at most this share of the time.
_SAVING_SHARE = 0.05


@dataclass
class _Store:
    folder: Path
    salt: str
    inherited: set[str]
    """What an earlier process left, until the user is told. A run also reads what it saved."""


_store: ContextVar[_Store | None] = ContextVar("checkpoints", default=None)


@contextmanager
def kept_in(folder: Path, salt: str) -> Iterator[None]:
    """Keep checkpoints in `folder`. Those saved under another `salt` are not found."""
    inherited = {path.name for path in folder.glob("*.safetensors")}
    token = _store.set(_Store(folder, salt, inherited))
    try:
        yield
    finally:
        _store.reset(token)


class Checkpoint:
    """One piece of work. `describe` gives what sets it apart from the run's other pieces."""

    def __init__(self, describe: Callable[[], Iterable[object]] | None) -> None:
        self._store = _store.get() if describe else None
        self._name = ""
        if self._store and describe:
            self._name = f"{digest([self._store.salt, *describe()])}.safetensors"
        self._last, self._wait = monotonic(), SECONDS_BETWEEN

    def load(self) -> Arrays | None:
        """Return what was last saved. A damaged file counts as none, and the work is done again."""
        if self._store is None:
            return None
        saved = read_checked(self._store.folder / self._name)
        if saved is not None and self._name in self._store.inherited:
            progress.note("Resuming from the checkpoints of an interrupted run.")
            self._store.inherited.clear()
        return saved

    def offer(self, arrays: Callable[[], Arrays], *, final: bool = False) -> None:
        """Save, if enough work has been done since the last time."""
        began = monotonic()
        if not self._store or began - self._last < (SECONDS_WORTH_KEEPING if final else self._wait):
            return
        write_atomically(self._store.folder / self._name, checked_bytes(arrays()))
        self._last = monotonic()
        self._wait = max(SECONDS_BETWEEN, (self._last - began) / _SAVING_SHARE)


def checked_bytes(arrays: Arrays) -> bytes:
    """Encode the arrays as safetensors, with a digest that reveals later damage."""
    content = {name: np.ascontiguousarray(each) for name, each in arrays.items()}
    content["digest"] = np.frombuffer(bytes.fromhex(_digest_of(content)), np.uint8)
    return safetensors.numpy.save(content)


def read_checked(path: Path) -> Arrays | None:
    """Read what `checked_bytes` wrote, or return None if the file is absent or damaged."""
    try:
        saved = safetensors.numpy.load(path.read_bytes())
    except (OSError, SafetensorError):
        return None
    intact = saved.pop("digest", np.zeros(0)).tobytes().hex() == _digest_of(saved)
    return saved if intact else None


def digest(parts: Iterable[object]) -> str:
    """Hash arrays by their values, and anything else by its `repr`."""
    found = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            found.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        found.update(repr(part.shape if isinstance(part, np.ndarray) else part).encode())
    return found.hexdigest()


def _digest_of(arrays: Arrays) -> str:
    return digest(part for name in sorted(arrays) for part in (name, arrays[name]))
