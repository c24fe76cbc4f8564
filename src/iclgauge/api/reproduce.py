"""The paper's experiments, with a verdict on each claim."""

from pathlib import Path
from typing import Any

from iclgauge import progress
from iclgauge.api.sweep import chart_files
from iclgauge.errors import InputError
from iclgauge.records.studies import ExperimentResult, ReproduceResult
from iclgauge.reports.studies.terminal import plan_notes
from iclgauge.run import folder
from iclgauge.run.layout import json_bytes
from iclgauge.run.writing import paths_among
from iclgauge.settings.studies import ReproduceSettings
from iclgauge.studies import output
from iclgauge.studies.cells import Files
from iclgauge.studies.executors import executor_for
from iclgauge.studies.experiments import EXPERIMENTS, select_experiments
from iclgauge.studies.runner import Run, plan
from iclgauge.studies.table import tidy


def reproduce(
    *names: str, out: str | Path, overwrite: bool = False, **options: Any
) -> ReproduceResult:
    """Run the named experiments, or all of them, and judge the paper's claims.

    The names are fig2, fig4, fig5, table4, table5, stability and drift. With none, table4 runs
    only if `data` is given. `out` gets each experiment's table and figure, and verdicts.json.
    """
    settings = ReproduceSettings.checked(options)
    wanted, skipped = select_experiments(names, settings)
    files: Files = {}
    grids = {name: list(EXPERIMENTS[name].points(settings, files)) for name in wanted}
    out = Path(out).expanduser()
    inputs = list(paths_among([settings.data, settings.model]))
    with (
        executor_for(settings) as executor,
        output.claim_folder(
            out, wanted, inputs, overwrite=overwrite, dry_run=settings.dry_run
        ) as held,
    ):
        runs = [plan(name, grids[name], files, held.store, executor.memory) for name in wanted]
        results = [_summary(run, settings) for run in runs]
        if not settings.dry_run:
            progress.note(*(note for result in results for note in plan_notes(result)))
            for place, run in enumerate(runs):
                run.execute(executor, held.store)
                results[place] = _judged(run, settings, held)
    failed = [cell for result in results for cell in result.failed]
    if failed and not settings.dry_run and not any(r.reused + r.computed for r in results):
        raise InputError(f"No cell finished. At {failed[0].cell}: {failed[0].reason}")
    return ReproduceResult(experiments=results, skipped=skipped)


def _summary(run: Run, settings: ReproduceSettings) -> ExperimentResult:
    departures = EXPERIMENTS[run.name].departures(settings.scale)
    return ExperimentResult(**dict(run.summary()), scale=settings.scale, departures=departures)


def _judged(run: Run, settings: ReproduceSettings, held: output.Output) -> ExperimentResult:
    experiment, table = EXPERIMENTS[run.name], tidy(run.points, run.results)
    chart = experiment.chart(table)
    files = output.table_files(run.name, table) | chart_files([chart])
    result = _summary(run, settings).model_copy(
        update={
            "verdicts": [claim.verdict(run.name) for claim in experiment.claims(table)],
            "charts": [chart],
            "files": [str(held.path / name) for name in files],
        }
    )
    files[f"{run.name}.json"] = folder.record_bytes(result)
    held.publish(files | {output.VERDICTS: _verdicts(held.path, result)})
    return result


def _verdicts(out: Path, latest: ExperimentResult) -> bytes:
    """Collect the verdicts of every experiment in the folder that ran at this scale."""
    verdicts = []
    for name in EXPERIMENTS:
        path = out / f"{name}.json"
        try:
            result = latest if name == latest.name else folder.load_record(path, ExperimentResult)
        except InputError:
            continue
        if result.scale == latest.scale:
            verdicts += [verdict.model_dump() for verdict in result.verdicts]
    return json_bytes(verdicts)
