"""What a worker does with a batch of cells. Whatever goes wrong becomes a cell's result."""

import platform
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from iclgauge.errors import DivergenceError, InputError
from iclgauge.records.studies import CellResult, Measurement
from iclgauge.settings.studies import CellSettings
from iclgauge.studies.cells import Cell, Data
from iclgauge.studies.measures.numeric import measure
from iclgauge.studies.measures.prepared import prepare
from iclgauge.training.hardware import find_device


def run_batch(cells: Sequence[Cell], device: str) -> list[CellResult]:
    began = time.process_time()
    try:
        device = find_device(device)
        with TemporaryDirectory(prefix="iclgauge-") as folder:
            found = _measure(cells, device, Path(folder))
    except Exception as error:  # a user's task can raise anything
        if len(cells) > 1:
            # One replica that diverges stops its whole stack, so each gets a run of its own.
            return [result for cell in cells for result in run_batch([cell], device)]
        explained = isinstance(error, InputError | DivergenceError)
        reason = str(error) if explained else f"{type(error).__name__}: {error}"
        return [cells[0].result(error=reason)]
    share = (time.process_time() - began) / len(cells)
    versions = {name: version(name) for name in ("iclgauge", "torch", "numpy")}
    versions["python"] = platform.python_version()
    return [
        cell.result(measurements=rows, cpu_seconds=share, device=device, versions=versions)
        for cell, rows in zip(cells, found, strict=True)
    ]


def _measure(cells: Sequence[Cell], device: str, folder: Path) -> list[list[Measurement]]:
    source, target = (
        [_unpacked(data, folder) for data in side] for side in (cells[0].source, cells[0].target)
    )
    prepared = []
    for cell in cells:
        assert isinstance(cell.settings, CellSettings)
        prepared.append(
            prepare(source, target, cell.settings.model_copy(update={"device": device}))
        )
    return measure(prepared)


def _unpacked(data: Data, folder: Path) -> str | Path:
    if data.content is None:
        return data.name
    path = folder / data.digest[:8] / data.name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data.content)
    return path
