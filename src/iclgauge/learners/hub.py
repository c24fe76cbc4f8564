"""Finding a pretrained model's files, in a folder or on the Hugging Face Hub. Never a pickle."""

import json
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from typing import Any

from iclgauge import progress
from iclgauge.checkpoints import digest
from iclgauge.errors import InputError, missing_extra
from iclgauge.files import sha256_of

_CONFIG = "config.json"
_FILES = ["*.json", "*.safetensors"]


@dataclass(frozen=True)
class Snapshot:
    location: str
    """A hub name, or a folder's absolute path."""
    revision: str | None
    """None for a folder."""
    path: Path
    hash: str
    """A digest of the weights and the config."""


def is_location(name: str) -> bool:
    return "/" in name or Path(name).is_dir()


def read_config(name: str, revision: str | None = None) -> dict[str, Any]:
    path = _download(name, revision, [_CONFIG]) / _CONFIG
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"--model {name} has no readable {_CONFIG}. Give a folder written by save_pretrained, "
            "or a name on the Hugging Face Hub."
        ) from error


def fetch(name: str, revision: str | None = None) -> Snapshot:
    with progress.task(f"Fetching {name}", 1):
        path = _download(name, revision, _FILES)
    if not (weights := sorted(path.glob("*.safetensors"))):
        raise InputError(
            f"--model {name} has no safetensors weights, and pickled ones are not loaded, since "
            "they can run code. Convert them with save_pretrained, or give another model."
        )
    found = digest(map(sha256_of, [path / _CONFIG, *weights]))
    if Path(name).expanduser().is_dir():
        return Snapshot(str(path.resolve()), None, path, found)
    return Snapshot(name, path.name, path, found)


def packed(found: Snapshot) -> dict[str, bytes]:
    """Read a model's files, to send them to another machine."""
    return {path.name: path.read_bytes() for each in _FILES for path in found.path.glob(each)}


def unpacked(files: Mapping[str, bytes], source: Mapping[str, Any]) -> Snapshot:
    """Write a model's files to a temporary folder, which lasts as long as the snapshot."""
    path = Path(mkdtemp(prefix="iclgauge-"))
    found = Snapshot(source["location"], source["revision"], path, source["hash"])
    weakref.finalize(found, rmtree, path, ignore_errors=True)
    for name, content in files.items():
        (path / Path(name).name).write_bytes(content)
    return found


def _download(name: str, revision: str | None, patterns: list[str]) -> Path:
    if (path := Path(name).expanduser()).is_dir():
        return path
    if path.is_absolute() or path.exists() or name[:1] in ".~" or len(path.parts) > 2:
        raise InputError(
            f"--model {name!r} is not a folder. Give a model's folder, or its name on the Hugging "
            "Face Hub."
        )
    with _hub(name) as hub:
        return Path(hub.snapshot_download(name, revision=revision, allow_patterns=patterns))


@contextmanager
def _hub(name: str) -> Iterator[Any]:
    try:
        import huggingface_hub
        from huggingface_hub.utils import disable_progress_bars
    except ImportError as error:
        raise missing_extra(f"--model {name} needs", "forecast", error) from error
    try:
        with disable_progress_bars():
            yield huggingface_hub
    except Exception as error:  # Its HTTP client's errors share no base with its own.
        said = str(error).strip().partition("\n")[0][:200].rstrip(". ")
        raise InputError(
            f"Cannot download --model {name}. Check its name and your connection, and that "
            "HF_HUB_OFFLINE is not set; for a gated or private model, run hf auth login. Or give "
            f"a folder that holds the model. ({said}.)"
        ) from error
