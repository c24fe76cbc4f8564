"""What a run was asked for, and whether a new request may take its place."""

import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from iclgauge.files import sha256_of
from iclgauge.records.data import DataSummary
from iclgauge.run import layout
from iclgauge.run.reading import read_json
from iclgauge.settings.base import HOW_IT_RUNS, Settings, as_list

Request = Mapping[str, Any]

WAYS_OUT = "Choose another --out, or add --overwrite."


def request(
    command: str,
    data: DataSummary,
    settings: Settings,
    models: Mapping[str, str] | None = None,
    *,
    repeatable: bool = True,
) -> dict[str, Any]:
    """Describe what was asked for. Repeatable runs of equal requests give equal results.

    `models` gives a digest of each model's identity, by its name. A run is not `repeatable` if
    nothing shows that its learner is the same another time.
    """
    return {
        "command": command,
        **data.model_dump(include={"source", "target", "hashes"}),
        "settings": settings.model_dump(mode="json", exclude={"scheduler"}),
        "models": None if models is None else dict(models),
        "repeatable": repeatable,
        "given_weights": _weights_in(settings, ("init", "model") if models is None else ("init",)),
    }


def _weights_in(settings: Settings, options: Sequence[str]) -> list[str]:
    """Hash the weights in the folders that these options name, since they can change."""
    named = (name for option in options for name in _as_paths(getattr(settings, option, None)))
    hashes = []
    for home in (Path(name).expanduser() for name in named):
        for path in sorted([*home.glob("*.safetensors"), *home.glob(layout.PROMPT)]):
            with suppress(OSError):
                hashes.append(sha256_of(path))
    return hashes


def _as_paths(value: Any) -> Any:
    return [value] if isinstance(value, Path) else as_list(value or [])


def data_of(request: Request) -> list[object]:
    """Return the request's data, with each file's hash in place of its name."""
    named = [str(request.get("source")), str(request.get("target"))]
    hashes = _mapping(request.get("hashes"))
    for name in sorted(hashes, key=len, reverse=True):
        named = [each.replace(name, str(hashes[name])) for each in named]
    return [*named, *hashes.values()]


def without_models(request: Request) -> dict[str, Any]:
    """Return the parts of a request that must stay the same when a model is added."""
    of_models = () if request.get("models") is None else ("model", "model_option")
    left_out = ("max_calls", *HOW_IT_RUNS, *of_models)
    settings = _mapping(request.get("settings"))
    return {
        **{key: request.get(key) for key in ("command", "repeatable", "given_weights")},
        "data": data_of(request),
        "settings": {name: value for name, value in settings.items() if name not in left_out},
    }


def objection(earlier: Request, new: Request, *, finished: bool) -> str | None:
    """Say why `new` may not replace `earlier`, in words that follow "The folder holds"."""
    if "repeatable" not in earlier:
        return f"another run, from an earlier iclgauge. {WAYS_OUT}"
    if not new["repeatable"] or without_models(earlier) != without_models(new):
        state = "" if finished else ", which was interrupted and resumes with its own command"
        return f"another run{state}. {WAYS_OUT}"
    was, now = (_mapping(each.get("settings")).get("diagnostics") for each in (earlier, new))
    if finished and now == "off" and was != "off":
        return f"a run with diagnostics, which --diagnostics off would drop. {WAYS_OUT}"
    run = "a run" if finished else "an interrupted run"
    models = _mapping(new["models"])
    held = _mapping(earlier.get("models"))
    if dropped := [name for name in held if name not in models]:
        noun, them = ("model", "it") if len(dropped) == 1 else ("models", "them")
        return (
            f"{run} with the {noun} {', '.join(dropped)}, which this command would drop. Name "
            f"{them} too with --model, choose another --out, or add --overwrite."
        )
    for name, identity in held.items():
        if models[name] != identity:
            return f"{run} in which {name} had other weights, code or options. {WAYS_OUT}"
    return None


def request_in(run: Path) -> dict[str, Any]:
    """Return the request of the folder's finished run."""
    return _mapping(read_json(run, layout.SETTINGS).get("request"))


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def split_alike(
    run: Path, earlier: DataSummary, data: DataSummary, settings: Settings, decisive: set[str]
) -> bool:
    """True if `run`, whose data was `earlier`, had these inputs and `decisive` options."""
    asked = _mapping(request_in(run).get("settings"))
    return (
        list(data.hashes.values()) == list(earlier.hashes.values())
        and (data.target is None) == (earlier.target is None)
        and settings.model_dump(mode="json", include=decisive).items() <= asked.items()
    )


_version = cache(version)


def library_versions(also: Sequence[str] = ()) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("iclgauge", "torch", "numpy", "scipy", "polars", *also):
        with suppress(PackageNotFoundError):
            versions[name] = _version(name)
    return versions
