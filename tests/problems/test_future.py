"""Forecasts of values that the audit never had, and their prediction intervals."""

import numpy as np
import polars as pl
import pytest
from toy_series import dated, panel

import iclgauge
from iclgauge.core.protocols import Predictor
from iclgauge.core.table import Predictions

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn")]
HORIZON = 4


def walks(count, length, prefix="s", seed=0):
    """Random walks with steps of unlike sizes, whose errors grow with the horizon."""
    rng = np.random.default_rng(seed)
    y = 10 ** rng.uniform(-2, 3, (count, 1)) * rng.standard_t(5, (count, length)).cumsum(axis=1)
    return dated(panel(count, length, prefix=prefix).with_columns(y=y.ravel()))


def before(frame, step):
    return frame.filter(pl.col("t").cast(int) < step)


def forecasts(run, frame, **options):
    rows = iclgauge.predict(run, frame, **options).forecasts
    made = pl.DataFrame([row.model_dump(exclude={"quantiles"}) for row in rows])
    return made.rename({"series": "id"}).with_columns(t=pl.col("time").str.to_date())


def covered(run, frame, step, **options):
    rows = forecasts(run, before(frame, step), **options).join(frame, ["id", "t"])
    assert rows.height == frame["id"].n_unique() * HORIZON
    return rows.select("step", inside=pl.col("y").is_between("low", "high"))


WALKS = walks(500, 100)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    iclgauge.audit(before(WALKS, 72), model=["last_value"], horizon=HORIZON, out=folder)
    return folder


@pytest.mark.parametrize("level", [80, 90])
@pytest.mark.parametrize(
    ("frame", "step"),
    [(WALKS, 72), (WALKS, 95), (walks(500, 100, "new", seed=1), 60), (walks(500, 40, seed=2), 20)],
    ids=["own", "newer values", "unseen", "unseen and short"],
)
def test_intervals_cover_later_values_at_their_level(run, frame, step, level):
    rows = covered(run, frame, step, level=level)
    # Over seeds, the coverage is about 0.02 above its level, with a standard deviation of 0.013.
    assert -0.02 < rows["inside"].mean() - level / 100 < 0.05
    by_step = rows.group_by("step").mean()["inside"].to_list()
    assert by_step == pytest.approx([level / 100] * HORIZON, abs=0.06)


def test_a_series_that_has_become_wilder_gets_wider_intervals(run):
    calm = WALKS.filter(id="s000").with_columns(y=(pl.col("t").cast(int) % 3).cast(float))
    wild = calm.with_columns(y=pl.col("y") * (1 + 9 * (pl.col("t").cast(int) >= 88)))
    calm, wild = (
        forecasts(run, each).select(pl.col("high") - pl.col("low")) for each in (calm, wild)
    )
    assert (wild["high"] > 5 * calm["high"]).all()


class Skewed(Predictor):
    def predict(self, queries):
        point = np.array([own[-1:] for own in queries.filled]) + np.zeros(queries.shape)
        return Predictions(point, point[..., None] + [-1, 0, 3], (0.05, 0.5, 0.95))


def test_intervals_start_from_the_models_own_quantiles(tmp_path):
    frame = dated(panel(20, 60))
    iclgauge.audit(frame, learner={"skewed": Skewed()}, horizon=HORIZON, out=tmp_path)
    rows = forecasts(tmp_path, frame, learner={"skewed": Skewed()})
    above, below = rows["high"] - rows["forecast"], rows["forecast"] - rows["low"]
    np.testing.assert_allclose(above, 3 * below)
    assert below.min() > 0


def test_counts_are_never_negative_and_constants_stay_put(tmp_path):
    rng = np.random.default_rng(0)
    counts = panel(30, 80).with_columns(y=rng.poisson(4, 2400) * (rng.random(2400) < 0.2) * 1.0)
    flat = [panel(1, 80, prefix=f"flat{y:g}").with_columns(y=y) for y in (0.0, 1e6)]
    frame = dated(pl.concat([counts, *flat]))
    iclgauge.audit(frame, model=["ridge_in_context"], horizon=HORIZON, out=tmp_path)
    rows, moving = forecasts(tmp_path, frame), pl.col("id").str.starts_with("s")
    assert rows.filter(moving)["low"].min() == 0
    assert rows.filter(moving).select((pl.col("low") <= pl.col("forecast")).all()).item()
    assert rows.filter(moving)["high"].min() > 0
    constants = rows.filter(~moving).select("low", "forecast", "high").unique()
    assert sorted(constants.rows()) == [(0, 0, 0), (1e6, 1e6, 1e6)]


def test_constant_series_do_not_narrow_the_intervals_of_the_others(tmp_path):
    flat = dated(panel(300, 100, prefix="flat").with_columns(y=pl.col("id").rle_id().cast(float)))
    frame = before(pl.concat([WALKS, flat]), 72)
    iclgauge.audit(frame, model=["last_value"], horizon=HORIZON, out=tmp_path)
    assert covered(tmp_path, WALKS, 72)["inside"].mean() == pytest.approx(0.9, abs=0.035)


def test_every_series_with_a_value_is_forecast_from_its_own_end(run):
    gappy = WALKS.filter(pl.col("id") == "s000", pl.col("t").cast(int) != 98)
    frame = pl.concat(
        [gappy, before(WALKS.filter(id="s001"), 5), before(WALKS.filter(id="s002"), 1)]
    )
    rows = forecasts(run, frame).filter(step=1)
    assert rows["t"].cast(int).to_list() == [100, 5, 1]
    last = frame.group_by("id", maintain_order=True).last()["y"]
    assert rows["forecast"].to_list() == last.to_list()
    assert (rows["low"] < rows["high"]).to_list() == [True, True, False]
