"""Later files that differ from the run's in spelling, length or series."""

import numpy as np
import pandas as pd
import pytest

import iclgauge
from iclgauge import InputError
from iclgauge.cli import main

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn", "brief_searches")]

QUICK = {"effort": "quick", "horizon": 3}


def sales(dates):
    return pd.DataFrame(
        {
            "shop": "a",
            "date": dates,
            "sales": np.random.default_rng(0).normal(100, 5, len(dates)).round(1),
        }
    )


DAYS = sales(pd.date_range("2024-01-01", periods=63)).assign(
    event=["Xmas", None, None] * 21, price=[1125, 950, 1250] * 21
)
HISTORY, FUTURE = DAYS[:60], DAYS[60:].drop(columns="sales")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("known")
    HISTORY.to_csv(folder / "sales.tsv", sep="\t", decimal=",", index=False)
    iclgauge.audit(
        folder / "sales.tsv", out=folder / "run", model="ridge", known="event,price", **QUICK
    )
    return folder / "run"


def forecast(run, future, history=HISTORY, **options):
    return iclgauge.predict(run, history, future=future, model="ridge", **options)


def test_headers_match_in_any_case(run):
    expected = [row.forecast for row in forecast(run, FUTURE).forecasts]
    found = forecast(run, FUTURE.rename(columns=str.upper), HISTORY.rename(columns=str.title))
    assert [row.forecast for row in found.forecasts] == expected


def test_a_category_in_another_spelling_is_not_taken_for_no_event(run):
    with pytest.raises(InputError, match="have 'xmas', where the history has 'Xmas'"):
        forecast(run, FUTURE.assign(event="xmas"))
    assert "may be missed: 'Easter'." in forecast(run, FUTURE.assign(event="Easter")).notes[-1]


def test_a_point_that_grouped_thousands_in_the_run_is_not_read_as_a_fraction(run, tmp_path):
    FUTURE.assign(price="1.125").to_csv(path := tmp_path / "future.tsv", sep="\t", index=False)
    with pytest.raises(InputError, match=r"future\.tsv.*--decimal"):
        forecast(run, path)
    expected = forecast(run, FUTURE.assign(price=1125)).forecasts
    assert forecast(run, path, decimal=",").forecasts == expected


def test_a_series_with_no_value_gets_blank_rows(run, tmp_path):
    history = pd.concat([HISTORY, HISTORY[-2:].assign(shop="new", sales=np.nan)])
    forecast(run, FUTURE, history, out=tmp_path / "out.csv")
    old, new = (rows for _, rows in pd.read_csv(tmp_path / "out.csv").groupby("shop"))
    assert new["time"].tolist() == old["time"].tolist()
    assert new["forecast"].isna().all()
    assert set(new["model"]) == {"none"}


@pytest.mark.parametrize(("step", "rows"), [("MS", 1), ("QS", 1), ("h", 1), ("B", 1), ("B", 5)])
def test_a_file_too_short_to_show_its_step_follows_the_run(tmp_path, step, rows):
    dates = pd.date_range("2024-01-01", periods=43, freq=step)
    iclgauge.audit(sales(dates[:40]), out=tmp_path, model="last_value", **QUICK)
    found = iclgauge.predict(tmp_path, sales(dates[40 - rows : 40]))
    assert [pd.Timestamp(row.time) for row in found.forecasts] == list(dates[40:])


@pytest.mark.parametrize(("series", "names"), [('"none"', 1), ('["shop", "promo_id"]', 2)])
def test_predict_keeps_the_series_of_a_config_file(tmp_path, series, names):
    HISTORY.drop(columns="event").assign(
        promo_id=np.repeat([1, 2], 30), shop=np.repeat(["a", "b"], 30)
    ).to_csv(path := tmp_path / "sales.csv")
    (config := tmp_path / "options.toml").write_text(f'series = {series}\nmodel = ["last_value"]')
    assert main(["audit", str(path), "--config", str(config), "--out", str(tmp_path / "run")]) == 0
    assert len({row.series for row in iclgauge.predict(tmp_path / "run", path).forecasts}) == names


def test_local_hours_are_not_matched_to_hours_in_utc(tmp_path):
    hours = pd.date_range("2024-01-01", periods=80, freq="h", tz="Europe/Berlin")
    zoned = sales(hours).assign(price=np.arange(80) % 7)
    bare = zoned.assign(date=hours.tz_localize(None))
    iclgauge.audit(zoned[:60], out=tmp_path, model="ridge", known="price", **QUICK)
    for history, future in ((zoned, bare), (bare, zoned)):
        with pytest.raises(InputError, match="offset in both, or in neither"):
            forecast(tmp_path, future, history[:60])
    in_utc = zoned.assign(date=hours.tz_convert("UTC"))
    found = [forecast(tmp_path, *pair) for pair in ((in_utc, zoned[:60]), (bare, bare[:60]))]
    assert len({tuple(row.forecast for row in each.forecasts) for each in found}) == 1
