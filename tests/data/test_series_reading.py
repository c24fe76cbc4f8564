import numpy as np
import pandas as pd
import polars as pl
import pytest

from iclgauge.data.series.period import infer_period
from iclgauge.data.series.scaling import centre_and_scale
from iclgauge.data.series.splitting import read_series
from iclgauge.data.sources import as_sources
from iclgauge.errors import InputError
from iclgauge.problems.forecasting.future import Latest
from iclgauge.settings.data import DataSettings, LayoutSettings

VALUES = np.random.default_rng(0).normal(size=(3, 200)).round(4)
DAYS = pd.date_range("2020-01-01", periods=200).strftime("%Y-%m-%d").tolist()
LONG = pl.DataFrame(
    {"shop": np.repeat(["1", "2", "3"], 200), "date": DAYS * 3, "y": VALUES.ravel()}
)


def split(*sources, **options):
    settings = DataSettings(**{"context": 8, "horizon": 3} | options)
    return read_series(sources, [], settings, default_samples=100, budget=(12, 1200)).splits


def latest(source, summary, **options):
    return Latest.read(source, LayoutSettings(**options), summary, None)


def next_times(source, summary):
    """The dates that are forecast for the first series."""
    read = latest(source, summary)
    return read.times(read.queries())[0]


def saved(frame, folder):
    frame.write_csv(folder / "data.csv")
    return folder / "data.csv"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "frame"),
    [
        ("long", LONG.sample(fraction=1, shuffle=True, seed=0)),
        ("long", LONG.with_columns(month=pl.lit(1), spare=None, remark=pl.lit("fine"))),
        ("long", LONG.drop("date")),
        ("wide-rows", LONG.pivot("date", index="shop")),
        ("wide-columns", LONG.with_columns(shop="s" + pl.col("shop")).pivot("shop", index="date")),
    ],
)
def test_every_layout_gives_the_episodes_of_the_array(shape, frame, tmp_path):
    found, expected = split(saved(frame, tmp_path)), split(VALUES)
    assert found.summary.layout.shape == shape
    np.testing.assert_array_equal(found.holdout.values, expected.holdout.values)
    np.testing.assert_array_equal(found.train.values, expected.train.values)


def test_files_pool_and_arrays_may_be_ragged():
    pooled = split(LONG.filter(pl.col("date") < DAYS[90]), LONG.filter(pl.col("date") >= DAYS[90]))
    np.testing.assert_array_equal(pooled.train.values, split(LONG).train.values)
    ragged = split([VALUES.T, VALUES.T[:150] + 1])
    assert (ragged.train.dim, ragged.summary.rows_read) == (3, 350)
    lengths = np.where(ragged.holdout.group == "1", 200, 150)
    np.testing.assert_array_equal(
        ragged.holdout.label.astype(int) - 1 - lengths, ragged.holdout.time
    )


def test_holes_are_counted():
    row = pl.int_range(pl.len())
    frame = LONG.with_columns(y=pl.when(row != 20).then("y")).filter(~row.is_in([50, 51]))
    summary = split(frame).summary
    assert (summary.rows_read, summary.rows_dropped) == (598, 1)
    assert "2 gaps (3 steps) in 1 series" in " ".join(summary.notes)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("2", "2020-01-03", 1.0), r"'2' has the time 2020-01-03 twice.*line 204.*line 602"),
        (("2", None, 1.0), "line 602 has values but no valid time"),
        ((None, "2021-01-01", 1.0), "line 602 has values but no series name"),
        (("2", "2020-01-03 12:00", 1.0), "1 day apart.*line 602"),
    ],
)
def test_a_bad_row_is_named(row, message, tmp_path):
    frame = pl.concat([LONG, pl.DataFrame([row], schema=LONG.schema, orient="row")])
    with pytest.raises(InputError, match=message):
        split(saved(frame, tmp_path))


@pytest.mark.parametrize("bad", [np.zeros((2, 3, 4, 5)), np.array(["a"]), [], np.full(9, np.nan)])
def test_bad_arrays_are_refused(bad):
    with pytest.raises(InputError, match="shaped"):
        split(bad)


