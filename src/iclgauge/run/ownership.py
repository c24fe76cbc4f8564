"""Who may write to a run folder, and what an interrupted run leaves there to resume from."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from iclgauge import checkpoints
from iclgauge.errors import DivergenceError, InputError
from iclgauge.files import PARTIAL_FILES, write_atomically
from iclgauge.records.base import FORMAT_VERSION
from iclgauge.run import layout, manifest, requests
from iclgauge.run.requests import WAYS_OUT, Request
from iclgauge.run.swap import locked
from iclgauge.run.writing import check_inputs, check_unedited, paths_among, replace_files

_PENDING = f"{layout.CHECKPOINTS}/request.json"
_CACHED_FOR = f"{layout.CACHE}/.data"
_LITTER = (".ds_store", "thumbs.db", "desktop.ini")
_SCORED = (layout.RESULT, layout.STEPS, layout.REPORT)
_MODELS = (layout.MODEL, layout.WEIGHTS, layout.INTERVALS, layout.PROBES, layout.PROBE_ROWS)
_TABLES = (layout.SAMPLES, layout.UNITS, layout.EPISODES, layout.BACKTEST)
# The files that a command is known in advance to write. Publishing checks the rest.
_WRITES = {
    "certify": _SCORED,
    "stability": (layout.STABILITY, layout.SAMPLES),
    "audit": (*_SCORED, *_MODELS, *_TABLES, layout.PROMPT),
}


@dataclass
class Writer:
    """A run folder that this process holds."""

    path: Path
    request: Request
    overwrite: bool
    inputs: list[Path]

    @cached_property
    def cache(self) -> Path:
        """A folder for work that later runs on the same data can use again."""
        write_atomically(self.path / _CACHED_FOR, _data_stamp(self.request))
        return self.path / layout.CACHE

    def interim(self) -> "Writer":
        """Return a writer for the early leaderboard, which never replaces an earlier run."""
        if not listed_in(self.path, overwrite=True) and not (self.path / layout.RESULT).exists():
            return self
        return Writer(self.path / layout.CHECKPOINTS / "leaderboard", self.request, True, [])

    def publish(
        self, files: Mapping[str, bytes], resolved: Mapping[str, Any], also: Sequence[str] = ()
    ) -> None:
        """Replace the earlier run by these files and settings.json, whole or not at all.

        `resolved` is what the run settled for itself. `also` names further libraries whose
        versions matter, if they are installed.
        """
        versions = requests.library_versions(also)
        settings = {"request": self.request, "resolved": resolved, "versions": versions}
        files = {**files, layout.SETTINGS: layout.json_bytes(settings)}
        listed = listed_in(self.path, overwrite=self.overwrite)
        replace_files(
            self.path, listed, files, listed, overwrite=self.overwrite, inputs=self.inputs
        )


@contextmanager
def claim(
    out: str | Path | None, request: Request, *, overwrite: bool, inputs: Iterable[object] = ()
) -> Iterator[Writer | None]:
    """Hold `out`, if given, for writing.

    It must be empty, or hold a run of the same request, perhaps with fewer models. Until the block
    ends, it keeps checkpoints from which the request resumes. No path among `inputs` is written to.
    """
    if out is None:
        yield None
        return
    # With --model ridge --out ridge, the folder is not the model.
    names = [name for name in request["models"] or () if not Path(name, "config.json").exists()]
    paths = [path for path in paths_among(inputs) if str(path) not in names]
    writer = Writer(Path(out).expanduser(), request, overwrite, paths)
    run = writer.path
    if not (run / layout.LOCK).exists():
        _check(writer)  # A folder of the user's own is refused before a lock file is put in it.
    with locked(run):
        _check(writer)
        _tidy(run, request)
        salt = json.dumps([requests.without_models(request), requests.library_versions()])
        store = checkpoints.kept_in(run / layout.CHECKPOINTS, salt)
        try:
            if request["repeatable"]:
                write_atomically(run / _PENDING, json.dumps(request))
            with store if request["repeatable"] else nullcontext():
                yield writer
        except InputError:
            # The folder is free again. Its checkpoints stay, as the cause may be a full disk.
            with suppress(OSError):
                (run / _PENDING).unlink()
                (run / layout.CHECKPOINTS).rmdir()
            raise
        except DivergenceError:
            shutil.rmtree(run / layout.CHECKPOINTS, ignore_errors=True)
            raise
        shutil.rmtree(run / layout.CHECKPOINTS, ignore_errors=True)


def listed_in(run: Path, *, overwrite: bool) -> dict[str, str]:
    """List the earlier run's files. With `overwrite`, a damaged manifest lists none."""
    try:
        return manifest.listed(run)
    except InputError:
        if overwrite:
            return {}
        raise InputError(
            f"{run} holds a run with a damaged {layout.MANIFEST}. {WAYS_OUT}"
        ) from None


