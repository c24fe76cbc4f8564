import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings
from local_cluster import Cluster

# Test workers already fill the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("POLARS_MAX_THREADS", "1")
# With torch and transformers loaded, garbage collection is slow.
gc.set_threshold(50_000)
# Otherwise each process that a test starts would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    def goes_first(item):
        # Side by side, the cluster's tests go to one test worker, which starts one cluster for all.
        return "cluster" in item.fixturenames or item.get_closest_marker("first")

    items.sort(key=lambda item: not goes_first(item))


def pytest_sessionfinish():
    gc.freeze()  # Otherwise the libraries' objects are searched for garbage several times on exit.


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which is not part of the repository."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("ICLGAUGE_DATA", default))
    if not folder.is_dir():
        pytest.skip("needs the public data sets: set ICLGAUGE_DATA to their folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def without_waiting_for_the_disk():
    """No test cuts the power, so none needs its files flushed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        yield


@pytest.fixture
def undrawn(monkeypatch):
    """No page or figure is written. Drawing one takes longer than a small run does."""
    monkeypatch.setattr("iclgauge.reports.page.report_files", lambda result: {})
    monkeypatch.setattr("iclgauge.api.check.check_page", lambda result: b"")
    monkeypatch.setattr("iclgauge.api.sweep.render", lambda chart: {})


@pytest.fixture(scope="module")
def brief_searches():
    """Only for tests that judge no largest Jacobian or eigenvalue, nor ridge_in_context's error."""
    from shortcuts import brief_searches  # Late, so that OMP_NUM_THREADS is set first.

    with brief_searches():
        yield


@pytest.fixture
def own_registry(monkeypatch):
    """Whatever the test registers is forgotten after it."""
    from iclgauge.core import registry  # Late, so that OMP_NUM_THREADS is set first.

    registry.learner_class("zero"), registry.metric("mae"), registry.sections()
    for name in ("_learners", "_metrics", "_sections"):
        monkeypatch.setattr(registry, name, dict(getattr(registry, name)))


@pytest.fixture(scope="session")
def dask_scheduler(tmp_path_factory):
    started = Cluster(tmp_path_factory.mktemp("cluster"))
    yield started
    started.close()


@pytest.fixture
def cluster(dask_scheduler):
    """The scheduler's address, and its two workers by process id."""
    return dask_scheduler.address, dask_scheduler.workers()
