"""Learners, metrics and sections by name: the built-in ones, and those of other packages."""

from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pkgutil import iter_modules
from typing import Any, TypeVar

from iclgauge.core.protocols import Learner, Metric, Section
from iclgauge.errors import InputError

Extension = TypeVar("Extension", bound=type[Learner] | type[Metric] | type[Section])

_learners: dict[str, type[Learner]] = {}
_metrics: dict[str, Metric] = {}
_sections: dict[str, Section] = {}


def register(kind: Extension) -> Extension:
    """Decorate a subclass of `Learner`, `Metric` or `Section` to make it known by its name."""
    if issubclass(kind, Learner):
        for name in kind.names:
            _add(_learners, name.lower(), kind)
    elif issubclass(kind, Metric):
        _add(_metrics, kind.name.lower(), kind())
    elif issubclass(kind, Section):
        _add(_sections, kind.name, kind())
    else:
        raise TypeError(f"{kind!r} is not a subclass of Learner, Metric or Section.")
    return kind


def _add(known: dict[str, Any], name: str, new: Any) -> None:
    """Refuse a name that another module has, or the order of imports would decide."""
    homes = sorted({each.__module__ for each in (new, known.get(name, new))})
    if len(homes) > 1:
        raise InputError(f"Both {' and '.join(homes)} register the name {name!r}. Rename yours.")
    known[name] = new


def learner_class(name: str) -> type[Learner]:
    """The learner for "NAME" or "NAME:ARGUMENT", or else the one that recognises the name."""
    _import_all("learners")
    if kind := _learners.get(name.partition(":")[0].lower()):
        return kind
    for kind in dict.fromkeys(_learners.values()):
        if kind.recognises(name):
            return kind
    raise InputError(
        f"--model {name} is not a known model. Give a model's hub name or folder, "
        "openai:NAME, statsforecast:NAME, python:MODULE:OBJECT, or one of these: "
        f"{', '.join(sorted(_learners))}."
    )


def metric(name: str) -> Metric:
    _import_all("metrics")
    if name.lower() not in _metrics:
        known = ", ".join(key for key, each in _metrics.items() if each.decides)
        raise InputError(f"--metric {name} is not known. Choose one of {known}.")
    return _metrics[name.lower()]


def sections() -> list[Section]:
    _import_all("sections")
    return sorted(_sections.values(), key=lambda section: (section.order, section.name))


@cache
def _import_all(group: str) -> None:
    """Import each module of our package of that name, and each entry point of that group."""
    package = import_module(f"iclgauge.{group}")
    for module in iter_modules(package.__path__):
        import_module(f"{package.__name__}.{module.name}")
    for entry in entry_points(group=package.__name__):
        if isinstance(loaded := entry.load(), type):
            register(loaded)
