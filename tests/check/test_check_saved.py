"""Checking saved predictions, and runs that cannot be checked."""

import shutil
import subprocess
import sys
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from toy_text import FAST, reviews, saved_model

import iclgauge
from iclgauge.checking.repeats import Seen, repeated, row_keys
from iclgauge.data.tables import read_table
from iclgauge.errors import InputError
from iclgauge.reports.check import headline

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "runs-format-1"
slow = pytest.mark.slow


def backtest(errors, first=0, stride=None):
    """Nixtla's layout, from errors by [series, cutoff, step]."""
    series, cutoff, step = np.indices(errors.shape).reshape(3, -1)
    cutoffs = np.datetime64("2024-01-01") + first + cutoff * (stride or errors.shape[2])
    columns = {"unique_id": np.char.add("s", series.astype(str)), "cutoff": cutoffs}
    return pl.DataFrame(columns | {"ds": cutoffs + step + 1, "y": 10.0, "M": 10 + errors.ravel()})


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.5, 1.5, shape)


def losses(result):
    return [period.loss for period in result.periods]


def rows(result):
    return [period.rows for period in result.periods]


@slow
class TestDated:
    @pytest.fixture
    def run(self, tmp_path):
        iclgauge.certify(backtest(noise(5, 6, 3)), metric="mae", out=tmp_path / "run")
        return tmp_path / "run"

    def test_overlapping_forecasts_count_each_date_once(self, run):
        new = noise(5, 12, 3, seed=1)
        table = backtest(new, first=15, stride=1)
        for day in range(19, 32):
            known = pl.col("ds") <= date(2024, 1, day)
            result = iclgauge.check(run, table.with_columns(y=pl.when(known).then("y")))
        assert losses(result) == pytest.approx([new[:, k].mean() for k in (3, 6, 9)])

    def test_a_forecast_may_arrive_in_pieces(self, run):
        table = backtest(new := noise(5, 1, 3, seed=1), first=18)
        early = pl.col("ds") < date(2024, 1, 21)
        assert iclgauge.check(run, table.filter(early)).verdict == "too_early"
        result = iclgauge.check(run, table.filter(~early))
        assert losses(result) == pytest.approx([new.mean()])

    def test_blank_and_absent_forecasts_count_as_the_worst_loss(self, run):
        new = noise(5, 2, 3, seed=1) / 2
        new[0, 0, 0] = np.nan
        table = backtest(new, first=18)
        result = iclgauge.check(run, pl.concat([table[:7], table[8:]]))
        new[0, 0, 0] = new[1, 0, 1] = noise(5, 6, 3).max()
        assert (result.periods[0].failed, losses(result)[0]) == (2, pytest.approx(new[:, 0].mean()))

    def test_a_model_that_never_answers_is_broken(self, tmp_path):
        iclgauge.certify(backtest(noise(1, 6, 2)), metric="mae", out=tmp_path)
        new = noise(1, 2, 2)
        new[0, 1] = np.nan
        result = iclgauge.check(tmp_path, backtest(new, first=12))
        assert result.periods[1].loss < result.periods[1].limit
        assert (result.verdict, result.broke_at) == ("broken", 1)
        assert headline(result).endswith("every prediction of M failed.")

    def test_holds_says_when_the_runs_bound_was_passed(self, tmp_path):
        old = iclgauge.certify(backtest(noise(5, 3, 3)), metric="mae", out=tmp_path)
        assert "But" not in headline(iclgauge.check(tmp_path, backtest(np.ones((5, 1, 3)), 9)))
        high = np.full((5, 1, 3), 1.01 * old.next_period.upper)
        text = headline(iclgauge.check(tmp_path, backtest(high, first=12)))
        assert text.startswith("Holds")
        assert text.endswith("the run's bound on the next period, in 1 of 2 periods.")

    def test_a_period_that_comes_after_a_later_one_is_said_to_be_left_out(self, run):
        iclgauge.check(run, later := backtest(noise(5, 1, 3), first=21))
        assert "Left out" not in " ".join(iclgauge.check(run, later).notes)
        result = iclgauge.check(run, backtest(9 * noise(5, 1, 3), first=18))
        assert "Left out the rows of 3 dates from 2024-01-20 on" in result.notes[0]

    def test_another_frequency_is_refused(self, run):
        weekly = pl.col("cutoff") + (pl.col("ds") - pl.col("cutoff")) * 7
        with pytest.raises(InputError, match="is 1 week"):
            iclgauge.check(run, backtest(noise(5, 2, 3), 18, 21).with_columns(ds=weekly))

    def test_it_imports_no_torch(self, run, tmp_path):
        backtest(noise(5, 2, 3) * 3, first=18).write_csv(tmp_path / "new.csv")
        code = "import sys, iclgauge.cli as c; print(c.main(sys.argv[1:]), 'torch' in sys.modules)"
        command = [sys.executable, "-c", code, "check", run, tmp_path / "new.csv"]
        assert subprocess.run(command, capture_output=True, text=True).stdout.endswith("3 False\n")

    def test_the_runs_options_and_mase_scale_are_kept(self, tmp_path):
        names = {"unique_id": "shop", "ds": "day", "cutoff": "made", "y": "sold"}
        days = np.datetime64("2023-12-02") + np.arange(31)
        past = pl.DataFrame({"shop": "s0", "day": days, "sold": 10.0 + 2 * (np.arange(31) % 2)})
        options = {"unit": "shop", "time": "day", "cutoff": "made", "actual": "sold", "period": 1}
        old = backtest(noise(1, 6, 3)).rename(names)
        iclgauge.certify(old, history=past, predicted="M", out=tmp_path, **options)
        result = iclgauge.check(tmp_path, backtest(np.ones((1, 1, 3)), first=18).rename(names))
        assert (result.metric, losses(result)) == ("mase", [pytest.approx(45 / 60)])

    def test_cutoffs_without_times_are_taken_a_horizon_apart(self, tmp_path):
        errors = noise(3, 21, 3)
        step = (pl.col("ds") - pl.col("cutoff")).dt.total_days()
        table = backtest(errors, stride=1).with_columns(step=step).drop("ds")
        old = table.filter(pl.col("cutoff") < date(2024, 1, 13))
        iclgauge.certify(old, predicted="M", metric="mae", out=tmp_path)
        for day in (14, 16, 20, 22):
            result = iclgauge.check(tmp_path, table.filter(pl.col("cutoff") < date(2024, 1, day)))
        assert losses(result) == pytest.approx([errors[:, k].mean() for k in (14, 17, 20)])

    def test_a_log_is_checked_by_whole_days(self, tmp_path):
        stamps = [datetime(2024, 1, 1, 0, 7) + timedelta(hours=k) for k in range(24 * 13)]
        log = pl.DataFrame({"at": stamps, "loss": (values := noise(24 * 13))})
        iclgauge.certify(log[:240], out=tmp_path)
        assert iclgauge.check(tmp_path, log[200:250]).verdict == "too_early"
        result = iclgauge.check(tmp_path, log[245:300])
        assert losses(result) == pytest.approx([values[240:264].mean(), values[264:288].mean()])

    def test_false_alarms_are_rare_and_a_doubling_is_caught(self, tmp_path):
        rng, alarms, caught, trials = np.random.default_rng(0), 0, 0, 40
        for trial in range(trials):
            means = np.exp(0.2 * rng.normal(size=(1, 24, 1))).repeat(2, axis=2)
            iclgauge.certify(
                backtest(means[:, :12]), metric="mae", out=(run := tmp_path / f"{trial}")
            )
            twin = shutil.copytree(run, tmp_path / f"twin {trial}")
            iclgauge.check(run, backtest(means[:, :18]))
            alarms += iclgauge.check(run, backtest(means)).verdict == "broken"
            caught += iclgauge.check(twin, backtest(2 * means[:, 12:15], 24)).verdict == "broken"
        # At the true rates of 5% and 80%, each limit fails under 1 time in 20.
        assert alarms <= 4
        assert caught >= 28


