"""From --model and learner= to the learners of an audit."""

from collections.abc import Mapping
from typing import Any

from iclgauge import progress
from iclgauge.core import registry
from iclgauge.core.line_up import make_learner
from iclgauge.core.protocols import Learner, Problem
from iclgauge.errors import InputError
from iclgauge.learners import hub
from iclgauge.learners.chronos import Chronos, is_chronos
from iclgauge.learners.custom import Custom, is_trainable, name_of
from iclgauge.learners.tuned_chronos import TunedChronos
from iclgauge.settings.audit import AuditSettings
from iclgauge.settings.text import TextSettings

# The columns of backtest.parquet, and the one baseline that a model brings with it.
_RESERVED = ("unique_id", "ds", "cutoff", "y", "untuned")


def is_text(settings: TextSettings) -> bool:
    """True if an option for text was given, or --model is a language model."""
    return settings.has_text_option or any(map(_is_language_model, settings.model))


def _is_language_model(name: str) -> bool:
    if name.lower().startswith(("hf:", "openai:")):
        return True
    try:
        kind = registry.learner_class(name)
    except InputError as unknown:
        try:  # A few models on the hub, such as gpt2, have no owner in their name.
            return bool(hub.read_config(name))
        except InputError:
            raise unknown from None
    bare = kind is Chronos and not name.lower().startswith("chronos:")
    return bare and not is_chronos(hub.read_config(name))


def named_learners(problem: Problem, given: Any) -> list[Learner]:
    """Build the learners that the user named. With none, the default line-up runs."""
    settings = problem.settings
    names = list(dict.fromkeys(settings.model))
    if not names and given is None and settings.names_transformer:
        names = ["transformer"]
    options = settings.options_by_model(names)
    learners = [make_learner(name, settings, options[name]) for name in names]
    for name, each in by_name(given).items():
        if name in (*_RESERVED, *problem.baselines, *names):
            progress.note(f"The name {name} is taken, so your model is called {name} (yours).")
            name = f"{name} (yours)"
        learners.append(Custom.of(each, name, settings))
    for learner in learners:
        if isinstance(learner, Custom):
            learner.size_for(problem.development)
    return _with_tuning(learners, settings)


def _with_tuning(learners: list[Learner], settings: AuditSettings) -> list[Learner]:
    """--steps fine-tunes the Chronos models, unless it is there for another model that trains.

    A tuned model follows its frozen one, which therefore wins a tie.
    """
    trains = any(
        each.trains or (isinstance(each, Custom) and is_trainable(each.given)) for each in learners
    )
    found = {each.name: each for each in learners}
    for each in [each for each in learners if isinstance(each, Chronos) and settings.steps]:
        name = f"tuned:{each.name}"
        if not trains:
            found[name] = TunedChronos(name, settings, each.options)
        elif name not in found:
            progress.note(f"{each.name} stays frozen. To fine-tune it too, add --model {name}.")
    tuned = [each for each in found.values() if isinstance(each, TunedChronos)]
    frozen = [each.base for each in tuned if each.base.name not in found]
    return [*(each for each in found.values() if each not in tuned), *frozen, *tuned]


def by_name(given: Any) -> dict[str, Any]:
    """Return the objects of learner= by name, whether it holds one or a dict of several."""
    if isinstance(given, Mapping):
        return {str(name): each for name, each in given.items()}
    return {} if given is None else {name_of(given): given}
