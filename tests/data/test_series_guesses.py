"""Tables that have a tempting wrong reading."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import iclgauge
from iclgauge.data.series.calendar import format_times
from iclgauge.data.series.targets import read_panel
from iclgauge.errors import InputError
from iclgauge.settings.data import DataSettings

NOISE = np.random.default_rng(0).normal(100, 10, (4, 48)).round(1)
DAYS = pd.date_range("2024-01-01", periods=48)
FLAG = np.arange(48) % 7 // 5


def read(source, **options):
    return read_panel([source], [], DataSettings(**options))[0]


def daily(*headers, **columns):
    return pd.DataFrame({"date": DAYS} | dict(zip(headers, NOISE, strict=False)) | columns)


def shops(key="shop", names=(7, 9), value="revenue"):
    return pd.concat(
        [daily(**{key: name, value: own}) for name, own in zip(names, NOISE, strict=False)],
        ignore_index=True,
    )


def assert_values(panel, expected):
    np.testing.assert_array_equal(panel.values, np.reshape(expected, (-1, 1)))


@pytest.mark.parametrize("keys", [{}, {"shop": "a"}])
@pytest.mark.parametrize(
    "other", [{"price": NOISE[1]}, {"Unit Price": NOISE[1]}, {"pct_discount": 5}, {"open": FLAG}]
)
def test_a_covariate_is_not_forecast_unasked(keys, other):
    assert_values(read(daily("revenue", **keys, **other)), NOISE[0])


def test_a_price_that_may_be_the_target_is_neither_forecast_nor_left_out():
    with pytest.raises(InputError, match=r"'price'.*'volume'.*--values"):
        read(daily("price", "volume"))
    assert_values(read(daily("price", "volume"), values="price"), NOISE[0])
    assert_values(read(daily("gold_price", "oil_price")), NOISE[:2])


def test_a_slow_seller_among_counts_is_no_flag():
    assert read(daily(a=np.arange(48) % 3, b=FLAG)).names.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "headers",
    ["Target Walmart Costco", "Target Walmart", "Y AAPL MSFT", "value growth size", "Sales HR IT"],
)
def test_a_series_that_is_named_like_a_target_does_not_hide_the_others(headers):
    first, *others = headers.split()
    frame = daily(first, *others)
    with pytest.raises(InputError, match=f"'{others[0]}'.*--values {first} or --layout wide-col"):
        read(frame)
    assert read(frame, layout="wide-columns").names.tolist() == sorted([first, *others])
    assert_values(read(frame, values=first), NOISE[0])
    assert_values(read(daily(first, "x1", "temperature", "price")), NOISE[0])


def test_nor_is_a_series_that_is_named_like_a_covariate_left_out():
    with pytest.raises(InputError, match=r"'Holiday Inn'.*--layout wide-columns"):
        read(daily("Hilton", "Holiday Inn", "Ibis"))


def test_a_column_with_one_value_costs_no_rows():
    frame = daily("A", "B", "C")
    frame.loc[:19, "B"] = frame.loc[:29, "C"] = np.nan
    for remark in ({"unit": "kg"}, {"currency": "EUR"}):
        panel = read(frame.assign(**remark))
        assert panel.names.tolist() == ["A", "B", "C"]
        assert_values(panel, np.r_[NOISE[0], NOISE[1, 20:], NOISE[2, 30:]])
    with pytest.raises(InputError, match=r"'store' is always '1'.*'C'.*wide-columns.*--series"):
        read(frame.assign(store=1))
    assert read(daily("A", "B", store=1)).values.shape == (48, 2)


def test_daily_series_in_two_zones_keep_their_own_dates():
    frame = shops(names=("new york", "tokyo"))
    closes = (DAYS + pd.Timedelta(hours=16)).tz_localize("America/New_York")
    frame["date"] = [time.isoformat() for time in (*closes, *DAYS.tz_localize("Asia/Tokyo"))]
    np.testing.assert_array_equal(read(frame).times, np.r_[closes.tz_localize(None), DAYS])


@pytest.mark.parametrize("header", ["{}", "{:02}", "M{}"])
def test_numbered_months_of_a_year_are_one_series(header):
    frame = pd.DataFrame(NOISE[0].reshape(4, 12), columns=map(header.format, range(1, 13)))
    panel = read(frame.assign(Year=range(2000, 2004)))
    assert_values(panel, NOISE[0])
    np.testing.assert_array_equal(panel.times, pd.date_range("2000", periods=48, freq="MS"))


@pytest.mark.parametrize(("header", "first"), [("{:02}:00", 0), ("{}:00:00", 1)])
def test_the_hours_of_a_day_are_one_series(tmp_path, header, first):
    hours = [header.format(first + k) for k in range(24)]
    frame = pd.DataFrame(NOISE.reshape(8, 24), DAYS[:8].rename("date"), hours)
    frame.to_csv(path := tmp_path / "load.csv")
    panel = read(path)
    assert_values(panel, NOISE)
    expected = pd.date_range(f"2024-01-01 {first}:00", periods=192, freq="h")
    np.testing.assert_array_equal(panel.times, expected)
    assert len(read(path, layout="wide-columns").names) == 24


@pytest.mark.parametrize(
    ("time", "headers"),
    [
        ({"date": DAYS}, [f"H{k + 1}" for k in range(24)]),
        ({"date": DAYS}, [f"{(k + 1) % 24}:00" for k in range(24)]),
        ({"week": range(48)}, ["Mon", "Tue", "Wed", "Thu", "Fri"]),
        ({"year": range(1950, 1998)}, ["1", "2", "3", "4"]),
    ],
)
def test_other_steps_within_a_row_do_not_pass_for_series(time, headers):
    frame = pd.DataFrame(time | dict.fromkeys(headers, NOISE[0]))
    with pytest.raises(InputError, match=f"'{headers[0]}' to '{headers[-1]}'.*one time step a row"):
        read(frame)


@pytest.mark.parametrize("dropped", [[], ["date"]])
def test_numbers_may_name_series(dropped):
    panel = read(shops("region").drop(columns=dropped))
    assert panel.names.tolist() == ["7", "9"]
    assert_values(panel, NOISE[:2])
    for frame in (shops("kreis"), shops("kreis").sort_values(["date", "kreis"])):
        with pytest.raises(InputError, match=r"'kreis' \(such as 7\).*--series kreis"):
            read(frame.drop(columns=dropped))


@pytest.mark.parametrize("count", [12, 20])
def test_seasons_are_years(count):
    seasons = [f"{2000 + k}-{k + 1:02}" for k in range(count)]
    panel = read(pl.DataFrame({"season": seasons, "goals": NOISE[0, :count]}))
    assert format_times(panel.times).tolist() == [f"{2000 + k}-01-01" for k in range(count)]


@pytest.mark.parametrize(
    ("header", "step", "form"),
    [("week", "W-MON", "%G%V"), ("Woche", "W-MON", "%G%V"), ("Monat", "MS", "%Y%m")],
)
def test_a_year_packed_with_its_week_or_month_leaves_no_gap(header, step, form):
    times = pd.date_range("2020-06-01", periods=48, freq=step)
    panel = read(pd.DataFrame({header: times.strftime(form).astype(int), "load": NOISE[0]})[::-1])
    np.testing.assert_array_equal(panel.times, times)
    assert_values(panel, NOISE[0])


def test_thirteen_periods_are_refused_and_large_step_numbers_are_kept():
    steps = np.arange(48)
    with pytest.raises(InputError, match=r"'t'.*13 periods.*--time"):
        read(pl.DataFrame({"t": 202001 + steps // 13 * 100 + steps % 13, "y": NOISE[0]}))
    assert read(pl.DataFrame({"t": 202001 + steps, "y": NOISE[0]})).times[-1] == 202048


@pytest.mark.parametrize("index", [["shop", "date"], ["date", "shop"]])
def test_merged_keys_of_a_workbook_belong_to_each_row(tmp_path, index):
    shops().set_index(index).sort_index().to_excel(path := tmp_path / "shops.xlsx")
    panel = read(path)
    assert panel.names.tolist() == ["7", "9"]
    assert_values(panel, NOISE[:2])


def test_a_running_total_is_not_a_date():
    assert_values(read(daily(sales_to_date=20_000 + NOISE[0])), 20_000 + NOISE[0])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    iclgauge.audit(shops(value="sales"), model=["last_value"], horizon=2, out=folder)
    return folder


@pytest.mark.slow
def test_predict_and_check_take_no_other_column_for_the_runs(run):
    for frame in (shops(value="price"), daily("price"), daily("visits", "stock")):
        for command in (iclgauge.predict, iclgauge.check):
            with pytest.raises(InputError, match=r"forecast 'sales'.*--values (price|visits)"):
                command(run, frame)
    for frame, options in ((daily("price"), {"values": "price"}), (daily("Sales"), {})):
        assert iclgauge.predict(run, frame, **options).forecasts[0].forecast == NOISE[0, -1]


@pytest.mark.slow
def test_predict_dates_each_zone_by_its_own_calendar(run):
    frame = shops(value="sales")
    frame["date"] = [*DAYS.strftime("%FT16:00-05:00"), *DAYS.strftime("%FT00:00+09:00")]
    times = [row.time for row in iclgauge.predict(run, frame).forecasts if row.step == 1]
    assert times == ["2024-02-18 16:00", "2024-02-18 00:00"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "dtype"), [("parquet", pl.String), ("parquet", pl.Int16), ("csv", pl.Int64)]
)
def test_parquet_keys_keep_their_type(run, tmp_path, form, dtype):
    frame = pl.DataFrame(shops(value="sales").to_dict("list")).cast({"shop": dtype})
    getattr(frame, f"write_{form}")(path := tmp_path / f"in.{form}")
    iclgauge.predict(run, path, out=tmp_path / "out.parquet")
    keys = pl.read_parquet(tmp_path / "out.parquet")["shop"]
    assert (keys.dtype, set(keys)) == (dtype, set(frame["shop"]))
