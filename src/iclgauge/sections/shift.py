"""Shift for any forecaster: the source against the target, or early periods against late."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from iclgauge.core.audit import Audit
from iclgauge.core.leaderboard import counted_losses
from iclgauge.core.protocols import Answer, Examples, Findings, Section
from iclgauge.core.registry import register
from iclgauge.measure.budget import TOO_FEW, forecasts_for
from iclgauge.measure.shift import MOST_WINDOWS, Errors, Side, compare_data
from iclgauge.problems.forecasting.problem import ForecastingProblem
from iclgauge.problems.forecasting.queries import SeriesQueries
from iclgauge.records.audit import AuditResult
from iclgauge.records.base import Interval
from iclgauge.records.diagnosis import Shift
from iclgauge.reports.wording import (
    loss_name,
    number,
    percent,
    shortened,
    signed,
    upper_bound,
    with_ends,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEWEST_FORECASTS = 4
_TRAITS_SHOWN = 8
_OFTEN_OUTSIDE = 0.25
# A trait's name, and how to say that the target has less or more of it.
_TRAITS = {
    "level": ("Level", "lower values", "higher values"),
    "change": ("Change from step to step", "smaller changes", "larger changes"),
    "reversal": ("Changes of direction", "fewer changes of direction", "more changes of direction"),
    "seasonal change": (
        "Change from a season before",
        "smaller changes from season to season",
        "larger changes from season to season",
    ),
}

_TEMPLATE = """
{% set sides = section.sides(result) %}
<div class="columns">
  {% call figure("shift", sides[0] ~ " against " ~ sides[1] | lower) %}
  Each part starts where the last one ends. Black lines are 95% intervals.
  {% endcall %}
  {% if result.shift.traits %}
  <div>
    {% call table(["The actual values", "Greater in the " ~ sides[1] | lower, "p"]) %}
    {% for each in result.shift.traits %}
    {% set variable = each.variable if result.data.variables | length > 1 else "" %}
    <tr>{{ row_name(section.traits[each.name][0], variable) }}
      <td>{{ each.larger | percent }}</td><td>{{ each.p_value | upper_bound }}</td></tr>
    {% endfor %}
    {% endcall %}
    <p class="note">
      The test uses no model. Its share is of pairs of windows, one from each side, and is 50% for
      data that are alike.
    </p>
  </div>
  {% endif %}
