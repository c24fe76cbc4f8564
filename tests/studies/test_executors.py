from types import SimpleNamespace

import pytest

from iclgauge.studies import executors


@pytest.mark.parametrize("threads", [1, 2])
def test_idle_threads_of_dask_workers_get_a_note(threads, monkeypatch):
    notes = []
    monkeypatch.setattr(pytest.importorskip("distributed"), "as_completed", lambda *_, **__: [])
    monkeypatch.setattr(executors, "submit", lambda *_: None)
    monkeypatch.setattr(executors.progress, "note", notes.append)
    client = SimpleNamespace(nthreads=lambda: {"worker": threads}, loop=None)
    assert not list(executors.Cluster("cpu", client).run([], {}, 0))
    assert any("--nworkers -1" in note for note in notes) == (threads > 1)
