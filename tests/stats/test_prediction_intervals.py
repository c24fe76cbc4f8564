from dataclasses import asdict, replace

import numpy as np
import pytest
from safetensors.numpy import load, save
from scipy import stats

from iclgauge.core.table import DECILES
from iclgauge.stats.prediction_intervals import (
    Calibration,
    ForecastArrays,
    backtest_limits,
    limits,
    recent_errors,
    replay,
)

pytestmark = pytest.mark.filterwarnings("error")


def panel(errors, **fields):
    """Forecasts of zero, and actual values, from [series, period, step] errors."""
    series, period = np.indices(errors.shape[:2]).reshape(2, -1)
    actual = errors.reshape(len(series), -1)
    scale, floor = np.ones(len(series)), np.full(len(series), -np.inf)
    forecasts = ForecastArrays(np.zeros_like(actual), None, (), scale, series, period, floor)
    return replace(forecasts, **fields), actual


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def hits(forecasts, actual, percent=90):
    """[series, period after the first, step]"""
    low, high = backtest_limits(forecasts, actual, percent)
    covered = (low <= actual) & (actual <= high)
    return covered.reshape(forecasts.series.max() + 1, -1, actual.shape[1])[:, 1:]


def take(forecasts, rows):
    arrays = {k: v[rows] for k, v in vars(forecasts).items() if isinstance(v, np.ndarray)}
    return replace(forecasts, **arrays)


@pytest.mark.slow
@pytest.mark.parametrize("percent", [50, 80, 90, 95])
@pytest.mark.parametrize(("series", "periods"), [(1, 100), (400, 2), (100, 12)])
def test_coverage_is_near_the_level(series, periods, percent):
    errors = noise(series, periods, 8).cumsum(axis=2) * np.exp(noise(series, 1, 1, seed=1) / 2)
    assert hits(*panel(errors), percent).mean() == pytest.approx(percent / 100, abs=0.03)


def test_each_step_and_each_series_is_covered_though_their_errors_differ():
    sizes = np.exp(noise(200, 1, 1, seed=1)) * np.array([1, 5, 2, 9, 3, 3])
    covered = hits(*panel(noise(200, 16, 6) * sizes))[:, 1:]
    assert np.abs(covered.mean(axis=(0, 1)) - 0.9).max() < 0.025
    assert (covered.mean(axis=(1, 2)) < 0.7).mean() < 0.02


def test_coverage_returns_after_errors_triple():
    errors = noise(20, 60, 4)
    errors[:, 30:] *= 3
    assert hits(*panel(errors))[:, 35:].mean() == pytest.approx(0.9, abs=0.03)


def test_limits_come_from_earlier_periods_only_and_are_those_that_predict_gives():
    forecasts, actual = panel(noise(30, 6, 4))
    low, high = backtest_limits(forecasts, actual, 80)
    assert np.isnan(low[forecasts.period == 0]).all()
    for period in range(1, 6):
        past, now = forecasts.period < period, forecasts.period == period
        arrays = asdict(replay(take(forecasts, past), actual[past], 80)[0])
        state = Calibration(**load(save(arrays)))
        assert state.errors == actual[past].size
        given = limits(take(forecasts, now), state, state.recent)
        np.testing.assert_allclose(given, (low[now], high[now]))


def test_recent_error_is_an_exponential_mean_and_nan_stands_for_a_typical_series():
    forecasts, actual = panel(np.array([[[1.0], [-2.0], [np.nan]], [[4.0], [4.0], [4.0]]]))
    recent = recent_errors(forecasts, actual, 90, 3)
    np.testing.assert_allclose(recent, [(0.7 * 1 + 2) / 1.7, 4, np.nan])
    state = replay(forecasts, actual, 90)[0]
    np.testing.assert_array_equal(state.recent, recent[:2])
    _, high = limits(take(forecasts, [0, 0, 0]), state, np.array([1.0, np.nan, 9.0]))
    assert high[0] < high[1] < high[2]


