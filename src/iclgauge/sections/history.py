"""The error against the length of the history, which says which --context to use."""

from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from iclgauge.core.audit import Audit
from iclgauge.core.leaderboard import counted_losses, mean_loss, paired_difference
from iclgauge.core.protocols import Answer, Findings, Section
from iclgauge.core.registry import register
from iclgauge.core.units import layout_of
from iclgauge.measure.budget import TOO_FEW, forecasts_for, representative
from iclgauge.problems.forecasting.problem import ForecastingProblem
from iclgauge.problems.forecasting.queries import SeriesQueries
from iclgauge.records.audit import AuditResult
from iclgauge.records.diagnosis import HistoryLengths, ShorterHistory
from iclgauge.reports.wording import listed, loss_name, number, signed, with_ends
from iclgauge.stats.comparison import FEWEST_FOR_A_LEAD
from iclgauge.words import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEWEST_LENGTHS, _MOST_LENGTHS = 2, 6
_FEWEST_FORECASTS, _USUAL_FORECASTS = 6, 32
# A change below this share of the error can be certain, and still not matter.
_SLIGHT = 0.01

_TEMPLATE = """
<div class="columns">
  {% call figure("history", "The cost of a shorter history") %}
  Above 0, the whole history did better. The intervals hold together.
  {% endcall %}
</div>
"""


@register
class History(Section):
    name, title, order = "history", "How much history does it need?", 51
    topic, template = "History", _TEMPLATE
    needs, slow = frozenset({"runs"}), True

    def applies(self, audit: Audit) -> bool:
        return isinstance(audit.problem, ForecastingProblem)

    def measure(self, audit: Audit, model: str) -> Findings:
        assert audit.problem is not None
        if (validation := audit.problem.development.validation) is None:
            return Findings(not_measured={self.name: "There is no cutoff before the holdout."})
        queries, calls = validation.queries, forecasts_for(audit, model, self.name)
        assert isinstance(queries, SeriesQueries)
        whole = int(np.median(queries.end - queries.start))
        count = min(max(calls // _USUAL_FORECASTS, _FEWEST_LENGTHS), _MOST_LENGTHS)
        if not (lengths := _lengths(whole, queries.period, count)):
            return Findings(not_measured={self.name: "The histories are too short to cut."})
        if not audit.problem.needs_validation(combined=False):
            # The whole histories may not have been forecast yet, so they share the budget.
            shuffled = np.random.default_rng(0).permutation(len(queries))
            validation = validation.take(np.sort(shuffled[: calls // (len(lengths) + 1)]))
            queries = cast("SeriesQueries", validation.queries)
        made, runner = audit.predict(model, validation), audit.runners[model]
        index = representative(audit, model, validation, calls // len(lengths))
        if len(index) < _FEWEST_FORECASTS:
            return Findings(not_measured={self.name: TOO_FEW})

        some, metric = validation.take(index), audit.metric
        table, layout = some.table, layout_of(some.table)
        periods = len(layout.blocks or ())
        if few_dates := periods < FEWEST_FOR_A_LEAD <= len(layout.series):
            table = replace(table, period=None, separate=None)
        full = counted_losses(table, some.rows(made.take(index)), metric)
        by_length, failed_at = [], []
        for length in lengths:
            predicted = runner.predict(queries.view(index).latest(length))
            if np.isnan(predicted.point).any():
                failed_at.append(length)
                continue
            losses = counted_losses(table, some.rows(predicted), metric)
            change = paired_difference(table, losses, full, metric, 0.05 / len(lengths))
            by_length.append(ShorterHistory(length=length, change=change))
        # A stepwise model reads a window whose length --context sets.
        fitted = any(
            name in audit.fitted or "stepwise" in audit.runners[name].capabilities
            for name in audit.parts(model)
        )
        error = mean_loss(table, full, metric).mean
        better = [each for each in by_length if _change_sign(each, error) < 0 and not fitted]
        found = HistoryLengths(
            forecasts=len(index),
            whole=whole,
            error=error,
            by_length=by_length,
            failed_at=failed_at,
            few_dates=few_dates,
            fitted=fitted,
            context=min(better, key=lambda each: each.change.mean).length if better else None,
        )
        return Findings({self.name: found})

    def answer(self, result: AuditResult) -> Answer | None:
        if (found := result.history) is None:
            return None
        detail = (
            f"These are {counted(found.forecasts, 'forecast')} from before the holdout, with about "
            f"{counted(found.whole, 'value')} each, so acting on them spoils no bound."
        )
        detail += " They are from few cutoffs, and speak of those dates only." * found.few_dates
        if found.fitted:
            detail += " This only describes the model: with --context it would be fitted anew."
        if found.failed_at:
            lengths = listed(f"{length:,}" for length in found.failed_at)
            failure = f"It fails on some histories of {lengths} values."
            if not found.by_length:
                return Answer(failure, detail)
            detail += f" {failure}"
        return Answer(_finding(found, loss_name(result)), detail)

    def figures(self, result: AuditResult) -> dict[str, "Axes"]:
        from iclgauge.reports import canvas

        if not (found := result.history) or not found.by_length:
            return {}
        labels = "Latest values given", f"{loss_name(result)} added to {number(found.error)}"
        changes = {each.length: each.change for each in found.by_length}
        none = found.by_length[0].change.model_copy(update={"mean": 0, "low": 0, "high": 0})
        return {self.name: canvas.intervals_over(*labels, changes | {found.whole: none})}


def _lengths(whole: int, period: int | None, count: int) -> list[int]:
    """Space lengths geometrically below `whole`, in whole seasons where those fit.

    >>> _lengths(620, 24, 3), _lengths(12, None, 2)
    ([48, 120, 264], [3, 6])
    """
    unit = period if period and 4 * period <= whole else 1
    shortest = max(min(2 * (period or 4), whole // 4 if unit == 1 else whole), 2)
    spaced = np.geomspace(shortest, whole, count + 1)[:-1]
    return sorted({n for n in (unit * round(each / unit) for each in spaced.tolist()) if n < whole})


def _change_sign(shorter: ShorterHistory, error: float) -> int:
    """Return 1 if it is clearly worse than the whole history, -1 if clearly better, else 0."""
    change = shorter.change
    return (abs(change.mean) > _SLIGHT * error) * (change.surely_positive - change.surely_negative)


def _finding(found: HistoryLengths, metric: str) -> str:
    def given(shorter: ShorterHistory) -> str:
        return (
            f"with only the latest {counted(shorter.length, 'value')}, its {metric} changes by "
            f"{with_ends(shorter.change, signed)} from {number(found.error)}."
        )

    keep = " Leave --context as it is." * (not found.fitted)
    if better := [each for each in found.by_length if _change_sign(each, found.error) < 0]:
        advice = f" Try --context {found.context}." * (found.context is not None)
        best = min(better, key=lambda each: each.change.mean)
        return f"A shorter history did better: {given(best)}{advice}"
    if worse := [each for each in found.by_length if _change_sign(each, found.error) > 0]:
        return f"A longer history helps: {given(worse[-1])}{keep}"
    shortest = found.by_length[0]
    if not any(each.change.mean or each.change.high for each in found.by_length):
        return f"The latest {counted(shortest.length, 'value')} give the same error as all of them."
    return f"No shorter history was clearly better or worse: {given(shortest)}{keep}"
