"""Twins and the all-sample screen, without the rest of the audit."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from torch import nn

from iclgauge.api.models import is_text
from iclgauge.api.text_runs import check_text_options
from iclgauge.data.sources import as_sources
from iclgauge.data.text.splitting import text_splits
from iclgauge.errors import InputError
from iclgauge.fitting.language.plan import make_plan
from iclgauge.fitting.language.setup import set_up_text
from iclgauge.fitting.setup import reads_patches, set_up, summarise
from iclgauge.learners.custom import is_trainable
from iclgauge.measure.advice import on_stability, on_steps
from iclgauge.measure.curve import train_with_curve
from iclgauge.measure.detail import FINE, Detail
from iclgauge.measure.retraining import retrain
from iclgauge.nets.network import E
from iclgauge.problems.inputs import load_inputs
from iclgauge.records.data import DataSummary
from iclgauge.records.stability import StabilityResult
from iclgauge.run import folder
from iclgauge.settings.audit import StabilitySettings
from iclgauge.training.loop import NO_SAMPLES
from iclgauge.training.study import Study

_NEEDS_TRAINING = (
    "Stability is measured by retraining. Give a learner that can be trained, and --steps of 1 "
    "or more."
)


def stability(
    source: Any,
    *,
    target: Any = None,
    out: str | Path | None = None,
    learner: nn.Module | None = None,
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
    if settings.steps == 0:
        raise InputError(_NEEDS_TRAINING)
    if is_text(settings):
        if learner is not None:
            raise InputError(_NEEDS_TRAINING)
        return _of_text(source, target, out, overwrite, settings)
    if settings.model not in ([], ["transformer"]) or not (
        learner is None or is_trainable(learner)
    ):
        raise InputError(_NEEDS_TRAINING)
    default_steps = settings.twin_steps or settings.budget.twin_steps
    steps = default_steps if settings.steps is None else settings.steps
    data = load_inputs(source, target, settings, steps)
    splits = data.splits
    if data.histories and learner is None and reads_patches(settings, splits.train.dim):
        splits = data.histories()
    study = set_up(splits, settings, steps, learner).study
    request = folder.request("stability", splits.summary, settings, repeatable=learner is None)
    inputs = source, target, settings.init
    with folder.claim(out, request, overwrite=overwrite, inputs=inputs) as run:
        validation = splits.validation.join(splits.adapt)
        return _measure(study, validation, splits.summary, settings, FINE, run)


def _of_text(
    source: Any, target: Any, out: str | Path | None, overwrite: bool, asked: StabilitySettings
) -> StabilityResult:
    check_text_options(asked, out)
    plan, settings = make_plan(asked)
    plan = replace(plan, steps=settings.steps or plan.twin_steps)
    data = text_splits(as_sources(source), as_sources(target), settings)
    request = folder.request("stability", data.splits.summary, asked)
    inputs = source, target, asked.model, asked.init
    with folder.claim(out, request, overwrite=overwrite, inputs=inputs) as run:
        setup = set_up_text(
            data, settings, plan, settings.language_model, next(iter(data.chats), None)
        )
        validation = setup.splits.validation.join(setup.splits.adapt)
        summary = data.splits.summary.model_copy(update={"context": setup.network.shots})
        detail = setup.plan.detail
        return _measure(setup.study, validation, summary, settings, detail, run)


def _measure(
    study: Study[E],
    validation: E,
    data: DataSummary,
    settings: StabilitySettings,
    detail: Detail,
    run: folder.Writer | None,
) -> StabilityResult:
    steps = study.recipe.steps
    model, curve = train_with_curve(study, validation, "Training", detail)
    retrained = retrain(model, study, validation, settings, settings.twin_steps or steps, detail)
    result = StabilityResult(
        data=data,
        model=summarise(study),
        **retrained.findings,
        training=curve,
        advice=on_steps(curve, steps) + on_stability(retrained.stability, retrained.influence),
        not_measured=retrained.not_measured,
    )
    if run:
        files = retrained.files | {folder.STABILITY: folder.record_bytes(result)}
        run.publish(files, {"recipe": asdict(study.recipe)})
    return result
