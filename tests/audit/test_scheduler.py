"""Audits and forecasts on two Dask workers that cannot see the client's files."""

import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Lock

import polars as pl
import pytest
from local_cluster import HIDDEN, Cluster, wait_until
from polars.testing import assert_frame_equal
from tiny_chronos import save_chronos
from toy_series import panel

import iclgauge
from iclgauge import InputError
from iclgauge.core import cluster as hosting

pytest.importorskip("distributed")
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn", "brief_searches")]

SERIES = panel(24, 80, ragged=9)
OPTIONS = {"horizon": 4, "cutoffs": 3, "period": 8, "device": "cpu", "diagnostics": "off"}
MODEL = """
import os, threading, time
from pathlib import Path
from own_helper import damped

class Model:
    def __init__(self, log):
        self.log, self.lock = Path(log), threading.Lock()  # A lock cannot be pickled.
        self.write("loaded")

    def write(self, event):
        with (self.log / "events").open("a") as file:
            file.write(f"{event} {os.getpid()}\\n")

    def __call__(self, history):
        if os.getpid() != CLIENT:
            self.write(f"asked:{len(history)}")
            while len(history) > 72 and (self.log / "wait").exists():
                self.write("waiting")
                time.sleep(0.05)
        return [damped(history)] * 4
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    """Options that name a class of the user's, in a folder that the workers cannot read."""
    (home := tmp_path / HIDDEN).mkdir()
    (home / "own_model.py").write_text(f"CLIENT = {os.getpid()}{MODEL}")
    (home / "own_helper.py").write_text("def damped(history):\n    return 0.9 * history[-8]\n")
    monkeypatch.chdir(home)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield OPTIONS | {"model": "python:own_model:Model", "model_option": f"log={tmp_path}"}
    for name in ("own_model", "own_helper"):
        sys.modules.pop(name, None)


def events(log, kind):
    """Each event's detail and process, in order of time."""
    lines = (log / "events").read_text().splitlines() if (log / "events").exists() else []
    found = [line.split() for line in lines if line.startswith(kind)]
    return [(event.partition(":")[2], int(pid)) for event, pid in found]


def assert_same(remote, local):
    tables = (pl.read_parquet(each / "backtest.parquet") for each in (remote, local))
    assert_frame_equal(*tables, check_exact=True)


def test_a_folder_of_weights_and_fitted_models_give_the_local_result(
    cluster, tmp_path, monkeypatch
):
    address, _ = cluster
    bolt = save_chronos("bolt", tmp_path / HIDDEN)
    models = [bolt, "transformer", "ensemble"]
    options = OPTIONS | {"model": models, "steps": 3, "width": 8, "reweight": "off"}
    local = iclgauge.audit(SERIES, out=tmp_path / "local", **options)
    expected = iclgauge.predict(tmp_path / "local", SERIES, model=bolt, device="cpu")

    for kind in ("chronos.Pipeline.predict", "transformer.TrainedPredictor.predict"):
        monkeypatch.setattr(f"iclgauge.learners.{kind}", None)  # Only the workers can predict now.
    remote = iclgauge.audit(SERIES, out=tmp_path / "remote", scheduler=address, **options)
    assert_same(tmp_path / "remote", tmp_path / "local")
    timed = {"models": {"__all__": {"seconds"}}}
    assert remote.model_dump(exclude=timed) == local.model_dump(exclude=timed)
    asked = {"model": bolt, "device": "cpu", "scheduler": address}
    assert iclgauge.predict(tmp_path / "remote", SERIES, **asked) == expected
    assert address not in (tmp_path / "remote/settings.json").read_text()

    again = iclgauge.audit(SERIES, out=tmp_path / "remote", **options)
    assert again.models[bolt].calls == 0 < remote.models[bolt].calls


def test_a_tuned_model_travels_with_its_weights(cluster, tmp_path, monkeypatch):
    tuned = f"tuned:{save_chronos('bolt', tmp_path / HIDDEN)}"
    options = OPTIONS | {"model": tuned, "steps": 4, "lr": 0.01, "batch_size": 4, "samples": 32}
    iclgauge.audit(SERIES, out=tmp_path / "local", **options)
    monkeypatch.setattr("iclgauge.learners.tuned_chronos.TunedPipeline.predict", None)
    iclgauge.audit(SERIES, out=tmp_path / "remote", scheduler=cluster[0], **options)
    assert_same(tmp_path / "remote", tmp_path / "local")


