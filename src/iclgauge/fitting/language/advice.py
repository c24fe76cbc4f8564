"""What to change about a fine-tuning. It follows from training and validation rows alone."""

from iclgauge.fitting.language.fit import TextFitted
from iclgauge.measure.advice import on_stability, on_steps
from iclgauge.measure.retraining import Retrained
from iclgauge.reweight.choice import UNIFORM


def advise_text(fitted: TextFitted, retrained: Retrained) -> list[str]:
    study = fitted.study
    return [
        *_on_tuning(fitted),
        *(on_steps(fitted.curve, study.recipe.steps) if fitted.curve and study else []),
        *on_stability(retrained.stability, retrained.influence),
    ]


def _on_tuning(fitted: TextFitted) -> list[str]:
    tuning = fitted.fine_tuning
    if tuning is None:
        return []
    change = (
        f"validation log loss went from {tuning.loss_before.mean:.3g} to "
        f"{tuning.loss_after.mean:.3g}, and accuracy from {tuning.accuracy_before.mean:.0%} to "
        f"{tuning.accuracy_after.mean:.0%}"
    )
    if not tuning.kept:
        return [f"Use the pretrained model, or try a lower --lr: with fine-tuning, {change}."]
    clear = tuning.gain.surely_positive or tuning.accuracy_gain.surely_positive
    unclear = "" if clear else " That could be chance."
    weighting = fitted.choice.name
    weighted = "" if weighting == UNIFORM else f", with the {weighting} weighting"
    return [f"Keep the fine-tuning{weighted}: {change}.{unclear}"]
