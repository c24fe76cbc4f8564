"""The rows that checks have scored, and how they gather into complete periods."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from iclgauge.arrays import Flags, Floats
from iclgauge.checking.baseline import as_moments, slices
from iclgauge.checking.promise import Promise
from iclgauge.checking.repeats import Keys, Seen, distinct, repeated
from iclgauge.core.losses import as_figure, loss_cap
from iclgauge.core.table import PredictionTable
from iclgauge.data.series.backtest import some_of
from iclgauge.data.series.calendar import format_times
from iclgauge.data.tables.cells import listed
from iclgauge.errors import InputError
from iclgauge.records.base import Record
from iclgauge.records.check import Period
from iclgauge.stats.intervals import EXPLODED
from iclgauge.words import counted

BY = "by "
"""The prefix of a column by which errors are broken down."""
_MIN_COVERAGE = 0.8
"""The share of the usual rows, and of the old error, that a period must cover."""
_ROW = ("series", "variable", "step", "origin")
_TYPES = {"series": pl.String, "variable": pl.String, "step": pl.Int64, "period": pl.Int64}
_FLAGS = dict.fromkeys(["ended", "absent", "failed"], pl.Boolean)
_NUMBERS = dict.fromkeys(["time", "cutoff", "loss"], pl.Float64)
_EMPTY = pl.DataFrame(schema=_TYPES | _FLAGS | _NUMBERS)


class Counted(Record):
    periods: list[Period] = []
    means: list[float] = []
    """Their mean losses, which are squares for RMSE."""
    files: list[Seen] = []


def as_rows(table: PredictionTable, losses: Floats, *, by_series: bool) -> pl.DataFrame:
    def texts(names: np.typing.ArrayLike, codes: np.typing.ArrayLike) -> pl.Series:
        return pl.Series(np.asarray(names), dtype=pl.String).gather(np.asarray(codes))

    columns = {BY + name: texts(*own) for name, own in slices(table, by_series=by_series).items()}
    rows = pl.DataFrame({"series": texts(*table.series), "step": table.step + 1, "loss": losses})
    return rows.with_columns(**columns, variable=columns.get(f"{BY}variable", pl.lit("")))


@dataclass
class Ledger:
    promise: Promise
    counted: Counted
    keys: Keys
    """Hashes of the rows or units that the run and its checks have seen."""
    values: pl.DataFrame | None
    """For an audit of series, their values so far."""
    rows: pl.DataFrame = field(default_factory=_EMPTY.clone)
    """A row that has no `period` is waiting for one."""
    notes: list[str] = field(default_factory=list)

    def record_keys(self, keys: Keys) -> Flags:
        """Record a file's keys as seen, and return which of them were new."""
        about = self.promise.about
        files = [*about.files, *self.counted.files]
        new = ~(np.isin(keys, self.keys) if about.has_ids else repeated(keys, self.keys, files))
        self.keys = np.r_[self.keys, keys[new]]
        self.counted.files.append(Seen.of(keys))
        if old := int((~new).sum()):
            known = f", judging by {listed(about.identity)}" * bool(about.identity)
            self.notes.append(
                f"Left out {counted(old, self.promise.result.data.unit)} that the run or an "
                f"earlier check has seen{known}."
            )
        if not (about.has_ids or distinct(keys, 0.001)):
            self.notes.append(
                "These rows have no identifier, so repeats are found only if they keep their order."
            )
        return new

    def add_batch(self, rows: pl.DataFrame, name: str) -> None:
        """Count the rows at once, as units that have no order in time."""
        if len(rows):
            rows = self._count(pl.concat([_EMPTY, rows], how="diagonal_relaxed"), name)
            self.rows = pl.concat([self.rows, rows], how="diagonal_relaxed")

    def add_dated(self, rows: pl.DataFrame) -> None:
        """Keep the rows, and count each period that is now complete."""
        promise, done = self.promise, self.rows.filter(pl.col("period").is_not_null())
        if promise.about.panel:
            rows = self.drop_unknown_series(rows)
        if promise.about.panel and self._shares_dates:
            self._note_skipped_dates(rows, done["time"])
        waiting = self.rows.filter(pl.col("period").is_null())
        rows = pl.concat([waiting, rows], how="diagonal_relaxed").with_columns(
            pl.col("ended", "absent").fill_null(False), origin=pl.coalesce("cutoff", "time")
        )
        # A file that holds only the later steps of a forecast counts them from 1.
        step = pl.max_horizontal("step", pl.col("time").rank("dense").over("origin"))
        rows = rows.with_columns(step, step.cast(pl.String).alias(f"{BY}step"))
        rows = rows.filter(pl.col("step") <= promise.result.data.horizon)
        if not promise.about.identity:
            # A file's rows replace those that waited, unless the file lacks them.
            rank = (pl.int_range(pl.len()) >= len(waiting)) - 2 * pl.col("absent").cast(pl.Int64)
            rows = rows.with_columns(rank=rank).filter(pl.col("rank") == pl.max("rank").over(_ROW))
        rows = self._label_forecasts(rows.drop("origin", "rank", strict=False))
        parts, rest = self._count_periods(rows)
        whole = pl.concat([done, *parts, rest], how="diagonal_relaxed")
        self.rows = whole.drop("member", "forecast")

    def _note_skipped_dates(self, rows: pl.DataFrame, done: pl.Series) -> None:
        time = pl.col("time")
        between = (time > self.promise.about.end) & (time < pl.lit(done).max())
        if len(passed := rows.filter(between & ~time.is_in(done.implode()))["time"].to_numpy()):
            self.notes.append(
                f"Left out the rows of {counted(len(set(passed)), 'date')} from "
                f"{self._written(passed.min())} on, because a later period was counted first."
            )

    def drop_unknown_series(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Keep the series of the run's last period, and note any others."""
        known = pl.col("series").is_in(self.promise.series["series"].implode())
        if len(others := rows.filter(~known)["series"].unique().sort()):
            self.notes.append(
                f"Left out {len(others):,} series that the run's last period does not have: "
                f"{some_of(list(map(repr, others)))}. To cover them, make a new run."
            )
        return rows.filter(known)

    def members(self) -> pl.DataFrame:
        """List each series' usual rows, old loss and last counted time. A log is one series."""
        done, panel = self.rows.filter(pl.col("period").is_not_null()), self.promise.about.panel
        own = pl.DataFrame({"member": "", "end": self.promise.about.end, "usual": 0, "old": 0.0})
        if panel:
            by_series = self.promise.series.group_by(member="series", maintain_order=True)
            own = by_series.agg(pl.col("end", "old").max(), usual=pl.sum("rows"))
        latest = done.group_by(member=pl.col("series") if panel else pl.lit(""))
        own = own.join(latest.agg(pl.max("time", "period")), "member", "left")
        awaited = pl.col("period").fill_null(-1) == len(self.counted.periods) - 1
        return own.select(
            "member", "usual", "old", end=pl.max_horizontal("end", "time"), awaited=awaited
        )

    def _label_forecasts(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Group rows into forecasts, by cutoff or else by the time less the step."""
        member = pl.col("series") if self.promise.about.panel else pl.lit("")
        rows = rows.with_columns(member=member)
        place = pl.col("time").rank("dense").cast(pl.Float64)
        place = place if self._shares_dates else place.over("member")
        return rows.with_columns(forecast=pl.coalesce("cutoff", place - pl.col("step")))

    @property
    def _shares_dates(self) -> bool:
        return bool(self.promise.old["period"][-1] != "the last")

    def _count_periods(self, rows: pl.DataFrame) -> tuple[list[pl.DataFrame], pl.DataFrame]:
        """Count each complete period. Return those periods' rows, and the rows that wait."""
        promise, members, parts = self.promise, self.members(), []
        horizon, real, time = promise.result.data.horizon, ~pl.col("absent"), pl.col("time")
        whole = pl.col("ended").any() | (real & (pl.col("step") == horizon)).any()
        if not promise.about.panel:  # Nothing marks the last row of a day in a log.
            whole &= pl.len() >= promise.old["rows"].max()
        forecasts = rows.group_by("member", "forecast").agg(
            first=time.min(), last=time.filter(real).max(), rows=pl.len(), ended=whole
        )
        forecasts = forecasts.drop_nulls("last").sort("forecast")
        ended = pl.col("ended") | (pl.col("last") < pl.max("last").over("member"))
        ahead = forecasts = forecasts.with_columns(ended=ended)
        edge, thin = float(np.median(members.filter("awaited")["end"])), []
        if self._shares_dates:
            ahead = ahead.filter(pl.col("last") > edge)
        ahead = open_ = self._after(ahead, members)
        if promise.about.columns.get("cutoff") and not promise.about.columns["time"]:
            # As in the run, such cutoffs are taken to lie one step apart.
            ahead = ahead.filter(pl.col("forecast").rank("dense") % horizon == 0)

        while len(ahead):
            period = ahead.unique("member", keep="first")
            if self._shares_dates:
                period = period.filter(pl.col("first") <= pl.min("last"))
            later = self._after(ahead, period.select("member", end="last"))
            if self._shares_dates:
                later = later.filter(pl.col("last") > period["last"].median())
            own = members.join(period.filter("ended"), "member")
            late = members.filter("awaited").join(own, "member", "anti")
            name = self._name(period)
            # Series that are late get one more period in which to report.
            if len(late) and 2 * later.filter("ended")["member"].n_unique() <= len(own):
                break
            ahead = later
            if min(_share(own, members, 1), _share(own, members, pl.col("old"))) < _MIN_COVERAGE:
                thin.append(f"{name} ({len(own):,} of {len(members):,} series)")
                continue
            factor = _mean_old(members) / _mean_old(own) if _mean_old(own) else 1.0
            mine = rows.join(own, ["member", "forecast"], "semi")
            parts.append(self._count(mine, name, factor, len(members) - len(own)))
            members = members.with_columns(awaited=pl.col("member").is_in(own["member"].implode()))
            open_ = self._after(open_, own.select("member", end="last"))
            if self._shares_dates:
                open_ = open_.filter(pl.col("last") > period["last"].median())

        if thin:
            self.notes.append(
                f"These periods do not count, as they cover under {_MIN_COVERAGE:.0%} of the run's "
                f"rows or of its error: {some_of(thin)}. Add the missing values, or make a new run "
                "on the series that remain."
            )
        if len(thin) > 1 and not parts:  # Or a scheduled check would keep passing on no data.
            raise InputError(self.notes[-1])
        if len(ahead) and promise.about.panel and own.is_empty():
            self.notes.append(f"The period {name} lacks its later steps.")
        elif len(ahead) and promise.about.panel:
            self.notes.append(
                f"The period {name} is waiting for {len(late):,} of {len(members):,} series: "
                f"{some_of(list(map(repr, late['member'].sort())))}."
            )
        elif len(ahead):
            self.notes.append(f"The period {name} will count once a later one has a row.")
        elif not (parts or thin):
            until = f" after {self._written(edge)}" * self._shares_dates
            self.notes.append(f"The next period needs {counted(horizon, 'new step')}{until}.")
        return parts, rows.join(open_, ["member", "forecast"], "semi")

    @staticmethod
    def _after(forecasts: pl.DataFrame, ends: pl.DataFrame) -> pl.DataFrame:
        """Keep the forecasts that start after their member's `end`, if it has one."""
        joined = forecasts.join(
            ends.select("member", "end"), "member", "left", maintain_order="left"
        )
        return joined.filter((pl.col("first") > pl.col("end")).fill_null(True)).drop("end")

    def _name(self, period: pl.DataFrame) -> str:
        if not self._shares_dates:
            return f"{len(self.counted.periods) + 1} after the run"
        ends = (np.quantile(period[end], 0.5, method="lower") for end in ("first", "last"))
        return " to ".join(dict.fromkeys(map(self._written, ends)))

    def _written(self, tick: float) -> str:
        return str(format_times(as_moments(np.array([tick]), self.promise.about.calendar))[0])

    def _count(
        self, rows: pl.DataFrame, name: str, factor: float = 1.0, missing: int = 0
    ) -> pl.DataFrame:
        promise, losses = self.promise, rows["loss"].to_numpy()
        worst = max(promise.about.worst.get(promise.model, 0), np.nan_to_num(losses).max())
        cap = loss_cap(promise.metric, promise.asked.get("cap"))
        failed = np.isnan(losses)
        losses = np.where(failed, cap or worst or EXPLODED, losses)
        rows = rows.with_columns(loss=losses, failed=failed, period=len(self.counted.periods))
        # Sorting makes the sum the same however the rows arrived.
        mean = min(float(np.sort(losses).mean()) * factor, promise.metric.bound or EXPLODED)
        self.counted.means.append(mean)
        self.counted.periods.append(
            Period(
                name=name,
                rows=len(rows),
                loss=as_figure(mean, promise.metric),
                failed=int(failed.sum()),
                missing_series=missing,
            )
        )
        return rows


def _share(own: pl.DataFrame, members: pl.DataFrame, weight: pl.Expr | int) -> float:
    usual = members.select((pl.col("usual") * weight).sum()).item()
    return float(own.select((pl.col("rows") * weight).sum()).item() / usual) if usual else 1.0


def _mean_old(members: pl.DataFrame) -> float:
    usual = members["usual"].to_numpy()
    return float(members["old"].to_numpy() @ usual / usual.sum()) if usual.sum() else 0.0
