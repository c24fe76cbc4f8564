"""Threads that each train their own replicas.

torch splits every operation among its threads, which then wait for one another. A small model's
operations are too short for that to pay, and one busy core stalls them all.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

# Workers take turns at the interpreter lock, so further cores go to torch's own threads.
_MOST_WORKERS = 4


@dataclass(frozen=True)
class Workers:
    count: int = 1
    executor: ThreadPoolExecutor | None = None

    def in_passes(self, work: Callable[[slice], Tensor], rows: int, most: int) -> Tensor:
        """Run `work` on even slices of at most `most` rows, and join the results."""
        passes = min(rows, self.count * -(-rows // (most * self.count)))
        slices = [slice(k * rows // passes, (k + 1) * rows // passes) for k in range(passes)]
        each = self.executor.map if self.executor and passes > 1 else map
        return torch.cat(list(each(work, slices)))


ALONE = Workers()


@contextmanager
def workers(*, wanted: bool) -> Iterator[Workers]:
    """Share torch's threads among workers, if its thread counts can be set for each."""
    threads = torch.get_num_threads()
    count = min(threads, _MOST_WORKERS)
    if not wanted or count == 1 or "backend: OpenMP" not in torch.__config__.parallel_info():
        yield ALONE
        return

    def take_share() -> None:
        # A thread adopts the process's count on first use, which would undo an earlier setting.
        torch.get_num_threads()
        torch.set_num_threads(threads // count)

    try:
        with ThreadPoolExecutor(count, initializer=take_share) as executor:
            yield Workers(count, executor)
    finally:
        # The workers also changed the count that new threads adopt.
        torch.set_num_threads(threads)
