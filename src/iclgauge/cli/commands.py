"""Each command is a thin call of one public function. Heavy imports wait until it runs."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import iclgauge
from iclgauge.cli import groups
from iclgauge.cli.base import (
    FLAT,
    PLAIN,
    Common,
    Overwrite,
    Run,
    Sources,
    Targets,
    UnusedSeed,
    command,
    given,
)
from iclgauge.cli.summaries import show_leaderboard, summarise
from iclgauge.errors import UnmetRequirementError
from iclgauge.words import printable


@command(sort_key=1, first="out")
def demo(
    *,
    out: Annotated[Path, Parameter(help="The run folder to write.")] = Path("runs/demo"),
    overwrite: Overwrite = False,
    common: Common = PLAIN,
    settings: Annotated[groups.AuditSettings | None, Parameter(name="*", show=False)] = None,
) -> None:
    """Compare several models on generated shop sales, with no download.

    It takes the options of `audit` too, such as --seed and --device.
    """
    result = iclgauge.demo(out=out, overwrite=overwrite, **given(settings))
    common.show(result, summarise, out / "report.html")
    _fail_if_unmet(result.unmet)


@command(
    sort_key=2,
    first="out model horizon series time values known metric by require_risk prompt demos base_url",
)
def audit(
    *source: Sources,
    out: Annotated[Path, Parameter(help="The run folder to write.")],
    target: Targets = None,
    demos: Annotated[
        list[str] | None,
        Parameter(help="A file of labelled examples to show in the prompt. Repeats."),
    ] = None,
    overwrite: Overwrite = False,
    common: Common = PLAIN,
    settings: Annotated[groups.AuditSettings | None, FLAT] = None,
) -> None:
    """Compare models on your data, choose one, and say how far it can be trusted."""
    options = given(settings)
    with redirect_stdout(sys.stderr):  # What a user's model prints must not spoil --json.
        result = iclgauge.audit(
            source,
            target=target,
            demos=demos,
            out=out,
            overwrite=overwrite,
            on_leaderboard=show_leaderboard,
            **options,
        )
    common.show(result, summarise, out / "report.html")
    _fail_if_unmet(result.unmet)


@command(sort_key=3, first="out model future level text")
def predict(
    run: Run,
    file: Annotated[Path, Parameter(help="The series to continue, or texts to label.")],
    /,
    *,
    out: Annotated[Path, Parameter(help="The CSV or Parquet file to write.")],
    future: Annotated[Path | None, Parameter(help="The next values of --known columns.")] = None,
    overwrite: Overwrite = False,
    common: Common = PLAIN,
    settings: Annotated[groups.PredictSettings | None, FLAT] = None,
) -> None:
    """Forecast series, or label texts, with a run's model."""
    options = given(settings)
    with redirect_stdout(sys.stderr):
        result = iclgauge.predict(run, file, future=future, out=out, overwrite=overwrite, **options)
    common.show(result, summarise, out)


@command(sort_key=4, first="model actual history text")
def check(
    run: Annotated[Path, Parameter(help="The folder of a finished audit, or of certify.")],
    file: Annotated[Path, Parameter(help="Newer series, predictions with actuals, or labels.")],
    /,
    *,
    history: Annotated[Path | None, Parameter(help="Past values, for saved forecasts.")] = None,
    common: Common = PLAIN,
    settings: Annotated[groups.CheckSettings | None, FLAT] = None,
) -> None:
    """Say whether a run's promise holds on newer data: holds, broken or too early.

    The exit status is 3 if it is broken. No row counts twice, so run it as often as you like.
    """
    from iclgauge.reports.check import headline, print_check

    with redirect_stdout(sys.stderr):
        result = iclgauge.check(run, file, history=history, **given(settings))
    common.show(result, print_check, run / result.page)
    _fail_if_unmet([headline(result)] if result.verdict == "broken" else [])


@command(sort_key=4, first="out target effort twins twin_seeds steps screen", research=True)
def stability(
    *source: Sources,
    out: Annotated[Path | None, Parameter(help="A folder for every sample's effect.")] = None,
    target: Targets = None,
    overwrite: Overwrite = False,
    common: Common = PLAIN,
    settings: Annotated[groups.StabilitySettings | None, FLAT] = None,
) -> None:
    """Measure how much training depends on single samples, and on which."""
    from iclgauge.reports.stability import print_stability

    options = given(settings)
    result = iclgauge.stability(source, target=target, out=out, overwrite=overwrite, **options)
    common.show(result, print_stability, out)


