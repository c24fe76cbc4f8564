"""The per-sample logs of lm-eval, Inspect and promptfoo, as lists of samples."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from iclgauge.data.tables import limits
from iclgauge.errors import InputError

if sys.version_info >= (3, 14):
    import zipfile
else:  # Inspect compresses its archives with Zstandard.
    from backports.zstd import zipfile

Json = dict[str, Any]

_LM_EVAL_FILE = re.compile(r"samples_(.+)_([0-9]{4}-[0-9-]{5}T[0-9.-]+)\.jsonl")
_INSPECT_HEADERS = ("header.json", "_journal/start.json")
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_GRADED_BY_MODEL = re.compile(
    r'"type": "(not-)?(llm-rubric|model-graded|g-eval|factuality|answer-relevance|context-'
    r"|conversation-relevance|select-best|search-rubric|agent-rubric)"
)


@dataclass(frozen=True, kw_only=True)
class LoggedSample:
    """One answer to one item."""

    item: Any
    """What was asked, without the prompt around it. None if the sample never ran."""
    target: Any = None
    scores: Json = field(default_factory=dict)
    """Empty after an error."""
    by_judge: frozenset[str] = frozenset()
    """The scores that a language model gave."""
    origin: Json
    """The model, prompt, task and run, where known. `source` stands in for an unknown model."""
    id: Any = None
    """The tool's own name for the item, which is often its place in a list."""
    fields: Json = field(default_factory=dict)


def read_log(path: Path) -> list[LoggedSample] | None:
    """Read a log's samples. Return None if the file is not a log of one of these tools."""
    samples = None
    with suppress(OSError, ValueError, RecursionError, zipfile.BadZipFile):
        samples = _recognise(path) if path.is_file() else None
    if samples is None:
        if path.suffix == ".eval" and path.is_file():
            raise InputError(f"{path} is not a whole Inspect log. Copy it again.")
        return None
    try:
        found = list(samples)
    except InputError:
        raise
    except Exception as error:  # Each layer of an archive has errors of its own.
        raise InputError(
            f"{path} is a damaged or unfinished log ({type(error).__name__}: {error}). "
            "Copy it again, or run the evaluation again."
        ) from None
    if all(sample.item is None for sample in found):
        raise InputError(f"{path} holds no samples. Run the evaluation with its samples logged.")
    return found


def _recognise(path: Path) -> Iterator[LoggedSample] | None:
    with path.open("rb") as file:
        head = file.read(64)
    if head.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            header = next((name for name in _INSPECT_HEADERS if name in archive.namelist()), None)
            if header is None:
                return None
            return _inspect(json.loads(archive.read(header)), _archived(path), path)
    encoding = json.detect_encoding(head)
    if not head.decode(encoding, "ignore").lstrip().startswith("{"):
        return None
    with path.open(encoding=encoding) as text:
        line = next(filter(str.strip, text))
        if not line.rstrip().endswith("}") and path.stat().st_size <= limits.MAX_JSON_BYTES:
            line += text.read()
    first = json.loads(line)
    if {"doc_id", "doc", "filtered_resps"} <= first.keys():
        return _lm_eval(_lines(path, encoding), path)
    if {"testCase", "promptIdx"} <= first.keys():
        return _promptfoo(_lines(path, encoding), path)
    if {"eval", "status"} <= first.keys():
        return _inspect(first, iter(first.get("samples") or []), path)
    if "evalId" in first and isinstance(results := first.get("results"), dict):
        return _promptfoo(iter(results.get("results") or []), path)
    return None


def _lines(path: Path, encoding: str) -> Iterator[Json]:
    with path.open(encoding=encoding) as text:
        for number, line in enumerate(text, 1):
            try:
                yield from [json.loads(line)] if line.strip() else []
            except json.JSONDecodeError:
                raise InputError(
                    f"{path}, line {number} is not valid JSON. Copy the log again."
                ) from None


def _archived(path: Path) -> Iterator[Json]:
    with zipfile.ZipFile(path) as archive:
        # A sample that was written twice is read by its name, which gives the later copy.
        for name in dict.fromkeys(archive.namelist()):
            if re.fullmatch(r"samples/.+\.json", name):
                limits.check_bytes(archive.getinfo(name).file_size, f"Unpacked, {path}")
                yield json.loads(archive.read(name))


