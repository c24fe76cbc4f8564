"""Every Chronos family, against the library called directly."""

import shutil

import numpy as np
import polars as pl
import pytest
import torch
from tiny_chronos import FAMILIES, save_chronos
from toy_shops import shops

import iclgauge
from iclgauge import InputError

chronos = pytest.importorskip("chronos")
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn")]

OPTIONS = {"horizon": 4, "cutoffs": 2, "period": 6, "device": "cpu"}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {name: save_chronos(name, tmp_path_factory.mktemp(f"c{name}")) for name in FAMILIES}


def panel(lengths=(40, 57, 90)):
    rng = np.random.default_rng(0)
    return [20 + 5 * np.sin(np.arange(n) * np.pi / 3) + rng.normal(size=n) for n in lengths]


def directly(folder, history, horizon=4):
    """[step, decile] for one history on its own."""
    pipeline = chronos.BaseChronosPipeline.from_pretrained(folder)
    torch.manual_seed(0)
    inputs = [torch.tensor(history, dtype=torch.float32)]
    return pipeline.predict_quantiles(inputs, horizon)[0][0].reshape(horizon, 9).numpy()


def backtest(model, series, out, **options):
    iclgauge.audit(series, model=model, out=out, diagnostics="off", **OPTIONS | options)
    return pl.read_parquet(out / "backtest.parquet")


@pytest.mark.parametrize("family", FAMILIES)
def test_each_forecast_is_the_librarys_for_that_history_alone(family, models, tmp_path):
    model, series = models[family], panel()
    table = backtest(model, series, tmp_path)
    expected = np.concatenate([directly(model, s[:-back]) for s in series for back in (8, 4)])
    for column, decile in {f"{model}-lo-80": 0, model: 4, f"{model}-hi-60": 7}.items():
        np.testing.assert_allclose(table[column], expected[:, decile], atol=1e-3)
    # Bolt would pass its 80% interval off as a wider one.
    assert (f"{model}-hi-90" in table.columns) == (family != "bolt")

    rows = iclgauge.predict(tmp_path, series, device="cpu").forecasts
    latest = np.concatenate([directly(model, each) for each in series])
    np.testing.assert_allclose([row.forecast for row in rows], latest[:, 4].clip(0), atol=1e-3)
    np.testing.assert_allclose([r.quantiles["0.9"] for r in rows], latest[:, 8].clip(0), atol=1e-3)


def test_passes_on_two_threads_give_the_librarys_forecasts(models, tmp_path, monkeypatch):
    monkeypatch.setattr("iclgauge.learners.chronos._VALUES_IN_A_PASS", 1)
    model, series, threads = models["bolt"], panel(range(70, 20, -2)), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        table = backtest(model, series, tmp_path)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
    pipeline = chronos.BaseChronosPipeline.from_pretrained(model)
    histories = [torch.tensor(s[:-back], dtype=torch.float32) for s in series for back in (8, 4)]
    expected = torch.cat([pipeline.predict_quantiles([each], 4)[1][0] for each in histories])
    table = table.sort(pl.col("unique_id").cast(int), maintain_order=True)
    np.testing.assert_allclose(table[model], expected, atol=1e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("family", ["bolt", "2", "3"])
def test_a_gpu_gives_the_cpus_forecasts(family, models, tmp_path):
    model = models[family]
    cpu, gpu = (backtest(model, panel(), tmp_path / d, device=d)[model] for d in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu, cpu, atol=1e-2)


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e25), (0, 1e-25)])
def test_float32_loses_no_series(offset, unit, models):
    model = models["bolt"]
    plain, moved = (
        iclgauge.audit(series, model=model, **OPTIONS).models[model].metrics["mase"]
        for series in (panel(), [offset + unit * each for each in panel()])
    )
    assert moved == pytest.approx(plain, rel=1e-3)


def test_gaps_reach_the_model_as_missing_and_context_limits_the_history(models, tmp_path):
    model, (series,) = models["bolt"], panel([60])
    series[45] = np.nan
    table = backtest(model, [series], tmp_path, context=20)
    np.testing.assert_allclose(table[model][-4:], directly(model, series[-24:-4])[:, 4], atol=1e-3)


@pytest.mark.parametrize("family", ["bolt", "2"])
def test_variables_keep_their_places(family, models):
    first = np.stack(panel([50, 50]))
    result = iclgauge.audit(np.stack([first, 1000 + first], -1), model=models[family], **OPTIONS)
    assert [error.mae < 50 for error in result.forecasts.errors] == [True, True]


