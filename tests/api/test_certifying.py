import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from iclgauge import InputError, audit, certify

ROOT = Path(__file__).parents[2]
LIMITS = {"cap": 4, "tolerance": 1}


def backtest(series=60, cutoffs=(10, 11), steps=3):
    """Errors of 0.1 at every step."""
    rows = [
        (f"s{n}", cutoff + step, cutoff, float(n + step), n + step + 0.1)
        for n in range(series)
        for cutoff in cutoffs
        for step in range(1, steps + 1)
    ]
    return pl.DataFrame(rows, ["unique_id", "ds", "cutoff", "y", "model"], orient="row")


STEP = pl.col("ds") - pl.col("cutoff")


def gaps(result):
    return [step.gaps for step in result.horizon.steps]


@pytest.mark.parametrize("named", [True, False])
def test_row_order_does_not_matter(named):
    table = pl.read_csv(ROOT / "tests" / "fixtures" / "statsforecast_cv.csv")
    table = table if named else table.select("y", pred="Naive")
    first, second = (certify(table.sample(fraction=1, shuffle=True, seed=seed)) for seed in (0, 1))
    assert first.models == second.models
    assert first.ranking == second.ranking


def test_a_unit_chooses_the_limits_or_is_certified_but_never_both():
    def changed(unit):
        losses = np.linspace(1, 2, 10) + 0.5 * (np.arange(10) == unit)
        return certify(pl.DataFrame({"unit": np.arange(10), "loss": losses}))

    base, results = changed(None), [changed(unit) for unit in range(10)]
    chooses = [each.horizon.tolerance != base.horizon.tolerance for each in results]
    certified = [each.risk.rollout.mean != base.risk.rollout.mean for each in results]
    assert sum(chooses) == 2
    assert certified == [not each for each in chooses]


@pytest.mark.parametrize("blank", [None, np.inf, "no row"])
def test_a_missing_prediction_counts_as_the_cap(blank):
    table, lost = backtest(), (pl.col("unique_id") == "s0") & (pl.col("cutoff") == 10) & (STEP == 1)
    if blank == "no row":
        holed = table.filter(~lost)
    else:
        holed = table.with_columns(model=pl.when(lost).then(blank).otherwise("model"))
    wild = table.with_columns(model=pl.when(lost).then(1e200).otherwise("model"))
    result = certify(holed, **LIMITS)
    assert result.certificate.risk_upper == pytest.approx(
        certify(wild, **LIMITS).certificate.risk_upper
    )
    assert result.certificate.risk_upper > certify(table, **LIMITS).certificate.risk_upper
    assert (gaps(result), result.data.rows_dropped) == ([1, 0, 0], 0)


def test_a_step_that_was_not_observed_is_not_certified():
    result = certify(backtest(cutoffs=[10], steps=5).filter(STEP != 3), **LIMITS)
    assert (result.horizon.safe, gaps(result)) == (2, [0, 0, 60, 0, 0])


def test_long_series_do_not_vouch_for_short_ones():
    ragged = backtest(series=200, cutoffs=[10]).filter((STEP < 3) | (pl.col("y") < 103))
    result = certify(ragged, **LIMITS)
    assert (result.horizon.safe, gaps(result)) == (2, [0, 0, 100])
    short = certify(ragged, horizon=2, **LIMITS)
    assert (short.data.rows_dropped, gaps(short)) == (100, [0, 0])
    assert short.certificate.clipped_mean == pytest.approx(0.01)


def test_forecasts_past_the_end_of_the_data_are_no_gaps():
    table = backtest()
    blank = table.with_columns(y=pl.when(pl.col("ds") < 14).then("y"))
    for cut, dropped in [(table.filter(pl.col("ds") < 14), 0), (blank, 60)]:
        result = certify(cut, **LIMITS)
        assert (result.horizon.safe, gaps(result), result.data.rows_dropped) == (
            3,
            [0] * 3,
            dropped,
        )


