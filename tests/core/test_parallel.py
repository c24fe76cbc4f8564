"""Two cores give what one does."""

import os

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from toy_series import panel

import iclgauge
from iclgauge.core import parallel, runner
from iclgauge.core.protocols import Predictor
from iclgauge.core.table import Predictions
from iclgauge.learners.episodic import EpisodePredictor

SERIES = panel(12, 60, ragged=5)
OPTIONS = {"horizon": 4, "cutoffs": 3, "period": 8, "diagnostics": "off"}


def use_two_cores(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 2)
    monkeypatch.setattr(runner, "_SECONDS_FOR_A_POOL", {"threads": 0, "processes": 0})


@pytest.mark.parametrize(("limit", "expected"), [("1", 1), ("3", 3), ("99", 8), ("0", 8), ("", 8)])
def test_the_thread_limit_lowers_the_count_of_cores(limit, expected, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert parallel.cores() == expected


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_threads_and_processes_change_no_file(tmp_path, monkeypatch):
    pytest.importorskip("statsforecast")
    monkeypatch.setattr(EpisodePredictor, "batch_size", 5)
    options = OPTIONS | {"model": "statsforecast:Theta"}
    one = iclgauge.audit(SERIES, out=tmp_path / "one", **options)
    use_two_cores(monkeypatch)
    two = iclgauge.audit(SERIES, out=tmp_path / "two", **options)
    timed = {"models": {"__all__": {"seconds"}}}
    assert one.model_dump(exclude=timed) == two.model_dump(exclude=timed)
    tables = (pl.read_parquet(tmp_path / k / "backtest.parquet") for k in ("one", "two"))
    assert_frame_equal(*tables, check_exact=True)
    assert len({path.read_bytes() for path in tmp_path.glob("*/intervals.safetensors")}) == 1


@pytest.mark.slow
def test_a_predictor_that_allows_it_runs_in_other_processes(monkeypatch):
    home = os.getpid()

    class Where(Predictor):
        batch_size, mixes_cutoffs, parallel = 9, True, "processes"

        def predict(self, queries):
            return Predictions(np.full(queries.shape, 1000.0 * (os.getpid() != home)))

    use_two_cores(monkeypatch)
    # The first batch stays here, to show how long the rest will take.
    assert iclgauge.audit(SERIES, learner=Where(), **OPTIONS).models["Where"].metrics["mae"] > 700
