from datetime import datetime

import numpy as np
import polars as pl
import pytest

import iclgauge
from iclgauge import InputError, certify

pytestmark = pytest.mark.usefixtures("undrawn")

PERIOD, HORIZON, LENGTH, CUTOFFS = 7, 9, 90, (62, 71, 80)
RNG = np.random.default_rng(0)
WEEK = np.array([5.0, 6, 6, 7, 9, 12, 4])
VALUES = np.arange(1, 7)[:, None] * (WEEK[np.arange(LENGTH) % 7] + RNG.normal(size=(6, LENGTH)))
DAYS = np.datetime64("2024-01-01") + np.arange(LENGTH)
SERIES, CUTOFF, STEP = np.indices((len(VALUES), len(CUTOFFS), HORIZON)).reshape(3, -1)
CUTOFF = np.array(CUTOFFS)[CUTOFF]
TIME = CUTOFF + STEP + 1
ACTUAL = VALUES[SERIES, TIME]
PREDICTED = ACTUAL + RNG.normal(size=len(ACTUAL))


def backtest(clock=DAYS):
    keys = {"unique_id": [f"s{n}" for n in SERIES], "ds": clock[TIME], "cutoff": clock[CUTOFF]}
    return pl.DataFrame({**keys, "y": ACTUAL, "model": PREDICTED})


def history(length=LENGTH):
    series, time = np.indices((len(VALUES), length)).reshape(2, -1)
    names = [f"s{n}" for n in series]
    return pl.DataFrame({"shop": names, "day": DAYS[time], "sales": VALUES[series, time]})


def wide(length):
    columns = {f"V{k + 2}": VALUES[:, k] for k in range(length)}
    return pl.DataFrame({"V1": [f"s{n}" for n in range(len(VALUES))], **columns})


