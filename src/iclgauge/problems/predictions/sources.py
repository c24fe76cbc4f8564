"""Each file that was given, as a table whose columns have their roles."""

import json
import os
import re
from dataclasses import dataclass, replace
from hashlib import blake2b
from pathlib import Path
from typing import Any

import polars as pl

from iclgauge.data.tables import Table, read_table
from iclgauge.data.tables.cells import folded, listed
from iclgauge.errors import InputError
from iclgauge.files import sha256_of
from iclgauge.problems.predictions.columns import Columns, find_columns
from iclgauge.problems.predictions.logs import LoggedSample, read_log
from iclgauge.settings.certify import CertifySettings

ITEM, TARGET = "logged item", "target"
_IDS = ("id", "docid", "dochash", "sampleid", "testidx")
_ORIGIN = ("source", "model", "prompt", "run")


@dataclass(frozen=True, eq=False)
class Source:
    file: Table
    columns: Columns
    origin: pl.DataFrame | None = None
    """For a log: each row's source, model, prompt and run."""


def is_log(source: object) -> bool:
    """True for a log, or a folder of logs."""
    path = _as_path(source)
    return path is not None and (_expand_folder(source) != [source] or read_log(path) is not None)


def read_sources(given: object, settings: CertifySettings) -> list[Source]:
    named = given if isinstance(given, list | tuple) else [given]
    each = [source for one in named for source in _expand_folder(one)]
    if not each:
        raise InputError("Give at least one file of predictions or scores.")
    paths = list(map(_as_path, each))
    logs = [read_log(path) if path else None for path in paths]
    names = _names(paths)
    if not any(logs):
        files = [read_table(source, settings) for source in each]
        for file, name in zip(files, names, strict=True):
            file.name = name if len(files) > 1 else file.name
        return [
            Source(file, find_columns(file, _options_for(file, files, settings))) for file in files
        ]
    if None in logs:
        raise InputError(
            f"{names[logs.index(None)]} is not a per-sample log of lm-eval, Inspect or promptfoo, "
            "so its rows cannot be matched with those of a log. Leave it out."
        )
    ran = {(s.origin.get("task"), s.id) for log in logs for s in log or [] if s.item is not None}
    settings, sources = _with_score([s for log in logs for s in log or []], settings), []
    for path, name, log in zip(paths, names, logs, strict=True):
        assert path is not None
        # A sample that never ran counts once. Another log says what the item was, if one has it.
        kept = [s for s in log or [] if s.item is not None or (s.origin["task"], s.id) not in ran]
        sources.append(_from_log(kept, name, sha256_of(path), settings))
    return sources


def _as_path(source: object) -> Path | None:
    if not isinstance(source, str | os.PathLike):
        return None
    return Path(os.path.expanduser(source))  # noqa: PTH111 (Path's own raises on ~nobody)


def _expand_folder(source: object) -> list[object]:
    if (path := _as_path(source)) is None or not path.is_dir():
        return [source]
    if found := sorted([*path.rglob("samples_*.jsonl"), *path.rglob("*.eval")]):
        return list(found)
    if any(path.rglob("*.parquet")):
        return [source]
    raise InputError(f"{path} is a folder with no log or Parquet file in it. Give a file.")


def _names(paths: list[Path | None]) -> list[str]:
    """Name the files by the shortest ends of their paths that tell them apart."""
    whole = [path.resolve().parts if path else (f"table {k}",) for k, path in enumerate(paths, 1)]
    for length in range(1, max(map(len, whole)) + 1):
        if len(set(names := ["/".join(parts[-length:]) for parts in whole])) == len(whole):
            return names
    raise InputError(f"{max(names, key=names.count).lstrip('/')} is given twice. Give it once.")


def _options_for(file: Table, files: list[Table], settings: CertifySettings) -> CertifySettings:
    """Leave out the models that only the other files have."""

    def has(table: Table, name: str) -> bool:
        return folded(name) in map(folded, table.columns)

    update = {}
    for option in ("predicted", "loss", "score", "judge"):
        texts = getattr(settings, option)
        names = [n for t in texts for n in ([t] if any(has(f, t) for f in files) else t.split(","))]
        own = [name for name in names if has(file, name) or not any(has(f, name) for f in files)]
        update[option] = own or texts
    return settings.model_copy(update=update) if len(files) > 1 else settings


