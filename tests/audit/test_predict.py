import json
import shutil

import numpy as np
import polars as pl
import pytest
from toy_data import UNDIAGNOSED, WINDOW, forecasts_of, long_table, repeat_season, seasonal_panel

import iclgauge
from iclgauge import InputError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn", "brief_searches")]

PANEL = seasonal_panel(12)
EVERY_KIND = UNDIAGNOSED | WINDOW | {"model": ["transformer", "ensemble"]}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    table = long_table(seasonal_panel())
    iclgauge.audit(table, learner=repeat_season, out=folder, context=12, horizon=6)
    return folder


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    folder = tmp_path_factory.mktemp("board")
    return folder, iclgauge.audit(
        long_table(PANEL), learner=repeat_season, out=folder, **EVERY_KIND
    )


def test_every_row_predicts_from_the_latest_values_as_it_did_in_the_backtest(board, steps):
    run, result = board
    backtest = pl.read_parquet(run / "backtest.parquet")
    last = backtest.filter(pl.col("cutoff") == pl.col("cutoff").max())
    history = long_table(PANEL[:, :-3])
    assert len(result.models) == 8
    for name in [None, *result.models]:
        found = iclgauge.predict(run, history, model=name, learner=repeat_season)
        assert found.model == (name or result.chosen)
        forecast, low, high = forecasts_of(found).T
        np.testing.assert_allclose(forecast, last[found.model], rtol=1e-6)
        assert ((low <= forecast) & (forecast <= high) & (low < high)).all()
        assert found.safe_horizon == result.models[found.model].horizon.safe
    assert not steps
    with pytest.raises(InputError, match="Choose one of transformer, ensemble, repeat_season"):
        iclgauge.predict(run, history, model="absent")


def test_a_changed_file_is_refused(board, tmp_path):
    run = shutil.copytree(board[0], tmp_path / "run")
    saved = json.loads((run / "models.json").read_text())["models"]
    files = [(name, own["home"] + file) for name, own in saved.items() for file in own["files"]]
    shared = ["intervals.safetensors", "models.json", "result.json", "settings.json"]
    for name, file in [*files, *(("ridge", each) for each in shared)]:
        content = (run / file).read_bytes()
        # Each is still valid, so that only a hash can tell.
        changed = content + b" " if file.endswith("json") else content[:-1] + b"\x3f"
        for damaged in {changed, content[:9]} - {content}:
            (run / file).write_bytes(damaged)
            with pytest.raises(InputError, match=file.rpartition("/")[2]):
                iclgauge.predict(run, PANEL, model=name, learner=repeat_season)
        (run / file).write_bytes(content)


def test_an_offset_of_a_billion_changes_no_error_and_no_forecast(tmp_path):
    waves = np.sin(np.arange(60) + np.arange(6)[:, None])
    waves += np.random.default_rng(0).normal(0, 0.1, waves.shape)
    results, forecasts = [], []
    for offset in (10, 1e9):
        run, options = (
            tmp_path / str(offset),
            EVERY_KIND | {"metric": "scaled-squared", "period": 6},
        )
        results.append(iclgauge.audit(waves + offset, out=run, **options).models)
        rows = [iclgauge.predict(run, waves + offset, model=name) for name in results[0]]
        forecasts.append(np.array([forecasts_of(each) for each in rows]) - offset)
    for name, row in results[0].items():
        assert row.metrics["scaled-squared"] > 0.01
        for metric in ("scaled-squared", "mase", "rmse"):
            assert results[1][name].metrics[metric] == pytest.approx(row.metrics[metric], rel=1e-4)
    np.testing.assert_allclose(*forecasts, atol=1e-4)


def test_forecasts_are_dated_and_in_the_users_units(run, tmp_path):
    panel = seasonal_panel(3, seed=1)
    out = tmp_path / "forecasts.csv"
    result = iclgauge.predict(run, long_table(panel, "=x"), out=out, learner=repeat_season)
    table = pl.read_csv(out)
    np.testing.assert_allclose(table["forecast"], panel[:, -6:].ravel())
    assert table["time"][:2].to_list() == ["2024-02-18", "2024-02-19"]
    assert table["series"][0] == "'=x000"
    assert (table["beyond_safe_horizon"] == (table["step"] > result.safe_horizon)).all()


@pytest.mark.parametrize("level", [50, 90])
def test_intervals_cover_new_series_at_their_level(run, level):
    panel = seasonal_panel(300, seed=2)
    result = iclgauge.predict(run, long_table(panel[:, :-6]), learner=repeat_season, level=level)
    _, low, high = forecasts_of(result).T
    actual = panel[:, -6:].ravel()
    assert np.mean((low <= actual) & (actual <= high)) == pytest.approx(level / 100, abs=0.06)


