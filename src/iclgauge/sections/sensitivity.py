"""Stability of a frozen forecaster: how far one wrong past value moves its forecast."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from iclgauge.arrays import Floats, Ints
from iclgauge.core.audit import Audit
from iclgauge.core.leaderboard import counted_losses, mean_loss
from iclgauge.core.protocols import Answer, Examples, Findings, Section
from iclgauge.core.registry import register
from iclgauge.core.table import Predictions
from iclgauge.core.units import layout_of
from iclgauge.measure.budget import TOO_FEW, forecasts_for, representative
from iclgauge.problems.forecasting.problem import ForecastingProblem
from iclgauge.problems.forecasting.queries import SeriesQueries
from iclgauge.records.audit import AuditResult
from iclgauge.records.diagnosis import Response, Sensitivity
from iclgauge.reports.wording import listed, loss_name, number, percent
from iclgauge.stats.intervals import mean_interval
from iclgauge.words import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MISTAKE = 3.0
_ROUNDING = 1e-6
_ALIKE = 0.8
_FEWEST_AGES, _MOST_AGES = 3, 12
_FEWEST_FORECASTS, _USUAL_FORECASTS = 4, 16

_TEMPLATE = """
<div class="columns">
  {% call figure("sensitivity", "The effect of one wrong value") %}
  The move is the {{ scale.name }} between the forecasts with and without the mistake. Only these
  places were tried.
  {% endcall %}
  {% call table(["Steps back", "Move in " ~ scale.name, "Worst step, of the mistake"]) %}
  {% for each in result.sensitivity.by_age %}
  <tr>{{ row_name(each.age | string) }}{{ cell(each.move) }}
    <td>{{ each.gain.mean | percent }}</td></tr>
  {% endfor %}
  {% endcall %}
