"""Which columns name the series, give the time and are forecast."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_shops import COVARIATES, shops

from iclgauge.data.series.calendar import format_times
from iclgauge.data.series.targets import read_panel
from iclgauge.errors import InputError
from iclgauge.problems.inputs import load_problem
from iclgauge.settings.audit import AuditSettings
from iclgauge.settings.data import DataSettings

SHOPS = shops(30).select("date", "store", "item", "sales")
NOISE = np.random.default_rng(0).normal(100, 10, (4, 48)).round(1)
HOURS, MONTHS, QUARTERS, WEEKS = (
    pd.date_range("2019-12-30", periods=48, freq=step) for step in ("h", "MS", "QS", "W-MON")
)


def read(source, **options):
    panel, files, _ = read_panel([source], [], DataSettings(**options))
    return panel, files[0].layout


@pytest.mark.parametrize(
    "frame",
    [
        SHOPS,
        SHOPS.drop("date"),
        SHOPS.pivot("date", index=["store", "item"]),
        SHOPS.select(
            "date", "sales", town="t" + pl.col("store").cast(str), kind="item"
        ).with_columns(kind="k" + pl.col("kind").cast(str), country=pl.lit("NZ")),
    ],
)
def test_keys_of_several_columns_are_found(frame):
    panel, layout = read(frame)
    assert layout.series in ("store,item", "town,kind")
    np.testing.assert_array_equal(panel.values.ravel(), SHOPS["sales"])
    assert np.diff(panel.bounds).tolist() == [30] * 6


def test_a_remark_does_not_hide_a_repeated_row():
    frame = pl.concat([SHOPS.with_columns(state=pl.lit("ok")), SHOPS[7].with_columns(state=None)])
    with pytest.raises(InputError, match="'1/1' has the time 2024-01-08 twice"):
        read(frame)


def test_two_ways_to_group_the_rows_are_not_chosen_between():
    side, day = np.divmod(np.arange(96), 48)
    columns = {"t": day, "team": np.array(["a", "b"])[side], "y": NOISE[:2].ravel()}
    frame = pl.DataFrame(columns | {"shift": np.array(["early", "late"])[(side + day) % 2]})
    with pytest.raises(InputError, match=r"'team' \(such as 'a'\) or 'shift'.*--series"):
        read(frame)
    assert read(frame, series="shift")[0].names.tolist() == ["early", "late"]


def test_stretches_of_an_untimed_series_are_not_taken_for_series():
    frame = pl.DataFrame({"shop": np.repeat(["a", "b"], 48), "y": NOISE[:2].ravel()})
    frame = frame.with_columns(part=np.tile(np.repeat(["old", "new"], 24), 2))
    with pytest.raises(InputError, match=r"'part'.*--series shop,part or --series shop\."):
        read(frame)


def test_keys_that_read_alike_when_joined_stay_apart():
    frame = pl.DataFrame({"a": ["x/y", "x"] * 9, "b": ["z", "y/z"] * 9, "t": range(18), "y": 1.0})
    assert len(read(frame, series=["a", "b"])[0].names) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("times", "columns"),
    [
        (HOURS, {"date": HOURS.strftime("%Y-%m-%d"), "time": HOURS.strftime("%H:%M")}),
        (HOURS, {"Day": HOURS.date, "At": HOURS.strftime("%I:%M %p")}),
        (HOURS, {"date": HOURS.date, "hour": HOURS.hour}),
        (HOURS, {"year": HOURS.year, "month": HOURS.month, "day": HOURS.day, "hr": HOURS.hour}),
        (MONTHS, {"year": MONTHS.year, "month": MONTHS.strftime("%b")}),
        (MONTHS, {"Month": MONTHS.strftime("%B"), "Year": MONTHS.year, "qtr": MONTHS.quarter}),
        (QUARTERS, {"year": QUARTERS.year, "quarter": [f"Q{q}" for q in QUARTERS.quarter]}),
        (WEEKS, {name: WEEKS.isocalendar()[name].to_numpy(int) for name in ("year", "week")}),
    ],
)
def test_a_time_of_several_columns_is_found_or_named(times, columns):
    frame = pd.DataFrame(columns | {"load": NOISE[0]})[::-1]
    for options in ({}, {"time": list(columns)}):
        panel, layout = read(frame, **options)
        assert layout.values == ["load"]
        np.testing.assert_array_equal(panel.times, times)
        np.testing.assert_array_equal(panel.values.ravel(), NOISE[0])


@pytest.mark.parametrize(
    ("header", "steps"),
    [("geo\\TIME_PERIOD", MONTHS.strftime("%Y-%m")), ("V1", [f"V{k + 2}" for k in range(48)])],
)
def test_the_names_of_series_in_rows_are_not_taken_for_times(header, steps):
    frame = pd.DataFrame(NOISE, columns=steps).assign(**{header: ["W1", "W2", "W3", "W4"]})
    np.testing.assert_array_equal(read(frame)[0].values.ravel(), NOISE.ravel())


def test_the_hour_of_a_daily_reading_is_not_part_of_its_time():
    hours = [f"08:{k % 50:02}" for k in range(48)]
    frame = pd.DataFrame({"date": WEEKS, "time": hours, "y": NOISE[0]})
    np.testing.assert_array_equal(read(frame)[0].times, WEEKS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("header", "spelling"),
    [
        ("week", "no. {k} of 2023"),
        ("when", "P{k} FY2023"),
        ("sale_date", "d{k}"),
        ("on", "{k}.x.2023"),
    ],
)
@pytest.mark.parametrize("others", [["sales"], ["north", "south", "east"], ["s1", "s2", "s3"]])
def test_a_time_that_is_not_understood_never_becomes_row_order(header, spelling, others):
    cells = [spelling.format(k=k) for k in range(48, 0, -1)]
    frame = pl.DataFrame({header: cells} | dict(zip(others, NOISE, strict=False)))
    with pytest.raises(InputError, match=f"'{header}'.*'{cells[0]}'.*--time none"):
        read(frame)
    panel, _ = read(frame, time="none")
    assert np.diff(panel.bounds).tolist() == [48] * len(others)


@pytest.mark.parametrize(
    ("columns", "forecast"),
    [
        (["price", "y"], ["y"]),
        (["Weekly_Sales", "temperature", "fuel"], ["Weekly_Sales"]),
        (["target", "sales"], ["target"]),
        (["sales", "units", "price"], ["sales", "units"]),
        (["revenue", "is_promo", "holiday"], ["revenue"]),
        (["x", "y", "z"], ["x", "y", "z"]),
        (["wind", "rain"], ["wind", "rain"]),
    ],
)
def test_a_target_that_is_plain_from_its_name_is_the_only_one(columns, forecast):
    frame = pl.DataFrame({"shop": "a", "t": range(48)} | dict(zip(columns, NOISE, strict=False)))
    assert read(frame)[1].values == forecast
    assert read(frame, values=columns)[1].values == columns
    if len(forecast) == 1:
        assert read(frame.drop("shop"))[1].values == forecast


def test_a_sum_of_other_series_is_left_out_whatever_its_name():
    parts = dict(zip("abc", NOISE, strict=False))
    wide = pl.DataFrame({"t": range(48), **parts, "UK": NOISE[:3].sum(axis=0).round()})
    for frame in (wide, wide.unpivot(index="t", variable_name="shop")):
        panel, _ = read(frame)
        assert panel.names.tolist() == ["a", "b", "c"]
        np.testing.assert_array_equal(panel.values.ravel(), NOISE[:3].ravel())
        assert "sum of other series" in panel.notes[-1]
    assert "UK" in read(wide, target_where="series=UK")[0].names
    alike = [wide.with_columns(UK=3 * NOISE[3]), wide.with_columns(UK="a", b=0.0, c=0.0)]
    assert [len(read(frame)[0].names) for frame in alike] == [4, 4]


def test_the_subtotals_of_each_key_are_left_out():
    frame = SHOPS.cast({"store": str, "item": str})
    for key, other in (("store", "item"), ("item", "store")):
        totals = frame.group_by("date", other).agg(pl.sum("sales"), pl.lit("All").alias(key))
        frame = pl.concat([frame, totals], how="diagonal")
    assert read(frame)[0].names.tolist() == read(SHOPS)[0].names.tolist()


def test_sparse_counts_that_add_up_by_chance_are_all_kept():
    item, store, day = np.indices((2000, 3, 24)).reshape(3, -1)
    y = np.random.default_rng(0).poisson(0.1, len(day))
    panel, _ = read(pl.DataFrame({"item": item, "store": store, "t": day, "y": y}))
    assert len(panel.names) == 6000


def test_a_year_a_row_is_one_monthly_series():
    values = np.where(np.arange(48) < 44, NOISE[0], np.nan)
    frame = pd.DataFrame(values.reshape(4, 12), columns=MONTHS[:12].strftime("%b"))
    panel, _ = read(frame.assign(Year=range(2020, 2024), mean=frame.mean(axis=1))[::-1])
    np.testing.assert_array_equal(panel.values.ravel(), values[:44])
    assert format_times(panel.calendar.following(panel.times[-1:], 1)).item() == "2023-09-01"


def asked_and_true(source):
    """All that the results of an audit follow from."""
    problem = load_problem(source, None, AuditSettings(horizon=3, samples=20, **COVARIATES))
    holdout, summary = problem.holdout, problem.summary
    train = problem.splits.train.values
    return holdout.queries.keys(), holdout.answers.tobytes(), train.tobytes(), summary.period


@pytest.mark.slow
@settings(max_examples=25)
@given(
    seed=st.integers(0, 99),
    zone=st.sampled_from([None, "UTC", "Pacific/Auckland", "America/New_York", "Asia/Kolkata"]),
    index=st.booleans(),
    form=st.sampled_from(["frame", "csv", "parquet", "jsonl"]),
)
def test_row_order_an_index_a_zone_and_the_format_change_nothing(
    tmp_path_factory, seed, zone, index, form
):
    rng = np.random.default_rng(seed)
    plain = shops(110, seed)  # The clocks change within these days, in both hemispheres.
    plain = plain.filter(rng.random(len(plain)) > 0.02)
    frame = plain.to_pandas().sample(frac=1, random_state=seed)
    frame["date"] = frame["date"].dt.tz_localize(zone)
    frame["promo"] = frame["promo"].astype(bool if seed % 2 else int)
    source = path = tmp_path_factory.mktemp("saved") / f"shops.{form}"
    if form == "frame":
        source = frame if index else frame.reset_index(drop=True)
    elif form == "jsonl":
        frame.astype({"date": str}).to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{form}")(path, index=index)
    assert asked_and_true(source) == asked_and_true(plain)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "series", "count", "values"),
    [
        ("tourism/tourism.csv", "Region,Purpose", 304, ["Trips"]),
        ("m5_sample/m5_sales_exog_small.csv", "unique_id", 8, ["y"]),
        ("electricity_prices/electricity-short-with-ex-vars.csv", "unique_id", 4, ["y"]),
    ],
)
def test_public_panels_need_no_options(public_data, file, series, count, values):
    panel, layout = read(public_data / file)
    assert (layout.series, len(panel.names), layout.values) == (series, count, values)


def stretches(**columns):
    return pl.DataFrame(
        {"date": pd.date_range("2020", periods=96), "load": NOISE[:2].ravel()} | columns
    )


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"land": np.repeat(["DE", "FR"], 48)}, "land or --series none"),
        ({"land": np.repeat(["DE", "FR"], 48), "store": [1] * 96}, "store,land or --series store"),
        ({"weather_id": [1, 2] * 48}, "weather_id or --series none"),
    ],
)
def test_series_that_never_overlap_are_neither_merged_nor_split_on_a_guess(columns, options):
    frame = stretches(**columns)
    with pytest.raises(InputError, match=rf"never overlap.*--series {options}\."):
        read(frame)
    split, merged = options.split(" or --series ")
    assert np.diff(read(frame, series=split)[0].bounds).tolist() == [48, 48]
    assert np.diff(read(frame, series=merged)[0].bounds).tolist() == [96]


def test_labels_that_cannot_name_series_raise_no_question():
    frame = stretches(
        month=np.repeat(["Jan", "Feb", "Mar"], 32),
        state=["final"] * 94 + ["provisional"] * 2,
        shift=np.tile(np.repeat(["a", "b"], 12), 4),
    )
    assert len(read(frame)[0].names) == 1


@pytest.mark.parametrize("times", [1_700_000_000 + 3600 * np.arange(48), range(48)])
def test_numbers_that_count_down_are_not_read_in_row_order(times):
    frame = pl.DataFrame({"Monat": np.array(times), "sales": NOISE[0]}).reverse()
    with pytest.raises(InputError, match=r"'Monat'.*counts down.*--time Monat.*--time none"):
        read(frame)
    np.testing.assert_array_equal(read(frame, time="Monat")[0].values[:, 0], NOISE[0])
    np.testing.assert_array_equal(read(frame, time="none")[0].values[:, 0], NOISE[0, ::-1])


@pytest.mark.parametrize("header", ["row", "X", "level_0"])
def test_named_row_numbers_are_not_forecast(header):
    np.testing.assert_array_equal(
        read(stretches(**{header: range(96)}))[0].values.ravel(), NOISE[:2].ravel()
    )


def test_a_country_code_is_not_taken_for_a_calendar_field():
    frame = pl.DataFrame({"date": MONTHS, "DE": NOISE[0], "HR": NOISE[1], "ID": NOISE[2]})
    assert read(frame)[0].names.tolist() == ["DE", "HR", "ID"]


def test_no_column_stands_in_for_a_target_that_cannot_be_read():
    with pytest.raises(InputError, match=r"column 'sales': '0 kg' is not a number"):
        read(stretches(sales=[f"{n} kg" for n in range(96)]))
    assert read(stretches(units=["kg"] * 96))[1].values == ["load"]


@pytest.mark.parametrize(
    ("year", "headers", "last"),
    [
        ("Year", "Q1 Q2 Q3 Q4", "2011-10-01"),
        ("Jahr", "Jan Feb Mär Apr Mai Jun Jul Aug Sep Okt Nov Dez", "2003-12-01"),
        ("", "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec", "2003-12-01"),
    ],
)
def test_a_year_a_row_is_one_series(year, headers, last):
    frame = pl.DataFrame(NOISE[0].reshape(-1, len(headers.split())), headers.split(), orient="row")
    panel, _ = read(
        frame.insert_column(0, pl.Series(year, 2000 + np.arange(frame.height)))
        if year
        else pd.DataFrame(frame.to_dict(as_series=False), index=range(2000, 2004))
    )
    np.testing.assert_array_equal(panel.values.ravel(), NOISE[0])
    assert format_times(panel.times[[0, -1]]).tolist() == ["2000-01-01", last]


def test_a_row_from_july_to_june_is_not_put_in_one_year():
    months = pd.date_range("2000-07", periods=12, freq="MS").strftime("%b")
    frame = pd.DataFrame(NOISE[0].reshape(4, 12), columns=months).assign(year=range(2000, 2004))
    with pytest.raises(InputError, match="from 'Jul' to 'Jun'"):
        read(frame)


@pytest.mark.parametrize("steps", [5, 48])
@pytest.mark.parametrize(("index", "names"), [([10, 20, 30, 40], "10 20 30 40"), (None, "1 2 3 4")])
def test_an_unnamed_index_of_identifiers_names_the_series(tmp_path, index, names, steps):
    pd.DataFrame(NOISE[:, :steps], index, MONTHS[:steps]).to_csv(path := tmp_path / "wide.csv")
    panel, _ = read(path)
    assert panel.names.tolist() == names.split()
    np.testing.assert_array_equal(panel.values.ravel(), NOISE[:, :steps].ravel())
