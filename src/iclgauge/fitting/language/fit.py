"""The stage that fine-tunes and makes every choice. It is never shown a holdout."""

from dataclasses import dataclass, replace

from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.fitting.language.mixes import draw_mixes, lowest_loss, summarise_mixes, target_counts
from iclgauge.fitting.language.plan import announce_time
from iclgauge.fitting.language.prompted import Prompted
from iclgauge.fitting.language.setup import TextSetup
from iclgauge.measure.curve import train_with_curve
from iclgauge.measure.risk import episode_losses, gain, risk
from iclgauge.nets.learner import EpisodeModel
from iclgauge.records.text import FineTuning, PromptStudy
from iclgauge.records.training import TrainingCurve
from iclgauge.reweight.candidates import train_candidates
from iclgauge.reweight.choice import NO_TARGET, UNIFORM, Choice, Trial, choose, why_untried
from iclgauge.settings.audit import AuditSettings
from iclgauge.stats.proportions import paired_share_gain, share_interval
from iclgauge.training.study import Study


@dataclass(frozen=True)
class TextFitted:
    pilot: EpisodeModel[TextEpisodes]
    trials: dict[str, Trial[TextEpisodes]]
    """Each is prompted with the default demonstrations."""
    choice: Choice
    warnings: list[str]
    curve: TrainingCurve | None
    fine_tuning: FineTuning | None
    study: Study[TextEpisodes] | None
    """How the predictor's weights were trained; None if they are the pretrained ones."""
    predictor: Prompted
    rejected: Prompted
    """The same prompt with the weights that were not chosen: pretrained or fine-tuned."""
    prompts: PromptStudy | None
    """None if the user gave the demonstrations."""
    validation: TextEpisodes


def fit_text(setup: TextSetup, settings: AuditSettings) -> TextFitted:
    study, splits, plan = setup.study, setup.splits, setup.plan
    counts = target_counts(settings.mix, plan.mixes, setup.network.shots, len(splits.adapt))
    no_weights = why_untried(
        {
            "--reweight is off": settings.reweight == "off",
            "the model was not fine-tuned": not plan.steps,
            NO_TARGET: splits.summary.target is None,
            "the target has too few adapt rows": len(splits.adapt) < 2,
        }
    )
    plan = replace(plan, mixes=len(counts), candidates=() if no_weights else plan.candidates)
    announce_time(plan, study, splits, settings)
    # Splits are in random order, so their first rows are a fair sample.
    validation = splits.validation.take(slice(plan.rows))
    calibrating = settings.calibration or "none"
    start = study.network.initial(settings.seed) if study.start is None else study.start
    untuned = study.network.trained(start.to(study.hardware.device))
    trials = {UNIFORM: Trial("The pretrained model.", untuned, None)}
    curve, warnings = None, list[str]()
    if plan.steps:
        pilot, curve = train_with_curve(study, validation, "Fine-tuning", plan.detail)
        trials = {UNIFORM: Trial("Every training row counts the same.", pilot, study)}
        if not no_weights:
            others, warnings = train_candidates(study, pilot, splits.adapt, plan.candidates)
            trials |= others
    # Compare candidates after calibration, so none is credited with what calibration gives anyway.
    calibrated = {}
    for name, trial in trials.items():
        predictor = Prompted.of(trial.learner, setup.demonstrations, calibrating)
        calibrated[name] = replace(trial, learner=predictor.frozen(validation))
    losses = {name: episode_losses(trial.learner, validation) for name, trial in calibrated.items()}
    choice = choose(losses, validation)
    choice = replace(choice, reason=no_weights or choice.reason)

    chosen = trials[choice.name]
    kept, other = (
        Prompted.of(each, setup.demonstrations, calibrating) for each in (chosen.learner, untuned)
    )
    fine_tuning = _before_and_after(other, kept, validation, plan.steps) if plan.steps else None
    tuned = fine_tuning is not None and fine_tuning.kept
    if fine_tuning and not tuned:
        kept, other = other, kept

    prompts = None
    if setup.data.demonstrations is None:
        mixes = draw_mixes(
            kept,
            (study.train.rows, splits.adapt.rows),
            counts,
            validation,
            selection=setup.selection,
            draws=plan.draws,
            seed=settings.seed,
        )
        kept = mixes[lowest_loss(mixes)].best
        prompts = summarise_mixes(mixes, validation, splits.adapt.rows)
    return TextFitted(
        pilot=trials[UNIFORM].learner,
        trials=calibrated,
        choice=choice,
        warnings=warnings,
        curve=curve,
        fine_tuning=fine_tuning,
        study=chosen.study if tuned else None,
        predictor=kept,
        rejected=replace(other, demonstrations=kept.demonstrations),
        prompts=prompts,
        validation=validation,
    )


def _before_and_after(
    untuned: Prompted, tuned: Prompted, validation: TextEpisodes, steps: int
) -> FineTuning:
    before, after = untuned.results(validation), tuned.results(validation)
    return FineTuning(
        steps=steps,
        loss_before=risk(before.losses, validation),
        loss_after=risk(after.losses, validation),
        accuracy_before=share_interval(before.right.sum(), len(validation)),
        accuracy_after=share_interval(after.right.sum(), len(validation)),
        gain=gain(before.losses, after.losses, validation),
        accuracy_gain=paired_share_gain(after.right, before.right),
        kept=bool(after.losses.mean() < before.losses.mean()),
    )
