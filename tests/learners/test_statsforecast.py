"""statsforecast's models, against its own cross-validation."""

import numpy as np
import polars as pl
import pytest

import iclgauge
from iclgauge import InputError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn", "brief_searches")]


@pytest.fixture(scope="module")
def library():
    return pytest.importorskip("statsforecast")


def frame(lengths=(40, 52)):
    rng = np.random.default_rng(0)
    rows = [
        (f"s{k}", t, 20 + 5 * np.sin(t * np.pi / 2) + rng.normal())
        for k, length in enumerate(lengths)
        for t in range(60 - length, 60)
    ]
    return pl.DataFrame(rows, schema=["unique_id", "ds", "y"], orient="row")


@pytest.mark.parametrize("name", ["AutoETS", "Theta"])
def test_the_backtest_is_the_librarys_cross_validation(name, library, tmp_path):
    model = f"statsforecast:{name}"
    iclgauge.audit(frame(), model=model, horizon=3, cutoffs=2, period=4, out=tmp_path)
    ours = pl.read_parquet(tmp_path / "backtest.parquet")
    peer = library.StatsForecast([getattr(library.models, name)(season_length=4)], freq=1)
    theirs = peer.cross_validation(3, frame().to_pandas(), n_windows=2, step_size=3, level=[80])
    for column in ("ds", "cutoff", "y"):
        np.testing.assert_array_equal(ours[column], theirs[column])
    for suffix in ("", "-lo-80", "-hi-80"):
        np.testing.assert_allclose(ours[model + suffix], theirs[name + suffix], rtol=1e-5)


def test_options_reach_a_model_that_has_no_intervals(library, tmp_path):
    model, data = "statsforecast:windowaverage", frame()
    with pytest.raises(InputError, match=f"--model-option {model}.KEY=VALUE"):
        iclgauge.audit(data, model=model)
    result = iclgauge.audit(data, model=model, model_option="window_size=5", out=tmp_path)
    assert result.models[model].metrics["wql"] is None
    first = iclgauge.predict(tmp_path, data).forecasts[0]
    assert first.forecast == pytest.approx(data["y"][35:40].mean())
    assert first.low < first.forecast < first.high


def test_a_history_that_a_model_cannot_fit_is_counted(library):
    model = "statsforecast:AutoETS"
    result = iclgauge.audit(frame((5, 40)), model=model, horizon=2, cutoffs=1, require_risk=100)
    assert result.models[model].failed == 2
    assert "s0" in result.models[model].error
    assert "lacks 2 predictions" in result.unmet[0]


def test_an_unknown_name_lists_the_known_ones(library):
    with pytest.raises(InputError, match="AutoARIMA"):
        iclgauge.audit(frame(), model="statsforecast:Prophet")


def test_context_limits_the_history_that_is_fitted(library, tmp_path):
    model, data = "statsforecast:HistoricAverage", frame()
    iclgauge.audit(data, model=model, model_option="context=7", out=tmp_path)
    first = iclgauge.predict(tmp_path, data).forecasts[0]
    assert first.forecast == pytest.approx(data["y"][33:40].mean())
