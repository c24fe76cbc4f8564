"""The paper's theorems, fed with a trained model's measured constants. They certify nothing."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from iclgauge.core import registry
from iclgauge.core.audit import Audit
from iclgauge.core.leaderboard import Entry, assess
from iclgauge.core.protocols import Answer, Findings, Metric, Section
from iclgauge.core.table import Groups
from iclgauge.learners.transformer import problem_and_training, splits_of
from iclgauge.problems.numeric import TRAINING_LOSS
from iclgauge.records.audit import AuditResult
from iclgauge.records.leaderboard import Assessment
from iclgauge.reports.wording import number, training_loss, with_ends
from iclgauge.sections.decomposition import TRAIN_EPISODES, source_risks
from iclgauge.settings.scoring import ScoringSettings
from iclgauge.stats.intervals import difference_interval, finite_losses

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SQUARED_ONLY = "Feedback gains forecast squared error only."

_TEMPLATE = """
{% set gap, constants = result.theory.gap, result.theory.constants %}
{% macro constant(key, name, note) %}
{% if constants[key] is not none %}{{ fact(name, constants[key] | number, note) }}{% endif %}
{% endmacro %}
<div class="columns">
  <dl class="facts">
    {{ fact("Discrepancy term", gap.discrepancy | number) }}
    {{ fact("Stability term", "not measured" if gap.stability is none else gap.stability | number,
            "From shortened twins" if result.stability.shortened else "") }}
    {{ fact("Concentration term", gap.concentration | number) }}
    {{ constant("loss_max", "Largest loss", "M in the paper") }}
    {{ constant("gradient_norm", "Gradient norm", "G in the paper") }}
    {{ constant("smoothness", "Smoothness", "The largest absolute Hessian eigenvalue"
                ~ ("; Lanczos did not always converge" if constants.unconverged else "")) }}
    {{ constant("input_lipschitz", "Input Lipschitz constant", "") }}
    {% if constants.lag_gains %}
    {{ fact("Largest feedback gain", constants.lag_gains | max | number) }}
    {% endif %}
  </dl>
  {% call figure("rollout-forecast", "Rollout error, forecast and observed") %}
  Forecast from how strongly each output responds to the outputs before it (the feedback gains).
  {% endcall %}
</div>
<p class="note">
  The largest loss is of all that were scored, and the other constants are the largest seen on
  {{ constants.episodes | counted("sample") }}. So all are lower estimates.
  {{ constants.not_measured.values() | unique | map("sentence") | join(" ") }}
</p>
"""


@registry.register
class Theory(Section):
    name, title, order = "theory", "The paper's theorems", 80
    template = _TEMPLATE
    needs, slow = frozenset({"trained"}), True

    def measure(self, audit: Audit, model: str) -> Findings:
        from iclgauge.fitting.setup import summarise
        from iclgauge.measure.constants import measure_constants
        from iclgauge.measure.theory_check import check_theory

        problem, training = problem_and_training(audit, model)
        settings = problem.settings
        study, tokens = training.study, training.validation.tokens
        loss = audit.metric if tokens else registry.metric(summarise(study).loss or TRAINING_LOSS)
        own = None if audit.metric is loss else _in_training_loss(audit, model, loss)
        scored = own or audit.result.models[model]
        risk, steps = scored.risk, scored.horizon.steps
        train, source, target = risk.teacher_forced

        constants = measure_constants(
            training.model, training.validation, samples=settings.budget.probes, seed=settings.seed
        )
        parts = (
            study.train.at_most(TRAIN_EPISODES),
            splits_of(audit, model).source_holdout,
            training.validation,
        )
        scored_losses = [finite_losses(training.model.losses(part)) for part in parts if len(part)]
        for stepwise in {training.model.network.feeds_back, False}:
            by_row = audit.losses(model, problem.holdout, stepwise=stepwise, metric=loss)
            output = problem.holdout.query * len(steps) + problem.holdout.table.step
            scored_losses.append(Groups.of(output).means(by_row))
        largest = max(constants.loss_max, *(float(each.max()) for each in scored_losses))
        seen: dict[str, object] = {"loss_max": largest}
        if len(steps) == 1 or tokens:
            why = _SQUARED_ONLY if len(steps) > 1 else "No output follows another."
            seen |= {"not_measured": constants.not_measured | {"lag_gains": why}}
            seen |= {"lag_gains": [], "lag_gains_typical": []}
        found = check_theory(
            constants.model_copy(update=seen),
            discrepancy=target.mean - source.mean,
            beta=audit.result.stability.beta_max,
            weights=np.broadcast_to(1.0, study.samples) if study.recipe.fresh else study.weights,
            cap=largest if own or settings.cap is None else settings.cap,
            delta=settings.delta,
            observed_gap=difference_interval(target, train),
            teacher_forced=[step.teacher_forced or 0.0 for step in steps],
            rollout=[step.rollout for step in steps],
        )
        return Findings({"theory": found.model_copy(update={"in_training_loss": own})})

    def answer(self, result: AuditResult) -> Answer | None:
        if result.theory is None:
            return None
        gap = result.theory.gap
        detail = "The theorem as printed does not hold in general, and certifies nothing."
        if gap.total >= gap.loss_max:
            detail += f" Its sum is no smaller than the range of losses, {number(gap.loss_max)}."
        return Answer(
            f"From training data to the target, its {training_loss(result)} changed by "
            f"{with_ends(gap.observed)}. The terms of the paper's Theorem 4 add up to "
            f"{number(gap.total)}{', leaving out stability' * (gap.stability is None)}.",
            detail,
        )

    def figures(self, result: AuditResult) -> dict[str, "Axes"]:
        from iclgauge.reports import canvas

        if not (rollout := result.theory and result.theory.rollout):
            return {}
        curves: dict[str, Sequence[float | None]] = {
            "Observed": rollout.observed,
            "From typical gains": rollout.from_typical_gains,
            "From the largest gains": rollout.from_largest_gains,
        }
        steps, loss = range(1, len(rollout.observed) + 1), training_loss(result)
        return {"rollout-forecast": canvas.curves("Steps ahead", loss, steps, curves)}


def _in_training_loss(audit: Audit, model: str, loss: Metric) -> Assessment:
    assert audit.problem is not None
    holdout, delta = audit.problem.holdout, audit.problem.settings.delta
    stepwise = None
    if "stepwise" in audit.runners[model].capabilities:
        stepwise = holdout.rows(audit.predict(model, holdout, stepwise=True))
    entry = Entry(audit.predictions[model], stepwise=stepwise)
    found = assess(audit.table, entry, loss, ScoringSettings(delta=delta), delta=delta)
    train, source = source_risks(audit, model, loss)
    risk = found.risk.model_copy(update={"train": train, "source": source})
    return found.model_copy(update={"risk": risk})
