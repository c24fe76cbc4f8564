"""All that a result says, in order. The page and the terminal both show this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from iclgauge.core import registry
from iclgauge.core.protocols import Answer, Section
from iclgauge.errors import explain
from iclgauge.records.audit import AuditResult
from iclgauge.reports import promises, verdict
from iclgauge.reports.standings import Standings
from iclgauge.reports.wording import shortened
from iclgauge.words import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DIAGNOSTICS = 50
"""The `order` from which a section is one of the paper's diagnostics."""


@dataclass(frozen=True, eq=False)
class Part:
    """One answer and the evidence for it, with the fields of a `Section`."""

    name: str
    title: str
    """Empty for the leaderboard's own answers, which the page lays out itself."""
    topic: str
    order: int
    answer: Answer
    template: str = ""
    figures: Callable[[], Mapping[str, "Axes"]] = dict
    section: Section | None = None


class Outline:
    def __init__(self, result: AuditResult) -> None:
        self.result, self.board = result, Standings(result)
        self.choice = verdict.choice(self.board)
        self.warnings = list(verdict.warnings(self.board))
        self.requirements = list(promises.requirements(self.board))
        self.assumptions = promises.assumptions(self.board)
        found = [*self._promises(), *map(self._part, registry.sections())]
        parts = {part.name: part for part in found if part}
        for section in registry.sections():
            try:
                self.warnings += section.warnings(result)
            except Exception as error:  # As in `_part`.
                self.warnings.append(f"{section.title} could not be shown. {explain(error)}")
        ordered = sorted(parts.values(), key=lambda part: part.order)
        self.findings = [part for part in ordered if part.order < DIAGNOSTICS]
        self.diagnostics = [part for part in ordered if part.order >= DIAGNOSTICS]
        # Beside the bound on the next period, a second and lower bound would only mislead.
        later = "average" if self.board.bounds.next_period else None
        self.opening = [part for part in self.findings if part.answer.brief and part.name != later]
        """The answers on the page's first screen."""

    @property
    def title(self) -> str:
        data = self.result.data
        source = shortened(data.source, 60)
        if data.origin == "predictions":
            return f"Predictions in {source}"
        target = data.target and data.source not in data.target and shortened(data.target, 60)
        return f"Audit of {source}" + (f" on {target}" if target else "")

    @property
    def extent(self) -> str:
        """What was scored, such as "40 series, 12 cutoffs, 4 steps ahead"."""
        data, certificate = self.result.data, self.board.bounds.certificate
        sizes = [counted(certificate.units, self.board.unit)]
        if certificate.unit == "period" and data.cutoffs:
            sizes = [counted(data.target_units, "series")]
        if data.cutoffs:
            sizes.append(counted(data.cutoffs, "cutoff"))
        if data.horizon > 1 and data.origin != "text":
            sizes.append(
                f"{data.horizon:,} steps ahead" + f" of {data.step} each" * bool(data.step)
            )
        return ", ".join(sizes)

    def measured_on(self, part: Part) -> str:
        """Name the model that a part was measured on."""
        return shortened(self.result.measured_on.get(part.name, self.board.chosen.name), 48)

    def _promises(self) -> list[Part]:
        board = self.board
        ahead = "How far ahead" if len(board.bounds.horizon.steps) > 1 else "Tolerance"
        answers = {
            ("error", "Error so far"): promises.observed(board),
            ("floor", "Bayes floor"): verdict.distance_to_floor(board),
            ("next-period", "Next period"): promises.next_period(board),
            ("average", "On average"): promises.certificate(board),
            ("horizon", ahead): promises.horizon(board),
        }
        return [Part(name, "", topic, 0, own) for (name, topic), own in answers.items() if own]

    def _part(self, section: Section) -> Part | None:
        """Get a section's answer. If it raises, show the error rather than lose the report."""
        names = section.name, section.title, section.topic, section.order
        try:
            answer = section.answer(self.result)
        except Exception as error:
            return Part(*names, Answer(f"This could not be shown. {explain(error)}"))
        figures = partial(section.figures, self.result)
        return Part(*names, answer, section.template, figures, section) if answer else None
