"""A sweep's folder: who may write to it, and its tables and plots."""

import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import polars as pl

from iclgauge.data.tables import csv_bytes
from iclgauge.errors import InputError
from iclgauge.run import layout, manifest
from iclgauge.run.ownership import holds_other_files, listed_in, remove_partial_files
from iclgauge.run.requests import WAYS_OUT
from iclgauge.run.swap import locked
from iclgauge.run.writing import check_inputs, replace_files
from iclgauge.studies.store import Store

SWEEP = "sweep.json"
VERDICTS = "verdicts.json"
_RECORDS = ("sweep", "fig2", "fig4", "fig5", "table4", "table5", "stability", "drift")


@dataclass(frozen=True)
class Output:
    path: Path
    store: Store
    overwrite: bool
    inputs: list[Path]

    def publish(self, files: Mapping[str, bytes], replacing: tuple[str, ...] = ()) -> None:
        """Write the files together, and drop earlier ones whose names start with `replacing`."""
        listed = _listed(self.path, overwrite=self.overwrite)
        dropped = [name for name in listed if name.startswith(replacing)]
        replace_files(
            self.path, listed, files, dropped, overwrite=self.overwrite, inputs=self.inputs
        )


@contextmanager
def claim_folder(
    out: Path, names: Iterable[str], inputs: Iterable[Path], *, overwrite: bool, dry_run: bool
) -> Iterator[Output]:
    """Lock `out`, which must be empty or hold a store. A dry run only reads it.

    `names` are those of the tables that will be written, which may not be among the `inputs`.
    """
    output = Output(out, Store(out), overwrite, list(inputs))
    tables = [f"{name}.{suffix}" for name in names for suffix in ("parquet", "csv", "json")]
    check_inputs(out, tables, output.inputs)
    if dry_run:
        yield output
        return
    if not (overwrite or output.store.exists()) and holds_other_files(out):
        raise InputError(f"{out} holds other files. {WAYS_OUT}")
    with locked(out):
        remove_partial_files(out)
        output.store.create()
        yield output


def table_files(name: str, table: pl.DataFrame) -> dict[str, bytes]:
    parquet = io.BytesIO()
    table.write_parquet(parquet)
    csv = csv_bytes(table.to_dict(as_series=False))
    return {f"{name}.parquet": parquet.getvalue(), f"{name}.csv": csv}


def _listed(out: Path, *, overwrite: bool) -> dict[str, str]:
    """Find the files that we wrote. Format 1 has no manifest, but its records name them."""
    listed = listed_in(out, overwrite=overwrite)
    if (out / layout.MANIFEST).exists():
        return listed
    for name in _RECORDS:
        record = layout.json_or_empty(out / f"{name}.json")
        if layout.format_of(record) and isinstance(files := record.get("files"), list):
            names = [f"{name}.json", *(PureWindowsPath(str(each)).name for each in files)]
            listed |= manifest.hashes_of(out, names + [VERDICTS] * ("verdicts" in record))
    return listed
