"""A digest of a Python object's code, so that editing it invalidates its cached predictions."""

import dis
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from inspect import getattr_static
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from iclgauge.checkpoints import digest
from iclgauge.files import is_users_code

_METHODS = ("forecast", "predict", "forward", "__call__")
_ASSIGNMENTS = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")


def code_digest(given: object) -> str:
    """Hash the instructions that make its predictions, and the numbers and arrays they read.

    It follows the user's own helpers. It leaves out the insides of installed libraries, lists and
    dicts, and whatever the code itself assigns to, such as a count of calls.
    """
    return digest([type(given).__qualname__, *_parts(given, None, {})])


def _parts(value: Any, owner: object, seen: dict[tuple[int, int], object]) -> Iterator[object]:
    """Yield what to hash. `owner` is the object that `value` is a method of."""
    if isinstance(value, Number) or (isinstance(value, np.ndarray) and not value.dtype.hasobject):
        yield value
        return
    if (id(value), id(owner)) in seen:
        return
    seen[id(value), id(owner)] = value  # Kept alive, so that its id is not used again.
    inner: list[tuple[Any, object]] = []
    if isinstance(value, tuple):
        inner = [(each, None) for each in value]
    elif isinstance(value, partial):
        inner = [((value.func, *value.args, *value.keywords.values()), None)]
    elif isinstance(value, MethodType | staticmethod | classmethod):
        inner = [(value.__func__, getattr(value, "__self__", owner))]
    elif isinstance(value, FunctionType):
        inner = [(getattr(value, "__wrapped__", None), owner)]
        yield from _instructions(value.__code__)
        if is_users_code(value.__code__.co_filename):
            inner += _read_by(value, owner)
    elif not isinstance(value, ModuleType):
        inner = [(getattr_static(value, name, None), value) for name in _METHODS]
        inner.append((getattr_static(value, "__wrapped__", None), None))
        layers = getattr_static(value, "_modules", None)  # Those of a torch module.
        inner += [(each, None) for each in layers.values()] if isinstance(layers, dict) else []
    for each, its_owner in inner:
        if each is not None:
            yield from _parts(each, its_owner, seen)


def _read_by(function: FunctionType, owner: object) -> list[tuple[Any, object]]:
    """List its defaults, and whatever it names in its closure, its module or its object."""
    steps = [step for code in _nested(function.__code__) for step in dis.get_instructions(code)]
    assigned = {step.argval for step in steps if step.opname in _ASSIGNMENTS}
    names = [name for code in _nested(function.__code__) for name in code.co_names]
    names = [name for name in dict.fromkeys(names) if name not in assigned]
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    found: list[Any] = []
    for name, cell in cells:
        with suppress(ValueError):  # The cell is still empty.
            found += [] if name in assigned else [cell.cell_contents]
    loaded = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    found += [function.__globals__.get(name) for name in names if name in loaded]
    found += [function.__defaults__, *(function.__kwdefaults__ or {}).values()]
    homes = [
        each
        for each in found
        if isinstance(each, ModuleType) and is_users_code(vars(each).get("__file__"))
    ]
    found += [vars(home).get(name) for home in homes for name in names]
    own = [getattr_static(owner, name, None) for name in names] if owner is not None else []
    return [*((each, None) for each in found), *((each, owner) for each in own)]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _nested(each)


def _instructions(function: CodeType) -> Iterator[object]:
    for code in _nested(function):
        plain = (each for each in code.co_consts if not isinstance(each, CodeType))
        constants = [sorted(map(repr, k)) if isinstance(k, frozenset) else k for k in plain]
        yield code.co_code, code.co_names, constants
