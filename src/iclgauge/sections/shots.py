"""Error against the number of demonstrations, on a task."""

from typing import TYPE_CHECKING

import numpy as np

from iclgauge.core.audit import Audit
from iclgauge.core.protocols import Answer, Findings, Section
from iclgauge.core.registry import register
from iclgauge.errors import NotApplicableError
from iclgauge.learners.episodic import OnEpisodes
from iclgauge.measure.shots import error_by_shots
from iclgauge.problems.synthetic import SyntheticProblem
from iclgauge.records.audit import AuditResult, baseline_name
from iclgauge.reports.wording import number, training_loss
from iclgauge.words import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TEMPLATE = """
{% call figure("error-by-shots", "The error against the number of demonstrations") %}
Bands are 95% intervals over {{ result.error_by_shots.episodes | counted("prompt") }}, for one
length at a time. Baselines were tuned at the full length.
{% endcall %}
"""


@register
class Shots(Section):
    name, title, order = "shots", "Error by demonstrations", 55
    topic, template = "Shots", _TEMPLATE
    needs, prefers, slow = frozenset({"runs"}), frozenset({"trained"}), True

    def measure(self, audit: Audit, model: str) -> Findings:
        problem = audit.problem
        if not isinstance(problem, SyntheticProblem):
            return Findings(not_measured={"error_by_shots": "Series have no demonstrations."})
        models = {k: OnEpisodes(problem, runner.predictor) for k, runner in audit.runners.items()}
        try:
            curves = error_by_shots(
                models[model],
                {name: models[name] for name in audit.result.baselines if name != model},
                problem.task,
                episodes=len(problem.holdout.queries),
                split_seed=problem.settings.split_seed,
            )
        except NotApplicableError as why:
            return Findings(not_measured={"error_by_shots": str(why)})
        if len(curves.shots) < 2:
            reason = "Only one number of demonstrations could be scored."
            return Findings(not_measured={"error_by_shots": reason})
        trained = "trained" in audit.runners[model].capabilities
        whole_only = trained and problem.splits.train.trained_on == "outputs"
        return Findings({"error_by_shots": curves.model_copy(update={"whole_only": whole_only})})

    def answer(self, result: AuditResult) -> Answer | None:
        if (curves := result.error_by_shots) is None:
            return None
        headline = (
            f"Its {_error_name(result)} goes from {number(curves.model[0].mean)} with "
            f"{counted(curves.shots[0], 'demonstration')} to {number(curves.model[-1].mean)} with "
            f"{curves.shots[-1]:,}"
        )
        if best := curves.baselines.get("bayes"):
            headline += (
                f", and that of Bayes from {number(best[0].mean)} to {number(best[-1].mean)}"
            )
        if curves.whole_only:
            headline += (
                ". It was trained on whole prompts only; --task-option every_position=true trains "
                "it at every length"
            )
        return Answer(f"{headline}.")

    def figures(self, result: AuditResult) -> dict[str, "Axes"]:
        """Scale the axes to the model and a blind guess: least squares can be far above both."""
        from iclgauge.reports import canvas

        curves = result.error_by_shots
        assert curves is not None
        axes = canvas.step_axes("Demonstrations", _error_name(result), height=4.2)
        drawn = [("the model", curves.model, canvas.BLUE, "-")]
        if curves.model_on_source:
            drawn.append(("the model, on the source", curves.model_on_source, canvas.BLUE, "--"))
        rivals = dict(curves.baselines)
        if best := rivals.pop("bayes", None):
            drawn.append((baseline_name("bayes"), best, canvas.ORANGE, "-"))
        for (name, curve), style in zip(rivals.items(), canvas.STYLES, strict=False):
            label = "predicting zero" if name == "zero" else baseline_name(name)
            drawn.append((canvas.drawable(label), curve, *style))
        blind = max(x.mean for x in rivals.get("zero") or rivals.get("uniform") or curves.model)
        _, top = canvas.limits([1.25 * blind, *(x.mean for x in curves.model)], reach=5 * blind)
        # Cross-entropy stays above the tokens' own entropy, so zero need not be in view.
        least = min(x.mean for _, curve, *_ in drawn for x in curve)
        bottom = max(0.0, least - 0.1 * (top - least)) if "uniform" in rivals else 0.0
        for label, curve, colour, dashes in drawn:
            first, means = len(axes.lines), [x.mean for x in curve]
            line = canvas.Line(label, means, colour, dashes)
            canvas.draw_lines(axes, curves.shots, [line], (bottom, top))
            axes.lines[first].set(marker="" if len(curve) > 1 else "o", lw=1.2 if first else 2.4)
            ends = np.array([(x.low, x.high) for x in curve], dtype=float).clip(0, 9 * top)
            axes.fill_between(curves.shots, *ends.T, color=colour, alpha=0.15, lw=0)
        axes.margins(x=0.02)
        canvas.add_legend(axes)
        return {"error-by-shots": axes}


def _error_name(result: AuditResult) -> str:
    if result.error_by_shots and result.error_by_shots.metric == "error rate":
        return "share of wrong signs"
    return training_loss(result) + " at step 1" * (result.data.horizon > 1)
