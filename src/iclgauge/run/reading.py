"""Reading a run's files back, refusing any that is not the one it wrote."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError

from iclgauge.errors import InputError
from iclgauge.records.audit import AuditResult
from iclgauge.records.base import FORMAT_VERSION
from iclgauge.run import layout, manifest
from iclgauge.run.migration import from_format_1
from iclgauge.run.swap import recover


def load_result(run: str | Path) -> AuditResult:
    """Load the record of an audit or of `certify`, migrated to the present format."""
    run = _open_run(run)
    path = run / layout.RESULT
    if not path.is_file():
        raise InputError(f"{run} has no {path.name}. Give the --out folder of a finished audit.")
    raw = layout.read_bytes(path)
    content = layout.parsed(path, raw)
    layout.check_format(run, content, FORMAT_VERSION)
    if (listed := manifest.stored(run)) is not None:
        _verify(run, layout.RESULT, raw, listed)
    if layout.format_of(content) == 1:
        try:
            content = from_format_1(content, built_in=has_file(run, layout.MODEL))
        except (LookupError, TypeError, AttributeError) as error:
            raise layout.damaged(path, f"a part is missing or malformed: {error}") from error
    return layout.validated(path, content, AuditResult)


def read_record(run: str | Path, name: str, kind: type[layout.R]) -> layout.R:
    return layout.parse_record(Path(run, name), read_file(run, name), kind)


def read_json(run: str | Path, name: str) -> dict[str, Any]:
    return layout.parsed(Path(run, name), read_file(run, name))


def read_arrays(run: str | Path, name: str) -> dict[str, Any]:
    try:
        return dict(safetensors.numpy.load(read_file(run, name)))
    except SafetensorError as error:
        raise layout.damaged(Path(run, name), str(error)) from error


def read_file(run: str | Path, name: str) -> bytes:
    return read_files(run, [name])[name]


def read_files(run: str | Path, names: Iterable[str]) -> dict[str, bytes]:
    """Read files and check them against the manifest. Format 1 has none to check against."""
    run = _open_run(run)
    listed = _listed(run)
    files = {}
    for name in names:
        try:
            files[name] = layout.read_bytes(run / manifest.plain_name(name))
        except InputError:
            raise
        except ValueError as error:
            raise layout.damaged(run, str(error)) from error
        if listed is not None:
            _verify(run, name, files[name], listed)
    return files


def has_file(run: str | Path, name: str) -> bool:
    """True if the run wrote this file. If it has gone since, reading it says so."""
    run = _open_run(run)
    listed = _listed(run)
    return name in (manifest.implied(run) if listed is None else listed)


def paths_of(run: str | Path) -> list[Path]:
    """List the run's files, so that another command does not write over them."""
    run = _open_run(run)
    listed = manifest.stored(run)
    return [run / name for name in (layout.MANIFEST, *(listed or manifest.implied(run)))]


def _open_run(run: str | Path) -> Path:
    run = Path(run).expanduser()
    recover(run)
    return run


def _listed(run: Path) -> dict[str, str] | None:
    if manifest.is_missing(run):
        raise layout.damaged(run / layout.MANIFEST, "it is missing")
    return manifest.stored(run)


def _verify(run: Path, name: str, content: bytes, listed: dict[str, str]) -> None:
    if name not in listed:
        raise layout.damaged(run / name, "the run did not write it")
    if not manifest.matches(name, content, listed[name]):
        raise layout.damaged(run / name, "it has changed since the run wrote it: its hash differs")
