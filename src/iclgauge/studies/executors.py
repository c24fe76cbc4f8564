"""Where batches of cells run: this process, local processes, or a Dask cluster."""

import multiprocessing
import os
import signal
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from threading import Lock, Thread
from typing import Any, Protocol

import torch

from iclgauge import progress
from iclgauge.core.cluster import connected, submit
from iclgauge.errors import InputError, explain
from iclgauge.records.studies import CellResult
from iclgauge.settings.studies import ExecutorSettings
from iclgauge.studies.cells import Cell, Files
from iclgauge.studies.work import run_batch
from iclgauge.training.hardware import find_device, machine_memory

Batch = Sequence[Cell]

_DIED = (
    "Its process died. It may have run out of memory: try fewer --jobs. A script that calls "
    'this needs `if __name__ == "__main__":` round the call, or jobs=1.'
)
_lock = Lock()


class Executor(Protocol):
    @property
    def memory(self) -> float:
        """Bytes that one cell may use."""

    def run(self, batches: Sequence[Batch], files: Files, peak: float) -> Generator[CellResult]:
        """Yield each cell's result as it finishes. `peak` is the bytes of the largest batch."""


@contextmanager
def executor_for(settings: ExecutorSettings) -> Iterator[Executor]:
    if settings.scheduler is None:
        # "auto" is kept, so that a cell that the GPU cannot run goes to the CPU.
        on_cpu = find_device(settings.device) == "cpu"
        yield Local("cpu" if on_cpu else settings.device, settings.jobs)
        return
    with connected(settings.scheduler) as client:
        yield Cluster(settings.device, client)


@dataclass(frozen=True)
class Local:
    device: str
    jobs: int | None

    @property
    def memory(self) -> float:
        if self.device not in ("auto", "cuda"):
            return machine_memory()
        card = float(torch.cuda.get_device_properties(0).total_memory)
        return card if self.device == "cuda" else max(card, machine_memory())

    def run(self, batches: Sequence[Batch], files: Files, peak: float) -> Generator[CellResult]:
        cores = torch.get_num_threads()
        jobs = self.jobs or (int(min(cores, self.memory / peak)) if self.device == "cpu" else 1)
        jobs = min(jobs, len(batches))
        if jobs <= 1:
            return (each for batch in batches for each in run_batch(batch, self.device, files))
        return self._in_processes(batches, files, jobs, threads=max(1, cores // jobs))

    def _in_processes(
        self, batches: Sequence[Batch], files: Files, jobs: int, threads: int
    ) -> Generator[CellResult]:
        """Use a pool for each process, since one process that dies breaks its whole pool."""
        context = multiprocessing.get_context("spawn")
        waiting = list(reversed(batches))
        idle: list[ProcessPoolExecutor] = []
        running: dict[Future[list[CellResult]], tuple[ProcessPoolExecutor, Batch]] = {}
        earlier = set(multiprocessing.active_children())
        try:
            while waiting or running:
                while waiting and len(running) < jobs:
                    pool = (
                        idle.pop() if idle else ProcessPoolExecutor(1, context, _start, (threads,))
                    )
                    with suppress(BrokenProcessPool):
                        future = pool.submit(run_batch, waiting[-1], self.device, files)
                        running[future] = pool, waiting.pop()
                # Once polars is imported, Ctrl-C no longer ends a wait that has no time limit.
                for future in wait(running, 0.2, FIRST_COMPLETED).done:
                    pool, batch = running.pop(future)
                    if not isinstance(future.exception(), BrokenProcessPool):
                        idle.append(pool)
                        yield from future.result()
                    elif len(batch) > 1:
                        waiting += [[cell] for cell in batch]
                    else:
                        yield batch[0].result(error=_DIED)
        finally:
            if running:  # interrupted: a long cell must not hold up the exit
                for child in set(multiprocessing.active_children()) - earlier:
                    child.terminate()
            for pool in [*idle, *(pool for pool, _ in running.values())]:
                pool.shutdown()


def _start(threads: int) -> None:
    torch.set_num_threads(threads)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    Thread(target=leave_with_parent, daemon=True).start()


def _run_alone(batch: Batch, device: str, files: Files) -> list[CellResult]:
    """Run one batch at a time, since a worker's threads share torch's random state."""
    with _lock:
        return run_batch(batch, device, files)


@dataclass(frozen=True)
class Cluster:
    device: str
    client: Any

    @property
    def memory(self) -> float:
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        return max((each["memory_limit"] or float("inf") for each in workers), default=float("inf"))

    def run(self, batches: Sequence[Batch], files: Files, peak: float) -> Generator[CellResult]:
        from distributed import as_completed

        if max(self.client.nthreads().values(), default=1) > 1:
            progress.note(
                "A worker runs one cell at a time, so its other threads are idle. Start workers "
                "with --nworkers -1 --nthreads 1. With --nworkers auto, Dask ignores --nthreads."
            )
        shipped = submit(self.client, partial(dict, files))
        sent = {
            submit(self.client, partial(_run_alone, batch, self.device), shipped): batch
            for batch in batches
        }
        for future in as_completed(sent, loop=self.client.loop):
            if future.status == "error":
                error = explain(future.exception())
                yield from (cell.result(error=error) for cell in sent[future])
                continue
            try:
                yield from future.result()
            except (OSError, CancelledError) as error:
                raise InputError(
                    "The connection to --scheduler was lost. Finished cells are stored: repeat "
                    "the command to go on."
                ) from error
