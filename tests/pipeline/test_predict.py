import numpy as np
import polars as pl
import pytest
from toy_data import episodes_of, long_table, seasonal_panel

import iclgauge
from iclgauge.measure.forecasts import error_quantiles


def repeat_season(history):
    return history[-6]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    table = long_table(seasonal_panel())
    iclgauge.audit(table, learner=repeat_season, out=folder, context=12, horizon=6)
    return folder


def test_forecasts_are_dated_and_in_the_users_units(run, tmp_path):
    panel = seasonal_panel(3, seed=1)
    out = tmp_path / "forecasts.csv"
    result = iclgauge.predict(run, long_table(panel, "=x"), out=out, learner=repeat_season)
    table = pl.read_csv(out)
    np.testing.assert_allclose(table["forecast"], panel[:, -6:].ravel(), rtol=1e-5)
    assert table["time"][:2].to_list() == ["2024-02-18", "2024-02-19"]
    assert table["series"][0] == "'=x000"
    assert (table["beyond_safe_horizon"] == (table["step"] > result.safe_horizon)).all()


@pytest.mark.parametrize("level", [50, 90])
def test_intervals_cover_new_series_at_their_level(run, level):
    panel = seasonal_panel(300, seed=2)
    result = iclgauge.predict(run, long_table(panel[:, :-6]), learner=repeat_season, level=level)
    low, high = np.array([(row.low, row.high) for row in result.forecasts]).T
    actual = panel[:, -6:].ravel()
    assert np.mean((low <= actual) & (actual <= high)) == pytest.approx(level / 100, abs=0.06)


@pytest.mark.parametrize("above_header", ["", "\n"])
def test_the_users_file_is_not_overwritten(run, tmp_path, above_header):
    path = tmp_path / "sales.csv"
    path.write_text(above_header + long_table(seasonal_panel(2)).write_csv())
    content = path.read_bytes()
    with pytest.raises(iclgauge.InputError, match="--overwrite"):
        iclgauge.predict(run, seasonal_panel(2), out=path, learner=repeat_season)
    assert path.read_bytes() == content


def test_series_at_another_frequency_are_refused(run):
    table = long_table(seasonal_panel(1))
    weekly = table.with_columns(date=np.datetime64("2024-01-01") + 7 * np.arange(len(table)))
    with pytest.raises(iclgauge.InputError, match=r"1 week.*1 day"):
        iclgauge.predict(run, weekly, learner=repeat_season)


def test_another_function_does_not_inherit_the_certificate(run):
    with pytest.raises(iclgauge.InputError, match="audited repeat_season"):
        iclgauge.predict(run, long_table(seasonal_panel(1)), learner=np.median)


def test_intervals_from_few_errors_are_flagged(tmp_path):
    series = 1e200 * seasonal_panel(1, length=90)[0]
    result = iclgauge.audit(series, learner=repeat_season, out=tmp_path, context=12, horizon=3)
    (error,) = result.forecasts.errors
    assert error.mae <= error.rmse < 2 * error.mae
    for level, flagged in [(50, False), (95, True)]:
        notes = iclgauge.predict(tmp_path, series, learner=repeat_season, level=level).notes
        assert ("too narrow" in notes[-1]) == flagged


def test_a_biased_forecast_lies_inside_its_interval():
    episodes = episodes_of(np.ones((30, 4, 1)), prompt_len=2)
    low, high = error_quantiles(np.zeros((30, 2, 1)), episodes).swapaxes(0, 1)
    assert (low == 0).all()
    assert (high == 1).all()


@pytest.mark.parametrize(
    ("out", "message"),
    [("sales.csv", "one of the inputs"), ("out.parquet", "would hold CSV"), (".", "not a file")],
)
def test_overwrite_spares_the_input_and_other_formats(run, tmp_path, out, message):
    sales = tmp_path / "sales.csv"
    long_table(seasonal_panel(3)).write_csv(sales)
    before = sales.read_bytes()
    with pytest.raises(iclgauge.InputError, match=message):
        iclgauge.predict(run, sales, out=tmp_path / out, learner=repeat_season, overwrite=True)
    assert list(tmp_path.iterdir()) == [sales]
    assert sales.read_bytes() == before