@pytest.mark.slow
@pytest.mark.parametrize(
    "frequency",
    ["15min", "h", "D", "B", "W", "4W", "MS", "ME", "BMS", "BME", "QS", "QE", "YS", "YE"],
)
def test_forecast_dates_follow_the_calendar(frequency):
    times = pd.date_range("1901-01-01", periods=130, freq=frequency)
    frame = pd.DataFrame({"date": times[:120], "y": VALUES[0, :120]})
    summary = split(frame, horizon=10).summary
    assert not any("skipped times" in note for note in summary.notes)
    assert pd.to_datetime(next_times(frame, summary)).tolist() == times[120:].tolist()


@pytest.mark.parametrize("day", [15, 28, 29, 30])
def test_a_day_of_the_month_is_kept_past_february(day):
    times = [pd.Timestamp(2001, 1, day) + pd.DateOffset(months=k) for k in range(130)]
    frame = pd.DataFrame({"date": times[:120], "y": VALUES[0, :120]})
    found = next_times(frame, split(frame, horizon=10).summary)
    assert pd.to_datetime(found).tolist() == times[120:]


def test_a_series_that_ends_in_blanks_is_forecast_from_its_last_value_and_named():
    frame = LONG.with_columns(y=pl.when(~pl.int_range(600).is_in([198, 199])).then("y"))
    summary = split(LONG).summary
    assert next_times(frame, summary)[0] == DAYS[198]
    assert "start after their last value: '1'." in " ".join(latest(frame, summary).notes)


def test_holidays_are_not_gaps_but_a_missing_week_is():
    days = pd.bdate_range("2020-01-01", periods=208).delete([30, 75, 76, 100, 101, 102, 103, 104])
    notes = " ".join(split(pd.DataFrame({"date": days, "y": VALUES[0]})).summary.notes)
    assert "3 holidays" in notes
    assert "(5 steps)" in notes


@pytest.mark.parametrize("zone", ["Europe/London", "America/New_York"])
@pytest.mark.parametrize("frequency", ["h", "D", "MS"])
def test_daylight_saving_leaves_no_gaps(frequency, zone):
    times = pd.date_range("2020-10-25", periods=200, freq=frequency, tz=zone)
    frame = pl.DataFrame({"date": [time.isoformat() for time in times], "y": VALUES[0]})
    assert not any("skipped times" in note for note in split(frame).summary.notes)


def test_a_repeated_local_hour_points_to_the_clock_change():
    times = pd.date_range("2020-10-22", periods=200, freq="h", tz="Europe/Paris").tz_localize(None)
    with pytest.raises(InputError, match="clocks went back"):
        split(pd.DataFrame({"date": times, "y": VALUES[0]}))


