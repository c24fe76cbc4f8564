from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import iclgauge
from iclgauge import InputError, certify

ROOT = Path(__file__).parents[2]
LIMITS = {"cap": 4, "tolerance": 1}
STEP = pl.col("ds") - pl.col("cutoff")


def backtest(series=60, cutoffs=(10, 11), steps=3):
    """Errors of 0.1 at every step."""
    rows = [
        (f"s{n}", cutoff + step, cutoff, float(n + step), n + step + 0.1)
        for n in range(series)
        for cutoff in cutoffs
        for step in range(1, steps + 1)
    ]
    return pl.DataFrame(rows, ["unique_id", "ds", "cutoff", "y", "model"], orient="row")


def noisy(**shape):
    table = backtest(**shape)
    return table.with_columns(model=table["y"] + np.random.default_rng(0).normal(size=len(table)))


def with_dates(table, dates):
    dates = pl.Series(dates)
    return table.with_columns(dates.gather(table[c]).alias(c) for c in ("ds", "cutoff"))


def calendar(frequency, **more):
    import pandas as pd

    dates = pd.date_range("2024-01-01", periods=120, freq=frequency, **more)
    utc = pl.Series(dates.to_numpy(dtype="M8[us]"))
    return utc.dt.convert_time_zone(more["tz"]) if more else utc


def gaps(result):
    return [step.gaps for step in result.horizon.steps]


def test_the_result_is_an_audits_record():
    assert type(certify(backtest())) is iclgauge.AuditResult


@pytest.mark.parametrize("named", [True, False])
def test_neither_row_order_nor_seed_matters(named):
    table = pl.read_csv(ROOT / "tests" / "fixtures" / "statsforecast_cv.csv")
    table = table if named else table.select("y", pred="Naive")
    first, second = (
        certify(table.sample(fraction=1, shuffle=True, seed=seed), seed=seed) for seed in (0, 1)
    )
    assert first.models == second.models
    assert first.comparisons == second.comparisons


@pytest.mark.slow
@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("blank", [None, np.inf, "no row"])
def test_a_missing_prediction_counts_as_the_cap(blank, dated):
    table, lost = backtest(), (pl.col("unique_id") == "s0") & (pl.col("cutoff") == 10) & (STEP == 1)
    if blank == "no row":
        holed = table.filter(~lost)
    else:
        holed = table.with_columns(model=pl.when(lost).then(blank).otherwise("model"))
    wild = table.with_columns(model=pl.when(lost).then(1e200).otherwise("model"))
    result = certify(with_dates(holed, calendar("D")) if dated else holed, **LIMITS)
    assert result.certificate.risk_upper == pytest.approx(
        certify(wild, **LIMITS).certificate.risk_upper
    )
    assert result.certificate.risk_upper > certify(table, **LIMITS).certificate.risk_upper
    assert (gaps(result), result.data.rows_dropped) == ([1, 0, 0], 0)


@pytest.mark.parametrize("frequency", ["D", "B", "MS"])
def test_a_missing_last_step_is_a_gap_if_the_series_goes_on(frequency):
    table = backtest(cutoffs=(10, 13, 16))
    holed = table.filter((pl.col("unique_id") != "s0") | (pl.col("ds") != 13))
    result = certify(with_dates(holed, calendar(frequency)), require_risk=1)
    assert gaps(result) == [0, 0, 1]
    assert "lacks 1 prediction" in result.unmet[0]


def test_a_step_that_was_not_observed_is_not_certified():
    table = backtest(cutoffs=[10], steps=5)
    result = certify(table.filter(STEP != 3), **LIMITS)
    assert (result.horizon.safe, gaps(result)) == (2, [0, 0, 60, 0, 0])
    assert certify(table.with_columns(y=pl.when(STEP != 3).then("y")), **LIMITS).horizon.safe == 2


def test_long_series_do_not_vouch_for_short_ones():
    ragged = backtest(series=200, cutoffs=[10]).filter((STEP < 3) | (pl.col("y") < 103))
    for table in (ragged, ragged.select("unique_id", "y", pred="model", step=STEP)):
        result = certify(table, **LIMITS)
        assert (result.horizon.safe, gaps(result)) == (2, [0, 0, 100])
        short = certify(table, horizon=2, **LIMITS)
        assert (short.data.rows_dropped, gaps(short)) == (100, [0, 0])
        assert short.certificate.clipped_mean == pytest.approx(0.01)


