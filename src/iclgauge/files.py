"""Writing a file so that a reader sees the old content or the new, never a part."""

import os
from pathlib import Path

from iclgauge.errors import InputError

PARTIAL_FILES = ".*.iclgauge-partial"
"""What a killed process can leave."""


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write `content` (text as UTF-8) beside `path`, then move it into place."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.iclgauge-partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Free some space or choose another --out."
        ) from error


def check_replaceable(path: Path, *, header: str) -> None:
    """Refuse to write a CSV table over anything but an earlier table with the same header."""
    if path.suffix.lower() in (".parquet", ".xlsx", ".json", ".jsonl", ".tsv"):
        raise InputError(f"--out {path} would hold CSV. Give it a name that ends in .csv.")
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            first = file.readline(len(header) + 2)
        if not first or first.rstrip() == header.encode():
            return
    raise InputError(f"{path} holds something else. Choose another --out, or add --overwrite.")
