"""Calendars: how dates or step numbers count as whole steps, and which ones come next."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iclgauge.arrays import Floats, Ints, Names

Moments = NDArray[Any]
"""Dates as datetime64[us], or step numbers as float64."""

HOUR = 3_600_000_000
DAY = 24 * HOUR
UNITS = {"week": 7 * DAY, "day": DAY, "hour": HOUR, "minute": HOUR // 60, "second": HOUR // 3600}
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
MAX_HOLIDAY_SHARE = 0.07
_TWO_WEEKS = np.timedelta64(14, "D")


class Calendar(ABC):
    @abstractmethod
    def count(self, times: Moments) -> Floats:
        """Count steps from an arbitrary start. Regular times lie whole numbers apart."""

    @abstractmethod
    def following(self, times: Moments, horizon: int) -> Moments:
        """Return the [time, horizon] times that come after each of `times`."""

    @property
    @abstractmethod
    def step(self) -> str:
        """One step, in words."""

    @property
    def duration(self) -> str | None:
        """The step, unless it is a bare number."""
        return None if isinstance(self, Numbered) else self.step

    @property
    def season(self) -> int | None:
        """Steps in the shortest natural cycle: a day, a week or a year."""
        return None

    @property
    def usual_horizon(self) -> int:
        return 12


@dataclass(frozen=True)
class Numbered(Calendar):
    stride: float = 1.0

    def count(self, times: Moments) -> Floats:
        return np.asarray(times / self.stride)

    def following(self, times: Moments, horizon: int) -> Moments:
        return np.asarray(times[:, None] + self.stride * np.arange(1, horizon + 1))

    @property
    def step(self) -> str:
        return f"{self.stride:g}"


@dataclass(frozen=True)
class Fixed(Calendar):
    microseconds: int

    def count(self, times: Moments) -> Floats:
        return np.asarray((times - times.min()).astype(np.int64) / self.microseconds)

    def following(self, times: Moments, horizon: int) -> Moments:
        return times[:, None] + np.timedelta64(self.microseconds, "us") * np.arange(1, horizon + 1)

    @property
    def step(self) -> str:
        unit = next((name for name, size in UNITS.items() if self.microseconds % size == 0), None)
        return _amount(self.microseconds / UNITS[unit or "second"], unit or "second")

    @property
    def season(self) -> int | None:
        cycles = (size for size in (HOUR, DAY, 7 * DAY) if 2 <= size / self.microseconds <= 300)
        size = max(cycles, key=lambda size: size == DAY, default=None)
        if size is not None and size % self.microseconds == 0:
            return size // self.microseconds
        return {7 * DAY: 52, 14 * DAY: 26, 28 * DAY: 13}.get(self.microseconds)

    @property
    def usual_horizon(self) -> int:
        return 24 if self.microseconds < DAY else 14 if self.microseconds == DAY else 8


@dataclass(frozen=True)
class WorkingDays(Calendar):
    week: np.busdaycalendar

    def count(self, times: Moments) -> Floats:
        days = times.astype("datetime64[D]")
        return np.asarray(np.busday_count(days.min(), days, busdaycal=self.week), dtype=float)

    def following(self, times: Moments, horizon: int) -> Moments:
        days = times.astype("datetime64[D]")[:, None]
        ahead = np.busday_offset(days, np.arange(1, horizon + 1), busdaycal=self.week)
        return np.asarray(ahead + (times[:, None] - days))

    @property
    def step(self) -> str:
        closed = [day for day, open_ in zip(WEEKDAYS, self.week.weekmask, strict=True) if not open_]
        holidays = len(self.week.holidays)
        extra = f", and {holidays} holidays on which no series has a row" if holidays else ""
        return f"1 working day (skipping {', '.join(closed)}{extra})"

    @property
    def duration(self) -> str:
        """The step without the holidays, which differ from file to file."""
        return WorkingDays(np.busdaycalendar(self.week.weekmask)).step

    @property
    def season(self) -> int:
        return int(self.week.weekmask.sum())

    @property
    def usual_horizon(self) -> int:
        return 2 * self.season


@dataclass(frozen=True)
class Months(Calendar):
    months: int
    day: int
    """Day of the month, where 31 means the last."""
    working_days: bool

    def count(self, times: Moments) -> Floats:
        return np.asarray(times.astype("datetime64[M]").astype(np.int64) / self.months)

    def following(self, times: Moments, horizon: int) -> Moments:
        months = times.astype("datetime64[M]")[:, None] + self.months * np.arange(1, horizon + 1)
        days = np.minimum(months.astype("datetime64[D]") + self.day - 1, _last_day(months))
        if self.working_days:
            days = np.busday_offset(days, 0, roll="modifiedfollowing")
        return np.asarray(days + (times - times.astype("datetime64[D]"))[:, None])

    @property
    def step(self) -> str:
        return {3: "1 quarter", 12: "1 year"}.get(self.months, _amount(self.months, "month"))

    @property
    def season(self) -> int | None:
        return 12 // self.months if self.months in (1, 2, 3, 4, 6) else None

    @property
    def usual_horizon(self) -> int:
        return 6 if self.months == 1 else 4


def infer_calendar(times: Moments, intervals: Moments, expected: str | None = None) -> Calendar:
    """Infer the calendar, given the positive `intervals` between neighbours in a series.

    The `expected` step, in words, settles what too few times cannot show.
    """
    if times.dtype.kind != "M":
        return Numbered(float(f"{_stride(intervals):.10g}") if len(intervals) else 1.0)
    stride = (
        int(_stride(intervals.view(np.int64))) if len(intervals) else _step_microseconds(expected)
    )
    days = np.unique(times.astype("datetime64[D]"))
    if stride == DAY and "working" in (expected or "") and np.ptp(days) < _TWO_WEEKS:
        usual = np.busdaycalendar([day not in (expected or "") for day in WEEKDAYS])
        if np.is_busday(days, busdaycal=usual).all():
            return WorkingDays(usual)
    if stride >= 28 * DAY and (months := _months(days, stride)):
        return months
    if stride == DAY and (week := _working_days(days)):
        return week
    return Fixed(stride)


def without_clock_changes(times: Moments) -> Moments:
    """Turn local midnights, which daylight saving moves by an hour in UTC, into dates."""
    if times.dtype.kind != "M":
        return times
    hours = np.unique(times.astype(np.int64) % DAY)
    if len(hours) != 2 or hours[1] - hours[0] not in (HOUR, DAY - HOUR):
        return times
    distinct = np.unique(times)
    if np.diff(distinct).min() < np.timedelta64(23, "h"):
        return times
    return (times + np.timedelta64(11, "h")).astype("datetime64[D]").astype(times.dtype)


def format_times(times: Moments) -> Names:
    """Format dates in ISO form with no more digits than they need, and numbers without .0.

    >>> format_times(np.array(["2024-02-29T00:00"], dtype="datetime64[us]")).tolist()
    ['2024-02-29']
    """
    if not times.size:
        return np.empty(times.shape, dtype=np.str_)
    if times.dtype.kind != "M":
        texts = [f"{time:.15g}" for time in np.round(times, 9).flat]
        return np.array(texts, dtype=np.str_).reshape(times.shape)
    for unit in ("D", "m", "s", "us"):
        rounded = times.astype(f"datetime64[{unit}]")
        if (rounded == times).all():
            break
    return np.strings.replace(np.datetime_as_string(rounded), "T", " ")


def _step_microseconds(step: str | None) -> int:
    """Convert a step such as "2 hours" to microseconds. An unknown unit counts as a day."""
    number, unit = (step or "1 day").split()[:2]
    sizes = UNITS | {"month": 30.44 * DAY, "quarter": 91.3 * DAY, "year": 365.25 * DAY}
    return round(float(number) * sizes.get(unit.removesuffix("s"), DAY))


def _stride(intervals: Floats | Ints) -> float:
    """Return the median interval or, if gaps are frequent, a shorter one that divides it."""
    short, median = map(float, np.quantile(intervals, [0.05, 0.5], method="lower"))
    ratio = median / short
    return short if ratio > 1.5 and abs(ratio - round(ratio)) < 0.1 else median


def _months(days: Moments, stride: int) -> Months | None:
    months = round(stride / DAY / 30.44)
    day = (days - days.astype("datetime64[M]")).astype(np.int64) + 1
    to_end = (_last_day(days.astype("datetime64[M]")) - days).astype(np.int64)
    if len(days) > 3 and len(np.unique(days.astype(np.int64) % (stride // DAY))) == 1:
        return None  # Such as every four weeks.
    if abs(stride / DAY - 30.44 * months) > 4:
        return None
    # One day of every month, or the last where a month is shorter.
    if to_end.max() > 0 and ((day == day.max()) | (to_end == 0)).all():
        return Months(months, int(day.max()), working_days=False)
    at_end = to_end.max() == 0 or (to_end.max() <= 3 and day.min() < day.max())
    usual = 31 if at_end else int(np.bincount(day).argmax())
    exact = (to_end == 0 if at_end else day == usual).all()
    return Months(months, usual, working_days=bool(not exact and np.is_busday(days).all()))


def _working_days(days: Moments) -> WorkingDays | None:
    weekmask = np.bincount((days.astype(np.int64) + 3) % 7, minlength=7) > 0
    if weekmask.all() or np.ptp(days) < _TWO_WEEKS:
        return None
    week = np.busdaycalendar(weekmask.tolist())
    absent = np.diff(np.busday_count(days[0], days, busdaycal=week)) - 1
    # A day or two on which every series is closed is a holiday; longer breaks stay gaps.
    holidays = np.concatenate(
        [
            np.busday_offset(days[:-1][(absent >= k) & (absent <= 2)], k, busdaycal=week)
            for k in (1, 2)
        ]
    )
    if len(holidays) > MAX_HOLIDAY_SHARE * len(days):
        return WorkingDays(week)
    return WorkingDays(np.busdaycalendar(weekmask.tolist(), holidays))


def _last_day(months: Moments) -> Moments:
    return np.asarray((months + 1).astype("datetime64[D]") - 1)


def _amount(number: float, unit: str) -> str:
    return f"{number:g} {unit}{'' if number == 1 else 's'}"
