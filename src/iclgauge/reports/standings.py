"""The leaderboard as it is shown. Sentences, tables and figures all read it, so they agree."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from iclgauge.data.series.calendar import WEEKDAYS
from iclgauge.records.audit import AuditResult, Baseline
from iclgauge.records.base import Interval
from iclgauge.records.leaderboard import Assessment, Comparison
from iclgauge.reports.wording import Scale, noun, scale_of, sentence, shortened, spaced
from iclgauge.stats.comparison import FEWEST_FOR_A_LEAD
from iclgauge.words import counted

_USUAL_COLUMNS = ("series", "cutoff", "season", "step")
_MOST_BARS, _FEWEST_FOR_A_RATE = 10, 5
_ONLY = "the model"
_NOT_RIVALS = {"bayes": "floor", "shuffled_labels": "control"}


@dataclass(frozen=True, eq=False)
class StandingRow:
    name: str
    role: str
    """model, baseline, floor or control. The last two are never recommended."""
    error: float
    """In the deciding metric, unclipped."""
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    description: str = ""
    failed: int = 0
    bounds: Assessment | None = None
    """None for the baselines of format 1, which were not certified."""

    @property
    def short(self) -> str:
        return shortened(self.name, 48)

    @property
    def competes(self) -> bool:
        return self.role in ("model", "baseline")

    @property
    def incomplete(self) -> bool:
        """True if predictions are missing, and nothing limits how wrong they could have been."""
        return bool(self.failed and self.bounds and self.bounds.certificate.cap_observed)


@dataclass(frozen=True)
class Pair:
    """One row against another, on the same data."""

    shown: bool
    """True if the first one's lead is unlikely to be chance."""
    lead: Interval | None = None
    """The second one's error minus the first one's."""
    win_rate: float | None = None
    comparison: Comparison | None = None
    """It says how much more data a lead would take, where the record has it."""

    @property
    def too_few_periods(self) -> int | None:
        """The number of periods, if no lead could be shown on so few."""
        periods = self.comparison.periods if self.comparison else None
        return periods if periods and periods < FEWEST_FOR_A_LEAD else None


