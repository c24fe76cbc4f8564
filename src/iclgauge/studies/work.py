"""What a worker does with a batch of cells. Whatever goes wrong becomes a cell's result."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from iclgauge import progress
from iclgauge.errors import DivergenceError, InputError, explain
from iclgauge.learners.episodic import OnEpisodes
from iclgauge.problems.inputs import TrainingData, load_inputs
from iclgauge.records.studies import CellResult, TaskState
from iclgauge.run.folder import library_versions
from iclgauge.settings.studies import CellSettings, MixSettings
from iclgauge.studies import own_code
from iclgauge.studies.cells import Cell, Data, Files
from iclgauge.studies.measures.mixes import measure_mixes
from iclgauge.studies.measures.numeric import measure, measure_frozen
from iclgauge.studies.measures.prepared import Prepared, prepare
from iclgauge.studies.models import build_model, problem_of
from iclgauge.training.hardware import find_device


def run_batch(cells: Sequence[Cell], device: str, files: Files) -> list[CellResult]:
    """Train cells of one shape as replicas, and return their results."""
    began, used = time.process_time(), "cpu"
    try:
        with scratch() as folder:
            settings = cells[0].settings
            used = find_device(device, 0, settings if isinstance(settings, CellSettings) else None)
            found = _measure(cells, used, files, folder)
            states = [{"task": _as_run(c.source[0]), "model": _as_run(c.model)} for c in cells]
    except Exception as error:  # a user's task can raise anything
        # The GPU may be too small for the cell, or the user's module may not run on it.
        retry = device == "auto" and used != "cpu" and not isinstance(error, DivergenceError)
        if len(cells) == 1 and retry:
            return run_batch(cells, "cpu", files)
        if len(cells) == 1:
            return [cells[0].result(error=explain(error))]
        # One replica that diverges stops its whole stack, so each gets a run of its own.
        return [result for cell in cells for result in run_batch([cell], device, files)]
    share = (time.process_time() - began) / len(cells)
    versions = library_versions()
    return [
        cell.result(**own, **state, cpu_seconds=share, device=used, versions=versions)
        for cell, own, state in zip(cells, found, states, strict=True)
    ]


def _as_run(own: Data | None) -> TaskState | None:
    """Return the task's or model's state, with any further files that this cell read."""
    if own is None or own.state is None:
        return None
    own_code.check_unchanged(own.name)
    return TaskState(files=own_code.files_of(own.name) | own.state.files, draws=own.state.draws)


def _watching(own: Data | None) -> AbstractContextManager[None]:
    return own_code.watching(own.name) if own and own.state else nullcontext()


@contextmanager
def scratch() -> Iterator[Path]:
    """Yield a temporary folder and hide progress, since a sweep shows one bar for all cells."""
    with TemporaryDirectory(prefix="iclgauge-") as folder, progress.watched_by(None):
        try:
            yield Path(folder)
        except InputError as error:
            # The user knows the file by its name, not by this copy's path.
            message = str(error)
            for copy in Path(folder).glob("*/*"):
                message = message.replace(str(copy), copy.name)
            raise InputError(message) from error


def _measure(
    cells: Sequence[Cell], device: str, files: Files, folder: Path
) -> list[dict[str, Any]]:
    """Return each cell's measurements and notes. Only our transformer's cells are stacked."""
    source, target = cells[0].unpacked(files, folder)
    inputs: dict[int, TrainingData] = {}
    prepared = []
    for cell in cells:
        settings = cell.settings.model_copy(update={"device": device})
        if isinstance(settings, MixSettings):
            return [{"measurements": list(measure_mixes(source, target, settings))}]
        assert isinstance(settings, CellSettings)
        if settings.split_seed not in inputs:
            task = cell.source[0]
            if task.state:
                own_code.check_here(task.name, settings, task.state)
            with _watching(task):
                loaded = load_inputs(source, target, settings, settings.step_count)
            inputs[settings.split_seed] = loaded
        own = inputs[settings.split_seed]
        if cell.model:
            return [_measure_named(cell.model, Prepared.of(own, settings), source, target)]
        prepared.append(prepare(own, settings))
    found = zip(measure(prepared), prepared, strict=True)
    return [{"measurements": rows, "notes": each.notes} for rows, each in found]


def _measure_named(model: Data, cell: Prepared, source: Any, target: Any) -> dict[str, Any]:
    inputs, settings = cell.inputs, cell.settings
    problem = problem_of(inputs, settings, source, target)
    if model.state:
        own_code.check_here(model.name, settings, model.state, inputs.splits.train.dim)
    with _watching(model):
        given = build_model(model, cell, problem)
        if isinstance(given, OnEpisodes):
            rows = measure_frozen(cell, given)
        else:
            cell = prepare(inputs, settings, given)
            (rows,) = measure([cell])
    return {"measurements": rows, "notes": cell.notes}
