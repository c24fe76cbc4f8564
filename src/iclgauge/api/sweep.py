"""A user's grid of settings, crossed with seeds."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from iclgauge import progress
from iclgauge.errors import InputError
from iclgauge.records.studies import Chart, SweepResult
from iclgauge.reports.studies.charts import render
from iclgauge.reports.studies.terminal import plan_notes
from iclgauge.run import folder
from iclgauge.settings.studies import SweepSettings
from iclgauge.studies import output, plots
from iclgauge.studies.differences import as_table, compare, main_differences
from iclgauge.studies.executors import executor_for
from iclgauge.studies.grids import read_grid
from iclgauge.studies.own_code import importing_from
from iclgauge.studies.runner import plan
from iclgauge.studies.table import tidy


def sweep(
    grid: str | Path, *, out: str | Path | None = None, overwrite: bool = False, **options: Any
) -> SweepResult:
    """Train and measure every cell of a TOML grid, and write one table and its plots.

    Cells already in `out` (by default runs/ and the grid's name) are not run again. A cell that
    fails is listed in the result's `failed`; if all do, that is an `InputError`.
    """
    settings = SweepSettings.checked(options)
    path = Path(grid).expanduser()
    out = Path("runs", path.stem) if out is None else Path(out).expanduser()
    with importing_from(path.parent):
        return _sweep(path, out, settings, overwrite=overwrite)


def _sweep(path: Path, out: Path, settings: SweepSettings, *, overwrite: bool) -> SweepResult:
    read = read_grid(path, settings.seed, settings.seeds)
    plots.check_plots(read)
    with (
        executor_for(settings) as executor,
        output.claim_folder(
            out,
            ["results", "comparisons"],
            [path, *read.paths],
            overwrite=overwrite,
            dry_run=settings.dry_run,
        ) as held,
    ):
        run = plan(path.stem, read.points, read.files, held.store, executor.memory)
        if settings.dry_run:
            return run.summary()
        progress.note(*plan_notes(run.summary()))
        run.execute(executor, held.store)
        result = run.summary()
        if not result.reused + result.computed:
            first = (result.failed + result.too_large)[0]
            raise InputError(f"No cell of {path} finished. At {first.cell}: {first.reason}")

        table = tidy(run.points, run.results)
        charts = list(plots.charts(read, table))
        files = output.table_files("results", table) | chart_files(charts)
        differences = compare(read, table)
        if differences:
            files |= output.table_files("comparisons", as_table(differences))
        paths = [str(out / name) for name in (*files, output.SWEEP)]
        found = {
            "charts": charts,
            "comparisons": main_differences(differences, plots.plots_of(read, table)[0].y),
            "notes": run.notes(),
            "files": paths,
        }
        result = result.model_copy(update=found)
        # The plots of a grid that has since been edited would not match the table.
        files[output.SWEEP] = folder.record_bytes(result)
        held.publish(files, replacing=("plot-", "comparisons."))
    return result


def chart_files(charts: Iterable[Chart]) -> dict[str, bytes]:
    return {
        f"{chart.name}.{suffix}": content
        for chart in charts
        for suffix, content in render(chart).items()
    }