def _with_score(samples: list[LoggedSample], settings: CertifySettings) -> CertifySettings:
    if settings.predicted or settings.actual or settings.time or settings.cutoff or settings.step:
        raise InputError("A log holds scores. Choose one with --score, and name no other role.")
    if settings.score or settings.loss or settings.judge:
        return settings
    known = sorted({name for sample in samples for name in sample.scores})
    if len(known := ["success"] if "success" in known else known) != 1:
        raise InputError(f"The scores in the log are {listed(known) or 'none'}. Give --score NAME.")
    return settings.model_copy(update={"score": known})


def _from_log(
    samples: list[LoggedSample], name: str, sha256: str, settings: CertifySettings
) -> Source:
    def split(texts: list[str]) -> list[str]:
        return [part.strip() for text in texts for part in text.split(",")]

    def column(wanted: str, option: str, *, scores: bool = False) -> pl.Series:
        # A sample that failed has no score, whatever else it has of that name.
        rows = [(s.scores and s.fields | s.scores) if scores else s.fields for s in samples]
        known = list(dict.fromkeys(key for row in rows for key in row))
        key = wanted if wanted in known else {folded(k): k for k in known}.get(folded(wanted))
        if key is None and known:
            known = sorted({key for s in samples for key in s.scores}) if scores else known
            raise InputError(f"{option}: {name} has no {wanted!r}. It has {listed(known)}.")
        return pl.Series(wanted, [_text(row.get(key or "")) for row in rows], pl.String)

    items = [_item_name(sample) for sample in samples]
    origin = pl.DataFrame(
        {key: [_text(s.origin.get(key)) for s in samples] for key in (*_ORIGIN, "task")},
        dict.fromkeys((*_ORIGIN, "task"), pl.String),
    )
    columns = [pl.Series(ITEM, items), pl.Series(TARGET, [_digest(s.target) for s in samples])]
    fields = {folded(key) for sample in samples for key in sample.fields} - {"docid", "dochash"}
    unit = split([settings.unit] if settings.unit else [])
    if any(folded(each) in set(_IDS) - fields for each in unit):
        # The tool's numbers stand for the items, unless this log gives one number to several.
        ids = pl.Series("id", [str(sample.id) for sample in samples])
        shared = ids.n_unique() < len(set(zip(ids, items, strict=True)))
        unit = [ids.name] * shared
        columns += [ids] * shared
    else:
        columns += [column(each, "--unit") for each in unit if each != "task"]
    tasks, by = origin["task"], split(settings.by)
    columns.append(column("task", "--by") if "task" in by + unit and not tasks.count() else tasks)
    # Models and prompts are compared anyway, unless such a name is a field of the items.
    own = {key for key in ("model", "prompt") if key not in fields or origin[key].count()}
    by = [each for each in by if folded(each) not in (*own, "task", "provider")]
    columns += [column(each, "--by") for each in by]
    marks = {option: split(getattr(settings, option)) for option in ("score", "loss", "judge")}
    columns += [column(n, f"--{k}", scores=True) for k, names in marks.items() for n in names]

    file = read_table(pl.DataFrame({each.name: each for each in columns}))
    file.name, file.sha256 = name, sha256
    roles = marks | {"unit": ",".join(unit or [ITEM]), "by": ["task", *by]}
    found = find_columns(file, settings.model_copy(update=roles | {"independent_rows": False}))
    graded = {folded(score) for sample in samples for score in sample.by_judge}
    opinion = found.opinion or any(folded(model) in graded for model in found.models)
    found = replace(found, opinion=opinion, time=None, step=None, cutoff=None)
    source = pl.when(pl.col("model").is_null()).then("source")
    return Source(file, found, origin.with_columns(source=source).select(_ORIGIN))


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _digest(value: Any) -> str | None:
    text = json.dumps(value, sort_keys=True)
    return None if value is None else blake2b(text.encode(), digest_size=8).hexdigest()


def _item_name(sample: LoggedSample) -> str:
    """Name the item by its content alone, so that the name is the same in every log."""
    if sample.item is None:
        return f"{sample.origin['task']} {sample.id}"
    values = sample.item.values() if isinstance(sample.item, dict) else [sample.item]
    words = re.findall(r"\w+", max(sorted(map(str, values)), key=len)[:200])
    return f"{' '.join(words)[:20]} #{_digest(sample.item)}".strip()