def test_predict_refuses_other_weights_and_the_certificate_names_their_past(models, tmp_path):
    model = str(shutil.copytree(models["bolt"], tmp_path / "model"))
    result = iclgauge.audit(panel(), model=f"chronos:{model}", out=tmp_path / "run", **OPTIONS)
    assert "pretrained model never saw" in result.certificate.assumption
    assert "pretrained" not in result.models["seasonal"].certificate.assumption
    save_chronos("bolt", model, seed=1)
    with pytest.raises(InputError, match="not those that the run audited"):
        iclgauge.predict(tmp_path / "run", panel())


def test_what_cannot_be_a_sound_forecaster_is_refused(models, tmp_path):
    with pytest.raises(InputError, match="future"):
        iclgauge.audit(panel(), model=models["2"], model_option="cross_learning=true", **OPTIONS)
    pickled = shutil.copytree(models["bolt"], tmp_path / "pickled")
    (pickled / "model.safetensors").rename(pickled / "pytorch_model.bin")
    with pytest.raises(InputError, match="pickled ones are not loaded"):
        iclgauge.audit(panel(), model=pickled, **OPTIONS)
    with pytest.raises(InputError, match="is not a folder"):
        iclgauge.audit(panel(), model=tmp_path / "absent", **OPTIONS)
    with pytest.raises(InputError, match="not a task"):
        iclgauge.audit("task:recurrence", model=models["bolt"], samples=8, target_samples=8)


def test_a_missing_extra_is_named_with_the_way_out(models, monkeypatch):
    monkeypatch.setattr("iclgauge.learners.chronos.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '\.\[forecast\]'"):
        iclgauge.audit(panel(), model=models["bolt"], **OPTIONS)


def test_m4_hourly_matches_the_published_figures(public_data):
    train, test = (
        pl.read_csv(public_data / "m4_hourly" / f"Hourly-{part}.csv", infer_schema=False).rows()
        for part in ("train", "test")
    )
    series = [
        np.array([v for v in a[1:] + b[1:] if v], float) for a, b in zip(train, test, strict=True)
    ]
    model = "amazon/chronos-bolt-tiny"
    try:
        result = iclgauge.audit(series, model=model, horizon=48, cutoffs=1, samples=64)
    except InputError as error:
        if "Cannot download" not in str(error):
            raise
        pytest.skip(f"needs to download {model}")
    figures = {name: row.metrics for name, row in result.models.items()}
    # The M4 competition's table, and the results that chronos-forecasting publishes.
    assert figures["last_value"]["mase"] == pytest.approx(11.607687, rel=1e-6)
    assert figures["seasonal"]["mase"] == pytest.approx(1.193210, rel=1e-6)
    assert figures["seasonal"]["smape"] == pytest.approx(13.912, abs=1e-3)
    assert figures[model]["mase"] == pytest.approx(0.9348, rel=5e-3)


@pytest.mark.parametrize("family", ["2", "3"])
@pytest.mark.parametrize("values", [["sales"], ["sales", "visits"]])
def test_covariates_reach_the_library_as_they_would_alone(family, values, models, tmp_path):
    model, frame = models[family], shops(40).filter(store=1)
    frame = frame.with_columns(event=pl.when(pl.col("item") > 1).then("event"))
    past = [name for name in ["visits"] if name not in values]
    options = {"known": "promo,event", "past": past, "values": values, "cutoffs": 1}
    table = backtest([model, models["bolt"]], frame, tmp_path, **options)
    pipeline, expected = chronos.BaseChronosPipeline.from_pretrained(model), []
    for own in frame.with_columns(pl.col("event").fill_null("")).partition_by("item"):
        columns = {name: np.array(own[name].to_list()) for name in ("promo", "event", *past)}
        item = {
            "target": own[values].to_numpy()[:-4].T,
            "past_covariates": {name: each[:-4] for name, each in columns.items()},
            "future_covariates": {name: columns[name][-4:] for name in ("promo", "event")},
        }
        expected.append(pipeline.predict_quantiles([item], 4, cross_learning=False)[0][0][..., 4])
    np.testing.assert_allclose(table[model], np.ravel(expected), atol=1e-3)
    assert (table[model] - table[f"{model}-no-covariates"]).abs().max() > 1e-2
    assert f"{models['bolt']}-no-covariates" not in table.columns
