"""The paper's measurements of a fine-tuning, in log loss. They come after every choice."""

from dataclasses import replace
from typing import Any

import numpy as np

from iclgauge import progress
from iclgauge.core.protocols import Findings
from iclgauge.data.splits import Splits
from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.data.text.mixing import as_saved
from iclgauge.fitting.language.advice import advise_text
from iclgauge.fitting.language.fit import TextFitted
from iclgauge.fitting.language.plan import make_plan
from iclgauge.fitting.language.setup import TextSetup
from iclgauge.fitting.setup import summarise
from iclgauge.measure.constants import measure_constants
from iclgauge.measure.retraining import retrain
from iclgauge.measure.risk import gain, risk
from iclgauge.measure.theory_check import check_theory
from iclgauge.records.audit import Decomposition
from iclgauge.records.reweighting import Discrepancy
from iclgauge.records.text import TextFindings
from iclgauge.reweight.comparison import compare_candidates, run_shift_test
from iclgauge.settings.audit import AuditSettings
from iclgauge.stats.intervals import difference_interval


def diagnose(
    setup: TextSetup,
    fitted: TextFitted,
    whole: Splits[TextEpisodes],
    text: TextFindings,
    asked: AuditSettings,
) -> Findings:
    """Run the paper's diagnostics. `whole` has the holdouts, which `setup` lacks."""
    plan, settings = setup.plan, make_plan(asked)[1]
    predictor, study, validation = fitted.predictor, fitted.study, fitted.validation
    retrained = retrain(
        predictor.learner, study, validation, settings, plan.twin_steps, plan.detail
    )
    probed = validation.with_demonstrations(predictor.demonstrations)
    constants = measure_constants(
        predictor.learner, probed, samples=plan.probes, seed=settings.seed
    )

    some = slice(2 * plan.rows)
    splits = replace(
        setup.splits,
        adapt=setup.splits.adapt.take(slice(plan.rows)),
        validation=validation,
        source_holdout=whole.source_holdout.take(some).with_demonstrations(setup.demonstrations),
        holdout=whole.holdout.take(some),
    )
    parts = splits.train.take(some), splits.source_holdout, splits.holdout
    frozen = predictor.frozen(validation)
    with progress.task("Comparing weightings", 1):
        losses = [frozen.results(part).losses for part in parts]
        feedback = gain(frozen.rollout_losses(splits.holdout), losses[-1], splits.holdout)
        reweighting = compare_candidates(fitted, splits, validation)
    train, source, target = map(risk, losses, parts)
    shift = difference_interval(target, source)
    test = run_shift_test(fitted.pilot, splits, settings.seed)

    absent = dict(retrained.not_measured)
    if test is None:
        absent["discrepancy.test"] = "Channel scoring gives no embedding of a text to compare."
    if study is None:
        why = "Fine-tuning did not help, so the pretrained model was certified."
        absent |= {"stability": why, "influence": why}
    ranked = (
        [*retrained.influence.helpful, *retrained.influence.harmful] if retrained.influence else []
    )
    named = {each.label for each in ranked} | {each.label for each in retrained.worst_fitted}
    rows = as_saved([row for row in (study.train.rows if study else []) if row.place in named])
    records: dict[str, Any] = {
        **retrained.findings,
        "text": text.model_copy(update={"rows": rows}),
        "decomposition": Decomposition(
            training=train,
            overfitting=difference_interval(source, train),
            shift=shift,
            feedback=feedback,
        ),
        "discrepancy": Discrepancy(plug_in=shift, test=test),
        "reweighting": reweighting,
        "theory": check_theory(
            constants,
            discrepancy=shift.mean,
            beta=retrained.stability.beta_max,
            weights=study.weights if study else np.ones(len(splits.train)),
            cap=float(losses[-1].max()) or 1.0,
            delta=settings.delta,
            observed_gap=difference_interval(target, train),
            teacher_forced=[],
            rollout=[],
        ),
        "training": fitted.curve,
        "advice": advise_text(fitted, retrained),
    }
    return Findings(
        records | ({"model": summarise(study)} if study else {}), absent, retrained.files
    )
