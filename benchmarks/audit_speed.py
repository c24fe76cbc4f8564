"""The rows of speed.py that time whole commands, each in a fresh process. Needs Linux."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from audit_peers import CUTOFFS, HORIZON, read_m4

PEERS = Path(__file__).with_name("audit_peers.py")
BACKTEST = Path(__file__).parents[1] / "tests/fixtures/statsforecast_cv.csv"
ICLGAUGE = (sys.executable, "-m", "iclgauge")
WINDOWS = ("--horizon", HORIZON, "--cutoffs", CUTOFFS)
HOUR = np.timedelta64(3600 * 10**6, "us")
START = np.datetime64("2024-01-01", "us")


@dataclass(frozen=True)
class Timing:
    wall: float
    cpu: float
    gb: float
    printed: str

    def __str__(self):
        return f"{self.wall:.{1 + (self.wall < 3)}f} s ({self.cpu:.1f} CPU)"

    def over(self, other):
        return f"{self.wall / other.wall:.2f} x ({self.cpu / other.cpu:.2f} CPU)"

    @property
    def record(self):
        return json.loads(self.printed)


@dataclass
class Commands:
    data: Path | None
    scratch: Path
    repeats: int
    fev: str
    """A Python that has fev."""
    small: bool

    @cached_property
    def m4(self):
        whole = self.data / "m4_hourly/Hourly-train.csv"
        if not self.small:
            return whole
        header, *lines = whole.read_text().splitlines(keepends=True)
        (part := self.scratch / "m4.csv").write_text("".join([header, *lines[::20]]))
        return part

    @cached_property
    def m4_dated(self):
        """A row for each series, which is fev's own layout."""
        series = read_m4(self.m4)
        times = [START + HOUR * np.arange(len(each)) for each in series.values()]
        columns = {"id": list(series), "timestamp": times, "target": list(series.values())}
        # fev refuses the large lists that polars writes.
        pq.write_table(pa.table(columns), path := self.scratch / "m4.parquet")
        return path

    def fetched(self, size):
        from iclgauge.learners import hub

        name = f"amazon/chronos-bolt-{'tiny' if self.small else size}"
        return name.partition("/")[2], str(hub.fetch(name).path)

    def audit(self, source, *options):
        run = "--out", self.scratch / "run", "--device", "cpu", "--json"
        return *ICLGAUGE, "audit", source, *options, *run

    def timed(self, *commands, repeats=None):
        """The commands take turns, and each gives its run of median length."""
        runs = [[self._once(each) for each in commands] for _ in range(repeats or self.repeats)]
        by_time = (sorted(own, key=lambda run: run.wall) for own in zip(*runs, strict=True))
        return [own[len(own) // 2] for own in by_time]

    def _once(self, command):
        if "--out" in command and "predict" not in command:
            shutil.rmtree(self.scratch / "run", ignore_errors=True)  # with its cache
        out, log = self.scratch / "out", self.scratch / "log"
        environment = os.environ | {"HF_DATASETS_CACHE": str(self.scratch / "datasets")}
        with out.open("w") as stdout, log.open("w") as stderr:
            began, words = time.perf_counter(), list(map(str, command))
            child = subprocess.Popen(words, stdout=stdout, stderr=stderr, env=environment)
            _, status, usage = os.wait4(child.pid, 0)
        wall, child.returncode = time.perf_counter() - began, status
        if status:
            raise RuntimeError(f"{' '.join(words)} failed:\n{log.read_text()[-2000:]}")
        cpu = usage.ru_utime + usage.ru_stime
        return Timing(wall, cpu, usage.ru_maxrss * 1024 / 1e9, out.read_text())


def row_of(audit, model, *peers):
    """The model's row, once the peers have shown that they made the same forecasts."""
    row = audit.record["models"][model]
    for peer in peers:
        np.testing.assert_allclose(row["metrics"]["mae"], peer.record["mae"], rtol=1e-5)
    return row


def overhead(bench):
    name, model = bench.fetched("small")
    audit = bench.audit(bench.m4, "--model", model, *WINDOWS)
    ours, bare = bench.timed(audit, (sys.executable, PEERS, "bare", bench.m4, model))
    calls, holdout = row_of(ours, model, bare)["calls"], CUTOFFS * len(read_m4(bench.m4))
    work = f"audit of M4, {name}, {calls:,} forecasts; a bare script's {holdout:,}"
    yield work, str(ours), str(bare), ours.over(bare), "at most 1.3"


def beside_fev(bench):
    name, model = bench.fetched("small")
    work = f"audit of M4, {name}, --diagnostics off; fev"
    if subprocess.run([bench.fev, "-c", "import fev"], capture_output=True).returncode:
        yield work, "", "", "not run: give --fev a Python that has fev", "at most 1"
        return
    audit = bench.audit(bench.m4, "--model", model, "--diagnostics", "off", *WINDOWS)
    ours, fev = bench.timed(audit, (bench.fev, PEERS, "fev", bench.m4_dated, model))
    row_of(ours, model, fev)
    yield work, str(ours), str(fev), ours.over(fev), "at most 1"


def statsforecast(bench):
    model = "statsforecast:Theta"
    audit = bench.audit(bench.m4, "--model", model, "--diagnostics", "off", *WINDOWS)
    peer = sys.executable, PEERS, "statsforecast", bench.m4_dated, "Theta"
    ours, theirs = bench.timed(audit, peer)
    row, seconds = row_of(ours, model, theirs), theirs.record["seconds"]
    holdout, ratio = CUTOFFS * len(read_m4(bench.m4)), row["seconds"] / seconds
    work = f"Theta's {row['calls']:,} forecasts in an audit of M4; cross_validation's {holdout:,}"
    result = f"{ratio:.2f} x; {ratio * holdout / row['calls']:.2f} x a forecast"
    yield work, f"{row['seconds']:.1f} s", f"{seconds:.1f} s", result, "at most 1.1"
    yield "that whole audit; that whole script", str(ours), str(theirs), ours.over(theirs), ""


def write_sales(count, path):
    """Series of 500 hours, whose season of 24 makes the ridge baselines work hard."""
    rng = np.random.default_rng(0)
    store, hour = np.divmod(np.arange(count * 500), 500)
    shape = 2 + np.sin(hour * np.pi / 12 + store) + rng.normal(0, 0.2, len(hour))
    columns = {
        "store": "store " + pl.Series(store).cast(pl.String),
        "time": START + HOUR * hour,
        "sales": (rng.lognormal(3, 1, count)[store] * shape).round(2),
    }
    pl.DataFrame(columns).write_parquet(path)


def sales(bench, count):
    """Written by another process, since Linux starts a child's peak at its parent's size."""
    path = bench.scratch / f"{count}.parquet"
    subprocess.run([sys.executable, __file__, str(count), path], check=True)
    return path


def size(bench):
    count = 1000 if bench.small else 30_000
    files = [sales(bench, each) for each in (count // 10, count)]
    few, many = bench.timed(*(bench.audit(f, "--model", "ridge", "--cutoffs", 12) for f in files))
    page = (bench.scratch / "run/report.html").stat().st_size / 1e6
    work = f"audit of {count:,} series of 500 values, baselines, 12 cutoffs"
    yield work, str(many), "", f"{many.gb:.2f} GB; report {page:.2f} MB", "180 s, 4 GB, 5 MB"
    yield f"the same; {count // 10:,} series", str(many), str(few), many.over(few), "at most 12"
    forecast = *ICLGAUGE, "predict", bench.scratch / "run", files[1], "--overwrite"
    (made,) = bench.timed((*forecast, "--out", bench.scratch / "forecasts.parquet"))
    yield f"predict for those {count:,} series", str(made), "", f"{made.gb:.2f} GB", ""


def certify(bench):
    command = *ICLGAUGE, "certify", BACKTEST
    imports = sys.executable, "-c", "import polars, pydantic, scipy.special"
    with_page = *command, "--out", bench.scratch / "run"
    plain, page, floor = bench.timed(command, with_page, imports, repeats=1 if bench.small else 5)
    traced = [sys.executable, "-X", "importtime", *map(str, with_page[1:]), "--overwrite"]
    torch = " torch\n" in subprocess.run(traced, capture_output=True, text=True, check=True).stderr
    work = "certify a small backtest; importing polars, pydantic and scipy"
    yield work, str(plain), str(floor), plain.over(floor), "about 1 s"
    yield "the same with its report", str(page), "", "imports torch" if torch else "no torch", ""


def cluster(bench):
    from distributed import LocalCluster

    name, model = bench.fetched("tiny")
    local = bench.audit(bench.m4, "--model", model, "--diagnostics", "off", *WINDOWS)
    two = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    usual = dict(os.environ)
    with LocalCluster(**two, local_directory=bench.scratch) as dask:
        # Dask has just limited this process's children to one thread, which would slow the peer.
        os.environ.clear()
        os.environ.update(usual)
        ours, alone = bench.timed((*local, "--scheduler", dask.scheduler_address), local)
    there, here = (row_of(each, model)["metrics"]["mae"] for each in (ours, alone))
    work = f"audit of M4, {name}, on two Dask workers (the client's CPU); without them"
    result = f"{ours.wall / alone.wall:.2f} x; the MAE differs by {abs(there / here - 1):.0e}"
    yield work, str(ours), str(alone), result, "the same result"


ROWS = {
    "certify": certify,
    "size": size,
    "overhead": overhead,
    "fev": beside_fev,
    "statsforecast": statsforecast,
    "cluster": cluster,
}
NEED_DATA = {"overhead", "fev", "statsforecast", "cluster"}

if __name__ == "__main__":
    write_sales(int(sys.argv[1]), sys.argv[2])
