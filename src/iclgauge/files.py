"""Writing a file whole or not at all, and never over the user's own."""

import hashlib
import os
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from iclgauge.errors import InputError

PARTIAL_FILES = ".*.iclgauge-partial"
"""What a killed process can leave."""
_NOT_THE_USERS = sysconfig.get_path("stdlib"), "<frozen", str(Path(__file__).parent)


def is_users_code(file: str | None) -> bool:
    """True for a source file that is neither Python's, an installed package's nor ours."""
    installed = file is None or "site-packages" in file or "dist-packages" in file
    return not (installed or str(file).startswith(_NOT_THE_USERS))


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


def check_out(
    out: str | Path | None,
    inputs: Iterable[object],
    columns: Iterable[str],
    *,
    overwrite: bool,
    more_columns: bool = False,
) -> None:
    """Refuse to write a table over an input or, unasked, over anything but an earlier such table.

    With `more_columns`, an earlier table's header need only start with `columns`.
    """
    if out is None:
        return
    out, header = Path(out).expanduser(), ",".join(columns).encode()
    is_parquet = out.suffix.lower() == ".parquet"
    if out.suffix.lower() in (".xlsx", ".json", ".jsonl", ".tsv"):
        raise InputError(f"--out {out} would hold CSV. End its name in .csv or .parquet.")
    named = (Path(each).expanduser() for each in inputs if isinstance(each, str | os.PathLike))
    paths = list(filter(os.path.exists, named))
    inside = [path for path in paths if path.resolve() in out.resolve().parents]
    if is_parquet and any(_is_data_set(folder, out) for folder in inside):
        raise InputError(f"--out {out} would be part of one of the inputs. Choose another folder.")
    if not out.exists():
        return
    if any(map(out.samefile, paths)):
        raise InputError(f"--out {out} is one of the inputs. Choose another name.")
    if not out.is_file():
        raise InputError(f"--out {out} is not a file. End its name in .csv or .parquet.")
    with out.open("rb") as file:
        first = file.readline(len(header) + 2)
    if is_parquet and first:
        first = _parquet_header(out)
    if not first or first.rstrip() == header or (more_columns and first.startswith(header + b",")):
        return
    if inside:
        raise InputError(f"--out {out} is part of one of the inputs. Choose another name.")
    if not overwrite:
        raise InputError(f"{out} holds something else. Choose another --out, or add --overwrite.")


def _is_data_set(folder: Path, out: Path) -> bool:
    return any(part.resolve() != out.resolve() for part in folder.rglob("*.parquet"))


def _parquet_header(path: Path) -> bytes:
    import polars as pl  # Imported here, so that --help does not wait for it.

    try:
        return ",".join(pl.scan_parquet(path, glob=False).collect_schema()).encode()
    except (pl.exceptions.PolarsError, OSError):
        return b"not Parquet"


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