def test_year_and_month_columns_make_a_date():
    months = np.arange(200)
    frame = pl.DataFrame({"Year": 2000 + months // 12, "Month": months % 12 + 1, "y": VALUES[0]})
    assert next_times(frame, split(frame).summary)[0] == "2016-09-01"


def test_prompts_are_scaled_as_in_training():
    splits = split(LONG)
    episode = splits.holdout.take(slice(1))
    stub = pl.DataFrame({"shop": "9", "date": DAYS[:2], "y": 1.0})
    past = pl.concat([LONG.filter(pl.col("date") < episode.label[0]), stub])
    read = latest(past, splits.summary)
    prompts = read.queries().episodes()
    assert prompts.group.tolist() == ["1", "2", "3", "9"]
    np.testing.assert_array_equal(prompts.prompts[0], episode.prompts[0])
    assert not prompts.outputs.any()
    assert next_times(past, splits.summary)[0] == episode.label[0]
    assert read.notes[-1].endswith("context of 8, so their errors may be larger: '9'.")
    with pytest.raises(InputError, match="The model has the variables"):
        latest([VALUES.T], splits.summary)


def test_scaling_is_the_mean_and_spread_in_any_unit():
    contexts = VALUES[..., None]
    for unit in (1e-200, 1.0, 1e200):
        centre, scale = centre_and_scale(contexts * unit, np.ptp(contexts, axis=1) * unit)
        np.testing.assert_allclose(centre / unit, contexts.mean(axis=1))
        np.testing.assert_allclose(scale / unit, contexts.std(axis=1))


def test_a_high_level_does_not_hide_the_spread():
    np.testing.assert_allclose(
        split(VALUES + 1e9).train.values, split(VALUES).train.values, atol=1e-5
    )


def test_leaving_a_peg_is_a_modest_error_in_a_series_that_once_moved():
    peg = np.full((1, 48, 1), 8.28)
    peg[0, 7] += 1e-4
    centre, scale = centre_and_scale(peg, np.array([[4.0]]))
    assert ((1.3 * 8.28 - centre) / scale) ** 2 < 1


@pytest.mark.parametrize(
    ("period", "count", "length"), [(12, 20, 24), (12, 1, 36), (4, 1, 16), (52, 20, 80)]
)
def test_the_calendars_period_shows_in_two_or_three_cycles(period, count, length):
    rng, t = np.random.default_rng(0), np.arange(length)[:, None]
    found = []
    for _ in range(10):
        waves = 6 * np.sin(2 * np.pi * (t / period + rng.random((count, 1, 1))))
        found.append(infer_period(list(waves + rng.normal(size=waves.shape)), period))
    assert set(found) <= {period, None}
    assert found.count(period) >= 9


def test_gaps_and_a_high_level_hide_no_period_and_make_none():
    rng, t = np.random.default_rng(0), np.arange(90)[:, None]
    noise = np.where(rng.random((10, 90, 1)) < 0.2, np.nan, rng.normal(size=(10, 90, 1)))
    assert infer_period(list(1e13 + 5 * np.sin(t * np.pi / 6) + noise), 12) == 12
    assert infer_period(list(noise), 12) is None
    assert infer_period([1e6 + 0.1 * t], 12) is None


@pytest.mark.slow
@pytest.mark.parametrize(("count", "length"), [(1, 60), (1, 500), (1, 3000), (10, 100)])
def test_no_period_is_found_where_there_is_none(count, length):
    rng = np.random.default_rng(0)
    found = []
    for _ in range(15):
        noise = rng.normal(size=(count, length, 1))
        walks = noise.cumsum(axis=1)
        trend = noise + 0.1 * np.arange(length)[:, None]
        found += [infer_period(list(kind), 12) for kind in (walks, trend, walks.cumsum(axis=1))]
    assert found.count(None) >= len(found) - 1


@pytest.mark.parametrize("period", [2, 3, 7, 12, 24, 52, 168])
@pytest.mark.parametrize("expected", [None, 24])
def test_the_period_shows_through_trend_and_noise(period, expected):
    rng = np.random.default_rng(period)
    t = np.arange(12 * period + 50)
    waves = np.cos(2 * np.pi * t / period) + 0.01 * t + 0.3 * rng.normal(size=(20, len(t)))
    assert infer_period(list(waves[..., None]), expected) == (
        period if expected else pytest.approx(period, rel=0.01)
    )


@pytest.mark.slow
@pytest.mark.parametrize("headers", [DAYS, [f"d_{k}" for k in range(200)]])
def test_a_price_or_total_beside_the_steps_is_left_out_and_named(headers):
    plain = pd.DataFrame(VALUES, columns=headers).assign(shop=["a", "b", "c"])
    found, expected = split(plain.assign(price=[9, 8, 7], Total=VALUES.sum(axis=1))), split(plain)
    np.testing.assert_array_equal(found.holdout.values, expected.holdout.values)
    assert found.summary.dated == (headers is DAYS)
    assert "not being time steps: 'price', 'Total'" in " ".join(found.summary.notes)


@pytest.mark.parametrize("index", [DAYS, pd.to_datetime(DAYS).date])
def test_an_unnamed_index_of_dates_orders_the_rows(index):
    newest_first = pd.DataFrame(VALUES.T, index=index, columns=["a", "b", "c"])[::-1]
    np.testing.assert_array_equal(split(newest_first).holdout.values, split(VALUES).holdout.values)


def test_packed_months_and_numbered_stores_are_not_values():
    months = pd.date_range("2000-01", periods=200, freq="MS").strftime("%Y%m").astype(int)
    columns = {"store_nbr": np.repeat([1, 2, 3], 200), "yearmonth": np.tile(months, 3)}
    summary = split(pl.DataFrame(columns | {"y": VALUES.ravel()})).summary
    assert (summary.variables, summary.step) == (["y"], "1 month")


def test_mostly_missing_steps_come_with_a_way_out():
    opening_hours = pl.DataFrame({"t": np.arange(200) + np.arange(200) // 20 * 30, "y": VALUES[0]})
    assert "step numbers with --time" in " ".join(split(opening_hours).summary.notes)
    assert "step numbers with --time" not in " ".join(split(LONG).summary.notes)


@pytest.mark.slow
def test_prompts_come_from_layouts_unlike_the_runs():
    by_rows = split(LONG.pivot("date", index="shop")).summary
    read = latest(LONG, by_rows)
    assert (read.queries().series.tolist(), read.variables) == (["1", "2", "3"], ["y"])

    columns = LONG.with_columns(shop="s" + pl.col("shop")).pivot("shop", index="date")
    assert latest(columns["date", "s2"], split(columns).summary).queries().series.tolist() == ["s2"]


def test_variables_named_in_another_order_keep_their_names():
    frame = LONG.with_columns(z=pl.col("y") + 100)
    read = latest(frame, split(frame).summary, values="z,y")
    assert read.variables == ["y", "z"]
    np.testing.assert_allclose(read.queries().episodes().centre, [[0, 100]] * 3, atol=2)


def test_other_holidays_are_not_another_frequency():
    days = pd.bdate_range("2020-01-01", periods=202)
    trained_on = pd.DataFrame({"date": days.delete([30, 90]), "y": VALUES[0]})
    recent = pd.DataFrame({"date": days[:28], "y": VALUES[1, :28]})
    assert next_times(recent, split(trained_on).summary)[0] == "2020-02-10"


@pytest.mark.slow
def test_excel_day_numbers_may_head_the_columns(tmp_path):
    frame = LONG.pivot("date", index="shop")
    numbered = frame.rename({day: str(43831 + k) for k, day in enumerate(DAYS)})
    found, expected = split(saved(numbered, tmp_path)).holdout, split(frame).holdout
    np.testing.assert_array_equal(found.label, expected.label)
    np.testing.assert_array_equal(found.values, expected.values)


def test_a_position_may_be_given_as_a_number():
    by_number, by_name = split(LONG, series=1, time=2, values=3), split(LONG, series="shop")
    assert by_number.summary.layout == by_name.summary.layout
    np.testing.assert_array_equal(by_number.train.values, by_name.train.values)


@pytest.mark.parametrize("frame", [LONG, LONG.lazy(), pd.DataFrame(LONG.to_dict(as_series=False))])
def test_a_list_of_frames_is_several_sources_but_a_list_of_arrays_is_one(frame):
    assert len(as_sources([frame, frame])) == 2
    assert len(as_sources(frame)) == len(as_sources(list(VALUES))) == 1


@pytest.mark.parametrize("labels", [[0, 1], ["bad", "good"]])
def test_labelled_texts_do_not_pass_for_a_series(labels):
    texts = pl.DataFrame(
        {"body": [f"film number {k} is fine" for k in range(600)], "label": labels * 300}
    )
    with pytest.raises(InputError, match=r"texts, in column 'body'.*--text"):
        split(texts)


@pytest.mark.parametrize("others", [{"date": DAYS}, {"stars": VALUES[0], "votes": VALUES[1]}])
def test_nor_do_texts_with_dates_or_more_numbers(others):
    texts = {"text": [f"film number {k} is fine" for k in range(200)], "label": [0, 1] * 100}
    with pytest.raises(InputError, match="--text"):
        split(pl.DataFrame(texts | others))


def test_series_may_have_wordy_names_and_remarks():
    names = pl.DataFrame({"name": [f"sales in shop {k}" for k in range(3)]})
    remarks = pl.Series("remark", [f"seen on visit {k}" for k in range(600)])
    for found in (
        split(names.hstack(pl.DataFrame(VALUES))),
        split(LONG.with_columns(remarks)),
        split(LONG.drop("date").with_columns(shop="the shop at " + pl.col("shop"))),
        split(LONG.drop("date").with_columns(remarks), values="y"),
        split(LONG.drop("date").with_columns(remarks), series="shop"),
    ):
        assert found.summary.rows_dropped == 0
