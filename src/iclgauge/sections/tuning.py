"""Whether fine-tuning helped a pretrained forecaster, and with which weights."""

from typing import TYPE_CHECKING

from iclgauge.core.audit import Audit
from iclgauge.core.leaderboard import counted_losses, mean_loss, paired_difference
from iclgauge.core.protocols import Answer, Findings, Section
from iclgauge.core.registry import register
from iclgauge.learners.tuned_chronos import TunedChronos, TunedPipeline
from iclgauge.records.audit import AuditResult
from iclgauge.reports.wording import loss_name, standing, with_ends
from iclgauge.words import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELS = {"uniform": "Uniform", "pooled": "Pooled with the target", "eq5": "Eq. 5"}
_TEMPLATE = """
{% set found = result.tuning %}
{% for warning in found.warnings %}<p class="caution">{{ warning }}</p>{% endfor %}
{% call table(["Weights", "Best step", "Gain on validation", "Holdout", "Gain on the holdout"]) %}
{% for name, each in found.weightings.items() %}
<tr class="{{ 'chosen' if name == found.chosen else '' }}">
  {{ row_name(section.labels[name], "worth %s windows" % (each.effective_size | round | number)) }}
  <td>{{ each.step }}</td>{{ gain_cell(each.validation_gain) }}
  {{ cell(each.holdout) }}{{ gain_cell(each.holdout_gain) }}
</tr>
{% endfor %}
{% endcall %}
<p class="note">
  Gains are over the frozen model, and validation data alone made the choice. Training took
  {{ found.model.steps }} steps on windows of up to {{ found.context }} past values.
</p>
<div class="columns">
  {% call figure("tuning-validation", "Validation error over training") %}
  Step 0 is the frozen model.
  {% endcall %}
  {% call figure("tuning-gap", "The gap over training") %}
  Quantile loss on validation windows, minus that on training windows. A rise shows overfitting.
  {% endcall %}
</div>
"""


class TuningSection(Section):
    needs, slow = frozenset({"tuned"}), True

    def applies(self, audit: Audit) -> bool:
        return any("tuned" in runner.capabilities for runner in audit.runners.values())

    def learner(self, audit: Audit, model: str) -> TunedChronos:
        predictor = audit.runners[model].predictor
        assert isinstance(predictor, TunedPipeline)
        return predictor.learner


@register
class TuningGain(TuningSection):
    name, title, order = "tuning", "Does fine-tuning help?", 48
    topic, template, labels = "Tuning helps", _TEMPLATE, _LABELS

    def measure(self, audit: Audit, model: str) -> Findings:
        assert audit.problem is not None
        learner, table, metric = self.learner(audit, model), audit.table, audit.metric
        tuned, holdout = learner.tuned(), audit.problem.holdout
        frozen = counted_losses(table, audit.predictions[learner.base.name], metric, audit.cap)
        losses = {
            name: learner.losses(theta, holdout, metric) for name, theta in tuned.best.items()
        }
        weightings = {
            name: tuned.record.weightings[name].model_copy(
                update={
                    "holdout": mean_loss(table, own, metric),
                    "holdout_gain": paired_difference(table, frozen, own, metric),
                    "gain_over_uniform": paired_difference(table, losses["uniform"], own, metric),
                }
            )
            for name, own in losses.items()
        }
        return Findings({"tuning": tuned.record.model_copy(update={"weightings": weightings})})

    def folder(self, result: AuditResult) -> str:
        return f"models/{list(result.models).index(result.measured_on[self.name]) + 1}"

    def answer(self, result: AuditResult) -> Answer | None:
        if (found := result.tuning) is None:
            return None
        if found.chosen is None:
            return Answer(
                "Not shown: no step clearly beat the frozen model on validation data, so the tuned "
                "model keeps the pretrained weights."
            )
        kept = found.weightings[found.chosen]
        gain = kept.holdout_gain
        assert gain is not None
        verdict = {"ahead": "Yes", "unclear": "Not shown", "behind": "No"}[standing(gain)]
        how = {"uniform": "", "pooled": " pooled with the target", "eq5": " with Eq. 5's weights"}
        return Answer(
            f"{verdict}: validation kept {counted(kept.step, 'step')}{how[found.chosen]}, and the "
            f"gain in {loss_name(result)} on the holdout is {with_ends(gain)}. Chronos loads the "
            f"tuned model from {self.folder(result)} in the run folder."
        )

    def figures(self, result: AuditResult) -> dict[str, "Axes"]:
        from iclgauge.reports import canvas

        assert result.tuning is not None
        curves = {_LABELS[k]: each.points for k, each in result.tuning.weightings.items()}
        figures = {}
        for field, label in {"validation": loss_name(result), "gap": "Gap"}.items():
            lines = {name: [getattr(at, field) for at in own] for name, own in curves.items()}
            steps = [at.step for at in curves["Uniform"]]
            figures[f"tuning-{field}"] = axes = canvas.curves("Training step", label, steps, lines)
            axes.autoscale(axis="y")  # From zero, a gain of a few percent could not be seen.
        return figures