@pytest.mark.parametrize("percent", [50, 90, 95])
def test_a_models_deciles_give_the_shape_at_any_level(percent):
    law, sizes = stats.lognorm(0.5), np.exp(noise(1200, 1, seed=1)) * np.ones(4)
    quantiles = sizes[..., None] * law.ppf(DECILES)
    actual = sizes * np.exp(0.5 * noise(1200, 4))
    plain, _ = panel(np.zeros((100, 12, 4)), point=sizes, scale=np.full(1200, 0.1))
    shaped = replace(plain, quantiles=quantiles, levels=DECILES)
    assert hits(shaped, actual, percent).mean() == pytest.approx(percent / 100, abs=0.025)
    low, high = (each[plain.period > 0] for each in backtest_limits(shaped, actual, percent))
    point = sizes[plain.period > 0]
    assert np.mean(high - point) > 1.2 * np.mean(point - low)
    assert np.corrcoef(point[:, 0], (high - low)[:, 0])[0, 1] > 0.9


def test_counts_whose_quantiles_coincide_are_covered_and_never_negative():
    counts = np.random.default_rng(0).poisson(0.5, (50, 20, 7)).astype(float)
    forecasts, actual = panel(
        counts, quantiles=np.zeros((1000, 7, 9)), levels=DECILES, floor=np.zeros(1000)
    )
    assert hits(forecasts, actual).mean() == pytest.approx(0.9, abs=0.03)
    assert np.nanmin(backtest_limits(forecasts, actual, 90)[0]) == 0


def test_a_point_below_the_floor_is_still_within_its_limits():
    point = noise(60, 3, seed=1)
    forecasts, actual = panel(np.abs(noise(10, 6, 3)), point=point, floor=np.zeros(60))
    later = forecasts.period > 0
    low, high = (each[later] for each in backtest_limits(forecasts, actual, 50))
    assert ((low <= point[later]) & (point[later] <= high) & (high >= 0)).all()
    assert (low >= np.minimum(point[later], 0)).all()


def test_neither_a_series_unit_nor_the_order_of_forecasts_matters():
    forecasts, actual = panel(noise(20, 8, 3), point=noise(160, 3, seed=1))
    expected = np.array(backtest_limits(forecasts, actual, 90))
    unit = 10.0 ** (forecasts.series - 10)
    scaled = replace(forecasts, point=forecasts.point * unit[:, None], scale=unit)
    order = np.random.default_rng(0).permutation(160)
    found = backtest_limits(take(scaled, order), (actual * unit[:, None])[order], 90)
    np.testing.assert_allclose(found, (expected * unit[:, None])[:, order])


def test_zero_errors_give_limits_of_no_width_until_there_are_errors():
    errors = noise(5, 60, 4)
    errors[:, :30] = 0
    forecasts, actual = panel(errors)
    low, high = backtest_limits(forecasts, actual, 90)
    assert not (high - low)[(forecasts.period > 0) & (forecasts.period <= 30)].any()
    assert hits(forecasts, actual)[:, 40:].mean() > 0.83


def test_failures_gaps_and_a_wild_error_leave_the_other_limits_sound():
    errors = noise(60, 8, 4)
    errors[0], errors[:, 3], errors[1, 1, 0] = np.nan, np.nan, 1e12
    forecasts, actual = panel(errors)
    forecasts.point[-1] = np.nan
    low, high = backtest_limits(forecasts, actual, 90)
    assert np.isnan(low[-1]).all()
    others = (forecasts.period > 0) & (forecasts.series != 1)
    assert 1.4 < np.median(high[others][:-1]) < high[others][:-1].max() < 4


def test_without_errors_there_are_no_limits():
    forecasts, actual = panel(np.full((3, 2, 4), np.nan))
    for rows in (slice(None), slice(0)):
        state = replay(take(forecasts, rows), actual[rows], 90)[0]
        assert state.errors == 0
        assert np.isnan(limits(forecasts, state, np.full(6, np.nan))).all()