def _lm_eval(records: Iterator[Json], path: Path) -> Iterator[LoggedSample]:
    origin: Json = {"source": path.stem}
    if named := _LM_EVAL_FILE.fullmatch(path.name):
        origin = {"source": path.resolve().parent.name, "task": named[1], "run": named[2]}
        with suppress(OSError, ValueError, KeyError):
            results = json.loads(path.with_name(f"results_{named[2]}.json").read_bytes())
            origin["model"] = results["model_name"]
    for record in records:
        doc = record["doc"]
        numbers = (key for key, value in record.items() if isinstance(value, int | float))
        yield LoggedSample(
            item=doc or record["doc_id"],
            target=record.get("target"),
            scores={
                key: record.get(key) for key in record.get("metrics") or {*numbers} - {"doc_id"}
            },
            origin=origin | {key: record[key] for key in ("model", "prompt") if key in record},
            id=record["doc_id"],
            fields=(doc if isinstance(doc, dict) else {}) | record,
        )


def _inspect(header: Json, records: Iterator[Json], path: Path) -> Iterator[LoggedSample]:
    about, found = header["eval"], {}
    origin = {"model": about["model"], "task": about["task"], "run": path.stem}
    for record in records:
        asked, choices = record["input"], record.get("choices") or []
        if not isinstance(asked, str):  # Messages have random identifiers.
            asked = [message["content"] for message in asked]
        # Choices may have been shuffled, and their letters with them.
        letters = {chr(ord("A") + k): choice for k, choice in enumerate(choices)}
        target = [record["target"]] if isinstance(record["target"], str) else record["target"]
        scores = {}
        for scorer, score in ({} if record.get("error") else record.get("scores") or {}).items():
            parts = score["value"] if isinstance(score["value"], dict) else {"": score["value"]}
            for part, value in parts.items():
                scores[f"{scorer}.{part}" if part else scorer] = _GRADES.get(str(value), value)
        found[record["id"], record["epoch"]] = LoggedSample(
            item=[asked, sorted(choices)],
            target=sorted(letters.get(each, each) for each in target),
            scores=scores,
            by_judge=frozenset(name for name in scores if name.startswith("model_graded")),
            origin=origin,
            id=record["id"],
            fields=(record.get("metadata") or {}) | {"epoch": record["epoch"]},
        )
    by_id = {sample.id: sample for sample in found.values()}
    planned = about["dataset"].get("sample_ids") or list(by_id)
    for key, epoch in product(planned, range(1, (about["config"].get("epochs") or 1) + 1)):
        like = by_id.get(key) or LoggedSample(item=None, origin=origin, id=key)
        lost = replace(like, scores={}, fields=like.fields | {"epoch": epoch})
        found.setdefault((key, epoch), lost)
    # An agent's samples may share their input, and differ in files that the log does not hold.
    copies = Counter(json.dumps(sample.item) for sample in by_id.values())
    for sample in found.values():
        alike = copies[json.dumps(sample.item)] > 1
        yield replace(sample, item=[sample.item, sample.id]) if alike else sample


def _promptfoo(records: Iterator[Json], path: Path) -> Iterator[LoggedSample]:
    for record in records:
        case, provider = record["testCase"], record["provider"]
        checks = case.get("assert") or []
        scores = {"success": record["success"], "score": record["score"]}
        scores |= record.get("namedScores") or {}
        graded = [check for check in checks if _GRADED_BY_MODEL.search(json.dumps(check))]
        parts = [part for check in graded for part in (check, *check.get("assert", []))]
        errored = record.get("failureReason") == 2 or (
            record.get("error") and not record.get("gradingResult")
        )
        yield LoggedSample(
            item=case.get("vars") or [case.get("description"), checks],
            target=checks,
            scores={} if errored else scores,
            by_judge=frozenset(
                name for part in parts for name in ("success", "score", part.get("metric", ""))
            ),
            origin={
                "model": provider.get("label") or provider["id"],
                "prompt": record["prompt"]["label"],
                "run": f"{path.stem} #{record['promptIdx'] + 1}",
            },
            id=record["testIdx"],
            fields=(case.get("vars") or {}) | (case.get("metadata") or {}),
        )
