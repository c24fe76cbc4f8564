"""Numbers, names and users' text as every report writes them."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context

from iclgauge.core import registry
from iclgauge.errors import InputError
from iclgauge.records.audit import AuditResult, Example
from iclgauge.records.base import Interval
from iclgauge.records.stability import SampleEffect, SampleLoss

_NOUNS = {"episode": "prompt", "unit": "group"}


def number(value: float | None) -> str:
    """Format to three significant figures, or as a whole number where that is as short.

    >>> [number(x) for x in (0, 0.03012, 0.3, 12345.6, 1.234e-6, -1e30, None)]
    ['0', '0.0301', '0.3', '12,346', '1.23e-6', '-1e30', 'n/a']
    """
    if value is None:
        return "n/a"
    if value == 0:
        return "0"
    if 999.5 <= abs(value) < 1e6:
        return f"{value:,.0f}"
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.3g}")


def amount(value: float | None) -> str:
    """Format as `number` does, but with millions and billions written out.

    >>> amount(12_345_678.9), amount(1e30)
    ('12,345,679', '1e30')
    """
    return f"{value:,.0f}" if value and 1e3 <= abs(value) < 1e12 else number(value)


def signed(value: float | None) -> str:
    return ("+" if value is not None and value > 0 else "") + number(value)


def upper_bound(value: float) -> str:
    """Format rounded up, so that the figure shown is still a bound.

    >>> upper_bound(0.31201), upper_bound(0.1 + 0.2)
    ('0.313', '0.3')
    """
    without_float_noise = f"{value:.12g}"
    return amount(float(Context(3, ROUND_CEILING).create_decimal(without_float_noise)))


def percent(share: float) -> str:
    """Format a share so that it reads as 0% or 100% only when it is exactly that.

    >>> [percent(x) for x in (0, 2e-6, 0.0042, 0.126, 0.9999, 1)]
    ['0%', '<0.01%', '0.42%', '13%', '>99%', '100%']
    """
    if 0 < share < 1e-4:
        return "<0.01%"
    if 0.99 < share < 1:
        return ">99%"
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}"


def rate(share: float) -> str:
    """Format an error rate or an accuracy, to a tenth of a point or two significant figures.

    >>> [rate(x) for x in (0, 0.00042, 0.06, 0.12603, 0.99996, 1)]
    ['0%', '0.042%', '6%', '12.6%', '>99.9%', '100%']
    """
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{round(100 * share, _decimals(share)):g}%"


def rate_bound(share: float) -> str:
    """Format a rate rounded up, so that the figure shown is still a bound.

    >>> rate_bound(0.12301), rate_bound(0.1 + 0.2), rate_bound(0.000421)
    ('12.4%', '30%', '0.043%')
    """
    scale = 10 ** _decimals(share)
    return f"{math.ceil(round(100 * share * scale, 9)) / scale:g}%"


def _decimals(share: float) -> int:
    return max(1, -1 - math.floor(math.log10(abs(share)))) if abs(share) > 1e-12 else 1


def confidence(delta: float) -> str:
    return f"{100 * (1 - delta):.12g}%"


def ends(interval: Interval, write: Callable[[float], str] = number) -> str:
    if interval.low is None or interval.high is None:
        return "no interval"
    return f"{write(interval.low)} to {write(interval.high)}"


def with_ends(interval: Interval, write: Callable[[float], str] = number) -> str:
    return f"{write(interval.mean)} ({ends(interval, write)})"


def standing(gain: Interval) -> str:
    """Return "ahead" or "behind" if the paired interval excludes zero, and else "unclear"."""
    if gain.surely_positive:
        return "ahead"
    return "behind" if gain.surely_negative else "unclear"


@dataclass(frozen=True)
class Scale:
    """How the figures of one metric are named and written."""

    label: str
    in_percent: bool = False
    largest: float | None = None
    """The largest loss that is possible, if there is one."""
    description: str = ""

    @property
    def name(self) -> str:
        """The label within a sentence: "error rate", but "MASE"."""
        return self.label[0].lower() + self.label[1:] if self.label[1:2].islower() else self.label

    def value(self, value: float | None) -> str:
        return rate(value) if self.in_percent and value is not None else amount(value)

    def cell(self, value: float | None) -> str:
        """Format a value for a table, where trailing zeros keep the digits in line.

        >>> [Scale("MAE").cell(x) for x in (0.99, 23, 0, None)], Scale("", True).cell(0.06)
        (['0.990', '23.0', '0', '-'], '6.0%')
        """
        if value is None:
            return "-"
        if self.in_percent:
            return re.sub(r"^(\d+)%", r"\1.0%", rate(value))
        return f"{value:#.3g}" if 1e-4 <= abs(value) < 99.95 else amount(value)

    def bound(self, value: float) -> str:
        return rate_bound(value) if self.in_percent else upper_bound(value)

    def gap(self, difference: Interval, delta: float = 0.05) -> str:
        """Format a difference with its interval. Rates differ by percentage points."""
        unit, factor = (" points", 100) if self.in_percent else ("", 1)
        span = ends(difference, lambda end: amount(factor * end))
        level = "" if difference.low is None else f"{confidence(delta)} interval "
        return f"{amount(factor * difference.mean)}{unit} ({level}{span})"


def scale_of(metric: str) -> Scale:
    try:
        known = registry.metric(metric)
    except InputError:  # The package that defined it is no longer installed.
        return Scale(metric)
    shares = ("zero-one", "accuracy", "coverage", "wape")
    return Scale(known.label, metric in shares, known.bound, known.description)


def loss_name(result: AuditResult) -> str:
    """Name the metric that a result's `risk` is measured in."""
    return "log loss" if result.data.origin == "text" else scale_of(result.data.metric).name


def training_loss(result: AuditResult) -> str:
    """Name the training loss, in which stability, reweighting and the theorems are measured."""
    if result.data.metric == "cross-entropy":
        return "cross-entropy"
    if result.model and result.model.loss:
        return scale_of(result.model.loss).name
    return "log loss" if result.data.origin == "text" else "scaled MSE"


def noun(unit: str) -> str:
    """Translate a record's word for its unit into the user's."""
    return _NOUNS.get(unit, unit)


def sample_name(sample: SampleEffect | SampleLoss | Example) -> str:
    if not sample.label or not sample.group or sample.label.startswith(sample.group):
        return sample.label or sample.group
    return f"{sample.group}, {sample.label}"


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    *others, last = items
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentence(text: str) -> str:
    """End `text` with a full stop. It is not capitalised, as it may start with a user's name."""
    return text if text.endswith((".", "!", "?")) else f"{text}."


def spaced(key: str) -> str:
    return key.replace("_", " ")


def shortened(text: str, limit: int) -> str:
    """Cut from the middle, since file names and identifiers tend to differ at their ends.

    >>> shortened("sales/north/2024/daily.csv", 19)
    'sales/no...aily.csv'
    """
    if len(text) <= limit:
        return text
    kept = (limit - 3) // 2
    return f"{text[:kept]}...{text[-kept:]}"
