import numpy as np
import pytest

from iclgauge.data.series.ordering import by_series_and_time, clock_of, count_repeats


@pytest.mark.parametrize("dtype", ["datetime64[us]", float])
@pytest.mark.parametrize("layout", ["shared times", "own times", "repeated rows"])
def test_rows_are_ordered_as_a_plain_sort_orders_them(layout, dtype):
    rng = np.random.default_rng(0)
    series, moment = np.divmod(rng.permutation(600)[:500], 20)
    if layout == "own times":
        moment += 20 * series
    elif layout == "repeated rows":
        series, moment = np.r_[series, series[:3]], np.r_[moment, moment[:3]]
    times = (7 * moment - 50).astype(dtype)

    clock, ticks = clock_of(times)
    order = by_series_and_time(series, ticks)

    assert np.array_equal(clock, np.unique(times))
    assert np.array_equal(clock[ticks], times)
    assert sorted(order) == list(range(len(times)))
    expected = np.lexsort((times, series))
    assert np.array_equal(series[order], series[expected])
    assert np.array_equal(times[order], times[expected])


@pytest.mark.parametrize("spacing", [1, 10**9])
@pytest.mark.parametrize("rows", [0, 1, 300])
def test_repeats_are_the_keys_that_a_set_leaves_out(rows, spacing):
    keys = np.random.default_rng(0).integers(200, size=rows) * spacing
    assert count_repeats(keys) == rows - len(set(keys.tolist()))