class Standings:
    def __init__(self, result: AuditResult) -> None:
        self.result, self.scale = result, scale_of(result.data.metric)
        self.unit = self.noun(result.certificate.unit or result.data.unit)
        self.step = "token" if result.data.origin == "text" else "step"
        self._gains: dict[str, Interval] = {}
        self.rows = self._rows()
        """From the best to the worst."""
        self.chosen = next(row for row in self.rows if row.name == (result.chosen or _ONLY))
        """The model that the bounds are quoted for."""
        self.bounds = self.chosen.bounds or result
        self.rivals = [row for row in self.rows if row.competes]
        self.leader = next(row for row in self.rivals if row is self.chosen or not row.incomplete)
        """The model to use. It differs from the chosen one if a baseline beats those named."""
        self.compared = sorted(self.rivals, key=lambda row: row is not self.chosen)[:3]
        """The chosen model, and its best rivals."""
        self.any_behind = any(self.status(row) == "behind" for row in self.rows)

    def noun(self, unit: str) -> str:
        """Return the user's word for a unit. Units of one row each are items."""
        data = self.result.data
        single = data.rows_read - data.rows_dropped <= data.target_units
        return "item" if unit == "unit" and single else noun(unit)

    def _rows(self) -> list[StandingRow]:
        result, metric = self.result, self.result.data.metric
        rows = []
        for name in result.order:
            own = result.models[name]
            figure = own.metrics.get(metric)
            error = own.risk.rollout.mean if figure is None else figure
            rows.append(
                StandingRow(name, own.role, error, own.metrics, own.description, own.failed, own)
            )
        others = {key: each for key, each in result.baselines.items() if key not in result.models}
        if not others:
            return rows
        # These were compared with the chosen model alone, and perhaps on fewer rows.
        rows += [self._baseline_row(key, each) for key, each in others.items()]
        gains = {name: gain.mean for name, gain in self._gains.items()}
        return sorted(rows, key=lambda row: gains.get(row.name, 0))

    def _baseline_row(self, key: str, baseline: Baseline) -> StandingRow:
        role, description = _NOT_RIVALS.get(key, "baseline"), baseline.description
        if not (baseline.accuracy and baseline.accuracy_gain and baseline.rows):
            self._gains[key] = baseline.rollout_gain
            return StandingRow(key, role, baseline.rollout.mean, description=description)
        self._gains[spaced(key)], right = baseline.accuracy_gain, baseline.accuracy.mean
        if baseline.rows < self.result.certificate.units:
            description += f"; scored on {counted(baseline.rows, 'row')}"
        return StandingRow(spaced(key), role, 1 - right, {"accuracy": right}, description)

    def pair(self, first: StandingRow, second: StandingRow) -> Pair | None:
        """Compare two rows. Return None if the run did not compare them."""
        for each in self.result.comparisons:
            if (each.a, each.b) == (first.name, second.name):
                return Pair(
                    each.ahead == first.name, _negated(each.difference), each.win_rate, each
                )
            if (each.b, each.a) == (first.name, second.name):
                return Pair(False, each.difference, 1 - each.win_rate)
        if first is self.chosen and (gain := self._gains.get(second.name)):
            return Pair(gain.surely_positive, gain)
        if second is self.chosen and (gain := self._gains.get(first.name)):
            return Pair(gain.surely_negative, _negated(gain))
        if self._gains:
            return None
        leads = {(lead.ahead, lead.behind) for lead in self.result.ranking}
        return Pair((first.name, second.name) in leads)

    def status(self, row: StandingRow) -> str:
        """Say how a row stands against the leader, in a word or two."""
        if row is self.leader:
            return "leads" if len(self.rivals) > 1 else ""
        if not row.competes or (pair := self.pair(self.leader, row)) is None:
            return ""
        if pair.shown:
            return "behind"
        if row.incomplete or self.leader.incomplete:
            return "incomplete" if row.incomplete else "unsettled"
        if pair.lead and not pair.lead.mean:
            return "tied"
        return "too early" if pair.too_few_periods else "may be chance"

    def columns(self) -> dict[str, Scale]:
        """List the metrics, other than the deciding one, that some row has."""
        names = (key for row in self.rows for key, own in row.metrics.items() if own is not None)
        scales = {name: scale_of(name) for name in names}
        return {name: scale for name, scale in scales.items() if scale.label != self.scale.label}

    def cell(self, row: StandingRow, metric: str) -> str:
        if (value := row.metrics.get(metric)) is None:
            return "-"
        level = getattr(row.bounds, "interval_level", None) if metric == "coverage" else None
        return f"{value:.0%}/{level:g}%" if level else scale_of(metric).cell(value)

    @property
    def meaning(self) -> str:
        """What the deciding metric is, in a sentence."""
        data = self.result.data
        own = data.origin in ("text", "task") and "log loss" not in data.loss
        words = data.loss if own else self.scale.description or data.loss
        return f"{self.scale.label} is {sentence(words)}"

    def heading(self, column: str) -> str:
        """Return the user's word for the values of one of the result's breakdowns."""
        if column == "series":
            return self.noun(self.result.data.unit).replace("period", "series")
        if column == "season" and (found := self.result.breakdowns.get(column)):
            first = found.slices[0].name
            return "hour" if ":" in first else "weekday" if first in WEEKDAYS else "month"
        if column == "cutoff" and not self.result.data.cutoffs:
            return "period"
        return shortened(column, 30)

    def slice_name(self, column: str, value: str) -> str:
        """Name one value of a breakdown within a sentence, as in 'region "south"' or "step 2"."""
        heading = self.heading(column)
        # Undated series have their cutoffs counted back from the end.
        if column == "cutoff" and value == "the last":
            return f"the last {heading}"
        if column == "cutoff" and value.endswith(" before the last"):
            return f"the {heading} {value}"
        return f"{heading} {value}" if column == "step" else f'{heading} "{shortened(value, 40)}"'

    def telling_columns(self) -> list[str]:
        """List the breakdowns that can show where the chosen model fails, --by columns first."""
        found, model = dict(self.result.breakdowns), self.chosen.name
        season, step = (
            sorted(each.errors[model] for each in own.slices) if own else []
            for own in map(found.get, ("season", "step"))
        )
        # Where every cutoff falls on the same weekday, the weekdays are only the steps again.
        if len(season) == len(step) and np.allclose(season, step, rtol=1e-9, atol=0):
            found.pop("season", None)
        # A question that was asked once is simply right or wrong.
        sizes = [each.rows for each in found["series"].slices] if "series" in found else []
        if self.scale.largest == 1 and max(sizes, default=0) < _FEWEST_FOR_A_RATE:
            found.pop("series", None)
        names = (name for name, own in found.items() if own.total > 1)
        return sorted(names, key=lambda k: _USUAL_COLUMNS.index(k) if k in _USUAL_COLUMNS else -1)

    def worst_slices(self) -> tuple[str, list[tuple[str, float, str]]]:
        """Return a heading, and (name, error, note) for the slices with the largest errors."""
        result, found = self.result, []
        column = next(iter(self.telling_columns()), "label")
        if result.text and result.text.classes:  # Format 1 has these, and no breakdowns.
            column, labels = "label", result.text.classes.by_label
            found = [
                (each.label, 1 - each.recall.mean, each.rows) for each in labels if each.recall
            ]
        elif own := result.breakdowns.get(column):
            found = [(each.name, each.errors[self.chosen.name], each.rows) for each in own.slices]
        worst = sorted(found, key=lambda each: -each[1])[:_MOST_BARS]
        return self.heading(column), [(k, error, counted(rows, "row")) for k, error, rows in worst]

    def bars(self) -> list[tuple[str, float, str]]:
        return [(row.name, row.error, self.status(row)) for row in self.rows[:_MOST_BARS]]


def _negated(interval: Interval) -> Interval:
    low, high = (None if end is None else -end for end in (interval.high, interval.low))
    return Interval(mean=-interval.mean, low=low, high=high)
