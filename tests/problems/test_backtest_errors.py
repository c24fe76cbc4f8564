"""An audit's errors, against utilsforecast, a plain loop and `certify`."""

import numpy as np
import polars as pl
import pytest
from toy_series import dated, panel

import iclgauge
from iclgauge.core.protocols import Predictor
from iclgauge.core.table import DECILES, Predictions

oracle = pytest.importorskip("utilsforecast.losses")
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn")]

DECILE_COLUMNS = [
    *(f"fan-lo-{level}" for level in (80, 60, 40, 20)),
    "fan",
    *(f"fan-hi-{level}" for level in (20, 40, 60, 80)),
]
PLAIN = panel(4, 90, ragged=12).with_columns(y=(pl.col("y") + 3) * 10.0 ** pl.col("id").rle_id())
GAPPY = PLAIN.filter(np.random.default_rng(1).random(PLAIN.height) > 0.07)
TWO = GAPPY.with_columns(z=pl.col("y").sqrt())
FRAMES = {
    "dated": dated(PLAIN),
    "numbered, with gaps": GAPPY,
    "two variables": dated(TWO),
    "undated": PLAIN.drop("t"),
    "undated, two variables, with blanks": PLAIN.join(TWO, ["id", "t"], "left")
    .sort("id", "t")
    .select("id", y="y_right", z="z"),
}


class Fan(Predictor):
    """The mean of the history, with its normal-ish deciles."""

    def predict(self, queries):
        stats = np.array([[own.mean(axis=0), own.std(axis=0)] for own in queries.filled])
        point = np.broadcast_to(stats[:, :1], queries.shape)
        spread = 3 * (np.array(DECILES) - 0.5) * stats[:, 1:, :, None]
        return Predictions(point, point[..., None] + spread, DECILES)


def plain_mase(backtest, frame, model):
    if "t" not in frame.columns:
        frame = frame.with_columns(t=pl.int_range(1, pl.len() + 1).over("id"))
    if frame["t"].dtype == pl.Date:
        backtest = backtest.with_columns(pl.col("cutoff").cast(pl.Date))
    by_series = {}
    rows = backtest.select("unique_id", pl.col("cutoff").cast(int), "y", model).rows()
    for name, cutoff, y, forecast in rows:
        series, _, variable = name.partition("/")
        own = frame.filter(id=series).select(pl.col("t").cast(int), variable or "y").drop_nulls()
        past = {t: value for t, value in own.rows() if t <= cutoff}
        scale = np.mean([abs(past[t] - past[t - 8]) for t in past if t - 8 in past])
        by_series.setdefault(series, []).append(abs(y - forecast) / scale)
    return np.mean([np.mean(errors) for errors in by_series.values()])


@pytest.mark.parametrize("case", FRAMES)
def test_errors_match_other_tools_on_the_saved_backtest(case, tmp_path):
    frame = FRAMES[case]
    values = [name for name in frame.columns if name in "yz"]
    options = {"horizon": 4, "values": values, "diagnostics": "off"}
    result = iclgauge.audit(frame, learner={"fan": Fan()}, out=tmp_path, **options)
    assert result.data.period == 8
    backtest = pl.read_parquet(tmp_path / "backtest.parquet").drop_nulls("y")
    pooled = backtest.drop("cutoff").with_columns(unique_id=0)
    size = pooled["y"].abs().mean()
    again = iclgauge.certify(tmp_path / "backtest.parquet", history=frame)
    assert {"fan", "seasonal", "ridge"} <= set(result.models)
    for name, row in result.models.items():
        expected = {
            key: getattr(oracle, key)(pooled, [name])[name].item() for key in ("mae", "rmse")
        }
        expected["smape"] = 200 * oracle.smape(backtest.drop("cutoff"), [name])[name].mean()
        expected["bias"] = oracle.bias(pooled, [name])[name].item()
        expected |= {"wape": expected["mae"] / size, "mase": plain_mase(backtest, frame, name)}
        expected |= {"wql": None, "coverage": None}
        if name == "fan":
            pinball = oracle.mqloss(pooled, {name: DECILE_COLUMNS}, np.array(DECILES))[name].item()
            expected["wql"] = 2 * pinball / size
            expected["coverage"] = oracle.coverage(pooled, [name], 80)[name].item()
        assert row.metrics == pytest.approx(expected)
        assert again.models[name].metrics == pytest.approx(expected)


def test_neither_a_level_nor_a_unit_changes_a_scaled_error():
    # One series is flat for a long while, and one is flat until it is scored.
    late = [
        panel(1, 90, prefix=f"flat{k}").with_columns(y=pl.col("y") * (pl.col("t") > k))
        for k in (40, 75)
    ]
    frame, tiny = pl.concat([panel(4, 90), *late]), {"width": 8, "layers": 1, "heads": 2}

    def errors(y):
        options = {"steps": 5, "reweight": "off", "effort": "quick", "diagnostics": "off"}
        result = iclgauge.audit(frame.with_columns(y=y), metric="scaled-squared", **tiny, **options)
        rows = result.models.items()
        squared = {name: row.risk.rollout.mean for name, row in rows}
        return squared | {f"MASE of {name}": row.metrics["mase"] for name, row in rows}

    expected = errors(pl.col("y"))
    assert {"transformer", "ridge", "seasonal"} <= set(expected)
    assert errors(pl.col("y") + 1e9) == pytest.approx(expected, rel=1e-3)
    units = 10.0 ** (30 * pl.col("id").rle_id().cast(int) - 90)
    assert errors(pl.col("y") * units) == pytest.approx(expected, rel=1e-3)


def test_every_model_gets_a_series_of_zeros_exactly_right():
    frame = pl.concat([panel(3, 60), panel(1, 60, prefix="zero").with_columns(y=0.0)])
    result = iclgauge.audit(frame, model=["ridge"], target_where="id=zero000")
    assert {row.metrics["smape"] for row in result.models.values()} == {0}


def test_the_seasonal_baseline_repeats_the_last_value_for_a_season_not_yet_seen():
    options = {"model": ["seasonal"], "period": 8, "horizon": 4}
    result = iclgauge.audit(np.arange(10.0), **options)
    # After 0 to 5 it forecasts 5, 5, 0, 1 for 6, 7, 8, 9.
    assert result.models["seasonal"].metrics["mae"] == (1 + 2 + 8 + 8) / 4


def test_short_data_loses_a_model_and_not_the_audit():
    result = iclgauge.audit(panel(5, 8), model=["last_value"], horizon=4)
    assert (result.data.target_units, set(result.models)) == (5, {"last_value", "zero"})
    assert "leave no room" in result.failures["ridge"]
