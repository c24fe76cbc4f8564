"""Advice on a training's settings. Which model to use is left to the leaderboard."""

import re

from iclgauge.core.audit import Audit
from iclgauge.core.protocols import Answer, Findings, Section
from iclgauge.core.registry import register
from iclgauge.measure.advice import on_stability, on_steps
from iclgauge.records.audit import AuditResult

# Text runs and format 1 also compare models on validation data, which the holdout may contradict.
_COMPARISON = re.compile(r"Consider .* instead: |On validation (rows \(|data the model does no)")

_TEMPLATE = """
<ul>{% for line in section.lines(result)[1:] %}<li>{{ line }}</li>{% endfor %}</ul>
"""


@register
class Advice(Section):
    name, title, order = "advice", "What to try next", 90
    topic, template = "Try next", _TEMPLATE
    needs = frozenset({"trained"})

    def measure(self, audit: Audit, model: str) -> Findings:
        result, advice = audit.result, []
        if result.training and result.model and result.model.optimizer:
            advice = on_steps(result.training, result.model.steps, result.model.optimizer)
        return Findings({"advice": advice + on_stability(result.stability, result.influence)})

    def lines(self, result: AuditResult) -> list[str]:
        return [line for line in result.advice if not _COMPARISON.match(line)]

    def answer(self, result: AuditResult) -> Answer | None:
        lines = self.lines(result)
        return Answer(lines[0]) if lines else None
