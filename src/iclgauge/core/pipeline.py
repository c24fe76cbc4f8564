"""The audit: fit each model, predict once into a table, and compute everything else from it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from time import monotonic
from typing import Any

from iclgauge import progress
from iclgauge.checkpoints import digest
from iclgauge.core import registry
from iclgauge.core.audit import Audit
from iclgauge.core.cache import Cache, PredictionCache
from iclgauge.core.cluster import on_workers
from iclgauge.core.leaderboard import (
    Entry,
    build_leaderboard,
    check_limits,
    counted_losses,
    paired_difference,
)
from iclgauge.core.levels import at_levels, shared_levels
from iclgauge.core.line_up import Contender, LineUp
from iclgauge.core.protocols import Files, Problem
from iclgauge.core.runner import Runner
from iclgauge.core.sections import add_sections
from iclgauge.errors import (
    DivergenceError,
    InputError,
    NotApplicableError,
    StoppedError,
    explain,
    out_of_memory,
)
from iclgauge.records.audit import AuditResult, Baseline, baseline_name
from iclgauge.records.training import ModelSummary
from iclgauge.settings.base import HOW_IT_RUNS
from iclgauge.words import counted

# What was made of the data. Options that say nothing of reading, such as --by, can change it.
_READ = {"variables", "layout", "context", "horizon", "period"}


def run_audit(
    problem: Problem,
    line_up: LineUp,
    cache: Cache,
    client: Any = None,
    before_diagnostics: Callable[[Audit, Files], None] | None = None,
) -> tuple[Audit, Files]:
    """The finished audit, and the files of its sections.

    With a Dask `client`, its workers predict. `before_diagnostics` gets the audit as it then is.
    """
    data, holdout, settings = problem.development, problem.holdout, problem.settings
    data.metric.check(holdout.table)
    check_limits(data.metric, settings)
    runners: dict[str, Runner] = {}
    entries: dict[str, Entry] = {}
    keys: dict[str, str] = {}
    errors: dict[str, Exception] = {}
    noun = holdout.queries.noun
    for name, each in sorted(line_up.candidates.items(), key=lambda x: x[1].learner.combines):
        rivals = {k: v for k, v in runners.items() if entries[k].role != "floor"}
        others = rivals if each.learner.combines else {}
        read = problem.summary.model_dump(include=_READ)
        split = [] if each.learner.frozen else [data.digest, read]
        made_of = [data.metric.name, *(keys[k] for k in others)] if others else []
        keys[name] = digest([version("iclgauge"), each.identity, *split, *made_of])[:32]
        try:
            runner = _fit(name, each, problem, others, cache, keys[name], client)
            entries[name] = _predict(runner, line_up, problem)
            runners[name] = runner
            made = f"{counted(runner.calls, noun)} in {runner.seconds:,.1f} s"
            progress.note(f"{name}: {made if runner.calls else f'its {noun}s were in the cache'}.")
        except StoppedError:
            raise
        except Exception as error:  # A user's model, or a library's, can raise anything.
            if isinstance(error, NotApplicableError) and not each.named:
                continue
            errors[name] = error
            _raise_if_none_is_left(line_up, errors)
            progress.note(f"{name} failed, and the audit goes on without it. {explain(error)}")

    entries, reported = _at_shared_levels(entries, problem)
    board = build_leaderboard(
        holdout.table,
        {name: entries[name] for name in line_up.candidates if name in entries},
        data.metric,
        settings,
        reported=[registry.metric(name) for name in reported],
        naive={baseline_name(k): entries[k].predicted for k in problem.naive if k in entries},
    )
    assert board.chosen is not None
    failures = line_up.failures | {name: explain(error) for name, error in errors.items()}
    result = AuditResult(
        **dict(board) | {"failures": failures | board.failures},
        data=problem.summary,
        model=ModelSummary(name=runners[board.chosen].description or board.chosen),
    )
    audit = Audit(
        table=holdout.table,
        predictions={name: entries[name].predicted for name in board.models},
        metric=data.metric,
        result=result,
        cap=settings.cap,
        problem=problem,
        runners={name: runners[name] for name in board.models},
        named=line_up.named,
        fitted=[
            name
            for name, each in line_up.candidates.items()
            if not (each.learner.frozen or name in problem.naive)
        ],
    )
    audit.result = result.model_copy(update={"baselines": _baselines(audit, entries)})
    asked = settings.model_dump(mode="json", exclude={"model", "model_option", *HOW_IT_RUNS})
    keys = {name: digest([key, data.digest, asked]) for name, key in keys.items()}

    def with_costs(result: AuditResult) -> Audit:
        models = {}
        for name, row in result.models.items():
            runner = runners[name]
            spent = {key: getattr(runner, key) for key in ("description", "calls", "seconds")}
            parts = [name, *runner.predictor.members]
            used = (own for part in parts for own in line_up.candidates[part].learner.covariates)
            models[name] = row.model_copy(update=spent | {"covariates": list(dict.fromkeys(used))})
        return replace(audit, result=result.model_copy(update={"models": models}))

    def so_far(result: AuditResult, files: Files) -> None:
        if before_diagnostics:
            before_diagnostics(with_costs(result), files)

    wanted = settings.diagnostics == "on"
    result, files = add_sections(audit, cache, keys, diagnostics=wanted, before_diagnostics=so_far)
    return with_costs(result), files


def _fit(
    name: str,
    each: Contender,
    problem: Problem,
    others: Mapping[str, Runner],
    cache: Cache,
    key: str,
    client: Any,
) -> Runner:
    began, learner = monotonic(), each.learner
    predictor = None
    if saved := None if learner.frozen else cache.load_files(key):
        with suppress(InputError):  # It cannot load its own files, so it is fitted again.
            predictor = learner.load(saved, others)
    if predictor is None:
        predictor = learner.fit(problem.development, others)
        cache.save_files(key, {} if learner.frozen else predictor.files)
    kept = PredictionCache(cache, key, costly=predictor.costly)
    remote = on_workers(client, learner, predictor, predictor.files)
    runner = Runner(name, predictor, kept if cache.folder or predictor.costly else None, remote)
    runner.seconds = monotonic() - began
    return runner


def _predict(runner: Runner, line_up: LineUp, problem: Problem) -> Entry:
    each = line_up.candidates[runner.name]
    holdout, validation = problem.holdout, problem.development.validation
    # Validation goes first, since the holdout's histories contain its answers.
    combined = any(other.learner.combines for other in line_up.candidates.values())
    if validation and problem.needs_validation(combined=combined):
        runner.predict(validation.queries)
    predicted, stepwise = holdout.rows(runner.predict(holdout.queries)), None
    if "stepwise" in runner.capabilities or holdout.queries.shape[1] == 1:
        stepwise = holdout.rows(runner.predict_stepwise(holdout.queries, holdout.answers))
    parts = [each, *(line_up.candidates[name] for name in runner.predictor.members)]
    assumed = " ".join(dict.fromkeys(filter(None, (part.learner.assumption for part in parts))))
    # A holdout that is independent by construction was drawn here, so no model has seen it.
    seen = holdout.table.assumption or problem.may_be_seen
    assumption = assumed if assumed and seen else None
    return Entry(predicted, each.role, each.named or not line_up.named, stepwise, assumption)


def _at_shared_levels(
    entries: Mapping[str, Entry], problem: Problem
) -> tuple[dict[str, Entry], list[str]]:
    """The entries as they are scored, and the metrics that can compare them."""
    levels = shared_levels(each.predicted for each in entries.values())
    if levels is None and (metric := problem.development.metric).needs_quantiles:
        raise InputError(
            f"The models share no quantile but the median, so --metric {metric.name} cannot "
            "compare them. Give them the same levels, or choose another metric."
        )
    cut = {
        name: replace(
            each,
            predicted=at_levels(each.predicted, levels),
            stepwise=each.stepwise and at_levels(each.stepwise, levels),
        )
        for name, each in entries.items()
    }
    return cut, [name for name in problem.metrics if levels is not None or name != "wql"]


def _raise_if_none_is_left(line_up: LineUp, errors: Mapping[str, Exception]) -> None:
    wanted = line_up.named or list(line_up.candidates)
    if all(name in errors for name in wanted):
        first = errors[wanted[0]]
        if isinstance(first, InputError | DivergenceError) or out_of_memory(first):
            raise first
        raise InputError(f"{wanted[0]} failed. {explain(first)}") from first


def _baselines(audit: Audit, entries: Mapping[str, Entry]) -> dict[str, Baseline]:
    """Each baseline beside the chosen model, with an interval for that one pair."""
    result, table, metric = audit.result, audit.table, audit.metric
    chosen, cap = entries[result.chosen or ""], audit.cap

    def gain(rival: Any, own: Any) -> Any:
        if rival is None or own is None:
            return None
        a, b = (counted_losses(table, each, metric, cap) for each in (rival, own))
        return paired_difference(table, a, b, metric)

    return {
        name: Baseline(
            description=audit.runners[name].description,
            target=row.risk.target,
            rollout=row.risk.rollout,
            target_gain=gain(entries[name].stepwise, chosen.stepwise),
            rollout_gain=gain(entries[name].predicted, chosen.predicted),
        )
        for name, row in result.models.items()
        if row.role != "model"
    }