def test_each_worker_loads_a_users_class_once_and_sees_no_later_cutoff_first(
    cluster, own, tmp_path
):
    address, workers = cluster
    series = panel(200, 72)
    iclgauge.audit(series, out=tmp_path / "remote", scheduler=address, **own)
    loads = Counter(pid for _, pid in events(tmp_path, "loaded"))
    assert [loads[pid] for pid in workers] == [1, 1]
    # On loading, a worker repeats the few forecasts that identify the model.
    lengths = [int(length) for length, pid in events(tmp_path, "asked") if pid in workers]
    lengths = [length for length in lengths if length != 60]
    assert lengths == sorted(lengths)
    assert Counter(lengths) == {56: 200, 64: 200, 68: 200}
    iclgauge.audit(series, out=tmp_path / "local", **own)
    assert_same(tmp_path / "remote", tmp_path / "local")


def held_up(log, running):
    """The process of a worker that is waiting inside the model."""
    found = wait_until(lambda: running.result() if running.done() else events(log, "waiting"))
    return found[0][1]


def test_killing_a_worker_changes_nothing(cluster, own, tmp_path):
    (address, workers), gate = cluster, tmp_path / "wait"
    gate.touch()
    with ThreadPoolExecutor(1) as thread:
        out = tmp_path / "remote"
        running = thread.submit(iclgauge.audit, SERIES, out=out, scheduler=address, **own)
        try:
            victim = workers[held_up(tmp_path, running)]
            victim.kill()
            victim.join()
        finally:
            gate.unlink()
        assert running.result(timeout=180).models[own["model"]].failed == 0
    iclgauge.audit(SERIES, out=tmp_path / "local", **own)
    assert_same(tmp_path / "remote", tmp_path / "local")


@pytest.mark.first
def test_an_audit_that_loses_its_scheduler_goes_on_from_what_it_saved(own, tmp_path):
    (tmp_path / "wait").touch()
    doomed, out = Cluster(tmp_path), tmp_path / "run"
    with ThreadPoolExecutor(1) as thread:
        try:
            doomed.workers(1)
            running = thread.submit(
                iclgauge.audit, SERIES, out=out, scheduler=doomed.address, **own
            )
            held_up(tmp_path, running)
        finally:
            doomed.close()
            (tmp_path / "wait").unlink()
        with pytest.raises(InputError, match="connection to --scheduler was lost"):
            running.result(timeout=180)
    resumed = iclgauge.audit(SERIES, out=out, **own).models[own["model"]]
    whole = iclgauge.audit(SERIES, **own).models[own["model"]]
    assert 0 < resumed.calls < whole.calls
    assert resumed.metrics == whole.metrics


def test_a_model_that_differs_on_the_workers_stops_the_audit(cluster, tmp_path, monkeypatch):
    (home := tmp_path / HIDDEN).mkdir()
    (home / "weight").write_text("0.5")

    def reads(history):
        return float((home / "weight").read_text()) * history[-1]

    def locked(history, lock=Lock()):  # noqa: B008
        return history[-1]

    options = OPTIONS | {"scheduler": cluster[0]}
    with pytest.raises(InputError, match=r"workers cannot run reads\..*other forecasts"):
        iclgauge.audit(SERIES, learner=reads, **options)
    with pytest.raises(InputError, match=r"locked cannot be sent.*python:MODULE:CLASS"):
        iclgauge.audit(SERIES, learner=locked, **options)
    monkeypatch.setattr(hosting, "_versions", lambda: {"iclgauge": "0.0.1"})
    with pytest.raises(InputError, match=r"One has iclgauge .*, and this machine has 0\.0\.1"):
        iclgauge.audit(SERIES, model="ridge", **options)


def test_a_task_is_refused_before_any_connection():
    with pytest.raises(InputError, match="--scheduler is for series"):
        iclgauge.audit("task:recurrence", model="ridge", scheduler="nonsense://127.0.0.1:0")
