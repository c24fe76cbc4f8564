"""Windows of series for training and its choices, all from before the backtest's holdout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256

import numpy as np

from iclgauge.arrays import Ints, Names
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.series.backtest import Backtest, plan_backtest, some_of
from iclgauge.data.series.calendar import format_times
from iclgauge.data.series.limits import check_length, check_values
from iclgauge.data.series.observations import Observations
from iclgauge.data.series.scaling import scaled_episodes
from iclgauge.data.series.targets import read_panel
from iclgauge.data.series.windows import (
    Picks,
    Runs,
    Spans,
    Window,
    coprime,
    draw_training,
    spread_evenly,
)
from iclgauge.data.splits import Splits, deal_units
from iclgauge.errors import InputError
from iclgauge.records.data import DataSummary, SplitSize
from iclgauge.settings.base import flag
from iclgauge.settings.data import DataSettings

ASSUMPTION = "The series are independent draws from those that the model will be used on."
_SPARES = 2000
_HELD_SHARE = 0.15
_ENOUGH_SERIES = 20
_MOST_BLOCKS = 100
_SHORTEST_CONTEXT = 16


@dataclass(frozen=True, eq=False)
class SeriesData:
    """Series that were read, and their backtest. The windows are cut only if they are wanted."""

    backtest: Backtest
    files: list[Observations]
    """Without their rows, which the backtest has."""
    sources: int
    """How many of the files are the source's."""
    target: str | None
    settings: DataSettings
    samples: int
    context: int | None
    """The windows' context, or None to derive it from the data."""

    @cached_property
    def validation_start(self) -> Ints:
        """[series]: where validation begins, on the grid. It ends where fitting stops."""
        plan, shares = self.backtest, self.settings.target_shares
        share = shares["validation"] / (1 - shares["holdout"]) if plan.has_target else _HELD_SHARE
        return np.where(plan.end > plan.first, self._tail(plan.first, share), plan.fit_stop)

    @cached_property
    def window(self) -> Window:
        """The context and horizon. A default context shrinks to leave enough training windows."""
        horizon, period = self.backtest.horizon, self.backtest.period
        usual = max(2 * horizon, (4 if period <= 64 else 2) * period) if period else 4 * horizon
        if self.context:
            return Window(self.context, horizon)
        context, most = max(usual, _SHORTEST_CONTEXT), self._trainable(Window(2, horizon))
        while context > 2 and self._trainable(Window(context, horizon)) < max(1, 0.4 * most):
            context = max(2, context * 7 // 8)
        # Lags take 3/4 of a context. It is worth most of the windows to let them span a season.
        season = -(-4 * (period or 0) // 3)
        if context < season and self._trainable(Window(season, horizon)) >= max(100, 0.05 * most):
            context = season
        return Window(context, horizon)

    @cached_property
    def picks(self) -> dict[str, Picks]:
        """The windows of each part. A part that has no room is empty."""
        spans, period = self._spans(self.window), self.backtest.period
        train = self._assign_units(spans.pop("train"), apart=False)
        drawn = draw_training(train, self.samples, _SPARES, self.settings.split_seed)
        picks = dict(zip(("train", "spare"), drawn, strict=True))
        for part, own in spans.items():
            own = self._assign_units(own, apart=True)
            picks[part] = spread_evenly(own, period, by_series=bool((own.unit >= 0).all()))
        return picks

    @cached_property
    def splits(self) -> Splits[NumericEpisodes]:
        picks, panel, window = self.picks, self.backtest.panel, self.window
        check_length(*window)
        check_values(sum(len(p.rows) for p in picks.values()), sum(window), panel.values.shape[1])

        def episodes(_part: str, rows: Ints, unit: Names) -> NumericEpisodes:
            label = format_times(panel.times[rows])
            return scaled_episodes(panel, rows, *window, unit=unit, label=label)

        return self.split_into(episodes)

    def split_into(
        self, cut: Callable[[str, Ints, Names], NumericEpisodes]
    ) -> Splits[NumericEpisodes]:
        """Build the splits with `cut(part, panel rows of the first outputs, units)`."""
        window = self.window
        parts = {k: cut(k, own.rows, self._units(k, own)) for k, own in self.picks.items()}
        # Without a target, or with a short one, the source's held-out windows serve both ends.
        if not len(parts["validation"]):
            parts["validation"] = parts["source_holdout"]
        elif not len(parts["source_holdout"]) and not self.backtest.has_target:
            parts["source_holdout"] = parts["validation"]
        if not all(len(parts[part]) for part in ("train", "validation", "source_holdout")):
            spare = {
                "--context": window.context > 2,
                "--horizon": window.horizon > 1,
                "--cutoffs": self.backtest.cutoffs.max() > 1,
            }
            lower = " or ".join(option for option, lowers in spare.items() if lowers)
            raise InputError(
                f"A context of {window.context} and a horizon of {window.horizon} leave no room "
                "for separate training and validation windows before the holdout, where the "
                f"longest series has {(self.backtest.fit_stop - self._start).max():,} values and "
                "no window may span a gap. Give longer series"
                + (f", or lower {lower}." if lower else ".")
            )
        return Splits(**parts, summary=self.summary)

    @cached_property
    def summary(self) -> DataSummary:
        plan, files, (context, horizon) = self.backtest, self.files, self.window
        origins = [file.origin for file in files]
        scored, cutoffs = int((plan.cutoffs > 0).sum()), int(plan.cutoffs.max())
        season = f"A season is {plan.period} steps" if plan.period else "No season shows"
        design = (
            f"{season}. The backtest forecasts {scored:,} series with --horizon {horizon} and "
            f"--cutoffs {cutoffs}."
        )
        notes = [note for file in files for note in file.notes]
        notes += [*plan.panel.notes, design, *plan.notes, *self._duplicate_notes()]
        sizes = {
            part: SplitSize(units=len(np.unique(chosen.units)), episodes=len(chosen.rows))
            for part, chosen in self.picks.items()
            if part != "spare"
        }
        return DataSummary(
            origin="series",
            source=", ".join(origins[: self.sources]),
            target=self.target,
            rows_read=sum(file.rows_read for file in files),
            rows_dropped=sum(file.rows_dropped for file in files),
            source_units=len(np.unique(self._source.steps.series)),
            target_units=scored,
            unit="series",
            splits=sizes | {"holdout": SplitSize(units=scored, episodes=plan.cutoffs.sum())},
            context=context,
            horizon=horizon,
            cutoffs=cutoffs,
            variables=files[0].variables,
            period=plan.period,
            dated=plan.panel.dated,
            step=plan.panel.calendar.duration,
            loss="mean squared error in units of the context's spread",
            assumption=ASSUMPTION,
            layout=files[0].layout,
            hashes={
                name if origins.count(name) == 1 else f"{name} (input {k + 1})": files[k].sha256
                for k, name in enumerate(origins)
            },
            notes=list(dict.fromkeys(notes)),
        )

    @property
    def _start(self) -> Ints:
        return self.backtest.grid.bounds[:-1]

    @cached_property
    def _source(self) -> Runs:
        return Runs.of(self.backtest.panel, ~self.backtest.panel.flagged, reach_back=False)

    @cached_property
    def _target(self) -> Runs:
        panel = self.backtest.panel
        return Runs.of(panel, panel.flagged, True) if self.backtest.has_target else self._source

    @cached_property
    def _source_cuts(self) -> tuple[Ints, Ints]:
        """[series]: where training ends, and where the source's held-out windows then end."""
        plan, start = self.backtest, self._start
        if not plan.has_target:
            return self.validation_start, self.validation_start
        stop = np.where(plan.first > start, np.minimum(plan.first, plan.fit_stop), plan.fit_stop)
        names = plan.grid.names[np.unique(self._source.steps.series)]
        if len(names) < _ENOUGH_SERIES:
            return self._tail(start, _HELD_SHARE, stop), stop
        shares = {"train": 1 - _HELD_SHARE, "held": _HELD_SHARE}
        held = deal_units(names.tolist(), shares, self.settings.split_seed)["held"]
        return np.where(np.isin(plan.grid.names, held), start, plan.fit_stop), plan.fit_stop

    def _tail(self, first: Ints, share: float, stop: Ints | None = None) -> Ints:
        """Return the start of the last `share` of each range, which is at least one horizon."""
        stop = self.backtest.fit_stop if stop is None else stop
        length = np.maximum(np.rint(share * (stop - first)).astype(int), self.backtest.horizon)
        return np.asarray(np.maximum(stop - length, np.minimum(first, stop)))

    def _between(self, runs: Runs, window: Window, start: Ints, stop: Ints) -> Spans:
        """Find the windows whose outputs lie between two positions, which differ by series."""
        spans, grid = runs.spans(window), self.backtest.grid
        own = spans.series
        to_step = grid.steps[self._start[own]] - self._start[own]
        return spans.between(start[own] + to_step, stop[own] + to_step - window.horizon)

    def _trainable(self, window: Window) -> int:
        spans = self._between(self._source, window, self._start, self._source_cuts[0])
        return int(spans.sizes.sum())

    def _spans(self, window: Window) -> dict[str, Spans]:
        plan, (trained, held) = self.backtest, self._source_cuts
        adapted = self.validation_start if plan.has_target else plan.first
        ranges = {
            "train": (self._source, self._start, trained),
            "source_holdout": (self._source, trained, held),
            "adapt": (self._target, plan.first, adapted),
            "validation": (self._target, self.validation_start, plan.fit_stop),
            "holdout": (self._target, plan.end - plan.cutoffs * plan.horizon, plan.end),
        }
        return {part: self._between(runs, window, *ends) for part, (runs, *ends) in ranges.items()}

    def _assign_units(self, spans: Spans, *, apart: bool) -> Spans:
        """Use blocks of time as the units if series are few. Blocks get negative numbers.

        If `apart`, windows are dropped so that a horizon separates the outputs of two blocks.
        """
        if not len(spans) or spans.unit_count >= _ENOUGH_SERIES:
            return spans
        horizon, first, last = self.backtest.horizon, int(spans.first.min()), int(spans.last.max())
        pitch = max(2 * horizon, -(-(last - first + 1) // _MOST_BLOCKS))
        pitch = coprime(pitch, self.backtest.period)
        blocks = spans.in_blocks(first, pitch, pitch - 2 * horizon + 1 if apart else pitch)
        if blocks.unit_count <= spans.unit_count:
            return spans
        return replace(blocks, unit=-1 - (blocks.unit - first) // pitch)

    def _units(self, part: str, chosen: Picks) -> Names:
        blocks = np.array([f"{part} block {-unit:03d}" for unit in chosen.units], dtype=np.str_)
        return np.where(chosen.units < 0, blocks, self.backtest.panel.names[chosen.units.clip(0)])

    def _duplicate_notes(self) -> list[str]:
        panel, alike = self.backtest.panel, dict[bytes, list[str]]()
        for k in np.flatnonzero(np.diff(panel.bounds)):
            values = panel.values[panel.bounds[k] : panel.bounds[k + 1]]
            alike.setdefault(sha256(values.tobytes()).digest(), []).append(str(panel.names[k]))
        groups = [names for names in alike.values() if len(names) > 1]
        shown = some_of([f"{names[0]!r} = {names[1]!r}" for names in groups])
        return [
            f"{sum(map(len, groups)):,} series have the same values as another ({shown}). Copies "
            "are not independent and flatter the results: keep one of each."
        ] * bool(groups)


def read_series(
    sources: Sequence[object],
    targets: Sequence[object],
    settings: DataSettings,
    *,
    default_samples: int,
    budget: tuple[int, int],
    by: Sequence[str] = (),
    context: int | None = None,
) -> SeriesData:
    """Read paths, data frames, arrays or lists of arrays, and plan their backtest."""
    for name in ("shots", "task_option", "target_samples"):
        if getattr(settings, name) != getattr(DataSettings(), name):
            raise InputError(f"{flag(name)} applies to built-in tasks, not to series. Remove it.")
    check_length(settings.context or 0, settings.horizon or 0)
    panel, files, target = read_panel(sources, targets, settings, by)
    files = [file.without_rows() for file in files]
    backtest = plan_backtest(panel, target is not None, settings, budget)
    samples, context = settings.samples or default_samples, context or settings.context
    return SeriesData(backtest, files, len(sources), target, settings, samples, context)
