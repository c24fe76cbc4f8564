"""Each command is a thin call of one public function. Heavy imports wait until it runs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from inspect import getdoc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from cyclopts import App, Parameter
from rich.console import Console

import iclgauge
from iclgauge.cli import groups
from iclgauge.errors import UnmetRequirementError

if TYPE_CHECKING:
    from iclgauge.records.base import Record
    from iclgauge.settings.base import Settings

R = TypeVar("R", bound="Record")
F = TypeVar("F", bound=Callable[..., None])

app = App(
    name="iclgauge",
    help="Measure how far an in-context learner can be trusted on data unlike its training data.",
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
    suppress_keyboard_interrupt=False,
)

_FLAT = Parameter(name="*")
Sources = Annotated[str, Parameter(help="Files of series, or a built-in task as task:NAME.")]
Targets = Annotated[
    list[str] | None, Parameter(help="A file from where the learner will be used. Repeats.")
]
Run = Annotated[Path, Parameter(help="The folder of a finished audit.")]
UnusedSeed = Annotated[int, Parameter(help="Has no effect: nothing here is random.")]
Overwrite = Annotated[bool, Parameter(help="Write to --out even if it holds something else.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Common:
    json: bool = False
    """Print only the result record on stdout."""
    config: Path | None = None
    """A TOML file of options. Those on the command line win."""

    def show(self, record: R, summary: Callable[[R, Console], None], wrote: object = None) -> None:
        if self.json:
            print(record.model_dump_json(indent=2))
            return
        console = Console(highlight=False)
        summary(record, console)
        if wrote:
            console.print(f"Wrote {wrote}", markup=False, emoji=False, soft_wrap=True)


_PLAIN = Common()


def _command(*, sort_key: int) -> Callable[[F], F]:
    """Register a command by name, so that its settings load only if it is the one that runs."""

    def register(function: F) -> F:
        app.command(f"{__name__}:{function.__name__}", help=getdoc(function), sort_key=sort_key)
        return function

    return register


def _given(settings: Settings | None) -> dict[str, Any]:
    return settings.model_dump(exclude_unset=True) if settings else {}


@_command(sort_key=1)
def demo(
    *,
    out: Annotated[Path, Parameter(help="The run folder to write.")] = Path("runs/demo"),
    overwrite: Overwrite = False,
    common: Common = _PLAIN,
    settings: Annotated[groups.AuditSettings | None, Parameter(name="*", show=False)] = None,
) -> None:
    """Audit a small model on a built-in shifted task.

    It takes the options of `audit` too, such as --seed and --device.
    """
    from iclgauge.reports.terminal import print_audit

    result = iclgauge.demo(out=out, overwrite=overwrite, **_given(settings))
    common.show(result, print_audit, out / "report.html")


@_command(sort_key=2)
def audit(
    *source: Sources,
    out: Annotated[Path, Parameter(help="The run folder to write.")],
    target: Targets = None,
    overwrite: Overwrite = False,
    common: Common = _PLAIN,
    settings: Annotated[groups.AuditSettings | None, _FLAT] = None,
) -> None:
    """Train a learner, and measure how far it can be trusted on the target."""
    from iclgauge.reports.terminal import print_audit

    result = iclgauge.audit(source, target=target, out=out, overwrite=overwrite, **_given(settings))
    common.show(result, print_audit, out / "report.html")


@_command(sort_key=3)
def predict(
    run: Run,
    file: Annotated[Path, Parameter(help="The series to continue.")],
    /,
    *,
    out: Annotated[Path, Parameter(help="The CSV file to write.")],
    overwrite: Overwrite = False,
    common: Common = _PLAIN,
    settings: Annotated[groups.PredictSettings | None, _FLAT] = None,
) -> None:
    """Forecast series with a run's model."""
    from iclgauge.reports.prediction import print_prediction

    result = iclgauge.predict(run, file, out=out, overwrite=overwrite, **_given(settings))
    common.show(result, print_prediction, out)


