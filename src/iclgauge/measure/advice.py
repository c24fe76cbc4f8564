"""What to change about a training, from its curve and its twins. Imports no torch."""

from iclgauge.records.stability import Influence, Stability
from iclgauge.records.training import TrainingCurve

_NOTABLE = 0.02  # a relative change in risk that is worth acting on


def on_steps(curve: TrainingCurve, steps: int, optimizer: str = "adamw") -> list[str]:
    """Advise on --steps. The audited model trained for `steps`; the curve may cover more."""
    first, last = curve.points[0], curve.points[-1]
    best = min(curve.points, key=lambda point: point.validation)
    if not last.step:
        return []
    if steps < last.step:
        return [
            f"Validation risk was lowest well before step {last.step}, so the model was trained "
            f"again for {steps} steps. More steps will not help; more source data might."
        ]
    if best is first:
        return [
            f"Training made validation risk worse, from {first.validation:.3g} to "
            f"{last.validation:.3g}. Keep the starting model (--steps 0), or lower --lr."
        ]
    if last.validation > (1 + _NOTABLE) * best.validation:
        return [
            f"Validation risk rose from {best.validation:.3g} at step {best.step} to "
            f"{last.validation:.3g} at the end. Try --steps {best.step}, or more source data."
        ]
    if curve.supported_steps >= 0.8 * last.step:
        return [
            f"Validation risk was still falling at step {curve.supported_steps} of {last.step}. "
            f"Try --steps {2 * last.step}."
        ]
    supported = min(curve.points, key=lambda point: abs(point.step - curve.supported_steps))
    if supported.validation > (1 + _NOTABLE) * best.validation:
        return [
            f"Validation risk fell from {supported.validation:.3g} at step {supported.step} to "
            f"{best.validation:.3g} at step {best.step}, but there is too little validation data "
            "to rule out chance. Do not shorten the training on this evidence."
        ]
    why = "Learning can stall" if optimizer == "adam" else "The step size shrinks"
    return [
        f"Validation shows no clear gain after step {curve.supported_steps} of {last.step}. "
        f"{why} during a run, so only a longer run can show whether more would help."
    ]


def on_stability(stability: Stability, influence: Influence | None) -> list[str]:
    advice = []
    if stability.beta_max == 0:
        advice.append(
            "No twin's loss moved, as happens when training never draws the replaced samples. "
            "A beta of 0 then shows nothing: raise --twins or --steps."
        )
    points = stability.over_steps
    if points:
        middle, last = min(points, key=lambda p: abs(2 * p.step - points[-1].step)), points[-1]
        if last.beta_mean > 1.5 * middle.beta_mean > 0 and last.gap > max(middle.gap, 0):
            advice.append(
                f"From step {middle.step} to {last.step} of the twins' training, mean beta grew "
                f"from {middle.beta_mean:.2g} to {last.beta_mean:.2g} and the gap from "
                f"{middle.gap:.2g} to {last.gap:.2g}. Fewer steps or more samples may steady it."
            )
    confirmed = [each for each in influence.harmful if each.exact] if influence else []
    if influence and confirmed:
        worst = min(confirmed, key=lambda each: each.exact or 0)
        change = "Leaving out" if influence.change == "remove" else "Replacing"
        placed = worst.label.startswith(worst.group)
        name = worst.label if placed else f"{worst.group} at {worst.label}"
        run = "one seed of a shortened training" if influence.shortened else "one seed"
        advice.append(
            f"Look over the most harmful samples. {change} {name} lowered validation risk "
            f"by {-(worst.exact or 0):.2g} under {run}."
        )
    return advice
