"""The names of a run's files, and reading one of them with a clear message if it is damaged."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from iclgauge.errors import InputError
from iclgauge.records.base import Record

R = TypeVar("R", bound=Record)

RESULT = "result.json"
STABILITY = "stability.json"
SETTINGS = "settings.json"
MANIFEST = "iclgauge-manifest.json"
REPORT = "report.html"
FIGURES = "figures/"
CHECKS = "checks/"
SEEN_TEXTS = "baseline/texts.csv"
MODEL = "model.json"
WEIGHTS = "model.safetensors"
INTERVALS = "intervals.safetensors"
PROBES = "probes.safetensors"
SAMPLES = "samples.csv"
STEPS = "steps.csv"
UNITS = "units.csv"
EPISODES = "episodes.csv"
BACKTEST = "backtest.parquet"
PREDICTIONS = "predictions.parquet"
BREAKDOWNS = "breakdowns.parquet"
REPLIES = "replies.csv"
TABLES = (BACKTEST, PREDICTIONS, BREAKDOWNS, EPISODES, REPLIES)
"""The files that a result carries with it."""
MODELS = "models.json"
PROMPT = "prompt.json"
PROBE_ROWS = "probes.json"

LOCK = ".lock"
CACHE = ".iclgauge-cache"
CHECKPOINTS = ".iclgauge-checkpoints"
STAGE = ".iclgauge-stage"


def record_bytes(record: Record) -> bytes:
    return f"{record.model_dump_json(indent=2)}\n".encode()


def json_bytes(content: object) -> bytes:
    return f"{json.dumps(content, indent=2, allow_nan=False)}\n".encode()


def load_record(path: Path, kind: type[R]) -> R:
    return validated(path, load_json(path), kind)


def parse_record(path: str | Path, content: bytes, kind: type[R]) -> R:
    return validated(Path(path), parsed(Path(path), content), kind)


def validated(path: Path, content: object, kind: type[R]) -> R:
    """Build a record from `content`, blaming `path` if that fails."""
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        raise damaged(path, f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from error


def load_json(path: Path) -> dict[str, Any]:
    return parsed(path, read_bytes(path))


def json_or_empty(path: Path) -> dict[str, Any]:
    try:
        return load_json(path)
    except InputError:
        return {}


def parsed(path: Path, content: bytes) -> dict[str, Any]:
    try:
        loaded = json.loads(content)
    except ValueError as error:
        raise damaged(path, str(error)) from error
    if not isinstance(loaded, dict):
        raise damaged(path, "it holds no JSON object")
    return loaded


def read_bytes(path: Path) -> bytes:
    try:
        return path.expanduser().read_bytes()
    except OSError as error:
        raise damaged(path, str(error.strerror)) from error


def damaged(path: Path, cause: str) -> InputError:
    return InputError(f"Cannot read {path} ({cause}). Restore the file, or run the audit again.")


def check_format(path: Path, content: object, latest: int) -> None:
    if (written_as := format_of(content)) > latest:
        raise InputError(
            f"{path} has format version {written_as}, and this iclgauge reads up to {latest}. "
            "Upgrade iclgauge."
        )


def format_of(content: object) -> int:
    written_as = content.get("format_version") if isinstance(content, dict) else None
    return written_as if isinstance(written_as, int) else 0
