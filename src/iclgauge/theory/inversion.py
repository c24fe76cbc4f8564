"""The settings at which a sound bound on the gap reaches a goal."""

import math
from collections.abc import Callable, Mapping
from typing import Literal

from iclgauge.records.bounds import Inversion
from iclgauge.settings.bounds import BoundsSettings
from iclgauge.theory.case import BoundCase
from iclgauge.theory.columns import Term, sound_training

_EXACT_BELOW = 10**15
_MOST_SAMPLES = 10**1000
# The smooth bound sums over steps, so its search has to end sooner.
_MOST_SMOOTH_STEPS = 10**5
_MOST_STEPS = 10**100


def invert_gap(
    case: BoundCase, settings: BoundsSettings, constants: Mapping[str, Term], goal: float
) -> dict[str, Inversion]:
    """Find the fewest samples, most steps and largest batch, each with the other two unchanged."""

    def meets(name: str) -> Callable[[int], bool]:
        def holds(count: int) -> bool:
            size = sound_training(case, settings, constants, **{name: count})["gap"].size
            return size is not None and not size > goal

        return holds

    def none(reason: str) -> Inversion:
        return Inversion(goal=goal, answer="none", reason=reason)

    def found(
        answer: Literal["at least", "at most"], count: int, why: str | None = None
    ) -> Inversion:
        exact = count if count < _EXACT_BELOW else None
        return Inversion(goal=goal, answer=answer, count=exact, log10=math.log10(count), reason=why)

    def largest(name: str, most: int, beyond: Inversion) -> Inversion:
        if not meets(name)(1):
            return none("Even 1 is too many at this number of samples.")
        return beyond if meets(name)(most) else found("at most", _edge(meets(name), 1, most))

    if objection := sound_training(case, settings, constants)["gap"].objection:
        return dict.fromkeys(("samples", "steps", "batch_size"), none(objection))
    if settings.weight_distance:
        samples = none("--weight-distance and --sup-term hold for these samples only.")
    elif (settings.epsilon or 0) >= goal:
        samples = none("--epsilon alone uses up the gap.")
    elif not meets("n_samples")(_MOST_SAMPLES):
        samples = none("Not even 10^1000 would do.")
    elif meets("n_samples")(fewest := case.inputs["batch_size"]):
        samples = found("at least", fewest, "One batch is enough.")
    else:
        # Left to its default, the batch would grow with the samples and undo the answer.
        held = None if settings.batch_size else f"Keep --batch-size {fewest}."
        samples = found("at least", _edge(meets("n_samples"), _MOST_SAMPLES, fewest), held)

    unlimited = Inversion(goal=goal, answer="any")
    if constants["smoothness"].size is None:
        steps = largest("n_steps", _MOST_STEPS, unlimited)
    else:
        stopped = found("at most", _MOST_SMOOTH_STEPS, "The search ends here; more may do.")
        steps = largest("n_steps", _MOST_SMOOTH_STEPS, stopped)
    batch_size = largest("batch_size", case.inputs["n_samples"], unlimited)
    return {"samples": samples, "steps": steps, "batch_size": batch_size}


def _edge(holds: Callable[[int], bool], inside: int, outside: int) -> int:
    """Bisect for the last count from `inside` at which `holds`. Huge ones get 6 digits."""
    while abs(inside - outside) > 1:
        low, high = sorted((inside, outside))
        if low >= _EXACT_BELOW and (high - low) * 10**6 < low:
            break
        middle = math.isqrt(low * high) if high > 4 * low else (low + high) // 2
        if holds(middle):
            inside = middle
        else:
            outside = middle
    return inside
