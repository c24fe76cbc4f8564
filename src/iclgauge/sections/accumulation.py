"""How the error grows with the step, and how much of that comes from feeding forecasts back."""

from copy import copy
from typing import TYPE_CHECKING

import numpy as np

from iclgauge.core.audit import Audit
from iclgauge.core.leaderboard import counted_losses, figures_by, mean_loss, paired_difference
from iclgauge.core.protocols import Answer, Findings, Section
from iclgauge.core.registry import register
from iclgauge.core.table import Groups, Predictions
from iclgauge.learners.baselines import Naive
from iclgauge.measure.budget import TOO_FEW, fed_back_after, forecasts_for, representative
from iclgauge.problems.forecasting.problem import ForecastingProblem
from iclgauge.records.audit import AuditResult
from iclgauge.records.diagnosis import Accumulation, Feedback
from iclgauge.reports.standings import Standings
from iclgauge.reports.wording import loss_name, number, signed, with_ends
from iclgauge.words import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEWEST_FORECASTS = 4

_TEMPLATE = """
<div class="columns">
  {% call figure("accumulation", "The error at each step") %}
  {% if result.accumulation.feedback %}The gap between the lines is the cost of feedback.
  {% else %}Where the baseline's error rises too, that step is harder to forecast.{% endif %}
  {% endcall %}
</div>
"""


@register
class Growth(Section):
    name, title, order = "accumulation", "Does the error grow with the step?", 53
    topic, template = "Later steps", _TEMPLATE
    needs, slow = frozenset({"runs"}), True

    def applies(self, audit: Audit) -> bool:
        return isinstance(audit.problem, ForecastingProblem) and audit.result.data.horizon > 1

    def measure(self, audit: Audit, model: str) -> Findings:
        assert isinstance(audit.problem, ForecastingProblem)
        holdout, data, metric = audit.problem.holdout, audit.result.data, audit.metric
        losses = counted_losses(audit.table, audit.predictions[model], metric, audit.cap)
        # Whole seasons are compared where two fit, since some times of a season are harder.
        steps = data.period if data.period and 2 * data.period <= data.horizon else 1
        rows = np.full(holdout.answers.shape, -1)
        rows[holdout.observed] = np.arange(len(losses))
        early, late = rows[:, :steps].ravel(), rows[:, -steps:].ravel()
        if not (both := (early >= 0) & (late >= 0)).any():
            return Findings(not_measured={self.name: "No forecast has a first and a last value."})
        table, first, last = audit.table.take(early[both]), losses[early[both]], losses[late[both]]
        feedback = _feedback(audit, audit.problem, model)
        found = Accumulation(
            steps=steps,
            first=mean_loss(table, first, metric).mean,
            last=mean_loss(table, last, metric).mean,
            growth=paired_difference(table, last, first, metric),
            feedback=None if isinstance(feedback, str) else feedback,
        )
        absent = {f"{self.name}.feedback": feedback} if isinstance(feedback, str) else {}
        return Findings({self.name: found}, absent)

    def answer(self, result: AuditResult) -> Answer | None:
        if (found := result.accumulation) is None:
            return None
        metric, growth, data = loss_name(result), found.growth, result.data
        first, last = "at step 1", f"at step {data.horizon:,}"
        if found.steps > 1:
            first, last = f"over the first {found.steps:,} steps", f"over the last {found.steps:,}"
        verb = "rises" if growth.surely_positive else "falls" if growth.surely_negative else "goes"
        headline = (
            f"Its {metric} {verb} from {number(found.first)} {first} to {number(found.last)} {last}"
        )
        headline += ", a change that could be chance." if verb == "goes" else "."
        if number(found.first) == number(found.last):
            headline = f"Its {metric} is {number(found.first)} both {first} and {last}."
        detail = f"The change is {with_ends(growth, signed)}."
        if found.steps == 1 and data.period and data.horizon % data.period == 0:
            headline += " Each step always falls at the same time of the season, which counts too."
        if own := found.feedback:
            every = "each step" if own.every == 1 else f"every {own.every:,} steps"
            headline += (
                f" The model reads its own forecasts after {every}. That adds "
                f"{with_ends(own.cost)} to its {metric}, against being told the true values, "
                "which would help any model."
            )
            detail += (
                f" On {counted(own.forecasts, 'forecast')}, the true values in place of its own "
                f"take the {metric} from {number(own.error)} to "
                f"{number(own.error - own.cost.mean)}."
            )
        return Answer(headline, detail)

    def figures(self, result: AuditResult) -> dict[str, "Axes"]:
        from iclgauge.reports import canvas

        lines, steps = {}, result.breakdowns.get("step")
        if own := result.accumulation and result.accumulation.feedback:
            lines = {"Fed its own forecasts": own.by_step, "Fed the truth": own.by_step_with_truth}
        elif steps and len(steps.slices) == result.data.horizon:
            model, rows = result.measured_on[self.name], Standings(result).rows
            rivals = [row.name for row in rows if row.role == "baseline" and row.name != model]
            lines = {
                canvas.drawable(name, 28) or "The model": [at.errors[name] for at in steps.slices]
                for name in (model, *rivals[:1])
            }
        if {len(line) for line in lines.values()} != {result.data.horizon}:
            return {}
        ahead = range(1, result.data.horizon + 1)
        return {self.name: canvas.curves("Steps ahead", loss_name(result), ahead, lines)}


def _feedback(audit: Audit, problem: ForecastingProblem, model: str) -> Feedback | str:
    """Forecast again with the true values in place of the model's own, or say why not."""
    holdout, metric, runner = problem.holdout, audit.metric, audit.runners[model]
    made = audit.predict(model, holdout)
    unknown = f"{model} is not known to read its own forecasts."
    if model in Naive.names:
        return f"{model} repeats values of the history, so it has no forecast to feed back."
    if every := fed_back_after(audit, model):
        index = representative(audit, model, holdout, forecasts_for(audit, model, Growth.name))
        if len(index) < _FEWEST_FORECASTS:
            return TOO_FEW
        some, made = holdout.take(index), made.take(index)
        point, quantiles = made.point.copy(), copy(made.quantiles)
        for step in range(every, audit.result.data.horizon, every):
            later = runner.predict(problem.restarted(index, step, every))
            if np.isnan(later.point).any():
                return "A forecast from the true values failed."
            point[:, step : step + every] = later.point
            if quantiles is not None:
                quantiles[:, step : step + every] = later.quantiles
        informed = Predictions(point, quantiles, made.levels)
    elif "stepwise" in runner.capabilities:
        some, informed = holdout, audit.predict(model, holdout, stepwise=True)
        apart = ~np.isclose(made.point, informed.point, rtol=1e-6, atol=0, equal_nan=True)
        if not (steps := np.flatnonzero(apart[:, 1:].any(axis=(0, 2)))).size:
            return unknown
        every = int(steps[0]) + 1
    else:
        return unknown
    table = some.table
    losses, with_truth = (
        counted_losses(table, some.rows(each), metric, audit.cap) for each in (made, informed)
    )
    own, true = (figures_by(table, x, metric, Groups.of(table.step)) for x in (losses, with_truth))
    return Feedback(
        every=every,
        forecasts=len(some.queries),
        error=mean_loss(table, losses, metric).mean,
        cost=paired_difference(table, losses, with_truth, metric),
        by_step=own.tolist(),
        by_step_with_truth=true.tolist(),
    )
