"""Checks that a user's own task or model is unchanged, later or in another process.

Python keeps a module as it first imported it, and code may read files. So each is known by the
hashes of its code and of the files that it opens, and by a sample of its episodes or its starting
weights. An `owner` is the name of either: task:MODULE:OBJECT, or python:MODULE:OBJECT.
"""

import ast
import os
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from importlib.util import cache_from_source, resolve_name
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np

from iclgauge.data.sources import TASK_PREFIX
from iclgauge.data.tasks import load_task
from iclgauge.errors import InputError
from iclgauge.files import sha256_of
from iclgauge.learners.custom import Custom, is_module, module_name
from iclgauge.records.studies import TaskState
from iclgauge.settings.studies import CellSettings

_EPISODES = 1000
_PROJECTIONS = 4
# Far above what another machine's rounding changes.
_TOLERANCE = 1e-5
_NOT_THE_USERS = (
    *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib")),
    str(Path(__file__).resolve().parents[1]) + os.sep,
    *("/proc/", "/sys/", "/dev/", "/etc/"),
)
_INSTALLED = ("site-packages", "dist-packages", "__pycache__", ".egg-info", ".dist-info")

_opened: ContextVar[dict[str, bool] | None] = ContextVar("opened", default=None)
_loaded: dict[str, dict[Path, str | None]] = {}
"""For each owner, the hashes that its files had when this process first read them."""
_importing = RLock()


def is_model(owner: str) -> bool:
    return owner.lower().startswith("python:")


def modules_of(owner: str) -> list[str]:
    """List the modules that the name refers to. A built-in task has none."""
    if is_model(owner):
        return [module_name(owner.partition(":")[2].rpartition(":")[0])]
    parts = owner.removeprefix(TASK_PREFIX).split("+")
    return [part.partition(":")[0] for part in parts if ":" in part]


def own_model(settings: CellSettings, dim: int) -> Custom:
    """Make the cell's python: model under the cell's seed, for values of `dim` variables."""
    learner = Custom(settings.model, settings.for_audit(), settings.model_options)
    learner.reseeds, learner.dim = True, lambda: dim
    return learner


def code_of(owner: str) -> bytes:
    """Read the source of the imported modules that the name refers to."""
    paths = (getattr(sys.modules.get(module), "__file__", None) for module in modules_of(owner))
    return b"".join(Path(path).read_bytes() for path in paths if path)


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Import from `folder` too, then unload its modules: another folder may reuse their names."""
    folder, earlier = folder.resolve(), set(sys.modules)
    if folder == Path.cwd() or str(folder) in sys.path:
        yield
        return
    sys.path.append(str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for name in set(sys.modules) - earlier:
            path = Path(str(vars(sys.modules[name]).get("__file__")))
            if path.is_relative_to(folder) and _is_users(path):
                _drop(name, path)


def state_of(
    owner: str, settings: CellSettings, dim: int = 0, *, reload: bool = False
) -> TaskState:
    """Fingerprint the owner. Its modules are imported again unless known to be current."""
    with _importing:
        sources = {path.resolve() for path in _sources(owner).values()}
        if reload or not sources or sources - set(_loaded.get(owner, ())) or _changed(owner):
            _forget(owner)
        with watching(owner):
            drawn = _weights(settings, dim) if is_model(owner) else _episodes(owner, settings)
        options = settings.model_option if is_model(owner) else settings.task_option
        named = (Path(text.partition("=")[2].strip(' "')) for text in options)
        for path in (*_sources(owner).values(), *filter(os.path.isfile, named)):
            _loaded[owner].setdefault(path.resolve(), _hash(path))
        return TaskState(files=files_of(owner), draws=[x for each in drawn for x in _summary(each)])


def _episodes(task: str, settings: CellSettings) -> list[Any]:
    loaded = load_task(task.removeprefix(TASK_PREFIX), settings)
    return [
        loaded.sample(_EPISODES, np.random.default_rng(0), target=target).values
        for target in (False, True)
    ]


def _weights(settings: CellSettings, dim: int) -> list[Any]:
    given = own_model(settings.model_copy(update={"seed": 0}), dim).given
    held = given.state_dict().values() if is_module(given) else ()
    return [np.concatenate([[1.0], *(each.cpu().float().numpy().ravel() for each in held)])]


def files_of(owner: str) -> dict[str, str]:
    """Return the hash of each file that the owner has read, by path from the owner's module."""
    home = _home(owner)
    return {_relative(path, home): each for path, each in _loaded[owner].copy().items() if each}


def check_here(owner: str, settings: CellSettings, planned: TaskState, dim: int = 0) -> None:
    """Refuse to run a cell with other code than its sweep was planned with."""
    for reload in (False, True):
        here = state_of(owner, settings, dim, reload=reload)
        differing = [n for n, each in planned.files.items() if here.files.get(n, each) != each]
        if not differing and _draws_alike(here, planned):
            return
    what = "one seed gives it other weights" if is_model(owner) else "it draws other episodes"
    what = f"its {differing[0]} differs" if differing else what
    raise InputError(
        f"{owner} is not the same on the worker as where the sweep was started: {what}. Give both "
        "the same code and files, and repeat the command. In a notebook, restart Python first."
    )


def check_unchanged(owner: str) -> None:
    if changed := _changed(owner):
        raise InputError(f"{changed[0]} changed while {owner} was running. Repeat the command.")


