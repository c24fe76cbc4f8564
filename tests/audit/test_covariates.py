"""Covariates, from the file to each kind of model, and on to `predict` and `check`."""

import shutil

import numpy as np
import polars as pl
import pytest
from toy_shops import COVARIATES, between, shops

import iclgauge
from iclgauge import InputError
from iclgauge.cli import main
from iclgauge.problems.inputs import load_problem
from iclgauge.reports.outline import Outline
from iclgauge.settings.audit import AuditSettings

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_searches")]

WHOLE = shops()
PAST, NEXT = between(WHOLE, 0, 120), between(WHOLE, 120, 122)
FUTURE = NEXT.select("store", "item", "date", "promo", "event")
WINDOW = {"horizon": 2, "cutoffs": 8, "metric": "mae", "samples": 500}


def true_rule(history, past_covariates, future_covariates):
    if not future_covariates:
        return history.mean()
    promo, event = future_covariates["promo"][0], future_covariates["event"][0]
    assert len(past_covariates["visits"]) == len(history)
    assert "visits" not in future_covariates
    return 10 * promo + 20 * (event == "fair") + past_covariates["visits"][-2]


def ignorant(history):
    return history[-2:]


OWN = {"true_rule": true_rule, "ignorant": ignorant}


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    options = WINDOW | COVARIATES | {"model": ["ridge", "ensemble"], "learner": OWN}
    return run, iclgauge.audit(PAST, out=run, **options)


def forecasts(run, file=PAST, model="ridge", **options):
    rows = iclgauge.predict(run, file, model=model, learner=OWN, **options).forecasts
    return np.array([row.forecast for row in rows])


def test_the_leaderboard_shows_what_they_add(audited):
    result = audited[1]
    mae = {name: row.metrics["mae"] for name, row in result.models.items()}
    # The noise alone gives 0.3 * sqrt(2 / pi).
    assert mae["true_rule"] == pytest.approx(0.24, abs=0.05)
    assert mae["ridge"] < 1 < 5 < mae["ridge-no-covariates"]
    plain = iclgauge.audit(PAST, model="ridge", **WINDOW)
    assert mae["ridge-no-covariates"] == pytest.approx(plain.models["ridge"].metrics["mae"])
    assert plain.data.variables == ["sales"]
    assert "Not used: 'promo', 'event', 'visits'. Give" in " ".join(plain.data.notes)
    ahead = {(each.ahead, each.b) for each in result.comparisons}
    assert {(name, f"{name}-no-covariates") for name in ("ridge", "true_rule")} <= ahead
    assert "ignorant-no-covariates" not in mae
    assert result.models["ensemble"].covariates == ["promo", "event", "visits"]
    (said,) = (
        part.answer.headline for part in Outline(result).findings if part.topic == "Covariates"
    )
    assert "They lower the MAE of ridge from" in said
    assert "not read by ignorant" in said


class Spy(iclgauge.Predictor):
    """Every number that it can reach moves its forecast."""

    def predict(self, queries):
        assert len(queries.past_covariates) == len(queries)
        arrays = [queries.covariates, queries.ahead]
        arrays += [each.base for each in arrays if each is not None]
        total = sum(
            np.nansum(each[name])
            for each in arrays
            if each is not None
            for name in each.dtype.names
            if name != "event"
        )
        return iclgauge.Predictions(np.full(queries.shape, float(total)))

    batch_size = 1


def test_only_a_known_covariates_future_is_visible_and_the_cache_knows_it(tmp_path, undrawn):
    def last_cutoff(frame):
        options = WINDOW | COVARIATES | {"cutoffs": 1, "out": tmp_path, "overwrite": True}
        result = iclgauge.audit(frame, learner={"spy": Spy(), "rule": true_rule}, **options)
        stepwise = result.models["ridge"].risk.target.mean
        return pl.read_parquet(tmp_path / "backtest.parquet")["spy", "rule", "ridge"], stepwise

    def changed(column, rows):
        return PAST.with_columns(pl.when(rows).then(pl.col(column) + 1).otherwise(column))

    def moved(frame):
        return (last_cutoff(frame)[0] != usual).select(pl.all().all()).row(0)

    day = pl.col("date").rank("dense")
    usual, stepwise = last_cutoff(PAST)
    hidden = last_cutoff(changed("visits", day > 118))
    assert hidden[0].equals(usual)
    assert hidden[1] == stepwise
    assert moved(changed("promo", day > 118)) == (True, True, True)
    assert moved(changed("visits", day.is_between(117, 118))) == (True, True, True)