def test_forecasts_past_the_end_of_the_data_are_no_gaps():
    table = backtest()
    blank = table.with_columns(y=pl.when(pl.col("ds") < 14).then("y"))
    for cut, dropped in [(table.filter(pl.col("ds") < 14), 0), (blank, 60)]:
        result = certify(cut, **LIMITS)
        assert (result.horizon.safe, gaps(result)) == (3, [0] * 3)
        assert result.data.rows_dropped == dropped


def test_a_blank_actual_value_is_no_gap_even_as_the_only_row_of_its_step():
    unseen = (pl.col("unique_id") == "s0") & (STEP == 2)
    table = backtest(cutoffs=[10]).with_columns(y=pl.when(~unseen).then("y"))
    result = certify(table, require_risk=1)
    assert (gaps(result), result.data.rows_dropped, result.unmet) == ([0, 0, 0], 1, [])


def same_errors(first, second):
    def figures(result):
        steps = [(s.rollout, s.upper, s.next_period, s.gaps) for s in result.horizon.steps]
        return steps, result.certificate.risk_upper, result.next_period

    return figures(first) == figures(second)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [{"steps": 5}, {"steps": 1}, {"steps": 2}], ids=str)
@pytest.mark.parametrize("frequency", ["h", "D", "B", "W", "MS", "ME", "QE", "YS"])
def test_steps_follow_the_calendar(frequency, shape):
    table = noisy(series=25, cutoffs=(10, 11, 17, 23, 29), **shape)
    assert same_errors(certify(with_dates(table, calendar(frequency))), certify(table))


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Pacific/Auckland"])
@pytest.mark.parametrize(("frequency", "first"), [("B", 7), ("B", 52), ("D", 75), ("W", 3)])
def test_a_time_zone_changes_nothing(zone, frequency, first, tmp_path):
    table = noisy(series=25, cutoffs=range(first, first + 25, 5), steps=5)
    frame = with_dates(table, calendar(frequency, tz=zone))
    frame.write_csv(tmp_path / "t.csv", datetime_format="%Y-%m-%d %H:%M:%S%:z")
    plain = certify(with_dates(table, calendar(frequency)))
    for zoned in map(certify, [frame, tmp_path / "t.csv"]):
        assert same_errors(zoned, plain)
        assert zoned.breakdowns == plain.breakdowns


@pytest.mark.slow
@pytest.mark.parametrize("frequency", ["B", "D", "h"])
@pytest.mark.parametrize("closed", [[17], [16, 17, 18], [13, 21]])
def test_a_date_that_no_series_has_is_no_step_and_no_gap(frequency, closed):
    dates = calendar(frequency)
    dates = dates.filter(~pl.Series(np.isin(np.arange(len(dates)), closed)))
    table = noisy(series=25, cutoffs=(10, 15, 20), steps=5)
    assert same_errors(certify(with_dates(table, dates)), certify(table))


@pytest.mark.slow
@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize("frequency", ["h", "D", "B", "W", "MS", "ME", "QE"])
def test_cutoffs_may_lie_between_observations(frequency, steps):
    table, dates = noisy(series=25, cutoffs=(10, 14, 18, 21, 24), steps=steps), calendar(frequency)
    dated = with_dates(table, dates)
    share = np.where(table["cutoff"] % 4, 0.8, 0.0)
    later = (dates.gather(table["cutoff"] + 1) - dated["cutoff"]).to_numpy() * share
    between = dated.with_columns(cutoff=dated["cutoff"].to_numpy() + later)
    assert same_errors(certify(between), certify(table))


def test_a_horizon_given_as_a_length_of_time_leaves_no_gaps():
    days = np.arange("2024-01-01", "2024-03-01", dtype="M8[D]").astype("M8[us]")
    cutoffs = days[5] + np.timedelta64(30, "h") * np.arange(20)
    rows = [(d, c) for c in cutoffs for d in days if c < d <= c + np.timedelta64(60, "h")]
    ds, cutoff = np.array(rows).T
    result = certify(pl.DataFrame({"ds": ds, "cutoff": cutoff, "y": 1.0, "yhat": 2.0}))
    assert (gaps(result), result.data.step) == ([0, 0, 0], "1 day")


