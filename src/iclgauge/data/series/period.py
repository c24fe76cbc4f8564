"""The seasonal period, from the pooled autocorrelation of changes."""

from collections.abc import Sequence

import numpy as np

from iclgauge.arrays import Floats

LONGEST = 400
LAGS = 4 * LONGEST
CHANGE_SPANS = (1, 4, 16)
"""Changes over several steps bring out a slow season that noise hides in single ones."""
WEAK, MODERATE, STRONG, PLAIN = 0.1, 0.2, 0.3, 0.5


def infer_period(stretches: Sequence[Floats], expected: int | None = None) -> int | None:
    """Infer the period of [time, variable] stretches with NaN in gaps. None if none shows.

    Changes over m steps of a random walk, or of noise about a trend, are uncorrelated beyond lag
    m, so a peak further out is a season. The calendar's `expected` period needs less evidence.

    >>> infer_period([np.tile([0.0, 5, 1, 2, 9], 40)[:, None]])
    5
    """
    found: list[tuple[float, int]] = []
    for span in CHANGE_SPANS:
        correlation, pairs = _autocorrelation(stretches, span, expected or 0)
        error = np.sqrt(max(1.5, 0.8 * span) / np.maximum(pairs, 1))
        lags = np.arange(len(correlation))
        # Changes of a smooth trend correlate at every lag; a season dips in mid-cycle.
        sums, low, high = np.r_[0, np.cumsum(correlation)], (lags + 3) // 4, 3 * lags // 4 + 1
        middle = (sums[high] - sums[low]) / np.maximum(high - low, 1)
        height = np.minimum(correlation, correlation - middle)
        height[(lags <= span) | (lags > LONGEST)] = 0
        clear = height > np.maximum(MODERATE, 4.5 * error)
        # A season comes round again, which a chance peak does not.
        twice = correlation[2::2]
        clear[1 : len(twice) + 1] &= twice > 0.4 * height[1 : len(twice) + 1] - error[2::2]
        # Series that share slow swings show chance peaks too far out for that test.
        clear[len(twice) + 1 :] &= (span == 1) | (height[len(twice) + 1 :] > PLAIN)
        period = _fundamental(correlation, np.flatnonzero(clear).tolist())
        # Two or three cycles of one series could never pass a strict test.
        needed = np.clip(3 * error, WEAK, np.where((pairs >= 8) & (span == 1), PLAIN, np.inf))
        if expected and expected < len(lags) and height[expected] > needed[expected]:
            near = period is None or period % expected == 0 or abs(period / expected - 1) < 0.1
            if near or correlation[expected] > 1.1 * correlation[period]:
                period = expected
        if period is not None:
            whole_cycles = round(period / expected) * expected if expected else period
            snapped = whole_cycles if abs(whole_cycles / period - 1) < 0.02 else period
            if period == expected or height[period] > STRONG:
                return snapped
            found.append((height[period], snapped))
    return max(found)[1] if found else None


def _fundamental(correlation: Floats, lags: list[int]) -> int | None:
    """Return the shortest peak among `lags` that is nearly as high as the highest."""
    peaks = [
        lag
        for lag in lags
        if lag + 1 < len(correlation)
        and correlation[lag] >= correlation[lag - max(1, lag // 4) : lag + 2 + lag // 4].max()
    ]
    highest = max((correlation[lag] for lag in peaks), default=0.0)
    peak = next((lag for lag in peaks if correlation[lag] >= 0.7 * highest), None)
    if peak is None:
        return None
    # The peak of a slow season is flat, but an error of one step grows with every cycle.
    near = np.arange(peak - peak // 12, min(peak + peak // 12 + 1, len(correlation)))
    cycles = np.arange(1, min(8, (len(correlation) - 1) // near[-1]) + 1)
    return int(near[correlation[near[:, None] * cycles].sum(axis=1).argmax()])


def _autocorrelation(
    stretches: Sequence[Floats], span: int, expected: int
) -> tuple[Floats, Floats]:
    """Return the autocorrelation of changes over `span` steps, and the pairs at each lag."""
    products, pairs = np.zeros((2, LAGS))
    for stretch in stretches:
        count, known = len(stretch) - span, ~np.isnan(stretch[span:, 0] + stretch[:-span, 0])
        if known.sum() < 6:
            continue
        changes = (stretch[span:] - stretch[:-span])[known]
        changes = changes / np.maximum(np.abs(changes).max(axis=0), 1e-300)
        # A few jumps would otherwise decide the correlation.
        changes = changes.clip(*np.quantile(changes, [0.02, 0.98], axis=0))
        changes = changes[:, changes.std(axis=0) > 1e-6]
        if not changes.size:
            continue
        standard = np.zeros((count, changes.shape[1]))
        standard[known] = (changes - changes.mean(axis=0)) / changes.std(axis=0)
        # The calendar's period is tried as soon as a quarter of a second cycle is there.
        reach = expected if count >= max(expected + 3, 1.25 * expected) else 0
        lags = min(LAGS, max(int(count * (0.6 if span == 1 else 0.3)), reach) + 1)
        products[:lags] += _lagged_products(standard)[:lags]
        pairs[:lags] += np.rint(_lagged_products(known[:, None] * 1.0)[:lags])
    seen = len(np.trim_zeros(pairs, "b"))
    return products[:seen] / np.maximum(pairs[:seen], 1), pairs[:seen]


def _lagged_products(values: Floats) -> Floats:
    """Sum the products of [time, variable] values at each lag, averaged over variables."""
    power = np.abs(np.fft.rfft(values, 2 * len(values), axis=0)) ** 2
    return np.fft.irfft(power.mean(axis=1))