def is_current(owner: str, stored: TaskState, now: TaskState) -> bool:
    """True if a stored cell's task or model is the one that `now` describes."""
    home = _home(owner)
    return _draws_alike(stored, now) and all(
        (now.files.get(name) or _hash(home / name)) == each for name, each in stored.files.items()
    )


def is_older(owner: str, now: TaskState, *, than: Path) -> bool:
    """True if no file that the task reads is newer than `than`, a cell stored by version 0.1."""
    files = {(_home(owner) / name).resolve() for name in now.files}
    files -= {path.resolve() for name, path in _sources(owner).items() if name in modules_of(owner)}
    return all(path.stat().st_mtime <= than.stat().st_mtime for path in files)


@contextmanager
def watching(owner: str) -> Iterator[None]:
    """Record as the owner's every file of the user's that is opened read-only in the block."""
    _install_audit_hook()
    opened: dict[str, bool] = {}
    token = _opened.set(opened)
    try:
        yield
    finally:
        _opened.reset(token)
        known = _loaded.setdefault(owner, {})
        for path in (Path(name).resolve() for name, written in opened.items() if not written):
            if path not in known and _is_users(path) and os.path.isfile(path):  # noqa: PTH113
                known[path] = _hash(path)


@cache
def _install_audit_hook() -> None:
    def record_open(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or (opened := _opened.get()) is None:
            return
        path, _, flags = arguments
        if not isinstance(path, int):
            name = os.fsdecode(path)
            opened[name] = opened.get(name, False) or bool(flags & (os.O_WRONLY | os.O_RDWR))

    sys.addaudithook(record_open)


def _changed(owner: str) -> list[Path]:
    return [path for path, each in _loaded.get(owner, {}).copy().items() if _hash(path) != each]


def _forget(owner: str) -> None:
    sources, known = _sources(owner), _loaded.pop(owner, {})
    for name, path in sources.items():
        if _is_users(path) or not is_model(owner):
            _drop(name, path)
        elif path.resolve() in known:  # A library cannot be imported twice, so it stays as it was.
            _loaded.setdefault(owner, {})[path.resolve()] = known[path.resolve()]
    # Another owner's record of one of these files would be wrong once that is imported again.
    paths = {path.resolve() for path in sources.values() if _is_users(path)}
    for other in [other for other in _loaded if paths.intersection(_changed(other))]:
        del _loaded[other]


def _drop(name: str, path: Path) -> None:
    # A script that is still running must not start again.
    if name != "__main__" and not getattr(sys.modules[name].__spec__, "_initializing", False):
        del sys.modules[name]
        # Compiled code is checked by size and by the second, which a quick edit gets past.
        with suppress(OSError):
            Path(cache_from_source(str(path))).unlink()


def _sources(owner: str) -> dict[str, Path]:
    """Find the files of the owner's modules and of the user's modules that those import."""
    waiting = modules_of(owner)
    # A task's package is the user's even if it is installed. A model's may well be a library.
    named = set(waiting)
    packages = {name.partition(".")[0] for name in named if not is_model(owner)} - {"iclgauge"}
    found: dict[str, Path] = {}
    while waiting:
        name = waiting.pop()
        module = sys.modules.get(name)
        path = Path(getattr(module, "__file__", None) or "")
        ours = name.partition(".")[0] in packages or _is_users(path)
        ours = ours or (is_model(owner) and name in named)
        if name not in found and path.suffix == ".py" and ours:
            found[name] = path
            waiting += [
                name.rpartition(".")[0],
                *_imports(path, getattr(module, "__package__", "")),
            ]
    return found


def _imports(path: Path, package: str | None) -> Iterator[str]:
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    home = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (home, *(f"{home}.{alias.name}" for alias in node.names))


def _is_users(path: Path) -> bool:
    installed = any(part.endswith(_INSTALLED) for part in path.parts)
    return not installed and not str(path).startswith(_NOT_THE_USERS)


def _home(owner: str) -> Path:
    path = getattr(sys.modules.get(modules_of(owner)[0]), "__file__", None)
    return Path(path).resolve().parent if path else Path.cwd()


def _relative(path: Path, home: Path) -> str:
    try:
        return Path(os.path.relpath(path, home)).as_posix()
    except ValueError:  # It is on another drive.
        return str(path)


def _hash(path: Path) -> str | None:
    try:
        status = path.stat()
        # Some file systems keep times to two seconds, so a newer file is always read.
        if time.time() - status.st_mtime < 3:
            return sha256_of(path)
        return _settled_hash(path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return None


@lru_cache(maxsize=100_000)
def _settled_hash(path: Path, *_stamp: int) -> str:
    return sha256_of(path)


def _summary(values: Any) -> list[float]:
    """Summarise the values by their log norm and a few random projections of their direction."""
    flat, rng = np.nan_to_num(np.ravel(values).astype(np.float64)), np.random.default_rng(0)
    size = float(np.linalg.norm(flat)) or 1.0
    projected = (rng.standard_normal(len(flat)) @ flat / size for _ in range(_PROJECTIONS))
    return [float(np.log(size)), *map(float, projected)]


def _draws_alike(a: TaskState, b: TaskState) -> bool:
    return len(a.draws) == len(b.draws) and np.allclose(a.draws, b.draws, rtol=0, atol=_TOLERANCE)