def test_one_series_is_judged_by_cutoff():
    table = noisy(series=1, cutoffs=range(10, 100, 3)).drop("unique_id")
    result = certify(with_dates(table, calendar("D")), metric="mae")
    assert (result.certificate.unit, result.certificate.units) == ("period", 30)
    assert (result.next_period.periods, result.data.horizon) == (30, 3)
    assert result.risk.rollout.mean == pytest.approx((table["y"] - table["model"]).abs().mean())


@pytest.mark.slow
def test_overlapping_forecasts_are_not_separate_periods():
    table = noisy(cutoffs=range(10, 22))
    assert certify(table).next_period.periods == 4
    for dropped in ("cutoff", "ds"):
        stepped = certify(table.with_columns(step=STEP).drop(dropped), predicted="model")
        assert stepped.next_period == certify(table).next_period


def test_time_and_cutoff_may_have_any_headers():
    table = with_dates(noisy(cutoffs=(10, 13, 16)), calendar("D"))
    renamed = table.rename({"ds": "day", "cutoff": "made on"})
    assert certify(renamed, time="day", cutoff="made on").models == certify(table).models


def test_without_cutoffs_the_times_are_the_periods():
    table = with_dates(noisy(cutoffs=[10], steps=9), calendar("D"))
    result = certify(table.select("unique_id", "y", day="ds", pred="model"))
    assert (result.next_period.periods, result.data.horizon) == (9, 1)


def test_the_stamps_of_a_log_are_pooled_by_day():
    stamps = np.datetime64("2024-01-01", "us") + np.timedelta64(431, "s") * np.arange(1000)
    table = pl.DataFrame({"at": stamps, "loss": np.arange(1000) % 7})
    assert certify(table).next_period.periods == 5
    assert certify(table, independent_rows=True).next_period is None


@pytest.mark.parametrize(
    "extra", [{}, {"horizon": 3}, {"horizon": pl.col("day") - pl.col("cutoff")}]
)
def test_a_backtests_other_columns_are_neither_models_nor_steps(extra):
    table = with_dates(noisy(series=5, cutoffs=(10, 13, 16)), calendar("D"))
    other = table.rename({"ds": "day"}).with_columns(fold=pl.col("cutoff").rank("dense"), **extra)
    assert certify(other).models == certify(table).models


def test_a_model_named_for_its_quantisation_is_no_quantile():
    table = backtest(series=5).with_columns(pl.col("model").alias("model-q4"))
    assert list(certify(table).models) == ["model", "model-q4"]


def test_a_large_offset_changes_no_error():
    table = noisy()
    moved = certify(table.with_columns(pl.col("y", "model") + 1e9)).certificate
    assert moved.risk_upper == pytest.approx(certify(table).certificate.risk_upper, rel=1e-5)


@pytest.mark.slow
def test_ten_seeds_give_one_result():
    table = pl.DataFrame({"loss": np.random.default_rng(0).lognormal(0, 2, 200)})
    first, *others = (certify(table, seed=seed) for seed in range(10))
    assert others == [first] * 9


@pytest.mark.parametrize("limits", [{}, {"cap": 100}])
def test_autocorrelated_rows_get_no_guarantee(limits):
    errors = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=2000))
    result = certify(pl.DataFrame({"y": 0.0, "pred": errors}), **limits)
    assert result.certificate.kind == "conditional"
    assert "rows are independent" in result.certificate.assumption


def test_three_cutoffs_of_one_series_bound_the_next_period():
    table = noisy(series=1, cutoffs=(10, 13, 16)).drop("unique_id")
    means = table.group_by("cutoff").agg((pl.col("y") - pl.col("model")).abs().mean())["y"]
    bound = certify(table, metric="mae").next_period
    assert (bound.periods, bound.kind) == (3, "estimate")
    assert means.max() < bound.upper < np.inf


