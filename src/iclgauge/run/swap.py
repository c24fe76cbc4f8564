"""Replacing a folder's files all together or not at all, one process at a time.

New files are staged in full first. A journal then names them, the old files move aside and the
new ones move in. Deleting the journal commits the change; while it exists, the change is undone.
"""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from iclgauge.errors import InputError
from iclgauge.files import write_atomically
from iclgauge.records.base import Record
from iclgauge.run import layout
from iclgauge.run.manifest import Name, digest_of, intact

_JOURNAL = f"{layout.STAGE}/journal.json"
_SECONDS_FOR_A_SWAP = 10


class _Journal(Record):
    leaving: list[Name]
    arriving: dict[Name, str]


@contextmanager
def locked(run: Path, seconds: float = 0) -> Iterator[None]:
    """Hold the folder, after undoing any swap that a killed process left half done."""
    path = run / layout.LOCK
    # Taking a lock empties its file, so a user's file of that name is not used.
    if path.is_symlink() or (path.exists() and (path.is_dir() or path.stat().st_size)):
        path = run / ".iclgauge-lock"
    lock = FileLock(path)
    try:
        run.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=seconds)
    except Timeout:
        raise InputError(f"Another process is writing to {run}. Choose another --out.") from None
    except OSError as error:
        raise InputError(
            f"Cannot use {run} as a run folder: {error.strerror}. Choose another --out."
        ) from error
    try:
        _roll_back(run)
        yield
    finally:
        lock.release()


def recover(run: Path) -> None:
    """Before reading, wait for a swap that is under way, or undo one that was cut off."""
    if os.path.lexists(run / _JOURNAL):
        with locked(run, _SECONDS_FOR_A_SWAP):
            pass


def inside(run: Path, name: str) -> bool:
    """True unless a link on the way to the file leads out of the folder."""
    return (run / name).parent.resolve().is_relative_to(run.resolve())


def swap(run: Path, files: Mapping[str, bytes], dropped: Collection[str]) -> None:
    """Write `files` and delete `dropped`, or else change nothing. The caller holds the lock."""
    leaving = [name for name in (*dropped, *files) if os.path.lexists(run / name)]
    journal = _Journal(leaving=leaving, arriving={n: digest_of(c) for n, c in files.items()})
    name = ""
    try:
        for name, content in files.items():
            write_atomically(_staged(run, "new", name), content)
        write_atomically(run / _JOURNAL, layout.record_bytes(journal))
        for name in leaving:
            _move(run / name, _staged(run, "old", name))
        for name in files:
            _move(_staged(run, "new", name), run / name)
        (run / _JOURNAL).unlink()
    except OSError as error:
        raise InputError(
            f"Cannot replace {run / name}: {error.strerror}. Close any program that has it open, "
            "and run the command again. What the folder held is unchanged."
        ) from error
    finally:
        _roll_back(run)
    _prune(run, dropped)


def _roll_back(run: Path) -> None:
    """Undo the journal's swap, if there is one, and clear the stage. It is safe to repeat."""
    if (run / layout.STAGE).is_symlink():
        raise InputError(f"{run / layout.STAGE} is a link. Remove it, or choose another --out.")
    if (run / _JOURNAL).exists():
        journal = layout.load_record(run / _JOURNAL, _Journal)
        try:
            for name, digest in journal.arriving.items():
                new = _staged(run, "new", name)
                if not new.exists() and inside(run, name) and intact(run, name, digest):
                    _move(run / name, new)
            for name in journal.leaving:
                old = _staged(run, "old", name)
                if os.path.lexists(old) and inside(run, name) and not os.path.lexists(run / name):
                    _move(old, run / name)
            (run / _JOURNAL).unlink()
        except OSError as error:
            raise InputError(
                f"Cannot put back the earlier files of {run}: {error.strerror}. They are kept in "
                f"{layout.STAGE}. Close any program that uses the folder, and try again."
            ) from error
        _prune(run, journal.arriving)
    shutil.rmtree(run / layout.STAGE, ignore_errors=True)


def _staged(run: Path, side: str, name: str) -> Path:
    return run / layout.STAGE / side / name


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _prune(run: Path, names: Collection[str]) -> None:
    """Remove the folders of these files, where they are now empty."""
    for name in names:
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):
                (run / parent).rmdir()
