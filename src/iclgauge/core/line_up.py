"""Which models an audit runs, and what sets each apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from iclgauge import progress
from iclgauge.checkpoints import digest
from iclgauge.core import registry
from iclgauge.core.protocols import Learner, Problem
from iclgauge.errors import InputError, NotApplicableError
from iclgauge.records.leaderboard import Role
from iclgauge.settings.audit import AuditSettings


@dataclass(frozen=True)
class Contender:
    learner: Learner
    role: Role
    named: bool
    identity: str
    """A digest of its name, options and fingerprint."""
    brought_by: str | None = None
    """The model whose companion it is, and whose learner can load it."""


@dataclass
class LineUp:
    candidates: dict[str, Contender] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """Models of the default line-up that cannot run here, and why."""

    @property
    def named(self) -> list[str]:
        return [name for name, each in self.candidates.items() if each.named]

    @property
    def identities(self) -> dict[str, str]:
        return {name: each.identity for name, each in self.candidates.items()}


def make_learner(name: str, settings: AuditSettings, options: Mapping[str, object]) -> Learner:
    return registry.learner_class(name)(name, settings, options)


def choose_line_up(problem: Problem, named: Sequence[Learner]) -> LineUp:
    """The named learners, or else the problem's own line-up; then the baselines that apply.

    A named learner that cannot run stops the audit now, before any work is done.
    """
    line_up, settings = LineUp(), problem.settings

    def add(learner: Learner, *, named: bool, brought_by: str | None = None) -> None:
        name, options = learner.name, sorted(learner.options.items())
        identity = digest([name, options, *learner.fingerprint(problem.development)])
        role: Role = "baseline" if name in problem.baselines or brought_by else "model"
        role = "floor" if name in problem.floors else role
        line_up.candidates[name] = Contender(learner, role, named, identity, brought_by)

    for learner in named or [make_learner(name, settings, {}) for name in problem.implied]:
        if learner.name in line_up.candidates:
            raise InputError(f"Two models are called {learner.name}. Give each a name of its own.")
        add(learner, named=True)
    if line_up.named and set(line_up.named) <= set(problem.floors):
        raise InputError(
            f"{line_up.named[0]} knows what no model can, so it is always shown and never chosen. "
            "Name another --model."
        )
    unnamed = {} if line_up.named else problem.line_up()
    for name in [*unnamed, *problem.baselines]:
        try:
            if name not in line_up.candidates:
                add(make_learner(name, settings, unnamed.get(name, {})), named=False)
        except NotApplicableError:
            continue
        except InputError as error:
            line_up.failures[name] = str(error)
            progress.note(f"{name} is left out. {error}")
    for name, each in list(line_up.candidates.items()):
        for learner in (*each.learner.companions(), *problem.companions(each.learner)):
            if learner.name not in line_up.candidates:
                add(learner, named=False, brought_by=name)
    progress.note(f"Models: {', '.join(line_up.candidates)}.")
    return line_up
