"""Grids small enough for tests, and tasks that misbehave on a worker."""

import multiprocessing
import os
import time
from pathlib import Path

import numpy as np
import polars as pl

from iclgauge import Task

TINY = """
[settings]
width = 8
layers = 1
heads = 1
steps = 6
batch_size = 4
horizon = 2
baselines = "floors"
"""
TINY_TASK = TINY + "samples = 16\ntarget_samples = 64\n"


def grid(folder, rest="", *, source="task:signed-recurrence", seeds=2, settings=TINY_TASK):
    """`rest` goes on from inside [settings]."""
    path = Path(folder) / "grid.toml"
    path.write_text(f'source = "{source}"\nseeds = {seeds}\n{settings}{rest}')
    return path


def write_series(path, seed=0):
    walks = np.random.default_rng(seed).normal(size=(24, 30)).cumsum(axis=1)
    names, times = np.indices(walks.shape)
    columns = {"series": [f"s{k}" for k in names.ravel()], "time": times.ravel()}
    pl.DataFrame(columns | {"value": walks.ravel()}).write_csv(path)


def results(out):
    return pl.read_parquet(Path(out) / "results.parquet")


class Noise(Task):
    scale: float = 1.0
    fate: str = "none"
    gate: str = ""
    """A folder. A worker leaves its process id there, and waits until a file "open" appears."""

    def sample(self, n, rng, *, target):
        # Only training draws this many; planning draws a few.
        if n == 17:
            self._misbehave()
        return self.episodes(self.scale * rng.normal(size=(n, 2 * (self.horizon + 1), 1)))

    def _misbehave(self):
        if self.fate == "raises":
            raise ZeroDivisionError("in the user's code")
        if self.fate == "exits" and multiprocessing.parent_process():
            os._exit(1)
        if self.fate == "waits":
            Path(self.gate, str(os.getpid())).touch()
            while not Path(self.gate, "open").exists():
                time.sleep(0.02)


NOISE = {
    "source": "task:toy_sweeps:Noise",
    "settings": TINY + "samples = 17\ntarget_samples = 64\n",
}