def in_two_columns(table, name):
    number = pl.col(name).str.slice(1).cast(int)
    return table.select(pl.exclude(name), store=number // 2, item=number % 2)


def mase(predicted, period=PERIOD, cutoffs=CUTOFF):
    pasts = (VALUES[n, : cutoff + 1] for n, cutoff in zip(SERIES, cutoffs, strict=True))
    scales = [np.abs(past[period:] - past[:-period]).mean() for past in pasts]
    return np.mean(np.abs(predicted - ACTUAL) / scales)


@pytest.mark.slow
@pytest.mark.parametrize("length", [CUTOFFS[0] + 1, CUTOFFS[1] + 4, LENGTH])
@pytest.mark.parametrize("dated", [True, False])
def test_the_history_gives_the_scale_and_the_naive_forecast_at_each_cutoff(length, dated):
    if dated:
        result = certify(backtest(), history=history(length))
    else:
        result = certify(backtest(np.arange(LENGTH) + 1), history=wide(length))
    assert (result.data.metric, result.data.period) == ("mase", PERIOD)
    assert result.models["model"].metrics["mase"] == pytest.approx(mase(PREDICTED))
    seasonal = VALUES[SERIES, CUTOFF + 1 - PERIOD + STEP % PERIOD]
    assert result.horizon.tolerance == pytest.approx(mase(seasonal))
    assert "seasonal naive" in result.horizon.tolerance_origin


def test_the_period_may_be_given():
    result = certify(backtest(), history=history(), period=1)
    assert result.risk.rollout.mean == pytest.approx(mase(PREDICTED, period=1))
    assert result.horizon.tolerance == pytest.approx(mase(VALUES[SERIES, CUTOFF], period=1))


@pytest.mark.parametrize("dropped", ["ds", "cutoff"])
def test_a_column_of_steps_may_stand_for_the_time_or_the_cutoff(dropped):
    table = backtest().with_columns(step=STEP + 1).drop(dropped)
    result = certify(table, predicted="model", history=history())
    expected = certify(backtest(), history=history())
    assert result.risk.rollout.mean == pytest.approx(expected.risk.rollout.mean)
    assert result.horizon.tolerance == pytest.approx(expected.horizon.tolerance)


def test_without_cutoffs_the_scale_ends_before_the_first_time():
    result = certify(backtest().drop("cutoff"), history=history())
    first = np.full(len(ACTUAL), CUTOFFS[0])
    assert result.risk.rollout.mean == pytest.approx(mase(PREDICTED, cutoffs=first))


def test_the_variable_that_was_forecast_is_found():
    several = history().with_columns(visits=pl.col("sales").reverse(), rain=pl.col("sales") ** 2)
    result = certify(backtest(), history=several.rename({"sales": "kilos"}))
    assert result.risk.rollout.mean == pytest.approx(mase(PREDICTED))


def test_two_columns_name_the_series_of_the_history_too():
    table, past = in_two_columns(backtest(), "unique_id"), in_two_columns(history(), "shop")
    assert certify(table, history=past).risk.rollout.mean == pytest.approx(mase(PREDICTED))


def test_one_series_needs_no_name():
    table = backtest().filter(unique_id="s2")
    result = certify(table.drop("unique_id"), history=history().filter(shop="s2").drop("shop"))
    assert result.risk == certify(table, history=history()).risk


def test_without_a_history_earlier_rows_give_the_naive_forecast():
    result = certify(backtest(), metric="mae")
    errors = np.abs(VALUES[SERIES, CUTOFF] - ACTUAL)[CUTOFFS[0] < CUTOFF]
    assert result.horizon.tolerance == pytest.approx(errors.mean())
    assert not result.horizon.tolerance_given
    assert result.models["model"].metrics["mase"] is None


def test_a_stale_value_is_not_taken_for_the_naive_forecast():
    short = backtest().filter(pl.Series(STEP < 4))
    assert certify(short).horizon.tolerance is None
    assert certify(short, history=history(CUTOFFS[0] + 1)).horizon.tolerance is None
    assert certify(short, history=history()).horizon.tolerance > 0


@pytest.mark.parametrize(
    ("past", "message"),
    [
        (history().filter(pl.col("shop") != "s3"), "has no series 's3'"),
        (history().with_columns(pl.col("sales") * 2), "differ in most values"),
        (history().filter(pl.col("day") > DAYS[70]), "starts earlier"),
        (history(57).filter(pl.col("day").dt.weekday() == 1), "One step of .* is 1 week"),
        (wide(LENGTH), "the table has dates"),
        (
            history().with_columns(pl.col("day").cast(pl.Datetime).dt.offset_by("16h")),
            "fall between",
        ),
    ],
)
def test_a_history_of_other_data_is_refused(past, message):
    with pytest.raises(InputError, match=message):
        certify(backtest(), history=past)


@pytest.mark.slow
@pytest.mark.parametrize("stamps", ["Europe/Berlin", "UTC"])
@pytest.mark.parametrize(("step", "start"), [("1h", (3, 30)), ("1d", (3, 1)), ("1d", (1, 20))])
def test_the_table_and_the_history_share_a_clock(step, start, stamps):
    span = datetime(2024, *start), datetime(2024, 9, 1)
    clock = pl.datetime_range(*span, step, time_zone="Europe/Berlin", eager=True)
    clock = clock.dt.convert_time_zone(stamps)
    past = history().with_columns(day=clock.gather(np.tile(np.arange(LENGTH), len(VALUES))))
    result = certify(backtest(clock), history=past, period=PERIOD)
    expected = certify(backtest(), history=history())
    assert result.risk.rollout.mean == pytest.approx(mase(PREDICTED))
    assert result.horizon.tolerance == pytest.approx(expected.horizon.tolerance)


def test_the_seasonal_forecast_reaches_back_over_a_gap():
    result = certify(backtest(), history=history().filter(pl.col("day") != DAYS[60]), metric="mae")
    back = CUTOFF + 1 - PERIOD + STEP % PERIOD
    seasonal = VALUES[SERIES, np.where(back == 60, 53, back)]
    assert result.horizon.tolerance == pytest.approx(np.abs(seasonal - ACTUAL).mean())


@pytest.mark.slow
@pytest.mark.parametrize(("metric", "zeroed"), [("mae", slice(-8, None)), ("mase", slice(310))])
def test_zero_forecasts_for_large_or_small_series_rank_last(metric, zeroed, public_data):
    train, test = (
        pl.read_csv(public_data / f"m4_hourly/Hourly-{part}.csv", infer_schema=False)
        for part in ("train", "test")
    )
    pasts = [row[~np.isnan(row)] for row in train.drop("V1").cast(float).to_numpy()]
    sound = np.array([np.tile(past[-24:], 2) for past in pasts])
    broken = sound.copy()
    broken[np.argsort([past.mean() for past in pasts])[zeroed]] = 0
    series, step = np.indices(sound.shape).reshape(2, -1)
    columns = {"y": test.drop("V1").cast(float).to_numpy(), "broken": broken, "sound": sound}
    table = pl.DataFrame({name: own.ravel() for name, own in columns.items()})
    table = table.with_columns(unit=train["V1"].gather(series), step=step + 1)
    history = public_data / "m4_hourly/Hourly-train.csv"
    options = {"history": history, "predicted": "broken,sound", "metric": metric}
    result = certify(table, **options)
    assert result.order == ["sound", "broken"]
    assert result.models["sound"].metrics["mase"] == pytest.approx(1.193, abs=5e-4)  # As published.
    gate = 1.01 * result.models["sound"].certificate.risk_upper
    (unmet,) = certify(table, **options, require_risk=gate).unmet
    assert "broken" in unmet


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["dated", "wide", "gaps", "variables", "keys"])
def test_certify_repeats_an_audits_errors(kind, tmp_path):
    past, options = wide(LENGTH) if kind == "wide" else history(), {}
    if kind == "gaps":
        past = past.filter(pl.int_range(pl.len()) % 23 > 0)
    if kind == "variables":
        past, options = past.with_columns(cost=pl.col("sales") ** 2), {"values": "sales,cost"}
    if kind == "keys":
        past, options = in_two_columns(past, "shop"), {"series": "store,item"}
    past.write_csv(source := tmp_path / "past.csv")
    out = tmp_path / "run"
    audited = iclgauge.audit(source, model="ridge", horizon=5, cutoffs=4, out=out, **options)
    again = certify(out / "backtest.parquet", history=source, **options)
    assert again.order == audited.order
    for name, row in audited.models.items():
        assert again.models[name].metrics == pytest.approx(row.metrics)
    alone = certify(out / "backtest.parquet", history=source, predicted="ridge", **options)
    assert alone.next_period.upper == pytest.approx(audited.next_period.upper)
    assert alone.certificate.risk_upper == pytest.approx(audited.certificate.risk_upper)
    assert alone.certificate.units == audited.certificate.units


def test_names_with_slashes_and_colons_keep_their_quantiles():
    names = ["amazon/chronos-bolt-tiny", "amazon/chronos-2", "statsforecast:Theta"]
    sides = {"": 0, "-lo-80": -1, "-hi-80": 1}
    columns = {name + side: PREDICTED + shift for name in names for side, shift in sides.items()}
    models = certify(backtest().drop("model").with_columns(**columns), history=history()).models
    inside = np.mean(np.abs(PREDICTED - ACTUAL) <= 1)
    coverage = {name: row.metrics["coverage"] for name, row in models.items()}
    assert coverage == pytest.approx(dict.fromkeys(names, inside))
