"""The histories that a forecaster is asked to continue."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any, Self

import numpy as np

from iclgauge.arrays import Floats, Ints, Names
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.series.calendar import format_times
from iclgauge.data.series.covariates import Columns, Records, as_columns, as_records
from iclgauge.data.series.grid import Grid
from iclgauge.data.series.scaling import centre_and_scale, scaled
from iclgauge.problems.numeric import NumericQueries, fill_gaps

# In this unit, whatever a model makes of a series that has never moved comes back as its one value.
_UNMOVED = 1e-30


class _Episodes(NumericEpisodes):
    def in_user_units(self, scaled: Floats) -> Floats:
        """Give a constant series its exact value: sMAPE counts 1e-30 for 0 as an error of 200."""
        unmoved = (self.scale == _UNMOVED)[:, None] & (np.abs(scaled) < 1e6)
        return super().in_user_units(np.where(unmoved, 0, scaled))


@dataclass(kw_only=True, eq=False)
class SeriesQueries(NumericQueries):
    values: Floats
    """[position, variable]. Query `k`'s history runs from `start[k]` up to `end[k]`."""
    start: Ints
    end: Ints
    series: Names
    label: Names
    time: Floats
    """When the first forecast falls, in steps."""
    later: Ints
    """How many cutoffs of the same series follow this one."""
    ranges: Floats
    """[query, variable]: how far the series has ranged so far, which sets its least scale."""
    horizon: int
    period: int | None
    window: int
    """The context of a model that needs one of a fixed length."""
    covariates: Records | None = None
    """[position], beside `values`."""
    ahead: Records | None = None
    """[query, step]: the future of the covariates that are known in advance, and of no other."""

    @classmethod
    def at(
        cls,
        grid: Grid,
        ends: Ints,
        later: Ints,
        *,
        horizon: int,
        period: int | None,
        window: int,
        context: int | None,
        known: Sequence[str] = (),
    ) -> Self:
        """The histories that stop just before the positions `ends`, of at most `context` values.

        The grid must hold a horizon after each end for the `known` covariates to be read there.
        """
        ahead = None
        if grid.covariates is not None and known:
            positions = ends[:, None] + np.arange(horizon)
            ahead = as_records({name: grid.covariates[name][positions] for name in known})
        series = grid.series_at(ends - 1)
        start = grid.bounds[series]
        if context:
            # A context that falls within a gap reaches back to the last value.
            latest = np.maximum.accumulate(np.where(grid.observed, np.arange(len(grid.rows)), 0))
            start = np.maximum(start, np.minimum(ends - context, latest[ends - 1]))
        inside = ends < grid.bounds[series + 1]
        times = grid.times[np.where(inside, ends, ends - 1)]
        if not inside.all():
            times[~inside] = grid.calendar.following(times[~inside], 1)[:, 0]
        return cls(
            values=grid.values,
            start=start,
            end=ends,
            series=grid.names[series],
            label=format_times(times),
            time=grid.steps[ends - 1] + 1.0,
            later=later,
            ranges=np.where((ranges := grid.ranges[grid.rows[ends - 1]]) > 0, ranges, _UNMOVED),
            horizon=horizon,
            period=period,
            window=window,
            covariates=grid.covariates,
            ahead=ahead,
        )

    def __len__(self) -> int:
        return len(self.end)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), self.horizon, self.values.shape[1]

    @property
    def histories(self) -> list[Floats]:
        ends = zip(self.start.tolist(), self.end.tolist(), strict=True)
        return [self.values[start:end] for start, end in ends]

    @property
    def known(self) -> tuple[str, ...]:
        return _names(self.ahead)

    @property
    def past(self) -> tuple[str, ...]:
        """The covariates that are not known in advance."""
        return tuple(name for name in _names(self.covariates) if name not in self.known)

    @property
    def past_covariates(self) -> list[Columns]:
        if (own := self.covariates) is None:
            return super().past_covariates
        return [as_columns(own[start:end]) for start, end in zip(self.start, self.end, strict=True)]

    @property
    def future_covariates(self) -> list[Columns]:
        return super().future_covariates if self.ahead is None else [*map(as_columns, self.ahead)]

    def without_covariates(self) -> Self:
        return replace(self, covariates=None, ahead=None)

    def take(self, index: Ints) -> Self:
        chosen = self.view(index)
        return chosen._holding(chosen.histories)

    def view(self, index: Ints) -> Self:
        """Some queries that still share `values`, and so must not be handed to a predictor."""
        own = {name: value[index] for name, value in self._fields().items() if name in _BY_QUERY}
        return replace(self, **own)

    def latest(self, length: int) -> Self:
        """The queries as --context would cut them: within a gap, back to the last value."""
        last = [np.flatnonzero(~np.isnan(history[:, 0]))[-1] for history in self.histories]
        return replace(self, start=np.clip(self.end - length, self.start, self.start + last))

    def keys(self) -> list[bytes]:
        shared = self.horizon, self.period, self.window
        others = self.series.tolist(), self.label.tolist(), self.ranges.tolist()
        named = zip(self.histories, *others, strict=True)
        keys = []
        for k, (history, *names) in enumerate(named):
            key = blake2b(history.tobytes() + repr((*names, shared)).encode(), digest_size=16)
            if self.covariates is not None:
                key.update(repr((self.covariates.dtype, self.known)).encode())
                key.update(self.covariates[self.start[k] : self.end[k]].tobytes())
                key.update(b"" if self.ahead is None else self.ahead[k].tobytes())
            keys.append(key.digest())
        return keys

    def rounds(self, index: Ints) -> list[Ints]:
        """Group the queries by cutoff, the earliest first."""
        index = index[np.argsort(-self.later[index], kind="stable")]
        return np.split(index, np.flatnonzero(np.diff(self.later[index])) + 1)

    def batches(self, index: Ints, size: int) -> list[Ints]:
        """Batch histories of similar length together."""
        order = np.argsort((self.end - self.start)[index], kind="stable")
        return super().batches(index[order], size)

    def with_context_of(self, donors: Ints) -> Self:
        """The donor's history, moved to this one's level and spread. The latest value stays."""
        centre, scale = centre_and_scale(self.recent(self.window), self.ranges)
        own, histories = self.filled, []
        for k, donor in enumerate(donors):
            history = (own[donor] - centre[donor]) / scale[donor] * scale[k] + centre[k]
            histories.append(np.concatenate([history[:-1], own[k][-1:]]))
        return self._holding(histories)

    def recent(self, length: int) -> Floats:
        """[query, length, variable] with no gaps. A shorter history repeats its first value."""
        positions = np.maximum(self.end[:, None] + np.arange(-length, 0), self.start[:, None])
        windows = self.values[positions]
        for k in np.flatnonzero(np.isnan(windows[..., 0]).any(axis=1)):
            history = fill_gaps(self.values[self.start[k] : self.end[k]])
            windows[k] = history[positions[k] - self.start[k]]
        return np.asarray(windows)

    def episodes(
        self, context: int | None = None, answers: Floats | None = None, *, scale: bool = True
    ) -> NumericEpisodes:
        context = context or self.window
        values = np.concatenate([self.recent(context), np.zeros(self.shape)], axis=1)
        if answers is not None:
            for step in range(self.horizon - 1):
                truth, before = answers[:, step], values[:, context + step - 1]
                values[:, context + step] = np.where(np.isnan(truth), before, truth)
        centre, spread = np.zeros_like(values[:, 0]), np.ones_like(values[:, 0])
        if scale:
            values, centre, spread = scaled(values, context, self.ranges)
        else:
            # For the seasonal naive forecast, the last value stands in for a season not yet seen.
            unseen = np.arange(context) < (context - (self.end - self.start))[:, None]
            np.copyto(values[:, :context], values[:, [context - 1]], where=unseen[..., None])
        values[:, context if answers is None else -1 :] = 0
        return _Episodes(
            unit=self.series,
            group=self.series,
            label=self.label,
            time=self.time,
            values=values,
            centre=centre,
            scale=spread,
            prompt_len=context,
        )

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        own = replace(self.take(np.arange(len(self))), period=self.period or 0)
        np.savez(file, **own._fields())
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = np.load(io.BytesIO(content), allow_pickle=False)
        fields = {name: each if each.ndim else each.item() for name, each in arrays.items()}
        return replace(cls(**fields), period=fields["period"] or None)

    def _fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def _holding(self, histories: list[Floats]) -> Self:
        """Replace the histories, and cut or pad each query's covariates at the start to match."""
        lengths, covariates = [*map(len, histories)], self.covariates
        edges = np.cumsum([0, *lengths])
        if covariates is not None:
            positions = np.arange(edges[-1]) + np.repeat(self.end - edges[1:], lengths)
            covariates = covariates[np.maximum(positions, np.repeat(self.start, lengths))]
        values = np.concatenate(histories)
        return replace(self, values=values, covariates=covariates, start=edges[:-1], end=edges[1:])


def _names(records: Records | None) -> tuple[str, ...]:
    return () if records is None else records.dtype.names or ()


_BY_QUERY = ("start", "end", "series", "label", "time", "later", "ranges", "ahead")