</div>
"""


@register
class WrongValues(Section):
    name, title, order = "sensitivity", "What does one wrong past value do?", 50
    topic, template = "Wrong values", _TEMPLATE
    needs, slow = frozenset({"runs"}), True

    def applies(self, audit: Audit) -> bool:
        return isinstance(audit.problem, ForecastingProblem)

    def measure(self, audit: Audit, model: str) -> Findings:
        assert audit.problem is not None
        holdout = audit.problem.holdout
        if any(audit.runners[name].predictor.random for name in audit.parts(model)):
            return Findings(not_measured={self.name: f"{model} is random, so its forecasts move."})
        queries, calls = holdout.queries, forecasts_for(audit, model, self.name)
        assert isinstance(queries, SeriesQueries)
        lengths, made = queries.end - queries.start, audit.predict(model, holdout)
        count = min(max(calls // _USUAL_FORECASTS, _FEWEST_AGES), _MOST_AGES)
        ages = _ages(int(np.median(lengths)), queries.period, count)
        places = np.maximum(queries.end[:, None] - ages, 0)
        usable = lengths >= ages[-1]
        complete = usable & ~np.isnan(queries.values[places, 0]).any(axis=1)
        usable = complete if complete.sum() >= _FEWEST_FORECASTS else usable
        index = representative(audit, model, holdout, calls // len(ages), usable)
        if len(index) < _FEWEST_FORECASTS:
            return Findings(not_measured={self.name: TOO_FEW})

        some, made, by_age, failed = holdout.take(index), made.take(index), [], 0
        table, metric = some.table, audit.metric
        mistakes = np.zeros(some.answers.shape)
        mistakes[some.observed] = table.scale
        sizes = _MISTAKE * mistakes.max(axis=1)
        against_own = replace(some, table=replace(table, actual=made.point[some.observed]))
        for age in ages.tolist():
            moved = audit.predict(model, _with_mistakes(some, age, sizes)).point
            kept = np.flatnonzero(~np.isnan(moved).any(axis=(1, 2)))
            failed += len(index) - len(kept)
            if len(kept):
                own = against_own.take(kept)
                losses = counted_losses(own.table, own.rows(Predictions(moved[kept])), metric)
                gains = (np.abs(moved - made.point) / sizes[:, None]).max(axis=(1, 2))[kept]
                units = layout_of(own.table).units.codes.astype(str)
                gain = mean_interval(gains[own.query], units, non_negative=True)
                by_age.append(
                    Response(age=age, move=mean_loss(own.table, losses, metric), gain=gain)
                )
        error = mean_loss(table, counted_losses(table, some.rows(made), metric), metric).mean
        found = Sensitivity(
            forecasts=len(index), mistake=_MISTAKE, error=error, by_age=by_age, failed=failed
        )
        return Findings({self.name: found})

    def answer(self, result: AuditResult) -> Answer | None:
        if (found := result.sensitivity) is None:
            return None
        failed = counted(found.failed, "forecast")
        failures = f" A wrong value made {failed} fail." if found.failed else ""
        if not found.by_age:
            return Answer(failures.strip())
        most, least = (pick(found.by_age, key=lambda x: x.move.mean) for pick in (max, min))
        oldest, metric = found.by_age[-1], loss_name(result)
        detail = (
            f"Each mistake is {number(found.mistake)} times the series' naive error, up or down. "
            f"It is tried on {counted(found.forecasts, 'forecast')}, whose {metric} is "
            f"{number(found.error)}."
        )
        if not most.gain.mean:
            places = counted(len(found.by_age), "place")
            return Answer(
                f"A wrong past value moved no forecast, in {places} tried.{failures}", detail
            )
        tied = [x for x in found.by_age if x.move.mean >= (1 - _ROUNDING) * most.move.mean]
        ages = listed([f"{each.age:,}" for each in tied], "or")
        where = "most when it is " + ("the latest" if ages == "1" else f"{ages} steps back")
        move = oldest.move.mean if oldest.move.mean > _ROUNDING * most.move.mean else 0
        older = f" A wrong value {oldest.age:,} steps back moves it by {number(move)}."
        if alike := least.move.mean >= _ALIKE * most.move.mean:
            where = "about as far wherever it is"
        return Answer(
            f"One wrong past value moves the forecast {where}: by {number(most.move.mean)} in "
            f"{metric}, and by {percent(most.gain.mean)} of the mistake at the worst step."
            f"{older * (oldest not in tied and not alike)}{failures}",
            detail,
        )

    def figures(self, result: AuditResult) -> dict[str, "Axes"]:
        from iclgauge.reports import canvas

        if not (found := result.sensitivity.by_age if result.sensitivity else []):
            return {}
        labels = "Steps back to the wrong value", f"Move in {loss_name(result)}"
        return {self.name: canvas.intervals_over(*labels, {x.age: x.move for x in found})}


def _ages(longest: int, period: int | None, count: int) -> Ints:
    """Choose the steps back to try: the latest value, a season back, the oldest, and between.

    >>> _ages(600, 24, 6).tolist()
    [1, 2, 6, 24, 120, 600]
    """
    ages = {1, longest, min(period or 2, longest)}
    if count > len(ages):
        ages.add(min(2, longest))
    while len(ages) < min(count, longest):
        ordered = np.array(sorted(ages))
        widest = (ordered[1:] / ordered[:-1] * (np.diff(ordered) > 1)).argmax()
        ages.add(max(int(np.sqrt(ordered[widest : widest + 2].prod())), ordered[widest] + 1))
    return np.array(sorted(ages))


def _with_mistakes(examples: Examples, age: int, sizes: Floats) -> Examples:
    """Shift one past value up or down in turn, but keep a non-negative series above 0."""
    queries = examples.queries.take(np.arange(len(sizes)))
    assert isinstance(queries, SeriesQueries)
    never_negative = [~(own < 0).any(axis=0) for own in queries.histories]
    true = np.array([own[-age] for own in queries.filled])
    up = (np.arange(len(sizes)) % 2 == 0)[:, None] | (np.array(never_negative) & (true <= sizes))
    queries.values[queries.end - age] = true + np.where(up, sizes, -sizes)
    return replace(examples, queries=queries)
