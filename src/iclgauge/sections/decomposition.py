"""The paper's four parts of the error: training, overfitting, shift and feedback."""

from typing import TYPE_CHECKING

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.core.audit import Audit
from iclgauge.core.leaderboard import mean_loss, paired_difference
from iclgauge.core.protocols import Answer, Findings, Metric, Section
from iclgauge.core.registry import register
from iclgauge.data.episodes import Episodes
from iclgauge.learners.transformer import splits_of, training_of
from iclgauge.problems.numeric import NumericProblem
from iclgauge.records.audit import AuditResult, Decomposition
from iclgauge.records.base import Interval
from iclgauge.records.probes import NOT_FED_BACK
from iclgauge.records.reweighting import Discrepancy
from iclgauge.reports.wording import listed, loss_name, number
from iclgauge.stats.intervals import difference_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TRAIN_EPISODES = 2500
_MEANINGS = {
    "training": "the error on training data",
    "overfitting": "what unseen data from the same source adds",
    "shift": "what the move to the target adds",
    "feedback": "what feeding its own outputs back in adds",
}
_WHERE_LOWER = {
    "overfitting": "on unseen source data than on training data",
    "shift": "on the target than on the source",
    "feedback": "with its own outputs fed back than with the true values",
}

_TEMPLATE = """
{# The section on shift has a test of its own. #}
{% set tested = result.shift and result.shift.traits %}
{% set test = not tested and result.discrepancy and result.discrepancy.test %}
<div class="columns">
  {% call figure("decomposition", "From training to the target") %}
  Each part starts where the last one ends. An easier target gives a negative shift.
  {% endcall %}
  <div>
    {% call table(["Part", result | loss_name]) %}
    {% for name, part in section.parts(result).items() %}
    <tr>{{ row_name(name | title, section.meanings[name] | capitalised) }}{{ cell(part) }}</tr>
    {% endfor %}
    {% endcall %}
    {% if test %}
    <p class="note">
      A permutation test finds {{ "a" if test.p_value <= 0.05 else "no clear" }} difference between
      source and target (p = {{ test.p_value | upper_bound }}). Their overlap is
      {{ "%.2f" | format(test.overlap) }}: 0 if they can always be told apart, and 1 if never.
    </p>
    {% for warning in test.warnings %}<p class="caution">{{ warning }}</p>{% endfor %}
    {% endif %}
  </div>
</div>
"""


@register
class Parts(Section):
    name, title, order = "decomposition", "Where the error comes from", 60
    topic, template, meanings = "Breakdown", _TEMPLATE, _MEANINGS
    needs, prefers, slow = frozenset({"runs"}), frozenset({"trained"}), True

    def measure(self, audit: Audit, model: str) -> Findings:
        problem, training, metric = audit.problem, training_of(audit, model), audit.metric
        assert isinstance(problem, NumericProblem)
        stepwise = "stepwise" in audit.runners[model].capabilities
        if training is None and not (stepwise and audit.result.data.origin == "task"):
            return Findings(not_measured={self.name: f"{model} is not a network trained here."})
        train, source = source_risks(audit, model, metric)
        forced, rolled = (
            audit.losses(model, problem.holdout, stepwise=s) for s in (stepwise, False)
        )
        shift = difference_interval(mean_loss(audit.table, forced, metric), source)
        parts = Decomposition(
            training=train,
            overfitting=difference_interval(source, train),
            shift=shift,
            feedback=paired_difference(audit.table, rolled, forced, metric) if stepwise else None,
        )
        test, absent = None, {}
        if training is not None:
            from iclgauge.reweight.choice import UNIFORM
            from iclgauge.reweight.comparison import run_shift_test

            pilot = training.trials[UNIFORM].learner
            test = run_shift_test(pilot, splits_of(audit, model), problem.settings.seed)
        if test is None:
            apart = len(splits_of(audit, model).known_target)
            why = f"{model} exposes no features." if apart else "There is no separate target."
            absent["discrepancy.test"] = why
        if not stepwise:
            absent["decomposition.feedback"] = NOT_FED_BACK
        elif problem.labelled:
            absent["decomposition.feedback"] = "A label is never fed back."
        records = {"decomposition": parts, "discrepancy": Discrepancy(plug_in=shift, test=test)}
        return Findings(records, absent, risk={"train": train, "source": source})

    def parts(self, result: AuditResult) -> dict[str, Interval]:
        parts = {name: part for name, part in result.decomposition or () if part}
        if result.data.horizon == 1:
            parts.pop("feedback", None)
        return parts

    def answer(self, result: AuditResult) -> Answer | None:
        parts = self.parts(result)
        if (total := sum(part.mean for part in parts.values())) <= 0:
            return None
        name = max(parts, key=lambda key: parts[key].mean)
        metric, largest = loss_name(result), f"{_MEANINGS[name]}: {number(parts[name].mean)}"
        if not parts[name].surely_positive:
            largest += ", though not clearly above 0"
        if parts[name].mean <= total or number(parts[name].mean) == number(total):
            return Answer(f"Of its {metric} of {number(total)}, the largest part is {largest}.")
        falls = listed(
            f"{number(-part.mean)} lower {_WHERE_LOWER[key]}"
            for key, part in parts.items()
            if part.mean < 0
        )
        return Answer(
            f"The largest part of its {metric} is {largest}. The total is only {number(total)}, "
            f"because the error is {falls}."
        )

    def figures(self, result: AuditResult) -> dict[str, "Axes"]:
        from iclgauge.reports import canvas

        parts = {name.title(): part for name, part in self.parts(result).items()}
        return {"decomposition": canvas.waterfall(parts, "Total", loss_name(result))}


def source_risks(audit: Audit, model: str, metric: Metric) -> list[Interval]:
    """Measure the error on training and held-out source data, teacher-forced if possible."""
    problem = audit.problem
    assert isinstance(problem, NumericProblem)
    splits, stepwise = splits_of(audit, model), "stepwise" in audit.runners[model].capabilities
    parts = splits.train.at_most(TRAIN_EPISODES), splits.source_holdout
    risks = []
    for part, weights in zip(parts, _group_weights(audit, model, *parts), strict=True):
        examples = problem.examples(part)
        losses = audit.losses(model, examples, stepwise=stepwise, metric=metric)
        by_row = None if weights is None else weights[examples.query]
        risks.append(mean_loss(examples.table, losses, metric, by_row))
    return risks


def _group_weights(audit: Audit, model: str, *parts: Episodes) -> list[Floats | None]:
    """Weight each part's episodes so that each group counts as much as it did in training.

    Held-out episodes have no training weight of their own, so this is as close to q as they
    get. Where they come from other groups, as held-out series do, all count the same.
    """
    training = training_of(audit, model)
    groups, codes = np.unique(splits_of(audit, model).train.group, return_inverse=True)
    shared = all(np.array_equal(np.unique(part.group), groups) for part in parts)
    if training is None or training.study.replica.weights is None or not shared:
        return [None] * len(parts)
    mass = np.bincount(codes, training.study.weights[: len(codes)])
    positions = [np.searchsorted(groups, part.group) for part in parts]
    return [(mass / np.bincount(position))[position] for position in positions]
