"""Which files of a folder iclgauge wrote, and whether they are still as it left them."""

import base64
import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from iclgauge.errors import InputError
from iclgauge.files import sha256_of
from iclgauge.records.base import FORMAT_VERSION, Record
from iclgauge.records.frozen_prompt import FrozenPrompt
from iclgauge.run import layout
from iclgauge.run.layout import json_or_empty

_TEXT = (".json", ".csv", ".html", ".svg")
_FORMAT_1_FIGURES = re.compile(
    r"(baselines-(teacher-forced|rollout)|error-by-shots|horizon|decomposition|example-[1-6]"
    r"|training|beta|twin-divergence|gap|screen|demonstrations|candidates|groups(-all)?"
    r"|gap-terms|rollout-forecast|accuracy|mixes|tokens|length)\.png"
)


def plain_name(name: str) -> str:
    """Refuse a name that could lead out of the folder on any system, or into a hidden folder."""
    if re.search(r"[\\:\x00]", name) or any(part[:1] in ("", ".") for part in name.split("/")):
        raise ValueError(f"{name!r} is not a file inside the folder")
    return name


Name = Annotated[str, AfterValidator(plain_name)]


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    files: dict[Name, str]
    """SHA-256 of each file, by its path in the folder."""


def stored(run: Path) -> dict[str, str] | None:
    """Return the hashes in the folder's manifest, or None if it has none."""
    path = run / layout.MANIFEST
    if not path.exists():
        return None
    content = layout.load_json(path)
    layout.check_format(run, content, FORMAT_VERSION)
    return layout.validated(path, content, Manifest).files


def is_missing(run: Path) -> bool:
    """True if the run had a manifest and has lost it, as when its record was copied alone."""
    if (run / layout.MANIFEST).exists():
        return False
    return layout.format_of(json_or_empty(run / layout.RESULT)) > 1


def listed(run: Path) -> dict[str, str]:
    """Return the hash of each file that the run wrote, inferred if it has no manifest."""
    files = stored(run)
    return hashes_of(run, implied(run)) if files is None else files


def hashes_of(run: Path, names: Iterable[str]) -> dict[str, str]:
    hashes = {}
    for name in names:
        with suppress(OSError, ValueError):
            hashes[name] = sha256_of(run / plain_name(name))
    return hashes


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def matches(name: str, content: bytes, digest: str) -> bool:
    """True if the hash fits. Line ends in text do not count, as git may change them."""
    return digest_of(content) == digest or (
        name.endswith(_TEXT) and digest_of(content.replace(b"\r\n", b"\n")) == digest
    )


def intact(run: Path, name: str, digest: str) -> bool:
    path = run / name
    try:
        if name.endswith(_TEXT):
            return matches(name, path.read_bytes(), digest)
        return sha256_of(path) == digest
    except OSError:
        return False


def implied(run: Path) -> Iterator[str]:
    """Infer from its records which files a run with no manifest wrote."""
    settings = json_or_empty(run / layout.SETTINGS)
    request = settings.get("request")
    if not isinstance(request, dict) or "command" not in request or "versions" not in settings:
        return
    yield layout.SETTINGS
    name = layout.STABILITY if request["command"] == "stability" else layout.RESULT
    record = json_or_empty(run / name)
    if not layout.format_of(record):
        return
    yield name
    if record.get("influence"):
        yield layout.SAMPLES
    if name == layout.RESULT:
        yield layout.STEPS
        yield from _report_files(run, record)
    if request["command"] == "audit":
        yield from (layout.UNITS, layout.EPISODES)
        yield from _text_files(run) if "text" in record else _numeric_files(request, record)


def _numeric_files(request: dict[str, Any], record: dict[str, Any]) -> Iterator[str]:
    yield from (layout.INTERVALS, layout.PROBES)
    if request.get("built_in"):
        yield layout.MODEL
    model = record.get("model")
    if isinstance(model, dict) and model.get("parameters"):
        yield layout.WEIGHTS


def _text_files(run: Path) -> Iterator[str]:
    yield from (layout.PROMPT, layout.PROBE_ROWS)
    with suppress(InputError):
        files = layout.load_record(run / layout.PROMPT, FrozenPrompt).files
        yield from (name for name, digest in files.items() if intact(run, name, digest))


def _report_files(run: Path, record: dict[str, Any]) -> Iterator[str]:
    """Yield the page and the figures that it embeds or, with no page, those of known names."""
    page = None
    with suppress(OSError):
        page = (run / layout.REPORT).read_bytes()
    if page is not None and b"iclgauge" in page:
        yield layout.REPORT
    by_model = [f"horizon-{n}.png" for n, _ in enumerate(record.get("models") or (), 1)]
    for path in (run / layout.FIGURES).glob("*.png"):
        named = path.name in by_model if by_model else _FORMAT_1_FIGURES.fullmatch(path.name)
        with suppress(OSError):
            if named and (page is None or base64.b64encode(path.read_bytes()) in page):
                yield layout.FIGURES + path.name
