"""Weights for series or their windows, from a pilot model's view of source and target."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from iclgauge import progress
from iclgauge.arrays import Names
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.series.calendar import format_times
from iclgauge.data.series.limits import check_values
from iclgauge.data.series.panel import Panel
from iclgauge.data.series.scaling import scaled_episodes
from iclgauge.data.series.targets import read_panel
from iclgauge.data.series.windows import Runs, Window, coprime
from iclgauge.data.sources import is_task
from iclgauge.data.tables import read_table
from iclgauge.data.tables.cells import listed
from iclgauge.errors import InputError
from iclgauge.fitting.setup import set_up
from iclgauge.problems.inputs import load_inputs
from iclgauge.records.data import DataSummary
from iclgauge.records.weights import KeyedWeights
from iclgauge.reweight.candidates import shift_seen_by
from iclgauge.reweight.comparison import shift_between
from iclgauge.reweight.diagnostics import effective_size
from iclgauge.reweight.eq5 import WIDE_REACH
from iclgauge.reweight.standalone import weigh
from iclgauge.settings.weights import WeightsSettings

_WINDOWS_FOR_SERIES = 10_000
_MOST_WINDOWS = 500_000
_PILOT_SPLIT = "That split serves only to train a pilot model. The whole source is weighted."


class WeightedSeries:
    """Reads and checks the series, so that `keys` is known before `solve` does the work."""

    def __init__(
        self, sources: Sequence[Any], targets: Sequence[Any], settings: WeightsSettings
    ) -> None:
        self._settings = settings
        steps = settings.step_count
        source, target = (side[0] if len(side) == 1 else side for side in (sources, targets))
        chosen = targets or settings.target_where is not None or settings.target_after is not None
        if not chosen and not any(map(is_task, sources)):
            raise InputError(
                "There is nothing to weight toward. Give --target, --target-where or "
                "--target-after."
            )
        inputs = load_inputs(source, target, settings, steps)
        self._splits, summary = inputs.splits, inputs.splits.summary
        self._study = set_up(self._splits, settings, steps).study
        self._by_series = inputs.task is None and settings.weight_by != "episode"
        self._ties: Names | None = None
        self._unserved: list[str] = []
        self._notes = summary.notes
        if inputs.task is not None:
            if settings.group is not None:
                raise InputError("A task has no columns. For its groups, use --weight-by group.")
            self._episodes = episodes = self._splits.train
            self.keys = {"episode": episodes.label.tolist(), "group": episodes.group.tolist()}
            self._ties = episodes.group if settings.weight_by == "group" else None
            return
        if settings.weight_by == "group" and settings.group is None:
            raise InputError("--weight-by group needs --group COL.")

        progress.note(_PILOT_SPLIT)
        self._notes = [*self._notes, _PILOT_SPLIT]
        panel = read_panel(sources, targets, settings)[0]
        self._episodes = episodes = _source_windows(panel, summary, every=not self._by_series)
        names = panel.names[np.unique(panel.series[~panel.flagged])]
        self._unserved = np.setdiff1d(names, episodes.group).tolist()
        if not self._by_series:
            self.keys = {
                "series": [*episodes.group.tolist(), *self._unserved],
                "time": [*episodes.label.tolist(), *[""] * len(self._unserved)],
            }
            return
        self.keys, self._ties = {"series": names.tolist()}, episodes.group
        if settings.group is not None:
            if len(sources) > 1:
                raise InputError("--group reads one source. Join the files into one.")
            groups = _groups_of(names, source, summary, settings)
            self.keys["group"] = groups.tolist()
            self._ties = groups[np.searchsorted(names, episodes.group)]

    def solve(self) -> KeyedWeights:
        settings, splits, episodes = self._settings, self._splits, self._episodes
        study = self._study
        target = splits.known_target.join(splits.holdout)
        (theta,) = study.trainer.train([study.replica], "Training a pilot")
        pilot = study.network.trained(theta)
        test = shift_between(pilot, splits.source_holdout, target, settings.seed)
        with progress.task("Fitting weights", 1):
            shift = replace(shift_seen_by(pilot, episodes, target, settings.seed), ties=self._ties)
            share, reach = settings.effective_share, 1.0 if self._ties is None else WIDE_REACH
            result = weigh(shift, test, settings.method, share, reach=reach, force=settings.force)

        warnings = result.warnings
        if self._by_series:
            # Series with no window take their group's weight, or else the mean of the others.
            labels = np.array(self.keys.get("group", self.keys["series"]))
            assert self._ties is not None
            known = dict(zip(self._ties.tolist(), result.weights, strict=True))
            weights = np.array([known.get(label, np.nan) for label in labels.tolist()])
            weights = np.nan_to_num(weights / np.nanmean(weights), nan=1.0)
        else:
            weights = np.append(result.weights, np.ones(len(self._unserved)))
        if self._unserved:
            length = splits.summary.context + splits.summary.horizon
            warnings = [
                *warnings,
                f"These series lack {length} unbroken values, so they have weight 1, or their "
                f"group's: {listed(self._unserved)}.",
            ]
        own = {
            "weights": weights,
            "effective_size": effective_size(weights),
            "largest_weight": weights.max(),
            "warnings": warnings,
        }
        per = "series" if self._by_series else "episode"
        return KeyedWeights(**dict(result) | own, per=per, keys=self.keys, notes=self._notes)


def _source_windows(panel: Panel, summary: DataSummary, *, every: bool) -> NumericEpisodes:
    """Every window of the source, or windows at one stride, with some from each series."""
    window = Window(summary.context, summary.horizon)
    spans = Runs.of(panel, ~panel.flagged, reach_back=False).spans(window)
    total = int(spans.sizes.sum())
    if every and total > _MOST_WINDOWS:
        raise InputError(
            f"The source has {total:,} windows; the limit for --weight-by episode is "
            f"{_MOST_WINDOWS:,}. Use --weight-by unit for one weight a series."
        )
    stride = 1 if every else coprime(-(-total // _WINDOWS_FOR_SERIES), summary.period)
    ends = zip(spans.first + spans.to_row, spans.last + spans.to_row, strict=True)
    rows = np.concatenate([np.arange(last, first - 1, -stride)[::-1] for first, last in ends])
    check_values(len(rows), sum(window), panel.values.shape[1])
    names = panel.names[panel.series[rows]]
    return scaled_episodes(panel, rows, *window, unit=names, label=format_times(panel.times[rows]))


def _groups_of(names: Names, source: Any, summary: DataSummary, settings: WeightsSettings) -> Names:
    """The value of the --group column for each named series."""
    layout = summary.layout
    if layout is None or layout.series is None:
        raise InputError("--group needs a table with a column that names each series: --series.")
    table = read_table(source, settings)
    column = table.find(settings.group or "", "--group")
    if column in layout.values:
        raise InputError(f"--group {column!r} was read as values. Name those with --values.")
    spelt, codes = table.coded(layout.series)
    series = spelt.extend_constant(None, 1).gather(codes)  # A blank's code of -1 is the last.
    rows = pl.DataFrame({"series": series, "group": table.text(column)})
    found = dict(rows.drop_nulls().group_by("series").agg(pl.col("group").unique().sort()).rows())
    for name in names.tolist():
        if len(groups := found.get(name, [])) != 1:
            raise InputError(
                f"--group {column!r} gives series {name!r} {listed(groups) or 'no value'}. "
                "Give each series one group."
            )
    return np.array([found[name][0] for name in names.tolist()])