def holds_other_files(run: Path) -> bool:
    return any(
        path.name.lower() not in (layout.LOCK, *_LITTER)
        and not path.name.startswith(".iclgauge-")
        and not path.match(PARTIAL_FILES)
        for path in run.glob("*")
    )


def remove_partial_files(run: Path) -> None:
    for pattern in (PARTIAL_FILES, f"*/{PARTIAL_FILES}"):
        for partial in run.glob(pattern):
            with suppress(OSError):
                partial.unlink()


def _check(writer: Writer) -> None:
    run = writer.path
    known = _WRITES.get(writer.request["command"], ())
    names = [*known, *listed_in(run, overwrite=True), layout.SETTINGS, layout.MANIFEST]
    check_inputs(run, names, writer.inputs)
    for given in writer.inputs:
        for home in (layout.CACHE, layout.CHECKPOINTS):
            if given.resolve().is_relative_to(run.resolve() / home):
                raise InputError(f"{given} is an input, and {home} may be emptied. Move it.")
    if writer.overwrite:
        return
    if obstacle := _obstacle(run, writer.request):
        raise InputError(f"{run} holds {obstacle}")
    check_unedited(run, listed_in(run, overwrite=False))


def _obstacle(run: Path, request: Request) -> str | None:
    for name in (layout.RESULT, layout.STABILITY, layout.MANIFEST):
        if layout.format_of(layout.json_or_empty(run / name)) > FORMAT_VERSION:
            return f"a run in the format of a newer iclgauge. {WAYS_OUT}"
    if any(name.startswith(layout.CHECKS) for name in listed_in(run, overwrite=False)):
        return f"a run with a history of checks, which a new run would delete. {WAYS_OUT}"
    pending = layout.json_or_empty(run / _PENDING)
    if "repeatable" in pending:
        objection = requests.objection(pending, request, finished=False)
        if objection is None or _has_saved_work(run):
            return objection
    earlier = layout.json_or_empty(run / layout.SETTINGS).get("request")
    if isinstance(earlier, dict):
        return requests.objection(earlier, request, finished=True)
    return f"other files. {WAYS_OUT}" if holds_other_files(run) else None


def _has_saved_work(run: Path) -> bool:
    saved = (*run.glob(f"{layout.CHECKPOINTS}/*.safetensors"), *run.glob(f"{layout.CACHE}/**/*"))
    return any(path.is_file() and not path.name.startswith(".") for path in saved)


def _tidy(run: Path, request: Request) -> None:
    """Drop what a killed process left, and what was cached for other data."""
    remove_partial_files(run)
    with suppress(OSError):
        (run / _PENDING).unlink()
    with suppress(OSError):
        if (run / _CACHED_FOR).read_bytes() == _data_stamp(request):
            return
    shutil.rmtree(run / layout.CACHE, ignore_errors=True)


def _data_stamp(request: Request) -> bytes:
    return checkpoints.digest(requests.data_of(request)).encode()
