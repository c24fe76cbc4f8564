import numpy as np
import polars as pl
import pytest
from toy_data import long_table, seasonal_panel

import iclgauge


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


def test_the_users_file_is_not_overwritten(run, tmp_path):
    path = tmp_path / "sales.csv"
    long_table(seasonal_panel(2)).write_csv(path)
    content = path.read_bytes()
    with pytest.raises(iclgauge.InputError, match="--overwrite"):
        iclgauge.predict(run, path, out=path, learner=repeat_season)
    assert path.read_bytes() == content


def test_series_at_another_frequency_are_refused(run):
    table = long_table(seasonal_panel(1))
    weekly = table.with_columns(date=np.datetime64("2024-01-01") + 7 * np.arange(len(table)))
    with pytest.raises(iclgauge.InputError, match=r"1 week.*1 day"):
        iclgauge.predict(run, weekly, learner=repeat_season)