@pytest.mark.parametrize("frequency", ["h", "D", "B", "W", "MS", "ME", "QE", "YS"])
def test_steps_follow_the_calendar(frequency):
    import pandas as pd

    dates = pd.date_range("2020-01-01", periods=40, freq=frequency).to_numpy(dtype="M8[us]")
    table = backtest(cutoffs=(10, 11), steps=5)
    dated = table.with_columns(pl.Series(c, dates[table[c].to_numpy()]) for c in ("ds", "cutoff"))
    assert certify(dated, **LIMITS).models == certify(table, **LIMITS).models


def test_intervals_and_row_numbers_are_not_models():
    table = backtest().with_row_index().with_columns(pl.col("model").alias("model-lo-90"))
    assert list(certify(table, **LIMITS).models) == ["model"]


def test_the_method_follows_the_declared_metric():
    table = pl.DataFrame({"loss": [0, 0, 0, 1] * 20})
    pooled = pl.concat([table.with_row_index("unit")] * 2)
    assert certify(table, metric="zero-one").certificate.method == "Clopper-Pearson"
    assert certify(table, cap=1, tolerance=0.5).certificate.method == "betting"
    assert certify(pooled, metric="zero-one").certificate.method == "betting"


def test_the_bound_covers_when_nameless_rows_come_sorted():
    rng, runs, delta = np.random.default_rng(0), 200, 0.2
    tables = (pl.DataFrame({"loss": np.sort(rng.uniform(size=60))}) for _ in range(runs))
    bounds = [certify(t, cap=1, tolerance=0.9, delta=delta).certificate.risk_upper for t in tables]
    assert np.mean(np.less(bounds, 0.5)) <= delta + 3 * np.sqrt(delta * (1 - delta) / runs)


def test_the_estimate_of_units_is_about_right():
    rng = np.random.default_rng(0)

    def result(units):
        losses = rng.permutation(np.linspace(0, 1, units))
        return certify(pl.DataFrame({"loss": losses}), cap=1, tolerance=0.53)

    (wanted,) = result(100).units_wanted
    assert wanted.minimum < 100 < wanted.estimate == 100 + wanted.more
    assert result(wanted.estimate // 3).horizon.safe == 0
    assert result(2 * wanted.estimate).horizon.safe == 1
    hopeless = certify(pl.DataFrame({"loss": [2.0] * 50}), **LIMITS)
    assert hopeless.units_wanted[0].estimate is None


def test_the_documented_example_runs(capsys):
    page = (ROOT / "docs" / "certify.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert capsys.readouterr().out == "0.0295 guarantee []\n"


@pytest.mark.parametrize("blank", ["", '""'])
def test_a_blank_line_among_losses_counts_as_the_cap(blank, tmp_path):
    (tmp_path / "t.csv").write_text("loss\n" + f"0\n{blank}\n0\n" * 50)
    saved = certify(tmp_path / "t.csv", **LIMITS).certificate
    assert saved == certify(pl.DataFrame({"loss": [0, None, 0] * 50}), **LIMITS).certificate
    assert saved.risk_upper > LIMITS["cap"] / 3


@pytest.mark.parametrize("column", ["customer_id", "userId", "Text"])
def test_rows_that_share_an_unused_identifier_get_no_guarantee(column):
    table = pl.DataFrame({column: np.arange(100) % 5, "valid": 1, "loss": 0.0})
    result = certify(table, **LIMITS)
    assert result.certificate.kind == "conditional"
    assert f"{column!r} has only 5 different values" in result.data.notes[-1]
    distinct = table.with_columns(pl.int_range(100).alias(column))
    assert certify(distinct, **LIMITS).certificate.kind == "guarantee"


def test_a_cap_above_the_largest_counted_loss_is_refused():
    with pytest.raises(InputError, match="larger units"):
        certify(pl.DataFrame({"loss": [1e42] * 100}), cap=1e42, tolerance=1e41)


def test_a_function_whose_forecast_decays_is_safe_only_until_then():
    rng = np.random.default_rng(0)
    sales = np.tile([5.0, 6, 6, 7, 9, 12, 4], 4) * rng.normal(1, 0.03, (200, 28))

    def safe(good_steps):
        def forecast(history):
            return np.r_[history[-7:][:good_steps], np.zeros(5 - good_steps)]

        return audit(sales, learner=forecast, context=7, horizon=5, **LIMITS).horizon.safe

    assert (safe(3), safe(0)) == (3, 0)
