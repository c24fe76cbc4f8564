"""Whether weighting the source's samples toward the target helped a trained model."""

from iclgauge.core.audit import Audit
from iclgauge.core.protocols import Answer, Findings, Section
from iclgauge.core.registry import register
from iclgauge.learners.transformer import problem_and_training, splits_of
from iclgauge.records.audit import AuditResult
from iclgauge.records.reweighting import GroupShift, Reweighting
from iclgauge.reports.wording import sentence, spaced, standing, training_loss, with_ends
from iclgauge.words import counted

_MOVES_EACH_WAY = 6

_TEMPLATE = """
{% set found = result.reweighting %}
{% for warning in found.warnings %}<p class="caution">{{ warning }}</p>{% endfor %}
{% call table(["Weighting", "Validation", "Gain", "Holdout", "Gain", "Effective samples"]) %}
{% for name, each in found.candidates.items() %}
<tr class="{{ 'chosen' if name == found.chosen else '' }}">
  {{ row_name(name | spaced, each.description) }}
  {{ cell(each.validation) }}{{ gain_cell(each.validation_gain) }}
  {{ cell(each.target) }}{{ gain_cell(each.target_gain) }}
  <td>{{ each.effective_size | round | int }}</td>
</tr>
{% endfor %}
{% endcall %}
<p class="note">
  Errors are the {{ "" if result.model.loss else "teacher-forced" }} {{ result | training_loss }},
  and gains are over uniform weights. Validation data alone made the choice.
</p>
{% if found.groups %}
<details>
  <summary>The groups that gained and lost the most weight</summary>
  {% call table(["Group", "Uniform", (found.groups_of or "Reweighted") | spaced]) %}
  {% for each in section.moved_most(found.groups) %}
  <tr>{{ row_name(each.group) }}
    <td>{{ each.before | percent }}</td><td>{{ each.after | percent }}</td></tr>
  {% endfor %}
  {% endcall %}
</details>
{% endif %}
"""


@register
class Weightings(Section):
    name, title, order = "reweighting", "Does reweighting toward the target help?", 75
    topic, template = "Weights help", _TEMPLATE
    needs, slow = frozenset({"trained"}), True

    def measure(self, audit: Audit, model: str) -> Findings:
        from iclgauge.reweight.comparison import compare_candidates

        training, splits = problem_and_training(audit, model)[1], splits_of(audit, model)
        if not len(splits.holdout):
            why = "No holdout window has a whole context without a gap."
            return Findings(not_measured={self.name: why})
        found = compare_candidates(training, splits, training.validation)
        if training.study.recipe.fresh:
            found = _with_sample_count(found, training.study.samples)
        return Findings({"reweighting": found})

    def moved_most(self, groups: list[GroupShift]) -> list[GroupShift]:
        ranked, half = sorted(groups, key=lambda each: each.before - each.after), _MOVES_EACH_WAY
        return ranked if len(ranked) <= 2 * half else ranked[:half] + ranked[-half:]

    def answer(self, result: AuditResult) -> Answer | None:
        found = result.reweighting
        if found is None or len(found.candidates) < 2:
            return None
        if found.chosen == "uniform":
            tried = counted(len(found.candidates) - 1, "other weighting")
            headline = f"Not shown: uniform weights were kept after trying {tried}."
            return Answer(headline, sentence(found.reason))
        gain = found.candidates[found.chosen].target_gain
        verdict = {"ahead": "Yes", "unclear": "Not shown", "behind": "No"}[standing(gain)]
        return Answer(
            f'{verdict}: the weighting "{spaced(found.chosen)}" was chosen, and its gain in '
            f"{training_loss(result)} on the holdout is {with_ends(gain)}.",
            f"{sentence(found.reason)} Its weights are worth {found.effective_size:,.0f} of "
            f"{counted(found.samples, 'sample')}.",
        )


def _with_sample_count(uniform: Reweighting, samples: int) -> Reweighting:
    """Count every episode of a training on fresh batches, not only the few kept to score."""
    sizes = {"effective_size": float(samples)}
    candidates = {
        name: candidate.model_copy(update=sizes | {"largest_weight": 1 / samples})
        for name, candidate in uniform.candidates.items()
    }
    return uniform.model_copy(update={**sizes, "samples": samples, "candidates": candidates})