def test_two_key_columns_name_a_series():
    table, number = noisy(), pl.col("unique_id").str.slice(1).cast(int)
    keyed = table.select(pl.exclude("unique_id"), a=number // 10, b=number % 10)
    expected = certify(table).certificate
    plain = certify(keyed.rename({"a": "store_id", "b": "item_id"}))
    assert (list(plain.models), plain.data.target_units) == (["model"], 60)
    assert plain.certificate.risk_upper == pytest.approx(expected.risk_upper)
    assert certify(keyed, unit="a,b").models == plain.models
    with pytest.raises(InputError, match="give --unit a,b"):
        certify(keyed, predicted="model")


def test_errors_are_broken_down_by_a_column_and_by_season():
    table = with_dates(noisy(cutoffs=(10, 17), steps=7), calendar("D")).with_columns(
        size=pl.col("unique_id").str.len_chars() * 4, loss=(pl.col("y") - pl.col("model")).abs()
    )
    result = certify(table.drop("loss"), by="size", metric="mae")
    assert list(result.models) == ["model"]
    for name, key in {"size": pl.col("size"), "season": pl.col("ds").dt.strftime("%A")}.items():
        expected = dict(table.group_by(key.cast(str)).agg(pl.mean("loss")).rows())
        found = {each.name: each.errors["model"] for each in result.breakdowns[name].slices}
        assert found == pytest.approx(expected)


def pinball(actual, quantiles):
    misses = [(level, actual - own) for level, own in quantiles.items()]
    losses = [np.maximum(level * miss, (level - 1) * miss).mean() for level, miss in misses]
    return 2 * np.mean(losses) / np.abs(actual).mean()


@pytest.mark.parametrize(
    ("name", "point", "low", "high", "others"),
    [
        ("M", "M", "M-lo-80", "M-hi-80", ["index"]),
        ("M", "M-median", "M-lo-80.0", "M-hi-80.0", ["M-loc", "M-scale"]),
        ("a/b-2", "a/b-2", "a/b-2-q-10", "a/b-2-q-90", ["__index_level_0__"]),
        ("M", "M", "M-ql0.1", "M-ql0.9", []),
        ("ETS", "ETS", "Ets Lo 80", "ets-HI-80", []),
        ("YHAT", "YHAT", "YHAT_LOWER", "Yhat upper", ["TREND", "WEEKLY"]),
        ("yhat", "yhat", "yhat_lower", "yhat_upper", ["trend", "trend_lower", "weekly"]),
        ("mean", "mean", "0.1", "0.9", []),
    ],
)
def test_quantiles_are_scored_and_are_not_models(name, point, low, high, others):
    table = noisy()
    actual, middle = table["y"].to_numpy(), table["model"].to_numpy()
    columns = {point: middle, low: middle - 1, high: middle + 2} | dict.fromkeys(others, middle)
    table = table.drop("model").with_columns(**columns)
    if name == "mean":
        table = table.filter(cutoff=10).drop("cutoff")
        table = with_dates(table.with_columns(cutoff=0), calendar("D")).drop("cutoff")
        table = table.rename({"unique_id": "item_id", "ds": "timestamp", "y": "target"})
        actual, middle = table["target"].to_numpy(), table["mean"].to_numpy()
    for options in ({}, {"predicted": name}):
        ((found, row),) = certify(table, **options).models.items()
        assert (found, row.interval_level) == (name, 80)
        inside = (middle - 1 <= actual) & (actual <= middle + 2)
        assert row.metrics["coverage"] == pytest.approx(inside.mean())
        wql = pinball(actual, {0.1: middle - 1, 0.5: middle, 0.9: middle + 2})
        assert row.metrics["wql"] == pytest.approx(wql)


def test_models_are_compared_on_the_same_levels():
    def limits(name, level, width):
        own = {f"{name}-lo-{level}": -width, f"{name}-hi-{level}": width, name: 0}
        return {header: pl.col("model") + shift for header, shift in own.items()}

    table = noisy().with_columns(**limits("A", 80, 1) | limits("B", 80, 1) | limits("B", 95, 2))
    models = certify(table).models
    assert models["A"].metrics == models["B"].metrics
    assert models["A"].metrics["wql"] > 0
    assert models["model"].metrics["wql"] is None
    apart = table.drop("B-lo-80", "B-hi-80")
    models = certify(apart).models
    assert [models[name].interval_level for name in "AB"] == [80, 95]
    assert "wql" not in models["A"].metrics
    with pytest.raises(InputError, match="share no quantile"):
        certify(apart, metric="wql")


def test_the_method_follows_the_declared_metric():
    table = pl.DataFrame({"loss": [0, 0, 0, 1] * 20})
    pooled = pl.concat([table.with_row_index("unit")] * 2)
    assert certify(table, metric="zero-one").certificate.method == "Clopper-Pearson"
    assert certify(table, cap=1, tolerance=0.5).certificate.method == "betting"
    assert certify(pooled, metric="zero-one").certificate.method == "betting"


def test_losses_may_be_declared_squared():
    result = certify(pl.DataFrame({"loss": [1.0, 4.0]}), metric="squared")
    assert (result.risk.rollout.mean, result.data.metric) == (2.5, "squared")


def test_a_score_is_one_minus_a_loss():
    table = pl.DataFrame({"em": [True, True, True, False] * 10, "f1": [1.0, 0.5, 1, None] * 10})
    exact, partial = (certify(table, score=name, independent_rows=True) for name in ("em", "f1"))
    assert exact.models["em"].metrics == {"accuracy": 0.75, "zero-one": 0.25}
    assert exact.certificate.method == "Clopper-Pearson"
    assert partial.models["f1"].metrics == {"score": 0.625, "shortfall": 0.375}
    assert (partial.certificate.kind, partial.certificate.cap) == ("guarantee", 1)
    assert certify(table, score="f1,em").chosen == "em"


@pytest.mark.parametrize(
    "name", ["exact_match", "Exact match", "acc", "acc_norm", "f1", "is_correct", "pass@1", "auc"]
)
def test_a_score_is_refused_as_a_loss(name):
    with pytest.raises(InputError, match="Give it as --score"):
        certify(pl.DataFrame({name: [0, 1]}), loss=name)


@pytest.mark.parametrize("name", ["incorrect", "brier_score", "f1_loss", "passenger", "vaccine"])
def test_a_loss_is_not_mistaken_for_a_score(name):
    assert certify(pl.DataFrame({name: [0, 1]}), loss=name).risk.rollout.mean == 0.5


def test_no_gate_passes_until_blank_labels_are_explained():
    table = pl.DataFrame(
        {"label": ["a"] * 101 + [None] * 99, "pred": [None] + ["a"] * 140 + [None] * 59}
    )
    unclear = certify(table, require_risk=0.05)
    assert "40 rows" in unclear.unmet[0]
    assert "--blank-actual" in unclear.unmet[0]
    unlabelled = certify(table, require_risk=0.05, blank_actual="not-labelled")
    assert (unlabelled.unmet, unlabelled.certificate.units) == ([], 101)
    unanswerable = certify(table, require_risk=0.05, blank_actual="no-answer")
    assert unanswerable.risk.rollout.mean == pytest.approx(41 / 200)
    assert unanswerable.models["pred"].failed == 0
    assert unanswerable.unmet


@pytest.mark.parametrize("blank", ["", '""'])
def test_a_blank_line_among_losses_counts_as_the_cap(blank, tmp_path):
    (tmp_path / "t.csv").write_text("loss\n" + f"0\n{blank}\n0\n" * 50)
    saved = certify(tmp_path / "t.csv", **LIMITS).certificate
    assert saved == certify(pl.DataFrame({"loss": [0, None, 0] * 50}), **LIMITS).certificate
    assert saved.risk_upper > LIMITS["cap"] / 3


def test_only_rows_said_to_be_independent_get_a_guarantee():
    table = pl.DataFrame({"loss": np.linspace(0, 1, 100)})
    assert certify(table, **LIMITS).certificate.kind == "conditional"
    assert certify(table, independent_rows=True, **LIMITS).certificate.kind == "guarantee"
    assert certify(table.with_row_index("unit"), **LIMITS).certificate.kind == "guarantee"


@pytest.mark.parametrize("column", ["customer_id", "userId", "Text"])
def test_an_unused_identifier_that_rows_share_is_pointed_out(column):
    table = pl.DataFrame({column: np.arange(100) % 5, "valid": 1, "loss": 0.0})
    result = certify(table, **LIMITS)
    assert repr(column) in result.certificate.assumption
    assert f"{column!r} has only 5 different values" in result.data.notes[-1]


def test_the_estimate_of_units_is_about_right():
    def result(units):
        return certify(pl.DataFrame({"loss": np.linspace(0, 1, units)}), cap=1, tolerance=0.53)

    (wanted,) = result(100).units_wanted
    assert wanted.minimum < 100 < wanted.estimate == 100 + wanted.more
    assert result(wanted.estimate // 3).horizon.safe == 0
    assert result(2 * wanted.estimate).horizon.safe == 1
    hopeless = certify(pl.DataFrame({"loss": [2.0] * 50}), **LIMITS)
    assert hopeless.units_wanted[0].estimate is None


def test_a_cap_above_the_largest_counted_loss_is_refused():
    with pytest.raises(InputError, match="larger units"):
        certify(pl.DataFrame({"loss": [1e102] * 100}), cap=1e102, tolerance=1e101)