def test_the_default_line_up_takes_a_chronos_model_that_reads_them():
    pytest.importorskip("chronos"), pytest.importorskip("statsforecast")
    lists = (load_problem(PAST, None, AuditSettings(**own)).line_up() for own in ({}, COVARIATES))
    assert [next(iter(names)) for names in lists] == [
        "amazon/chronos-bolt-small",
        "amazon/chronos-2",
    ]


def test_a_model_that_needs_them_has_no_second_row():
    def strict(history, future_covariates):
        return 50 + 10 * future_covariates["promo"]

    result = iclgauge.audit(PAST, learner=strict, known=["promo"], **WINDOW)
    assert (result.models["strict"].covariates, result.failures) == (["promo"], {})
    assert "strict-no-covariates" not in result.models


def test_predict_reads_the_future_from_a_file_or_from_blank_rows(audited):
    run = audited[0]
    for model in ("ridge", "true_rule", "ensemble"):
        found = forecasts(run, model=model, future=FUTURE.sample(fraction=1, shuffle=True, seed=0))
        assert np.abs(found - NEXT["sales"].to_numpy()).mean() < 1
    in_one = pl.concat([PAST, FUTURE], how="diagonal")
    np.testing.assert_array_equal(forecasts(run, in_one), forecasts(run, future=WHOLE))
    bare = PAST.drop("promo", "event", "visits")
    for model in ("ridge-no-covariates", "true_rule-no-covariates", "ignorant"):
        np.testing.assert_array_equal(forecasts(run, bare, model), forecasts(run, PAST, model))
    with pytest.raises(InputError, match="no column 'promo', which is a covariate"):
        forecasts(run, bare, future=FUTURE)


@pytest.mark.parametrize(
    ("future", "message"),
    [
        (None, r"'promo', 'event'.*'1/1' from 2024-04-30 to 2024-05-01.*--future"),
        (FUTURE[:-1], r"'promo' for series '2/3' at 2024-05-01"),
        (FUTURE.filter(store=1), r"'2/1' at 2024-04-30.*no row there"),
        (FUTURE.with_columns(pl.col("date").dt.offset_by("1d")), "from 2024-05-01 to 2024-05-02"),
        (FUTURE.with_columns(promo=pl.when(pl.col("item") < 3).then("promo")), "lacks 4 in all"),
        (FUTURE.drop("event"), "no column 'event'"),
        (FUTURE.drop("item"), "needs the columns 'store', 'item'"),
        (FUTURE.with_columns(date=pl.int_range(12)), "step numbers"),
        (pl.concat([FUTURE, FUTURE[3]]), "same series and time as the data frame, row 4"),
    ],
)
def test_a_missing_or_misaligned_future_is_named(audited, future, message):
    with pytest.raises(InputError, match=message):
        forecasts(audited[0], future=future)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_output_joins_back_and_spares_the_future_file(audited, suffix, tmp_path, capsys):
    past, future, out = (tmp_path / f"{name}.{suffix}" for name in ("past", "future", "out"))
    for frame, path in ((PAST, past), (FUTURE, future)):
        getattr(frame, f"write_{suffix}")(path)
    content = future.read_bytes()
    words = ["predict", str(audited[0]), str(past), "--model=ridge", f"--future={future}"]
    assert main([*words, f"--out={future}", "--overwrite"]) == 2
    assert "is one of the inputs" in " ".join(capsys.readouterr().err.split())
    assert future.read_bytes() == content
    assert [main([*words, f"--out={out}"]) for _ in range(2)] == [0, 0]
    rows = pl.read_parquet(out) if suffix == "parquet" else pl.read_csv(out, try_parse_dates=True)
    joined = NEXT.join(rows.rename({"time": "date"}), ["store", "item", "date"])
    assert len(joined) == len(NEXT)
    assert (joined["forecast"] - joined["sales"]).abs().mean() < 1
    shutil.copy(past, out)
    assert main([*words, f"--out={out}"]) == 2


