"""What an audit chose for a language model, and the paper's measurements of its fine-tuning."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from iclgauge.core import registry
from iclgauge.core.audit import Audit
from iclgauge.core.leaderboard import Entry, assess, mean_loss
from iclgauge.core.protocols import Answer, Findings
from iclgauge.core.registry import register
from iclgauge.core.requirements import list_unmet
from iclgauge.core.table import Predictions, PredictionTable
from iclgauge.learners.language import LocalModel
from iclgauge.problems.text import TextExamples
from iclgauge.records.audit import AuditResult
from iclgauge.reports.wording import rate, spaced
from iclgauge.sections.replies import TextSection, accuracy_of, text_of
from iclgauge.settings.scoring import ScoringSettings
from iclgauge.words import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TOKEN_TOLERANCE = 0.1
_ROWS_AT_ONCE = 256
_TOKENS = """
{% set by_token = result.text.answers.by_token %}
{% call figure("tokens", "Where answers go wrong") %}
Among the answers that are so long: {{ by_token[0].answers }} at the first token, and
{{ by_token[-1].answers }} at the last. Whatever ends an answer counts as part of it.
{% endcall %}
"""


def _fitted_model(audit: Audit, model: str) -> LocalModel | None:
    """Return the underlying language model, if the audit chose its prompt."""
    predictor = audit.runners[model].predictor
    found = audit.runners[predictor.members[0]].predictor if predictor.members else predictor
    return found if isinstance(found, LocalModel) and found.setup else None


@register
class FineTuningSection(TextSection):
    """The first section on text, so that its cached findings include no other section's."""

    name, title, order = "prompt", "How the prompt was chosen", 12
    template, slow = '{% include "text-prompt.html" %}', True

    def measure(self, audit: Audit, model: str) -> Findings:
        (problem, text), local = text_of(audit), _fitted_model(audit, model)
        absent = dict.fromkeys(["stability", "reweighting"], "The model is used as it is.")
        if local is None or (setup := local.setup) is None:
            return Findings(not_measured=absent)
        from iclgauge.fitting.language.diagnostics import diagnose

        fitted, splits, risk = local.fitted(), problem.data.splits, {}
        chosen = {"study": fitted.prompts, "fine_tuning": fitted.fine_tuning}
        text = text.model_copy(update=chosen | {"selection": setup.selection})
        for name, part in (("source", splits.source_holdout), ("train", splits.train)):
            some = TextExamples.of(part.rows[: 2 * setup.plan.rows], problem.holdout.matcher)
            risk[name] = mean_loss(some.table, audit.losses(model, some), audit.metric)
        risk["source_accuracy"] = accuracy_of(risk["source"])
        found = Findings({"text": text}, absent)
        if fitted.curve is not None:
            found = diagnose(setup, fitted, splits, text, problem.settings)
        return Findings(found.records, found.not_measured, found.files, risk)

    def answer(self, result: AuditResult) -> Answer | None:
        if (text := result.text) is None or not (text.study or text.fine_tuning):
            return None
        if (study := text.study) is None:
            return Answer("The prompt has the demonstrations that were given.")
        mix = study.mixes[study.chosen]
        detail = f"That mix had the lowest log loss on {counted(study.rows, 'validation row')}"
        if study.chosen and not study.clear:
            detail += ", but was not clearly better than the first"
        return Answer(
            f"The prompt has {mix.source:,} source and {mix.target:,} target demonstrations.",
            f"{detail}. prompt.json holds their texts." if len(study.mixes) > 1 else "",
        )

    def warnings(self, result: AuditResult) -> Iterator[str]:
        if result.text and result.text.fine_tuning and not result.text.fine_tuning.kept:
            yield "Fine-tuning did not help on validation rows, so the pretrained model is used."

    def figures(self, result: AuditResult) -> dict[str, "Axes"]:
        from iclgauge.reports import canvas

        if not (study := result.text and result.text.study):
            return {}
        axes = canvas.step_axes("Demonstrations, source : target", "Validation accuracy")
        mixes, at = study.mixes, range(len(study.mixes))
        axes.plot(
            at, [mix.accuracy.mean for mix in mixes], "o-", color=canvas.BLUE, label="Mean draw"
        )
        if len(mixes[0].accuracies) > 1:
            worst = [min(mix.accuracies) for mix in mixes]
            axes.plot(at, worst, "v--", color=canvas.ORANGE, lw=1, label="Worst draw")
        for (name, own), (colour, dashes) in zip(
            study.baselines.items(), canvas.STYLES, strict=False
        ):
            axes.axhline(own.mean, color=colour, ls=dashes, lw=1.3, label=spaced(name))
        axes.set_xticks(at, [f"{mix.source}:{mix.target}" for mix in mixes])
        axes.set_ylim(max(0, axes.get_ylim()[0] - 0.01), min(1.005, axes.get_ylim()[1] + 0.01))
        canvas.in_percent(axes.yaxis)
        canvas.add_legend(axes, columns=3)
        return {"mixes": axes}