@command(
    sort_key=5,
    first="out target method features response group effective_share force",
    research=True,
)
def weights(
    source: Annotated[str, Parameter(help="A file of series or texts, a table, or task:NAME.")],
    /,
    *,
    out: Annotated[Path, Parameter(help="The CSV file to write.")],
    target: Targets = None,
    overwrite: Overwrite = False,
    common: Common = PLAIN,
    settings: Annotated[groups.WeightsSettings | None, FLAT] = None,
) -> None:
    """Weight the source toward the target, for use in any trainer."""
    from iclgauge.reports.weights import print_weights

    options = given(settings)
    result = iclgauge.weights(source, target=target, out=out, overwrite=overwrite, **options)
    common.show(result, print_weights, out)


@command(sort_key=6, first="model out demos prompt shots text label label_names base_url")
def score(
    file: Annotated[Path, Parameter(help="The texts to label.")],
    /,
    *,
    model: Annotated[str, Parameter(help="A Hugging Face name or folder, or openai:NAME.")],
    out: Annotated[Path, Parameter(help="The CSV file to write.")],
    demos: Annotated[list[str] | None, Parameter(help="Labelled texts to show. Repeats.")] = None,
    overwrite: Overwrite = False,
    common: Common = PLAIN,
    settings: Annotated[groups.ScoreSettings | None, FLAT] = None,
) -> None:
    """Score each label of each text with a language model, behind demonstrations."""
    from iclgauge.reports.scores import print_scores

    options = given(settings)
    result = iclgauge.score(file, demos=demos, model=model, out=out, overwrite=overwrite, **options)
    common.show(result, print_scores, out)


@command(
    sort_key=5,
    first="out actual predicted score unit time cutoff history metric by tolerance require_risk",
)
def certify(
    *files: Annotated[Path, Parameter(help="Tables or logs, of data the models never saw.")],
    history: Annotated[Path | None, Parameter(help="The series' past values, for MASE.")] = None,
    out: Annotated[Path | None, Parameter(help="A folder for the record and the report.")] = None,
    overwrite: Overwrite = False,
    common: Common = PLAIN,
    settings: Annotated[groups.CertifySettings | None, FLAT] = None,
) -> None:
    """Compare any models, and bound their errors, from their predictions or scores.

    It reads tables, and the logs of lm-eval, Inspect and promptfoo. Nixtla's cross-validation
    layout needs no options.
    """
    from iclgauge.reports.terminal import print_result

    result = iclgauge.certify(
        files, history=history, out=out, overwrite=overwrite, **given(settings)
    )
    common.show(result, print_result, out and out / "report.html")
    _fail_if_unmet(result.unmet)


@command(
    sort_key=8,
    first="samples steps batch_size width layers heads horizon shots max_norm cap gap delta",
    research=True,
)
def bounds(
    run: Annotated[Path | None, Parameter(help="A finished audit to take settings from.")] = None,
    /,
    *,
    seed: UnusedSeed = 0,
    common: Common = PLAIN,
    settings: Annotated[groups.BoundsSettings | None, FLAT] = None,
) -> None:
    """Evaluate the paper's theorems, as printed and in sound form."""
    from iclgauge.reports.bounds import print_bounds

    common.show(iclgauge.bounds(run, **given(settings)), print_bounds)


@command(sort_key=9, first="episodes", research=True)
def probe(
    run: Run,
    /,
    *,
    common: Common = PLAIN,
    settings: Annotated[groups.ProbeSettings | None, FLAT] = None,
) -> None:
    """Measure the Lipschitz and curvature constants of a run's model."""
    from iclgauge.reports.bounds import print_constants

    common.show(iclgauge.probe(run, **given(settings)), print_constants)


@command(sort_key=12)
def report(
    run: Run,
    /,
    *,
    seed: UnusedSeed = 0,
    common: Common = PLAIN,
) -> None:
    """Redraw a run's report from its record."""
    common.show(iclgauge.report(run), summarise, run / "report.html")


def _fail_if_unmet(unmet: list[str]) -> None:
    if unmet:
        raise UnmetRequirementError(printable(" ".join(unmet)))