@pytest.mark.parametrize("above_header", ["", "\n"])
def test_the_users_file_is_not_overwritten(run, tmp_path, above_header):
    path = tmp_path / "sales.csv"
    path.write_text(above_header + long_table(seasonal_panel(2)).write_csv())
    content = path.read_bytes()
    with pytest.raises(InputError, match="--overwrite"):
        iclgauge.predict(run, seasonal_panel(2), out=path, learner=repeat_season)
    assert path.read_bytes() == content


def test_series_at_another_frequency_are_refused(run):
    table = long_table(seasonal_panel(1))
    weekly = table.with_columns(date=np.datetime64("2024-01-01") + 7 * np.arange(len(table)))
    with pytest.raises(InputError, match=r"1 week.*1 day"):
        iclgauge.predict(run, weekly, learner=repeat_season)


def test_a_function_is_known_by_its_forecasts_and_not_by_its_name(run):
    same = iclgauge.predict(run, PANEL, learner=lambda history: history[-6])
    assert same == iclgauge.predict(run, PANEL, learner=repeat_season)
    for other in (lambda history: history[-6] * 1.01, np.median, {"repeat_season": np.median}):
        with pytest.raises(InputError, match="not the repeat_season that the run audited"):
            iclgauge.predict(run, PANEL, learner=other)


def test_one_huge_series_gets_finite_errors_and_wider_intervals_at_higher_levels(tmp_path):
    series = 1e200 * seasonal_panel(1, length=90)[0]
    result = iclgauge.audit(series, learner=repeat_season, out=tmp_path, context=12, horizon=3)
    plain = iclgauge.audit(series / 1e200, learner=repeat_season, context=12, horizon=3)
    assert result.risk.rollout.mean == pytest.approx(plain.risk.rollout.mean)
    assert (result.models["repeat_season"].metrics["rmse"], result.forecasts.errors) == (None, [])
    narrow, wide = (
        forecasts_of(iclgauge.predict(tmp_path, series, learner=repeat_season, level=level))
        for level in (50, 95)
    )
    assert (np.diff([wide[:, 1], narrow[:, 1], narrow[:, 2], wide[:, 2]], axis=0) > 0).all()


@pytest.mark.parametrize(
    ("out", "message"),
    [("sales.csv", "one of the inputs"), ("out.xlsx", "would hold CSV"), (".", "not a file")],
)
def test_overwrite_spares_the_input_and_other_formats(run, tmp_path, out, message):
    sales = tmp_path / "sales.csv"
    long_table(seasonal_panel(3)).write_csv(sales)
    before = sales.read_bytes()
    with pytest.raises(InputError, match=message):
        iclgauge.predict(run, sales, out=tmp_path / out, learner=repeat_season, overwrite=True)
    assert list(tmp_path.iterdir()) == [sales]
    assert sales.read_bytes() == before


def test_predict_reads_a_file_as_the_run_did(tmp_path):
    table = long_table(PANEL[:2], "щит").with_columns(
        date=pl.col("date").str.to_date().dt.strftime("%m/%d/%Y"), sales=pl.col("sales").round(3)
    )
    odd, few, clean = (tmp_path / f"{name}.csv" for name in ("odd", "few", "clean"))
    for path, rows in ((odd, table), (few, table[:12])):
        path.write_text("a|b|c\n" + rows.write_csv(separator="|"), encoding="cp1251")
    table.write_csv(clean)
    reading = {"encoding": "cp1251", "separator": "|", "header_line": 2}
    iclgauge.audit(odd, model="last_value", horizon=1, out=tmp_path / "run", **reading)
    for path, last in ((odd, 47), (few, 11), (clean, 47)):
        row = iclgauge.predict(tmp_path / "run", path).forecasts[0]
        assert (row.keys, row.forecast) == ({"shop": "щит" + "000"}, table["sales"][last])
        assert row.time == str(np.datetime64("2024-01-01") + last + 1)


def test_hours_in_a_zone_are_marked_as_utc_and_join_back(tmp_path):
    hours = pl.Series(np.datetime64("2024-03-29", "us") + np.arange(62).astype("m8[h]"))
    zoned = hours.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin")
    table, run = pl.DataFrame({"at": zoned, "y": np.arange(62.0)}), tmp_path / "run"
    iclgauge.audit(table[:60], model="last_value", horizon=2, out=run)
    rows = iclgauge.predict(run, table[:60], out=tmp_path / "next.parquet").forecasts
    assert [row.time for row in rows] == ["2024-03-31 12:00+00:00", "2024-03-31 13:00+00:00"]
    assert pl.read_parquet(tmp_path / "next.parquet")["time"].to_list() == zoned[60:].to_list()


def test_a_series_too_short_for_the_model_gets_a_fallback_that_its_rows_name(run):
    rows = iclgauge.predict(run, long_table(PANEL[:1, :5]), learner=lambda h: h[-6]).forecasts
    assert {(row.model, row.fallback) for row in rows} == {("seasonal", True)}
    assert [row.forecast for row in rows] == PANEL[0, [4, 0, 1, 2, 3, 4]].tolist()
