"""How much single windows and each training series influence a fine-tuned forecaster."""

from iclgauge.core.audit import Audit
from iclgauge.core.leaderboard import paired_difference
from iclgauge.core.protocols import Answer, Findings
from iclgauge.core.registry import register
from iclgauge.measure.detail import Detail
from iclgauge.records.audit import AuditResult
from iclgauge.records.base import Interval
from iclgauge.records.tuning import SeriesInfluence
from iclgauge.reports.wording import listed, number, shortened, standing, with_ends
from iclgauge.sections.tuning import TuningSection
from iclgauge.words import counted

# A step costs far more than our transformer's, so by default twins are fewer and shorter.
_TWINS, _SEEDS, _SHORTER = 4, 2, 5
_DETAIL = Detail(twin_points=1, twin_probes=32, gap_episodes=32)
_REMOVED_SHARE = 0.1
_TEMPLATE = """
{% set found = result.tuning.influence %}
{% if found %}
<div class="columns">
  {% for end, order, check in [
    ("lowest", found.ranking, found.without_harmful),
    ("highest", found.ranking | reverse | list, found.without_helpful)] %}
  <div>
    <h4>The series with the {{ end }} scores</h4>
    {% call table(["Series", "Score", "Training loss"]) %}
    {% for each in order[:[5, order | length // 2] | min] %}
    <tr>{{ row_name(each.series) }}<td>{{ each.score | signed }}</td>
      <td>{{ each.loss | number }}</td></tr>
    {% endfor %}
    {% endcall %}
    <p class="note">
      A new training without the first {{ found.removed }} was {{ section.outcome(check) }}.
    </p>
  </div>
  {% endfor %}
</div>
<p class="note">
  A score, from -1 to 1, compares a series' gradient with the target's, under uniform weights. A low
  one suggests harm, but trust it only if the new training agrees. To find corrupted data, look
  instead at the series that the model fits worst:
  {% for each in (found.ranking | sort(attribute="loss", reverse=true))[:5] %}
  <bdi>{{ each.series | shortened(60) }}</bdi>
  ({{ each.loss | number }}){{ "." if loop.last else "," }}
  {% endfor %}
</p>
{% endif %}
"""


@register
class TuningSeries(TuningSection):
    name, title, order = "tuning_series", "Which training series help and harm?", 72
    topic, template = "Training", _TEMPLATE

    def measure(self, audit: Audit, model: str) -> Findings:
        from iclgauge.measure.twins import measure_stability

        learner = self.learner(audit, model)
        settings, record = learner.settings, audit.result.tuning
        if record is None or settings.twins == 0:
            why = "--twins 0 skips it." if record else "The fine-tuning was not measured."
            return Findings(not_measured={self.name: why})
        tuned = learner.tuned()
        stability = measure_stability(
            tuned.study.within(settings.twin_steps or settings.budget.twin_steps // _SHORTER),
            tuned.validation,
            twins=settings.twins or _TWINS,
            seeds=settings.twin_seeds or _SEEDS,
            detail=_DETAIL,
        )
        ranks = settings.screen != "off" and len(set(tuned.study.train.group)) > 1
        found = {"stability": stability, "influence": self._rank(audit, model) if ranks else None}
        return Findings({"tuning": record.model_copy(update=found)})

    def _rank(self, audit: Audit, model: str) -> SeriesInfluence:
        """Rank the series on validation data, and check the ranking on the holdout."""
        from iclgauge.fitting.pretrained import start_of, train_without
        from iclgauge.measure.alignment import rank_series

        assert audit.problem is not None
        learner, metric = self.learner(audit, model), audit.metric
        tuned, holdout = learner.tuned(), audit.problem.holdout
        ranking = rank_series(tuned.study, tuned.validation, [start_of(tuned.study), tuned.last])
        names = [each.series for each in ranking]
        count = max(1, round(_REMOVED_SHARE * len(names)))
        thetas = [tuned.last, *train_without(tuned.study, [names[:count], names[-count:]])]
        with_all, *without = (learner.losses(theta, holdout, metric) for theta in thetas)
        harmful, helpful = (paired_difference(audit.table, with_all, x, metric) for x in without)
        return SeriesInfluence(
            ranking=ranking, removed=count, without_harmful=harmful, without_helpful=helpful
        )

    def outcome(self, gain: Interval) -> str:
        words = {"ahead": "better", "behind": "worse", "unclear": "not clearly different"}
        return f"{words[standing(gain)]} on the holdout, with a gain of {with_ends(gain)}"

    def answer(self, result: AuditResult) -> Answer | None:
        if result.tuning is None or not (twins := result.tuning.stability).beta_mean_interval:
            return None
        beta = (
            f"In {counted(twins.steps, 'step')} of fine-tuning, replacing one window changes the "
            f"quantile loss by {with_ends(twins.beta_mean_interval)} on average, and by "
            f"{number(twins.beta_max)} at most in the cases tried."
        )
        how = (
            f"These are lower estimates of the paper's beta, from {counted(twins.twins, 'twin')} "
            f"and {counted(twins.seeds, 'seed')}, with uniform weights."
        )
        if (found := result.tuning.influence) is None:
            return Answer(beta, how)
        check = self.outcome(found.without_harmful)
        headline = (
            "No training series was shown to harm. Training without the "
            f"{found.removed:,} with the lowest scores was {check}."
        )
        # The scores alone are often wrong, so the holdout must agree before any series is blamed.
        if found.without_harmful.surely_positive:
            worst = listed(
                f'"{shortened(x.series, 30)}"' for x in found.ranking[: min(3, found.removed)]
            )
            headline = (
                f"Training without {found.removed:,} series, starting with {worst}, was {check}."
            )
        return Answer(headline, f"{beta} {how}")
