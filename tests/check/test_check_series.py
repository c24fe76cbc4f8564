"""Checking an audit of series, whose model forecasts the newer values."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import iclgauge
from iclgauge.cli import main
from iclgauge.errors import InputError

pytestmark = pytest.mark.slow
OLD, AHEAD, SERIES = 120, 4, 20
DAYS = pl.Series([date(2024, 1, 1) + timedelta(day) for day in range(200)])
NAMES = np.array([f"s{k:02}" for k in range(SERIES)])
SIZES = np.linspace(1, 3, SERIES)[:, None]
VALUES = SIZES * (50 + np.random.default_rng(0).normal(size=(SERIES, 200)))


def sales(start=0, stop=OLD, values=VALUES):
    series, day = np.indices((len(values), stop - start)).reshape(2, -1)
    columns = {"shop": NAMES[series], "day": DAYS.gather(day + start)}
    regions = np.where(series < 5, "north", "south")
    return pl.DataFrame(columns | {"sold": values[series, day + start], "region": regions})


def audit(source, out, **options):
    usual = {"model": "last_value", "horizon": AHEAD, "cutoffs": 8, "effort": "quick"}
    iclgauge.audit(source, out=out, diagnostics="off", **usual | options)
    return out


def errors(values, period):
    """[series, step] absolute errors of the last value in a new period, from 0."""
    start = OLD + AHEAD * period
    return np.abs(values[:, start : start + AHEAD] - values[:, [start - 1]])


def losses(result):
    return [period.loss for period in result.periods]


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    return audit(sales(), tmp_path_factory.mktemp("run"), metric="mae", by="region")


@pytest.fixture
def run(audited, tmp_path):
    return shutil.copytree(audited, tmp_path / "run")


@pytest.mark.parametrize(
    "files",
    [
        [(0, 134)],
        [(120, 134)],
        [(0, 125), (0, 125), (0, 134), (0, 127)],
        [(100, 126), (110, 131), (129, 134)],
        [(day, day + 2) for day in range(120, 134, 2)],
    ],
    ids=["whole", "new", "cumulative", "overlapping", "piecemeal"],
)
def test_each_period_counts_once_however_the_values_arrive(run, files):
    for start, stop in files:
        result = iclgauge.check(run, sales(start, stop))
    assert losses(result) == pytest.approx([errors(VALUES, k).mean() for k in range(3)])
    assert (result.verdict, result.kind, len(result.history)) == ("holds", "estimate", len(files))
    assert sum(visit.rows for visit in result.history) == 3 * SERIES * AHEAD
    assert result.periods[0].name == "2024-04-30 to 2024-05-03"


def test_an_incomplete_period_waits(run):
    result = iclgauge.check(run, sales(0, OLD + AHEAD - 1))
    assert (result.verdict, result.periods) == ("too_early", [])
    assert result.notes == ["The next period needs 4 new steps after 2024-04-29."]


def test_a_break_is_located_stays_and_sets_the_exit_status(run, tmp_path, capsys, monkeypatch):
    monkeypatch.undo()
    values = VALUES.copy()
    values[3, 126:128] += 200
    sales(120, 128, values).write_csv(file := tmp_path / "new.csv")
    assert main(["check", str(run), str(file), "--json"]) == 3
    record = json.loads(capsys.readouterr().out)
    assert (record["verdict"], record["broke_at"], record["format_version"]) == ("broken", 1, 2)
    moved = {column: own[0] for column, own in record["moved"].items()}
    assert (moved["series"]["name"], moved["region"]["name"]) == ("s03", "north")
    assert {each["name"] for each in record["moved"]["step"][:2]} == {"3", "4"}
    assert moved["series"]["new"] == pytest.approx(errors(values, 1)[3].mean())
    old = np.mean([errors(values, k)[3] for k in range(-8, 0)])
    assert moved["series"]["old"] == pytest.approx(old)

    sales(0, 160).write_csv(file)  # The spike is revised away, and all goes well after it.
    assert main(["check", str(run), str(file)]) == 3
    assert "revises 2 earlier values" in capsys.readouterr().out
    page = (run / "check.html").read_text()
    assert "Broken: in the period 2024-05-04 to 2024-05-07" in page
    assert 'aria-label="Chart: MAE over time"' in page


def test_late_series_are_waited_for(run):
    early = sales(120, 124).filter(pl.col("shop") != "s19")
    waiting = iclgauge.check(run, early)
    assert waiting.verdict == "too_early"
    assert "waiting for 1 of 20 series: 's19'" in waiting.notes[0]
    result = iclgauge.check(run, sales(120, 124).filter(shop="s19"))
    assert losses(result) == pytest.approx([errors(VALUES, 0).mean()])


def test_a_few_series_never_make_a_period(run):
    few = sales(0, 160).filter(pl.col("shop") < "s03")
    with pytest.raises(iclgauge.InputError, match=r"\(3 of 20 series\)"):
        iclgauge.check(run, few)
    assert len(iclgauge.check(run, sales(0, 160)).periods) == 10


def test_missing_series_do_not_flatter_and_new_ones_do_not_count(run):
    stranger = sales(0, 128).filter(shop="s00").with_columns(shop=pl.lit("new"), sold=1e9)
    result = iclgauge.check(
        run, pl.concat([sales(0, 128).filter(pl.col("shop") < "s18"), stranger])
    )
    old = np.mean([errors(VALUES, k) for k in range(-8, 0)], axis=(0, 2))
    factor = old.mean() / old[:18].mean()
    assert factor > 1.03
    assert losses(result) == pytest.approx([errors(VALUES, k)[:18].mean() * factor for k in (0, 1)])
    assert [period.missing_series for period in result.periods] == [2, 2]
    assert "'new'" in result.notes[0]


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (sales(0, 190).filter(pl.col("day").dt.weekday() == 1), "is 1 week, but the run"),
        (sales(140, 160), "end at 2024-04-29, and the data frame starts much later"),
        (sales(0, 130, VALUES * 1000), "in the same units"),
        (sales(0, 130).with_columns(pl.col("shop") + "x"), "none of the run's series"),
        (
            sales(0, 130).with_columns(pl.col("day").rank("dense")),
            "times are dates, but .* has step numbers",
        ),
    ],
)
def test_other_data_is_refused_and_leaves_no_trace(run, file, message):
    with pytest.raises(InputError, match=message):
        iclgauge.check(run, file)
    assert not (run / "checks").exists()


@pytest.mark.parametrize("metric", ["mase", "rmse", "smape", "scaled-squared"])
def test_new_periods_are_scored_as_a_later_audit_scores_them(metric, tmp_path):
    def two_variables(start, stop):
        return sales(start, stop).drop("region").with_columns(root=pl.col("sold").sqrt())

    options = {"metric": metric, "model": "seasonal", "period": 7, "context": 14}
    options |= {"values": "sold,root"}
    run = audit(two_variables(0, OLD), tmp_path / "old", **options)
    later = audit(two_variables(0, 132), tmp_path / "later", **options)
    expected = pl.read_csv(later / "periods.csv").filter(model="seasonal")["mean_loss"][-3:]
    expected = expected.to_numpy() ** (0.5 if metric == "rmse" else 1)
    assert losses(iclgauge.check(run, two_variables(OLD, 132))) == pytest.approx(expected)


def test_wape_keeps_the_runs_divisor(tmp_path):
    run, values = audit(sales(), tmp_path, metric="wape"), VALUES.copy()
    values[:, 124:] = 0
    size = VALUES[:, OLD - 8 * AHEAD : OLD].mean()
    iclgauge.check(run, sales(120, 124, values))
    result = iclgauge.check(run, sales(124, 132, values))
    assert losses(result) == pytest.approx([errors(values, k).mean() / size for k in range(3)])


def test_series_with_no_times_are_placed_by_their_values(tmp_path):
    audited = audit(VALUES[:, :OLD], tmp_path / "run", metric="mae")
    ways = [[(0, 132)], [(120, 126), (120, 126), (126, 132)], [(90, 125), (124, 132), (60, 100)]]
    for number, files in enumerate(ways):
        run = shutil.copytree(audited, tmp_path / str(number))
        for start, stop in files:
            result = iclgauge.check(run, VALUES[:, start:stop])
        assert losses(result) == pytest.approx([errors(VALUES, k).mean() for k in range(3)])


def test_failed_forecasts_of_an_own_model_count_as_its_worst(tmp_path):
    def fragile(history):
        return np.full(AHEAD, np.nan if history[-1] < 0 else history[-1])

    values = VALUES.copy()
    values[:10, 123] = -1
    iclgauge.audit(sales(), learner=fragile, horizon=AHEAD, cutoffs=8, metric="smape", out=tmp_path)
    with pytest.raises(InputError, match="pass it again as learner="):
        iclgauge.check(tmp_path, sales(0, 128, values))
    period = iclgauge.check(tmp_path, sales(0, 128, values), learner=fragile).periods[1]
    assert period.failed == 10 * AHEAD
    assert 100 < period.loss < 102


def test_what_predict_wrote_is_checked_with_its_actuals(run, tmp_path):
    for stop in (120, 124):
        iclgauge.predict(run, sales(0, stop), out=tmp_path / "made.csv")
        made = pl.read_csv(tmp_path / "made.csv", try_parse_dates=True)
        for known in (stop + 1, stop + 4):
            actual = sales(0, known).rename({"shop": "series", "day": "time"})
            result = iclgauge.check(run, made.join(actual, ["series", "time"], "left"))
    assert losses(result) == pytest.approx([errors(VALUES, k).mean() for k in range(2)])
    with pytest.raises(InputError, match="forecasts by 'last_value', but zero"):
        iclgauge.check(run, made.join(actual, ["series", "time"]), model="zero")
    assert len(iclgauge.check(run, sales(0, 132)).periods) == 3


def test_a_later_backtest_adds_only_its_new_periods(run, tmp_path):
    later = audit(sales(0, 128), tmp_path / "later") / "backtest.parquet"
    result = iclgauge.check(run, later)
    assert losses(result) == pytest.approx([errors(VALUES, k).mean() for k in range(2)])


def test_each_model_has_its_own_history(run):
    iclgauge.check(run, sales(0, 124))
    other = iclgauge.check(run, sales(0, 128), model="zero")
    assert (other.model, len(other.history), len(other.periods)) == ("zero", 1, 2)
    assert other.page != "check.html"
    assert len(iclgauge.check(run, sales(0, 124)).periods) == 1
    with pytest.raises(InputError, match="no model called nope"):
        iclgauge.check(run, sales(), model="nope")


def test_checks_at_once_lose_no_history(run):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda stop: iclgauge.check(run, sales(0, stop)), (124, 132, 128)))
    result = iclgauge.check(run, sales())
    assert (len(result.history), len(result.periods)) == (4, 3)


def test_a_new_audit_needs_overwrite_and_starts_a_new_history(run):
    iclgauge.check(run, sales(0, 128))
    with pytest.raises(InputError, match="history of checks"):
        audit(sales(), run, metric="mae", by="region")
    audit(sales(0, 124), run, metric="mae", overwrite=True)
    assert not (run / "check.html").exists()
    result = iclgauge.check(run, sales(0, 128))
    assert (len(result.history), len(result.periods)) == (1, 1)


def test_a_run_of_one_cutoff_is_tested_against_its_certificate(tmp_path):
    run, values = audit(sales(), tmp_path / "run", cutoffs=1), VALUES.copy()
    result = iclgauge.check(run, sales(0, 128))
    assert (result.verdict, result.test, result.kind) == ("holds", "series", "conditional")
    values[:, 129:] += 10 * SIZES
    assert iclgauge.check(run, sales(0, 132, values)).broke_at == 2

    few = audit(sales(values=VALUES[:2]), tmp_path / "few", cutoffs=2)
    with pytest.raises(InputError, match="--cutoffs 3"):
        iclgauge.check(few, sales(0, 128))


def test_one_unnamed_monthly_series_may_come_in_a_file_of_another_name(tmp_path):
    months = pl.date_range(date(2010, 1, 31), date(2020, 12, 31), "1mo", eager=True).dt.month_end()
    whole = pl.DataFrame({"month": months, "sold": VALUES[0, :132]})
    whole[:OLD].write_csv(tmp_path / "old.csv")
    run = audit(tmp_path / "old.csv", tmp_path / "run", metric="mae")
    for start, stop in ((120, 121), (121, 129)):
        whole[start:stop].write_csv(tmp_path / "new.csv")
        result = iclgauge.check(run, tmp_path / "new.csv")
    assert losses(result) == pytest.approx([errors(VALUES, k)[0].mean() for k in range(2)])
