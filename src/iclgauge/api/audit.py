"""The audit: compare models on the user's data, and write the run."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from iclgauge import progress
from iclgauge.api.models import is_text, named_learners
from iclgauge.api.publishing import attach_tables, publish, table_files
from iclgauge.api.saved_models import model_files
from iclgauge.core.audit import Audit
from iclgauge.core.cache import Cache
from iclgauge.core.cluster import connected
from iclgauge.core.line_up import choose_line_up
from iclgauge.core.pipeline import run_audit
from iclgauge.core.protocols import Files, Learner, Problem
from iclgauge.problems.inputs import load_problem
from iclgauge.records.audit import AuditResult
from iclgauge.run import folder
from iclgauge.settings.audit import AuditSettings


def audit(
    source: Any,
    *,
    target: Any = None,
    demos: Any = None,
    out: str | Path | None = None,
    learner: Any = None,
    overwrite: bool = False,
    on_leaderboard: Callable[[AuditResult], None] | None = None,
    **options: Any,
) -> AuditResult:
    """Compare models on `source`, choose one, and say how far it can be trusted.

    A requirement that is not met raises nothing: it is listed in the result's `unmet`.

    Args:
        source: Series as a file, data frame or array; a list of files; "task:NAME"; a `Task`;
            or a function `(inputs, rng)` that labels inputs. With `text=`, `label=`,
            `completion=` or a language model, it is a table of labelled texts.
        target: Data from where the model will be used. By default, the source's latest values.
        demos: For text, the prompt's own demonstrations: a file or data frame, or a list of them.
        out: The run folder to write, with its report. Without it, nothing is written.
        learner: Your own model, or a dict of names to several: a function from a history to the
            next values, a `Forecaster`, a `Predictor`, or a causal torch module to train. For
            text it is a function from a text, or from chat `messages`, to a label or an answer.
        overwrite: Write to `out` even if it holds another run or other files.
        on_leaderboard: Called with the result so far, if diagnostics of a model are about to start.
        options: The command's other options, with underscores: `model=["ridge"], horizon=7`.
    """
    settings = AuditSettings.checked(options)
    run = partial(audit_problem, on_leaderboard=on_leaderboard)
    if demos is not None or is_text(settings):
        from iclgauge.api.text_runs import check_text_options, text_learners, text_problem

        settings.refuse_scheduler()
        check_text_options(settings, out)
        texts = text_problem(source, target, demos, learner, settings)
        inputs, named = [source, target, demos, settings.prompt], text_learners(texts, learner)
        return run(texts, learner, out, overwrite, inputs=inputs, named=named)
    problem = load_problem(source, target, settings)
    return run(problem, learner, out, overwrite, inputs=[source, target])


def audit_problem(
    problem: Problem,
    given: Any,
    out: str | Path | None,
    overwrite: bool,
    *,
    inputs: list[Any],
    named: Sequence[Learner] = (),
    more_files: Mapping[str, bytes] | None = None,
    on_leaderboard: Callable[[AuditResult], None] | None = None,
) -> AuditResult:
    settings = problem.settings
    if problem.summary.origin != "series":
        settings.refuse_scheduler()
    line_up = choose_line_up(problem, named or named_learners(problem, given))
    request = folder.request("audit", problem.summary, settings, line_up.identities)
    inputs = [*inputs, settings.init, settings.model]
    settled: dict[str, bytes] = {}

    def with_tables(found: Audit, files: Files) -> Files:
        if not settled:
            own = table_files(found) if writer else {}
            settled.update({**own, **problem.files(found), **(more_files or {})})
        return attach_tables(found, {**files, **settled})

    def before_diagnostics(found: Audit, files: Files) -> None:
        if on_leaderboard:
            on_leaderboard(found.result)
        if writer:
            files = {**with_tables(found, files), **model_files(found, line_up)}
            publish(place := writer.interim(), found, files, page=False)
            progress.note(
                f"The leaderboard is saved in {place.path}. If you stop the diagnostics that "
                "follow, iclgauge report can show it."
            )

    with (
        connected(settings.scheduler) as client,
        folder.claim(out, request, overwrite=overwrite, inputs=inputs) as writer,
    ):
        cache = Cache(writer.cache if writer else None)
        found, files = run_audit(problem, line_up, cache, client, before_diagnostics)
        files = with_tables(found, files)
        if writer:
            publish(writer, found, {**files, **model_files(found, line_up)})
    return found.result
