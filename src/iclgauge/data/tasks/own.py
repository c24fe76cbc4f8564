"""The user's own task: a function or a `Task`, given as an object or by its import path."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module, invalidate_caches
from inspect import isabstract, signature
from pathlib import Path
from typing import Any

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.tasks.base import Task
from iclgauge.data.tasks.family import Members
from iclgauge.data.tasks.functions import FunctionTask
from iclgauge.errors import InputError

_KINDS = "Give a function (inputs, rng) -> labels, or a subclass of iclgauge.Task."
_TRIED = 8
_CALLS = 24
_COMPARED_VARIABLES = 4
# Among independent episodes, the call explains about 1 / 24 of a statistic's variance in rank.
# This share is a Kruskal-Wallis statistic of 115 on 23 degrees of freedom: p is about 1e-13.
_MOST_EXPLAINED = 0.2


class OwnFunction(FunctionTask):
    """`function(inputs, rng)` draws one function from `rng`, and labels [point, variable] inputs.

    A member of its family is therefore a seed. The function's attribute `bayes`, if it has one, is
    its Bayes predictor `(inputs, labels, query) -> label`, which may take the labels' `noise` too.
    """

    function: Callable[[Floats, np.random.Generator], Any]

    @property
    def noise_floor(self) -> None:
        """Unknown, since the function may add noise itself."""

    @property
    def has_bayes(self) -> bool:
        return getattr(self.function, "bayes", None) is not None

    def bayes(self, episodes: NumericEpisodes, *, rollout: bool) -> Floats:
        """Call the user's predictor, which stays Bayes under any shift of the inputs."""
        best, gain = self.bound_bayes(), self.target_gain
        prompts = zip(*episodes.pairs, strict=True)
        labels = np.array([best(inputs, shown / gain, query) for inputs, shown, query in prompts])
        if labels.dtype.kind not in "biuf" or labels.size != len(episodes):
            raise InputError(f"The bayes of task:{self.name} must return one number for a query.")
        return gain * labels.reshape(-1, 1, 1).astype(np.float64)

    def bound_bayes(self) -> Callable[..., Any]:
        """Bind the user's predictor to the target's noise, on the source functions' scale."""
        best: Any = getattr(self.function, "bayes", None)
        noise = self.target_noise / self.target_gain
        for named in [{"noise": noise}] + [{}] * (noise == 0):
            with suppress(TypeError, ValueError):
                signature(best).bind("inputs", "labels", "query", **named)
                return partial(best, **named)
        more = ", noise), since the target's labels are noisy" if noise else ")"
        raise InputError(f"The bayes of task:{self.name} must take (inputs, labels, query{more}.")

    def draw(self, n: int, rng: np.random.Generator) -> Members:
        return (rng.integers(2**63, size=n),)

    def evaluate(self, members: Members, inputs: Floats) -> Floats:
        labels = np.empty(inputs.shape[:2])
        for k, seed in enumerate(members[0].tolist()):
            given = np.asarray(self.function(inputs[k].copy(), np.random.default_rng(seed)))
            if given.dtype.kind not in "biuf" or given.shape != labels.shape[1:]:
                raise InputError(
                    f"task:{self.name} returned {given.dtype} of shape {given.shape} for inputs "
                    f"of shape {inputs[k].shape}. It must return one number for each row."
                )
            labels[k] = given
        if not np.isfinite(labels).all():
            raise InputError(f"task:{self.name} returned NaN or infinity. Make its labels finite.")
        return labels


def import_task(path: str) -> object:
    """Import `module.path:Name`, searching the working directory first."""
    module, _, attribute = path.partition(":")
    if not all(word.isidentifier() for word in [*module.split("."), attribute]):
        raise InputError(
            f"task:{path} is not an import path. Write task:module.path:Name, with dots between "
            "folders and without .py."
        )
    here = str(Path.cwd())
    sys.path.insert(0, here)
    invalidate_caches()
    try:
        home = import_module(module)
    except (ImportError, SyntaxError) as error:
        raise InputError(
            f"Cannot import {module} for task:{path}: {error}. Run from the folder that holds "
            "it, or install it."
        ) from error
    finally:
        sys.path.remove(here)
    if not hasattr(home, attribute):
        raise InputError(f"{module} has no {attribute}. {_KINDS}")
    return getattr(home, attribute)