</div>
"""


@register
class DataShift(Section):
    name, title, order = "shift", "Has the data shifted?", 52
    topic, template, traits = "Shift", _TEMPLATE, _TRAITS
    needs, slow = frozenset({"runs"}), True

    def applies(self, audit: Audit) -> bool:
        return isinstance(audit.problem, ForecastingProblem)

    def measure(self, audit: Audit, model: str) -> Findings:
        problem, table, metric = audit.problem, audit.table, audit.metric
        assert isinstance(problem, ForecastingProblem)
        assert table.period is not None
        holdout, query = _side(problem, problem.holdout), problem.holdout.query
        if audit.result.data.target is None:
            periods = table.period.codes[np.unique(query, return_index=True)[1]]
            late = periods >= len(table.period.names) // 2
            if late.all():
                return Findings(not_measured={self.name: "There is one cutoff, and no target."})
            timed = replace(holdout, times=periods)
            sides = tested = [timed.take(np.flatnonzero(own)) for own in (~late, late)]
            predicted = [audit.predictions[model].take(own[query]) for own in (~late, late)]
        else:
            calls = forecasts_for(audit, model, self.name)
            fitted = any(name in audit.fitted for name in audit.parts(model))
            examples = problem.source_examples(MOST_WINDOWS, unseen=fitted)
            if examples is None or min(calls, len(examples.queries)) < _FEWEST_FORECASTS:
                why = TOO_FEW if calls < _FEWEST_FORECASTS else "The source is too short to score."
                return Findings(not_measured={self.name: why})
            tested = [_side(problem, examples), holdout]
            sides = [tested[0].take(tested[0].sample(calls)), holdout]
            some = sides[0].examples
            predicted = [some.rows(audit.predict(model, some)), audit.predictions[model]]

        losses = [
            counted_losses(side.examples.table, own, metric, audit.cap)
            for side, own in zip(sides, predicted, strict=True)
        ]
        errors = Errors(sides, losses, metric)
        source, target, change = errors.change()
        first, second = (side.take(side.sample()) for side in tested)
        inputs, rest, outside = errors.split() or (None, None, 0.0)
        found = Shift(
            forecasts=(len(sides[0].series), len(sides[1].series)),
            source=source,
            target=target,
            change=change,
            inputs=inputs,
            rest=rest,
            outside=outside,
            traits=compare_data(first, second, audit.result.data.variables)[:_TRAITS_SHOWN],
        )
        return Findings({self.name: found})

    def sides(self, result: AuditResult) -> tuple[str, str]:
        return ("Source", "Target") if result.data.target else ("Early periods", "Late periods")

    def answer(self, result: AuditResult) -> Answer | None:
        if (found := result.shift) is None:
            return None
        first, second = (f"the {side.lower()}" for side in self.sides(result))
        clear = found.change.surely_positive or found.change.surely_negative
        source, target, metric = number(found.source), number(found.target), loss_name(result)
        headline = f"Its {metric} is {source} on {first} and {target} on {second}"
        if source == target:
            headline = f"Its {metric} is {source} on both {first} and {second}."
        else:
            headline += f", a change that {'is unlikely to' if clear else 'could'} be chance."
        if not found.traits:
            headline += " There are too few cutoffs to test whether the data differ."
        elif (trait := found.traits[0]).p_value <= 0.05:
            where = f" in {shortened(trait.variable, 30)}" * (len(result.data.variables) > 1)
            how = _TRAITS[trait.name][1 + (trait.larger > 0.5)]
            headline += f" The data differ, with {how}{where} (p = {upper_bound(trait.p_value)})."
        else:
            headline += " The data show no clear difference."
        detail = (
            f"The change is {with_ends(found.change, signed)}, from {found.forecasts[0]:,} and "
            f"{found.forecasts[1]:,} forecasts."
        )
        if found.inputs and found.rest:
            part = f" Of the change, different inputs explain {with_ends(found.inputs, signed)}"
            headline += f"{part}." * clear
            detail += f"{part}." * (not clear)
            detail += (
                f" That part is what a fit on {first} predicts from how hard each history was for "
                "naive forecasts. The rest is a change in what follows such histories."
            )
            if found.outside > _OFTEN_OUTSIDE:
                detail += f" For {percent(found.outside)} of the histories, the fit extrapolates."
        if result.decomposition and result.data.horizon > 1:
            detail += " The parts of the error, below, measure shift one step ahead instead."
        return Answer(headline, detail)

    def figures(self, result: AuditResult) -> dict[str, "Axes"]:
        from iclgauge.reports import canvas

        if (found := result.shift) is None:
            return {}
        first, second = self.sides(result)
        parts = {"Change": found.change}
        if found.inputs and found.rest:
            parts = {"Different inputs": found.inputs, "The rest": found.rest}
        parts = {first: Interval(mean=found.source, low=None, high=None)} | parts
        return {self.name: canvas.waterfall(parts, second, loss_name(result))}


def _side(problem: ForecastingProblem, examples: Examples) -> Side:
    """Make one side of the comparison. Series without dates are lined up by their ends."""
    queries, grid = examples.queries, problem.grid
    assert isinstance(queries, SeriesQueries)
    series = np.searchsorted(grid.names, queries.series)
    ends = 0 if problem.summary.dated else grid.steps[grid.bounds[series + 1] - 1]
    return Side(examples, series, queries.time - ends)
