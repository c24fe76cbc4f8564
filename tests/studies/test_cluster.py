"""A real scheduler and two worker processes, on the loopback interface."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from local_cluster import wait_until
from polars.testing import assert_frame_equal
from toy_sweeps import NOISE, TINY, grid, results, write_series

import iclgauge

pytest.importorskip("distributed")
pytestmark = [pytest.mark.usefixtures("undrawn"), pytest.mark.slow]


def test_workers_get_the_data_and_give_the_local_results(cluster, tmp_path, monkeypatch):
    # A relative path, which means nothing in the workers' own folder.
    monkeypatch.chdir(tmp_path)
    write_series("walks.csv")
    rest = "context = 6\nsamples = 32\n[grid]\nlr = [0.001, 0.01, 1e30]"
    path = grid(".", rest, source="walks.csv", settings=TINY)
    remote = iclgauge.sweep(path, out="remote", scheduler=cluster[0], device="cpu")
    iclgauge.sweep(path, out="local", jobs=1, device="cpu")
    assert (remote.computed, len(remote.failed)) == (4, 2)
    assert_frame_equal(results("remote"), results("local"), rel_tol=1e-6)


def test_killing_a_worker_in_mid_sweep_loses_nothing(cluster, tmp_path):
    address, workers = cluster
    gate = tmp_path / "gate"
    gate.mkdir()
    rest = f"task_option.gate = '{gate}'\n[grid]\ntask_option.fate = ['none', 'waits']\nlr = [1, 2]"
    path = grid(tmp_path, rest, **NOISE)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(
            iclgauge.sweep, path, out=tmp_path / "remote", scheduler=address, device="cpu"
        )
        try:
            busy = wait_until(lambda: running.result() if running.done() else [*gate.iterdir()])
            victim = workers[int(busy[0].name)]
            victim.kill()
            victim.join()
        finally:
            (gate / "open").touch()
        remote = running.result(timeout=180)
    iclgauge.sweep(path, out=tmp_path / "local", jobs=1, device="cpu")
    assert (remote.computed, remote.failed) == (8, [])
    assert_frame_equal(results(tmp_path / "remote"), results(tmp_path / "local"), rel_tol=1e-6)


def test_a_bad_address_is_explained(tmp_path):
    with pytest.raises(iclgauge.InputError, match="Give the address that"):
        iclgauge.sweep(grid(tmp_path), out=tmp_path / "out", scheduler="nonsense://127.0.0.1:0")