def describe_task(given: object, name: str | None) -> tuple[type[Task], dict[str, Any]]:
    """Return the class of the task that `given` stands for, and the fields that it sets."""
    kind = given if isinstance(given, type) else type(given)
    name = name or str(getattr(given, "__name__", kind.__name__))
    if issubclass(kind, Task):
        if isabstract(kind):
            missing = ", ".join(sorted(kind.__abstractmethods__))
            raise InputError(f"task:{name} is incomplete. Define its {missing}.")
        if not isinstance(given, Task):
            return kind, {"name": name}
        fields = {field: getattr(given, field) for field in given.model_fields_set}
        return kind, fields | {"name": given.name or name}
    if isinstance(given, type) or not callable(given):
        raise InputError(f"task:{name} is not a task. {_KINDS}")
    try:
        signature(given).bind("inputs", "rng")
    except (TypeError, ValueError):
        raise InputError(f"task:{name} cannot be called with (inputs, rng). {_KINDS}") from None
    return OwnFunction, {"name": name, "function": given}


def check_draws(task: Task) -> None:
    """Refuse a task whose holdout would not be independent draws, apart from its training data."""
    try:
        signature(task.sample).bind("n", "rng", target=False)
    except TypeError:
        raise InputError(
            f"task:{task.name} cannot be asked for episodes. Define it as "
            "sample(self, n, rng, *, target)."
        ) from None
    for target in (False, True):
        first, again, other = (
            task.sample(_TRIED, np.random.default_rng(seed), target=target) for seed in (0, 0, 1)
        )
        if not isinstance(first, NumericEpisodes) or len(first) != _TRIED:
            raise InputError(
                f"task:{task.name} must return n episodes from sample(n, rng, target=). Pass its "
                "[episode, position, variable] values through self.episodes(values)."
            )
        if not np.array_equal(first.values, again.values):
            raise InputError(
                f"task:{task.name} gave different episodes for one seed, so its runs could not "
                "be repeated. Draw every random number from the rng that it is given."
            )
        if np.array_equal(first.values, other.values):
            raise InputError(
                f"task:{task.name} gave the same episodes for two seeds, so its holdout would be "
                "its training data. Draw every random number from the rng that it is given."
            )
    if isinstance(task, OwnFunction) and task.has_bayes:
        task.bound_bayes()
    # A function is called with a seed of its own for each episode.
    if not isinstance(task, OwnFunction) and _between_call_share(task) > _MOST_EXPLAINED:
        raise InputError(
            f"task:{task.name} gives episodes that share something random within one call of "
            "sample. They are not independent, which would void the certificate. Draw each "
            "episode's own coefficients, as arrays with n rows."
        )


def _between_call_share(task: Task) -> float:
    """Return the largest share of a statistic's variance that lies between `sample` calls."""
    from scipy.stats import rankdata  # slow to import, and only a user's class needs it

    calls = [
        task.sample(_CALLS, rng, target=True) for rng in np.random.default_rng(0).spawn(_CALLS)
    ]
    if len({call.values.shape for call in calls}) > 1:
        return 1.0
    values = np.concatenate([call.values[..., :_COMPARED_VARIABLES] for call in calls])
    values = values.astype(np.float64)
    moments = values.sum(axis=1), values.mT @ values, values[:, :-1].mT @ values[:, 1:]
    ranks = rankdata(np.hstack([each.reshape(len(values), -1) for each in moments]), axis=0)
    between = ranks.reshape(_CALLS, _CALLS, -1).mean(axis=1).var(axis=0)
    return float(np.max(between / ranks.var(axis=0).clip(1e-9)))
