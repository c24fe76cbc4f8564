"""Theorems 1 and 4 for one cell: in sound form, with measured inputs, and as printed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from iclgauge.fitting.lags import lags_for
from iclgauge.records.base import Interval
from iclgauge.records.studies import Measurement
from iclgauge.settings.bounds import BoundsSettings
from iclgauge.stats.intervals import difference_interval
from iclgauge.studies.measures.prepared import Trainable
from iclgauge.studies.measures.risks import measured
from iclgauge.theory import columns
from iclgauge.theory.case import DEPENDENT, RELU, BoundCase, of_settings
from iclgauge.theory.generalisation import gap_printed, gap_single_run_sound
from iclgauge.theory.stability import beta_eq4_printed

_SHIFTED = "Training data cannot bound a shift, so only its overfitting is bounded."
_WEIGHTED = "The bounds here are for samples that are weighted equally."
_NO_M = "Only a cap bounds the loss here."


def theorems(cell: Trainable, rows: Sequence[Measurement]) -> Iterator[Measurement]:
    """Give each bound as a row of the metric that it bounds. `rows` is what the cell measured."""
    seen = {
        row.metric: Interval(mean=row.value, low=row.low, high=row.high)
        for row in rows
        if row.learner == "model" and row.position is None and row.step is None
    }
    shifted = cell.inputs.splits.summary.target is not None
    if shifted and "source" in seen:
        yield measured("overfitting", difference_interval(seen["source"], seen["train"]))
    case, settings = _case(cell, shifted=shifted)
    sound = columns.sound_training(case, settings, columns.sound_constants(case, settings))
    for metric, key in {"beta_max": "beta", "overfitting": "overfitting", "gap": "gap"}.items():
        size, why = sound[key].size, sound[key].objection
        if metric == "overfitting" and not shifted:
            continue
        if size is None:
            why = _NO_M if settings.cap is None and "--cap" in str(why) else why
            cell.notes.append(f"{metric} has no sound bound. {why}")
        elif math.isfinite(size.value):
            yield Measurement(metric=metric, learner="bound", value=size.value)
    if case.no_stability is None:
        values = {name: each.mean for name, each in seen.items()}
        for learner, metric, value in _with_measured_inputs(case, settings, values):
            if math.isfinite(value):
                yield Measurement(metric=metric, learner=learner, value=value)


def _with_measured_inputs(
    case: BoundCase, settings: BoundsSettings, seen: dict[str, float]
) -> Iterator[tuple[str, str, float]]:
    M = min(seen["loss_max"], settings.cap or math.inf)
    if not M:
        return
    constants = {"loss_max": M, "lipschitz": seen.get("gradient_norm")}
    constants["smoothness"] = seen.get("smoothness")
    fed = settings.model_copy(update=constants)
    unknown = replace(case, no_constants=_NO_M, no_ball=_NO_M)
    beta = columns.sound_training(unknown, fed, columns.sound_constants(unknown, fed))["beta"].size
    assert beta is not None
    yield "plug_in", "beta_max", beta.value
    if all(constants.values()) and settings.alpha and not case.no_sgd:
        yield "printed", "beta_max", beta_eq4_printed(**case.inputs, **constants).value
    if case.no_independence:
        return
    inputs = {"beta": seen["beta_max"], "loss_max": M, "delta": settings.delta}
    inputs["q_l2"] = settings.samples**-0.5
    for learner, formula in {"plug_in": gap_single_run_sound, "printed": gap_printed}.items():
        if "discrepancy" in seen:
            yield learner, "overfitting", formula(**inputs).value
        yield learner, "gap", formula(**inputs, disc=seen.get("discrepancy", 0)).value


def _case(cell: Trainable, *, shifted: bool) -> tuple[BoundCase, BoundsSettings]:
    own, train, recipe = cell.settings, cell.study.train, cell.study.recipe
    # The architecture's constants need bounded data, and weights that stay within a bound.
    has_constants = own.max_norm is not None and train.tokens
    settings = BoundsSettings(
        **own.model_dump(include={"width", "layers", "heads", "alpha", "cap", "delta"}),
        architecture="paper" if has_constants else "gpt2",
        optimizer="sgd" if recipe.optimizer == "sgd" else "adamw",
        samples=len(train),
        steps=recipe.steps,
        batch_size=recipe.batch_size,
        lr=recipe.lr,
        max_norm=own.max_norm or 1.0,
        b_p=lags_for(train, own) ** 0.5,
    )
    case = of_settings(settings)
    weighted = None if cell.weights is None else _WEIGHTED
    dependent = None if cell.inputs.task else DEPENDENT
    return replace(
        case,
        inputs=case.inputs | {"vocabulary": train.dim * train.tokens},
        no_gamma=RELU if own.architecture == "paper" else None,
        no_training=weighted,
        no_stability=weighted,
        no_independence=dependent,
        no_discrepancy=dependent or (_SHIFTED if shifted else None),
    ), settings
