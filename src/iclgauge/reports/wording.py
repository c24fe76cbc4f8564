"""Numbers, names and users' text as every report writes them."""

import re
from collections.abc import Iterable, Mapping
from decimal import ROUND_CEILING, Context

from iclgauge.records.base import Interval


def number(value: float | None) -> str:
    """Three significant figures, or the whole number where that is as short.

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


def signed(value: float | None) -> str:
    return ("+" if value is not None and value > 0 else "") + number(value)


def upper_bound(value: float) -> str:
    """Rounded up, so that the figure shown is still a bound.

    >>> upper_bound(0.31201), upper_bound(0.1 + 0.2)
    ('0.313', '0.3')
    """
    without_float_noise = f"{value:.12g}"
    return number(float(Context(3, ROUND_CEILING).create_decimal(without_float_noise)))


def percent(share: float) -> str:
    """A share that reads as 0% or 100% only when it is exactly that.

    >>> [percent(x) for x in (0, 2e-6, 0.0042, 0.126, 0.9999, 1)]
    ['0%', '<0.01%', '0.42%', '13%', '>99%', '100%']
    """
    if 0 < share < 1e-4:
        return "<0.01%"
    if 0.99 < share < 1:
        return ">99%"
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}"


def confidence(delta: float) -> str:
    return f"{100 * (1 - delta):.12g}%"


def ends(interval: Interval) -> str:
    if interval.low is not None and interval.high is not None:
        return f"{number(interval.low)} to {number(interval.high)}"
    if interval.low is not None:
        return f"from {number(interval.low)}"
    return "no interval" if interval.high is None else f"up to {number(interval.high)}"


def with_ends(interval: Interval) -> str:
    return f"{number(interval.mean)} ({ends(interval)})"


def listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentence(text: str) -> str:
    """`text` with a full stop. Its first letter is left alone: it may start a user's name."""
    return text if text.endswith((".", "!", "?")) else f"{text}."


def spaced(key: str) -> str:
    return key.replace("_", " ")


def why_absent(not_measured: Mapping[str, str], *keys: str) -> str:
    """The reason recorded under the first of `keys` that has one."""
    reasons = (not_measured[key] for key in keys if key in not_measured)
    return sentence(next(reasons, "No reason was recorded"))


def shortened(text: str, limit: int) -> str:
    """Cut from the middle, since file names and identifiers tend to differ at their ends.

    >>> shortened("sales/north/2024/daily.csv", 19)
    'sales/no...aily.csv'
    """
    if len(text) <= limit:
        return text
    kept = (limit - 3) // 2
    return f"{text[:kept]}...{text[-kept:]}"
