"""Twins and the all-sample screen, without the rest of the audit."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from iclgauge.errors import InputError
from iclgauge.models.given import UserLearner
from iclgauge.pipeline import folder
from iclgauge.pipeline.advice import on_stability, on_steps
from iclgauge.pipeline.fit import train_pilot
from iclgauge.pipeline.inputs import load_inputs
from iclgauge.pipeline.saving import save_effects
from iclgauge.pipeline.setup import set_up, summarise
from iclgauge.pipeline.stability import retrain
from iclgauge.records.stability import StabilityResult
from iclgauge.settings.audit import StabilitySettings
from iclgauge.training.loop import NO_SAMPLES


def stability(
    source: Any,
    *,
    target: Any = None,
    out: str | Path | None = None,
    learner: UserLearner | None = None,
    overwrite: bool = False,
    **options: Any,
) -> StabilityResult:
    """Measure how much training depends on single samples, and on which ones.

    Takes `audit`'s arguments. Twins train for as long as the model, which by default is the
    effort's twin steps. No holdout is read. `out` gets the record and every sample's effect.
    """
    settings = StabilitySettings.checked(options)
    if settings.fresh:
        raise InputError(NO_SAMPLES)
    default_steps = settings.twin_steps or settings.budget.twin_steps
    steps = default_steps if settings.steps is None else settings.steps
    inputs = load_inputs(source, target, settings, steps)
    splits = inputs.splits
    study = set_up(splits, settings, steps, learner).study
    if study is None or not steps:
        raise InputError(
            "Stability is measured by retraining. Give a learner that can be trained, and "
            "--steps of 1 or more."
        )

    request = folder.request("stability", splits.summary, settings, built_in=learner is None)
    with folder.claimed(out, request, overwrite=overwrite) as run:
        validation = splits.validation.join(splits.adapt)
        _, model, curve = train_pilot(study, validation, may_shorten=False)
        retrained = retrain(model, study, validation, settings, settings.twin_steps or steps)
        result = StabilityResult(
            data=splits.summary,
            model=summarise(study),
            stability=retrained.stability,
            influence=retrained.influence,
            worst_fitted=retrained.worst_fitted,
            demonstration_sensitivity=retrained.sensitivity,
            training=curve,
            advice=on_steps(curve, steps, settings.optimizer) + on_stability(retrained),
            not_measured=retrained.not_measured,
        )
        if run:
            folder.begin_writing(run, request, {"recipe": asdict(study.recipe)})
            save_effects(run, retrained)
            folder.save_record(run / folder.STABILITY, result)
    return result
