"""Running a grid: reuse what is stored, set aside what cannot fit, and batch the rest."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from iclgauge import progress
from iclgauge.errors import InputError
from iclgauge.records.studies import CellResult, SweepResult, Unfinished
from iclgauge.studies.cells import PLACEMENT, Cell, Files, Point
from iclgauge.studies.costs import PROCESS_BYTES, Cost, Estimator
from iclgauge.studies.executors import Batch, Executor
from iclgauge.studies.store import Store

# Cells that differ only in these have models and batches of one shape.
_REPLICA_OPTIONS = PLACEMENT | {"seed", "split_seed", "weights", "group_share"}
# Larger stacks gain little, and leave other workers idle.
_MOST_REPLICAS = 8
_BATCH_BYTES = 2**30


@dataclass
class Run:
    """A grid's finished and pending cells. Build it with `plan`."""

    name: str
    points: Sequence[Point]
    files: Files
    results: dict[str, CellResult] = field(default_factory=dict)
    costs: dict[str, Cost] = field(default_factory=dict)
    """Of the cells that are to be run."""
    too_large: set[str] = field(default_factory=set)
    reused: int = 0

    @property
    def cells(self) -> dict[str, Cell]:
        return {point.cell.key: point.cell for point in self.points}

    def execute(self, executor: Executor, store: Store) -> None:
        cells = self.cells
        # An earlier grid of the same command may have made some since the plan.
        for key in list(self.costs):
            if result := store.finished(cells[key]):
                self.results[key] = result
                self.reused += 1
                del self.costs[key]
        if not self.costs:
            return
        batches = sorted(self._batches(), key=self._seconds, reverse=True)
        peak = PROCESS_BYTES + max(len(each) * self.costs[each[0].key].memory for each in batches)
        with (
            progress.task(f"Running {self.name}", sum(map(self._seconds, batches))) as advance,
            # Closing stops the workers, even if an interrupt or a full disk comes while saving.
            closing(executor.run(batches, self.files, peak)) as results,
        ):
            for result in results:
                store.save(result)
                self.results[result.key] = result
                advance(self.costs[result.key].seconds)

    def summary(self) -> SweepResult:
        places = {point.cell.key: point.place for point in reversed(self.points)}
        unfinished = [
            Unfinished(key=key, cell=places[key], reason=error)
            for key in self.cells
            if key in self.results and (error := self.results[key].error) is not None
        ]
        return SweepResult(
            name=self.name,
            cells=len(places),
            reused=self.reused,
            computed=len(self.results) - len(unfinished) - self.reused,
            earlier_split=any(cell.earlier_split for cell in self.cells.values()),
            failed=[each for each in unfinished if each.key not in self.too_large],
            too_large=[each for each in unfinished if each.key in self.too_large],
            estimated_seconds=sum(cost.seconds for cost in self.costs.values()),
            estimated_bytes=max((PROCESS_BYTES + c.memory for c in self.costs.values()), default=0),
            cpu_seconds=sum(result.cpu_seconds for result in self.results.values()),
        )

    def notes(self) -> list[str]:
        """Collect the cells' distinct notes, and warn if the seeds share their data."""
        notes = [note for key in self.cells for note in self.results[key].notes]
        settings = [cell.settings.model_dump() for cell in self.cells.values()]
        seeds, splits = ({each.get(name) for each in settings} for name in ("seed", "split_seed"))
        if len(splits) < len(seeds):
            notes.append("The seeds share their data, so intervals cover only training's noise.")
        return list(dict.fromkeys(notes))

    def _batches(self) -> Iterator[Batch]:
        """Batch the cells without regard to the executor, so each computes the same numbers."""
        shapes: dict[str, list[Cell]] = {}
        for key, cell in self.cells.items():
            if key in self.costs:
                shapes.setdefault(_shape(cell), []).append(cell)
        for cells in shapes.values():
            cost = self.costs[cells[0].key]
            most = (
                min(_MOST_REPLICAS, max(1, int(_BATCH_BYTES / cost.memory))) if cost.stacks else 1
            )
            count = -(-len(cells) // most)
            yield from (cells[start::count] for start in range(count))

    def _seconds(self, batch: Batch) -> float:
        return sum(self.costs[cell.key].seconds for cell in batch)


def plan(name: str, points: Sequence[Point], files: Files, store: Store, memory: float) -> Run:
    run, estimate = Run(name, _on_one_split(points, store), files), Estimator(files)
    for key, cell in run.cells.items():
        if result := store.finished(cell):
            run.results[key] = result
            run.reused += 1
        else:
            _schedule(run, cell, estimate, memory)
    return run


def _on_one_split(points: Sequence[Point], store: Store) -> Sequence[Point]:
    """Reuse version 0.1's cells on series only if all are finished and no newer one exists."""
    cells = {point.cell.key: point.cell for point in points if point.cell.on_series}
    earlier = {key: replace(cell, earlier_split=True) for key, cell in cells.items()}
    if not all(map(store.finished, earlier.values())) or any(map(store.finished, cells.values())):
        return points
    return [replace(point, cell=earlier.get(point.cell.key, point.cell)) for point in points]


def _schedule(run: Run, cell: Cell, estimate: Estimator, memory: float) -> None:
    try:
        cost = estimate(cell)
    except InputError as error:
        run.results[cell.key] = cell.result(error=str(error))
        return
    needed = PROCESS_BYTES + cost.memory
    if needed <= memory:
        run.costs[cell.key] = cost
        return
    run.too_large.add(cell.key)
    reason = f"It needs about {needed / 1e9:,.1f} GB, and a worker has {memory / 1e9:,.1f} GB."
    run.results[cell.key] = cell.result(error=reason)


def _shape(cell: Cell) -> str:
    """Return a key for cells that can stack. It names a task, whose digest varies by seed."""
    named = [each.name if each.is_task else each.digest for each in cell.source + cell.target]
    return f"{named} {len(cell.source)} {cell.chosen(without=_REPLICA_OPTIONS)}"
