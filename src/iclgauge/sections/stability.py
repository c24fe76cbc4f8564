"""How much a trained model depends on single samples, found by training it again without them."""

from typing import TYPE_CHECKING

from iclgauge.core.audit import Audit
from iclgauge.core.protocols import Answer, Findings, Section
from iclgauge.core.registry import register
from iclgauge.learners.transformer import problem_and_training
from iclgauge.records.audit import AuditResult
from iclgauge.reports.stability import screen_note, twins_note
from iclgauge.reports.wording import number, training_loss, with_ends
from iclgauge.words import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TEMPLATE = """
{% set influence, swaps = result.influence, result.demonstration_sensitivity %}
<div class="columns">
  {% call figure("training", "Training curves") %}
  With uniform weights. Step {{ result.training.supported_steps }} is the earliest that validation
  cannot tell from the best.
  {% endcall %}
  {% call figure("beta", "Beta over training") %}
  The change in a loss between a twin and its original, with seeds averaged first.
  {% endcall %}
  {% call figure("gap", "The gap over training") %}A widening gap is a sign of overfitting.
  {% endcall %}
  {% call figure("twin-divergence", "Twin divergence") %}
  How far a twin's parameters have moved from its original's.
  {% endcall %}
  {% call figure("demonstrations", "Swapping one demonstration") %}
  It moves a loss by {{ swaps.mean | with_ends }} on average, and by {{ swaps.largest | number }} at
  most. Nothing is retrained, so this is not beta.
  {% endcall %}
  {% if result.worst_fitted %}
  <div>
    <h4>The samples that it fits worst</h4>
    {% call table(["Sample", "Training loss"]) %}
    {% for each in result.worst_fitted %}
    <tr>{{ row_name(each | sample_name) }}<td>{{ each.loss | number }}</td></tr>
    {% endfor %}
    {% endcall %}
    <p class="note">Look here first for corrupted data.</p>
  </div>
  {% endif %}
  {% if influence %}
  <div>
    <h4>The samples that help and harm the most</h4>
    {% call table(["Sample", "Screen", "Retrained"]) %}
    {% for each in influence.helpful[:5] + influence.harmful[:5] | reverse | list %}
    <tr>{{ row_name(each | sample_name) }}<td>{{ each.screened | signed }}</td>
      <td>{{ "-" if each.exact is none else each.exact | signed }}</td></tr>
    {% endfor %}
    {% endcall %}
    <p class="note">
      The change in validation loss if the sample is {{ influence.change }}d, so positive where it
      helps. The screen predicts it without retraining. {{ section.note(result) }}
    </p>
  </div>
  {% endif %}
</div>
"""


@register
class Twins(Section):
    name, title, order = "stability", "How stable is its training?", 70
    topic, template = "Training", _TEMPLATE
    needs, slow = frozenset({"trained"}), True

    def measure(self, audit: Audit, model: str) -> Findings:
        from iclgauge.fitting.setup import summarise
        from iclgauge.measure.retraining import retrain
        from iclgauge.training.loop import NO_SAMPLES

        problem, training = problem_and_training(audit, model)
        settings = problem.settings
        study, steps = training.study, settings.twin_steps or settings.budget.twin_steps
        fresh = study.recipe.fresh
        found = retrain(
            training.model, None if fresh else study, training.validation, settings, steps
        )
        if fresh:
            found.not_measured |= dict.fromkeys(["stability", "influence"], NO_SAMPLES)
        records = found.findings | {"model": summarise(study), "training": training.curve}
        return Findings(records, found.not_measured, found.files)

    def note(self, result: AuditResult) -> str:
        return screen_note(result.influence) if result.influence else ""

    def answer(self, result: AuditResult) -> Answer | None:
        twins, loss = result.stability, training_loss(result)
        if twins.twins:
            return Answer(
                f"Replacing one training sample changes the final model's {loss} by about "
                f"{number(twins.beta_mean)}, and by {number(twins.beta_max)} at most in the "
                f"cases tried{', in a shortened training' * twins.shortened}.",
                "These are lower estimates of the paper's beta. A twin repeats the training with "
                f"one sample replaced: {twins_note(result)}",
            )
        if result.training and (points := result.training.points):
            return Answer(
                f"Over {counted(points[-1].step, 'training step')}, its {loss} on validation data "
                f"went from {number(points[0].validation)} to {number(points[-1].validation)}."
            )
        if swaps := result.demonstration_sensitivity:
            return Answer(
                f"Replacing one demonstration changes its {loss} by {with_ends(swaps.mean)}."
            )
        return None

    def figures(self, result: AuditResult) -> dict[str, "Axes"]:
        from iclgauge.reports import canvas

        loss, steps, figures = training_loss(result), result.stability.over_steps, {}
        if points := result.training.points if result.training else []:
            curves = {
                "Validation": [each.validation for each in points],
                "Training": [each.train for each in points],
            }
            figures["training"] = canvas.curves(
                "Training step", loss, [x.step for x in points], curves
            )
        over_twins = {
            "beta": ("Beta", {"Mean": "beta_mean", "Largest seen": "beta_max"}),
            "gap": ("Gap", {"Validation minus training": "gap"}),
            "twin-divergence": ("Distance", {"Mean": "distance_mean", "Largest": "distance_max"}),
        }
        for name, (label, fields) in over_twins.items() if steps else ():
            curves = {key: [getattr(at, field) for at in steps] for key, field in fields.items()}
            figures[name] = canvas.curves("Training step", label, [x.step for x in steps], curves)
        if (swaps := result.demonstration_sensitivity) and swaps.by_position:
            places, curves = range(1, len(swaps.by_position) + 1), {"Mean": swaps.by_position}
            figures["demonstrations"] = canvas.curves("Position", "Change in loss", places, curves)
        return figures
