"""Whether a model uses its context: its error when given another query's history instead."""

import numpy as np

from iclgauge.core.audit import Audit
from iclgauge.core.leaderboard import counted_losses, mean_loss, paired_difference
from iclgauge.core.protocols import Answer, Examples, Findings, Section
from iclgauge.core.registry import register
from iclgauge.data.pairing import donors_of
from iclgauge.measure.budget import forecasts_for, representative
from iclgauge.records.audit import AuditResult, ContextControl
from iclgauge.reports.wording import loss_name, number, with_ends

_TRAINED_QUERIES = 2000
# A gain from the context below this share of the error can be certain, and still not matter.
_SLIGHT = 0.05


@register
class Context(Section):
    name, title, order = "context", "Does it use its context?", 54
    topic = "Uses context"
    needs, prefers, slow = frozenset({"runs"}), frozenset({"trained"}), True

    def measure(self, audit: Audit, model: str) -> Findings:
        assert audit.problem is not None
        holdout, can = audit.problem.holdout, audit.runners[model].capabilities
        if audit.result.models[model].role != "model":
            return Findings(not_measured={"context_control": f"{model} is a baseline."})
        wanted = _TRAINED_QUERIES if "trained" in can else forecasts_for(audit, model, self.name)
        index, stepwise = representative(audit, model, holdout, wanted), "stepwise" in can
        if len(index) < 2:
            return Findings(not_measured={"context_control": "There are too few forecasts."})
        some = holdout.take(index)
        table, metric = some.table, audit.metric
        made = audit.predict(model, holdout, stepwise=stepwise).take(index)
        own = counted_losses(table, some.rows(made), metric, audit.cap)
        units = table.series.codes[np.unique(some.query, return_index=True)[1]]
        swapped = Examples(some.queries.with_context_of(donors_of(units)), some.answers, table)
        losses = audit.losses(model, swapped, stepwise=stepwise)
        control = ContextControl(
            swapped=mean_loss(table, losses, metric),
            own=mean_loss(table, own, metric),
            gain=paired_difference(table, losses, own, metric),
        )
        return Findings({"context_control": control})

    def answer(self, result: AuditResult) -> Answer | None:
        if (control := result.context_control) is None or result.text:
            return None
        row = result.models.get(result.measured_on.get(self.name, ""), result)
        gain, other = control.gain, control.swapped.mean
        verdict = "Yes" if gain.mean >= _SLIGHT * other else "Only slightly"
        stepwise = row.risk.target is not None and result.data.horizon > 1
        error = "fed the true value at each step, " * stepwise + f"its {loss_name(result)}"
        whose = "prompt's context" if result.data.origin == "task" else "series' history"
        return Answer(
            f"{verdict if gain.surely_positive else 'Not shown'}: {error} is "
            f"{number(control.own.mean if control.own else other - gain.mean)} with its own "
            f"context, and {number(other)} with another {whose}.",
            f"The paired difference is {with_ends(gain)}."
            + " The latest value stays its own." * (result.data.origin == "series"),
        )