@pytest.mark.parametrize("start", [0, 120])
def test_check_passes_them_on(audited, start, tmp_path):
    run = shutil.copytree(audited[0], tmp_path / "run")
    for stop in (126, 130):
        result = iclgauge.check(run, between(WHOLE, start, stop), model="true_rule", learner=OWN)
    rule = (
        10 * pl.col("promo") + 20 * pl.col("event").eq_missing("fair") + pl.col("visits").shift(2)
    )
    errors = between(WHOLE.with_columns(error=(pl.col("sales") - rule).abs()), 120, 130)["error"]
    expected = errors.to_numpy().reshape(6, 5, 2).mean(axis=(0, 2))
    np.testing.assert_allclose([period.loss for period in result.periods], expected)
    with pytest.raises(InputError, match="no column 'visits'"):
        iclgauge.check(run, WHOLE.drop("visits"), model="ridge")
    assert len(iclgauge.check(run, WHOLE.drop("visits"), model="zero").periods) == 5


def test_gaps_blank_covariates_and_other_units_leave_the_ridge_whole():
    row = pl.int_range(pl.len())
    gappy = PAST.with_columns(
        sales=pl.when(row % 53 != 9).then("sales"), visits=pl.when(row % 47 != 5).then("visits")
    ).filter(row % 97 != 3)
    moved = gappy.with_columns(pl.col("sales", "visits") * 1000 + 1e9, promo=pl.col("promo") == 1)
    options = WINDOW | COVARIATES | {"model": "ridge", "metric": "mase"}
    plain, other = (iclgauge.audit(frame, **options).models for frame in (gappy, moved))
    assert plain["ridge"].failed == 0
    assert plain["ridge"].metrics["mase"] < plain["ridge-no-covariates"].metrics["mase"] / 3
    assert other["ridge"].metrics["mase"] == pytest.approx(plain["ridge"].metrics["mase"], rel=1e-3)


@pytest.mark.parametrize("dated", [True, False])
def test_series_in_columns_share_their_covariates(dated, tmp_path, undrawn):
    one = WHOLE.filter(store=1, item=1)
    wide = one.select("date", "promo", north=10.0 * pl.col("promo"), south=7.0 * pl.col("promo"))
    wide = wide if dated else wide.drop("date")

    def rule(history, future_covariates):
        return history.max() * future_covariates["promo"]

    iclgauge.audit(wide[:100], learner=rule, known="promo", horizon=8, cutoffs=2, out=tmp_path)
    future = wide[100:108].drop("north", "south")
    rows = iclgauge.predict(tmp_path, wide[:100], learner=rule, future=future).forecasts
    assert [row.forecast for row in rows] == [*wide[100:108]["north"], *wide[100:108]["south"]]
    others = iclgauge.predict(tmp_path, wide[:100], model="zero").forecasts
    assert {row.series for row in others} == {"north", "south"}


def test_statsforecast_gets_the_known_ones_as_regressors(tmp_path, undrawn):
    models = pytest.importorskip("statsforecast.models")
    name, one = "statsforecast:ARIMA", PAST.filter(store=1, item=1)
    frame = one.with_columns(off=1 - pl.col("promo"), always=1)  # Neither adds anything.
    options = {"horizon": 2, "cutoffs": 1, "period": 1, "known": "promo,off,always,event"}
    result = iclgauge.audit(frame, model=[name, "statsforecast:Naive"], out=tmp_path, **options)
    events = (pl.col("event").eq_missing(each).alias(each) for each in ("fair", "match"))
    x = one.select("promo", *events).cast(float).to_numpy()
    made = models.ARIMA().forecast(one["sales"].to_numpy()[:-2], 2, X=x[:-2], X_future=x[-2:])
    found = pl.read_parquet(tmp_path / "backtest.parquet")[name]
    np.testing.assert_allclose(found, made["mean"], rtol=1e-3)
    assert f"{name}-no-covariates" in result.models
    assert "statsforecast:Naive-no-covariates" not in result.models


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"known": "promo", "past": "promo"}, "--known and --past both name 'promo'"),
        ({"known": "sales", "values": "sales"}, "--values and --known both name"),
        ({"past": "date"}, "holds dates"),
        ({"known": "price"}, "--known: .* no column 'price'"),
    ],
)
def test_a_column_has_one_role(options, message):
    with pytest.raises(InputError, match=message):
        iclgauge.audit(PAST, model="zero", **options)


@pytest.mark.parametrize("source", [np.ones((3, 40)), "task:recurrence"])
def test_they_need_a_table(source):
    with pytest.raises(InputError, match="--known"):
        iclgauge.audit(source, model="zero", known="promo")