def marks(count, rate, seed):
    return pl.DataFrame({"correct": (np.random.default_rng(seed).random(count) > rate).astype(int)})


@slow
class TestUndated:
    def test_rows_with_ids_count_once_in_any_order_or_format(self, tmp_path):
        log = marks(900, 0.1, 0).with_row_index("id").with_columns(topic=pl.col("id") % 2)
        options = {"score": "correct", "by": "topic", "independent_rows": True}
        iclgauge.certify(log[:300], out=(run := tmp_path / "run"), **options)
        log[:500].sample(fraction=1, shuffle=True, seed=0).cast(float).write_csv(tmp_path / "a.csv")
        iclgauge.check(run, tmp_path / "a.csv")
        result = iclgauge.check(run, log[400:600])
        assert (result.verdict, result.kind, rows(result)) == ("holds", "guarantee", [200, 100])
        worse = log[600:].with_columns(correct=pl.col("correct") * (1 - pl.col("topic")))
        result = iclgauge.check(run, worse)
        assert (result.verdict, result.moved["topic"][0].name) == ("broken", "1")
        better = marks(3000, 0, 0).with_row_index("id", 900).with_columns(topic=0)
        assert iclgauge.check(run, better).broke_at == 2

    def test_rows_without_ids_count_once_if_their_order_is_kept(self, tmp_path):
        log = marks(3000, 0.2, 0)
        iclgauge.certify(log[:500], score="correct", out=tmp_path)
        assert iclgauge.check(tmp_path, log[:500]).verdict == "too_early"
        for part in (log[:530], log[530:1000], log[530:1000], log[800:1500], log):
            result = iclgauge.check(tmp_path, part)
        assert sum(rows(result)) == pytest.approx(2500, abs=10)
        assert rows(result)[:2] == [30, 470]

    def test_a_unit_counts_once_by_its_mean(self, tmp_path):
        log = pl.DataFrame({"user": np.arange(600) // 3, "loss": noise(600)})
        iclgauge.certify(log[:300], unit="user", out=tmp_path)
        assert rows(iclgauge.check(tmp_path, log[:450])) == [150]
        one_user = pl.DataFrame({"user": [999] * 500, "loss": 1.5})
        assert iclgauge.check(tmp_path, one_user).verdict == "holds"
        assert iclgauge.check(tmp_path, log.with_columns(loss=3.0)).verdict == "broken"

    def test_checking_often_raises_no_false_alarms_at_the_bound(self, tmp_path):
        bound = iclgauge.certify(marks(300, 0.1, 0), score="correct", out=tmp_path / "run")
        rate, alarms, caught = bound.certificate.risk_upper, 0, 0
        for trial in range(1, 21):
            run = shutil.copytree(tmp_path / "run", tmp_path / str(trial))
            for week in range(4):
                result = iclgauge.check(run, marks(200, rate, [trial, week]))
            alarms += result.verdict == "broken"
            caught += iclgauge.check(run, marks(1000, 2 * rate, trial)).verdict == "broken"
        assert alarms <= 2
        assert caught == 20


@slow
def test_names_stay_text_on_the_page(tmp_path, monkeypatch):
    monkeypatch.undo()
    table = backtest(noise(2, 8, 2)).with_columns(unique_id="<i>" + pl.col("unique_id"))
    table = table.rename({"M": "=<script>"})
    iclgauge.certify(table.filter(pl.col("cutoff") < date(2024, 1, 12)), out=tmp_path)
    iclgauge.check(tmp_path, table)
    page = (tmp_path / "check.html").read_text()
    assert "&lt;i&gt;s0" in page
    assert "<i>" not in page
    assert page.count("<script") == 1  # the page's own


@slow
def test_new_texts_are_marked_by_the_saved_predictor(tmp_path, monkeypatch):
    monkeypatch.undo()  # The audit of text would import the stand-in, and keep it.
    model, target, run = saved_model(tmp_path / "model"), reviews("phone", 300), tmp_path / "run"
    options = FAST | {"model": model, "lr": 0.03, "steps": 30, "reweight": "off"}
    iclgauge.audit(reviews("film", 60), target=target, out=run, **options)
    new = reviews("kettle", 200, seed=1)
    said = [row.predicted for row in iclgauge.predict(run, new).rows]
    result = iclgauge.check(run, pl.concat([target, new[:20], new[:20]]))
    assert rows(result) == [20]
    assert losses(result) == [pytest.approx((new["label"] != pl.Series(said))[:20].mean())]
    wrong = [{"positive": "negative", "negative": "positive"}[each] for each in said]
    result = iclgauge.check(run, new.with_columns(label=pl.Series(wrong)))
    assert (rows(result), losses(result)[1], result.verdict) == ([20, 180], 1, "broken")


@pytest.mark.parametrize(
    ("name", "message"),
    [("series", "Run audit again"), ("certify", "Run certify again"), ("task", "audited a task")],
)
def test_runs_that_cannot_be_checked_say_the_way_out(name, message, tmp_path):
    with pytest.raises(InputError, match=message):
        iclgauge.check(shutil.copytree(FORMAT_1 / name, tmp_path / "run"), marks(5, 0.5, 0))


@pytest.mark.parametrize("rate", [0.02, 0.2, 0.5])
def test_fresh_rows_that_look_alike_are_not_taken_for_repeats(rate):
    rng = np.random.default_rng(0)
    old, new = ((rng.random(5000) < rate).astype(np.uint64) for _ in range(2))
    assert not repeated(new, old, [Seen.of(old)]).any()
    found = repeated(np.r_[old[-2000:], new], old, [Seen.of(old)])
    assert found[:2000].all()
    assert not found[2000:].any()


def test_a_rows_key_does_not_depend_on_the_files_format(tmp_path):
    times = [datetime(2024, 1, 1), datetime(2024, 1, 1, 9, 30), None]
    frame = pl.DataFrame({"at": times, "x": [1.0, 0.1, None], "id": [2**60 + k for k in range(3)]})
    frame.write_csv(tmp_path / "rows.csv")
    for column in frame.columns:
        own, written = (row_keys(read_table(s), [column]) for s in (frame, tmp_path / "rows.csv"))
        assert own.tolist() == written.tolist()
        assert len(set(own)) == 3


@slow
def test_a_text_run_of_format_1_is_checked_on_rows_outside_its_holdout(tmp_path):
    run = shutil.copytree(FORMAT_1 / "text", tmp_path / "run")
    holdout = pl.read_csv(run / "episodes.csv").select("text", "label")
    for _ in range(2):
        result = iclgauge.check(run, pl.concat([holdout, reviews("kettle", 10)]))
    assert (rows(result), len(result.history)) == ([10], 2)


def test_periods_that_keep_lacking_series_stop_the_check(tmp_path):
    errors = np.random.default_rng(0).uniform(1, 2, (30, 15, 2))
    iclgauge.certify(backtest(errors[:, :12]), metric="mae", out=tmp_path)
    with pytest.raises(iclgauge.InputError, match="cover under 80%"):
        iclgauge.check(tmp_path, backtest(50 * errors[:20, 12:], 24))