@register
class Tokens(TextSection):
    """The horizon of a written answer, which counts as wrong from its first wrong token on."""

    name, title, order = "tokens", "Where answers go wrong", 35
    topic, template = "Tokens", _TOKENS

    def measure(self, audit: Audit, model: str) -> Findings:
        (problem, text), local = text_of(audit), _fitted_model(audit, model)
        predictor = audit.runners[model].predictor
        if local is None or local.gives_probabilities or predictor is not local:
            return Findings()
        from iclgauge.measure.text_errors import describe_answers, errors_by_token
        from iclgauge.nets.language.completing import AnswerWriter

        writer = local.network.trained(local.theta)
        result, settings = audit.result, problem.settings
        assert isinstance(writer, AnswerWriter)
        parts = list(
            problem.data.splits.holdout.with_demonstrations(local.shown).in_parts(_ROWS_AT_ONCE)
        )
        forced, wrong = errors_by_token(writer, parts)
        row, step = np.indices(wrong.shape).reshape(2, -1)
        table = PredictionTable(
            series=audit.table.series.take(row), noun="row", step=step, actual=None
        )
        own = result.models[model]
        entry = Entry(
            Predictions(wrong.ravel()),
            stepwise=Predictions(forced.ravel()),
            assumption=own.certificate.assumption,
        )
        limits = ScoringSettings(tolerance=settings.tolerance or _TOKEN_TOLERANCE)
        horizon = assess(
            table, entry, registry.metric("zero-one"), limits, delta=own.certificate.delta
        ).horizon
        if settings.tolerance is None:
            origin = {"tolerance_origin": "the default of --tolerance", "tolerance_given": False}
            horizon = horizon.model_copy(update=origin)
        own = own.model_copy(update={"horizon": horizon})
        records: dict[str, Any] = {
            "text": text.model_copy(update={"answers": describe_answers(writer, parts)}),
            "data": result.data.model_copy(update={"horizon": len(horizon.steps)}),
            "models": result.models | {model: own},
            "horizon": horizon,
            "unmet": list_unmet(model, own, own.risk.rollout.mean, settings),
        }
        return Findings(records)

    def answer(self, result: AuditResult) -> Answer | None:
        if not (answers := result.text and result.text.answers):
            return None
        return Answer(
            f"Of an answer's tokens, {rate(answers.free_running.mean)} are wrong, or "
            f"{rate(answers.teacher_forced.mean)} if each follows the right ones."
        )

    def warnings(self, result: AuditResult) -> Iterator[str]:
        if (answers := result.text and result.text.answers) and answers.too_long:
            yield (
                f"{counted(answers.too_long, 'held-out answer')} had more than the "
                f"{answers.longest:,} tokens that are written. Raise --horizon to allow more."
            )

    def figures(self, result: AuditResult) -> dict[str, "Axes"]:
        from iclgauge.reports import canvas

        if not (answers := result.text and result.text.answers):
            return {}
        axes, tokens = canvas.step_axes("Token", "Wrong at this token"), answers.by_token
        lines = [
            canvas.Line("After its own", [each.free_running for each in tokens], canvas.BLUE),
            canvas.Line(
                "After the right ones", [x.teacher_forced for x in tokens], canvas.GREY, "--"
            ),
        ]
        span = canvas.limits([value or 0 for line in lines for value in line.values], reach=1)
        canvas.draw_lines(axes, [each.token for each in tokens], lines, span)
        canvas.in_percent(axes.yaxis)
        canvas.add_legend(axes)
        return {"tokens": axes}