@_command(sort_key=4)
def stability(
    *source: Sources,
    out: Annotated[Path | None, Parameter(help="A folder for every sample's effect.")] = None,
    target: Targets = None,
    overwrite: Overwrite = False,
    common: Common = _PLAIN,
    settings: Annotated[groups.StabilitySettings | None, _FLAT] = None,
) -> None:
    """Measure how much training hinges on single samples, and on which."""
    from iclgauge.reports.terminal import print_stability

    options = _given(settings)
    result = iclgauge.stability(source, target=target, out=out, overwrite=overwrite, **options)
    common.show(result, print_stability, out)


@_command(sort_key=5)
def weights(
    source: Annotated[str, Parameter(help="A file of series, a plain table, or task:NAME.")],
    /,
    *,
    out: Annotated[Path, Parameter(help="The CSV file to write.")],
    target: Targets = None,
    overwrite: Overwrite = False,
    common: Common = _PLAIN,
    settings: Annotated[groups.WeightsSettings | None, _FLAT] = None,
) -> None:
    """Weight the source toward the target, for use in any trainer."""
    from iclgauge.reports.weights import print_weights

    options = _given(settings)
    result = iclgauge.weights(source, target=target, out=out, overwrite=overwrite, **options)
    common.show(result, print_weights, out)


@_command(sort_key=6)
def score(
    file: Annotated[Path, Parameter(help="The texts to label.")],
    /,
    *,
    demos: Annotated[list[str], Parameter(help="Labelled texts to demonstrate. Repeats.")],
    model: Annotated[str, Parameter(help="A causal language model: Hugging Face name or folder.")],
    out: Annotated[Path, Parameter(help="The CSV file to write.")],
    overwrite: Overwrite = False,
    common: Common = _PLAIN,
    settings: Annotated[groups.ScoreSettings | None, _FLAT] = None,
) -> None:
    """Score each label of each text with a language model, behind demonstrations."""
    from iclgauge.reports.scores import print_scores

    options = _given(settings)
    result = iclgauge.score(file, demos=demos, model=model, out=out, overwrite=overwrite, **options)
    common.show(result, print_scores, out)


@_command(sort_key=7)
def certify(
    file: Annotated[Path, Parameter(help="Predictions or losses on data the models never saw.")],
    /,
    *,
    out: Annotated[Path | None, Parameter(help="A folder for the record and the report.")] = None,
    overwrite: Overwrite = False,
    common: Common = _PLAIN,
    settings: Annotated[groups.CertifySettings | None, _FLAT] = None,
) -> None:
    """Certify any model's error and safe horizon from a table of its predictions.

    Nixtla's cross-validation layout needs no options.
    """
    from iclgauge.reports.terminal import print_certification
    from iclgauge.reports.wording import printable

    result = iclgauge.certify(file, out=out, overwrite=overwrite, **_given(settings))
    common.show(result, print_certification, out and out / "report.html")
    if result.unmet:
        raise UnmetRequirementError(printable(" ".join(result.unmet)))


@_command(sort_key=8)
def bounds(
    run: Annotated[Path | None, Parameter(help="A finished audit to take settings from.")] = None,
    /,
    *,
    seed: UnusedSeed = 0,
    common: Common = _PLAIN,
    settings: Annotated[groups.BoundsSettings | None, _FLAT] = None,
) -> None:
    """Evaluate the paper's theorems, as printed and in sound form."""
    from iclgauge.reports.bounds import print_bounds

    common.show(iclgauge.bounds(run, **_given(settings)), print_bounds)


@_command(sort_key=9)
def probe(
    run: Run,
    /,
    *,
    common: Common = _PLAIN,
    settings: Annotated[groups.ProbeSettings | None, _FLAT] = None,
) -> None:
    """Measure the Lipschitz and curvature constants of a run's model."""
    from iclgauge.reports.bounds import print_constants

    common.show(iclgauge.probe(run, **_given(settings)), print_constants)


@_command(sort_key=10)
def report(
    run: Run,
    /,
    *,
    seed: UnusedSeed = 0,
    common: Common = _PLAIN,
) -> None:
    """Redraw a run's report from its record."""
    from iclgauge.reports.terminal import print_audit, print_certification

    result, page = iclgauge.report(run), run / "report.html"
    if isinstance(result, iclgauge.CertifyResult):
        common.show(result, print_certification, page)
    else:
        common.show(result, print_audit, page)
