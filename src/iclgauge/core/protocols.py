"""The five things that an audit is made of: Problem, Learner, Predictor, Metric and Section."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from iclgauge.arrays import Flags, Floats, Ints
from iclgauge.core.table import Predictions, PredictionTable
from iclgauge.errors import InputError
from iclgauge.records.base import Kind

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from iclgauge.core.audit import Audit
    from iclgauge.records.audit import AuditResult
    from iclgauge.records.data import DataSummary
    from iclgauge.settings.audit import AuditSettings

Files = Mapping[str, bytes]
"""Contents by path, relative to a run folder or to one model's place in it."""

Capability = Literal["runs", "stepwise", "trained", "tuned", "features", "prompted"]
"""A model "runs" if it can be called, which a column of saved predictions cannot. A "tuned"
one is a pretrained forecaster that was fine-tuned here."""


class Queries(ABC):
    """What a model is asked, in the user's units. Queries hold no answer."""

    noun: ClassVar[str] = "forecast"
    """What the answer to one is called."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Of the answers: [query, step, variable]."""

    @abstractmethod
    def take(self, index: Ints) -> Self:
        """A copy of some queries, through which no other can be reached."""

    @abstractmethod
    def keys(self) -> list[bytes]:
        """For each query, 16 bytes that differ wherever its prediction could."""

    @abstractmethod
    def with_context_of(self, donors: Ints) -> Self:
        """Each query behind the context of another, to test whether a model uses its own."""

    def rounds(self, index: Ints) -> list[Ints]:
        """Divide `index`, so that no query shows the answer to one of its own or a later part."""
        return [index]

    def batches(self, index: Ints, size: int) -> list[Ints]:
        """Divide `index` into batches."""
        return [index[start : start + size] for start in range(0, len(index), size)]


@dataclass(frozen=True, eq=False)
class Examples:
    """Queries and, apart from them, the truth."""

    queries: Queries
    answers: Floats
    """[query, step, variable], NaN where nothing was observed."""
    table: PredictionTable
    """A row for each observed answer, in the order of `answers`."""

    @property
    def observed(self) -> Flags:
        return ~np.isnan(self.answers)

    @property
    def query(self) -> Ints:
        """[row]: the query that each row of the table answers."""
        return np.arange(len(self.answers)).repeat(self.observed.sum(axis=(1, 2)))

    def take(self, index: Ints) -> Self:
        """Some of the examples. `index` must be in rising order."""
        rows = np.isin(self.query, index)
        queries, table = self.queries.take(index), self.table.take(rows)
        return replace(self, queries=queries, answers=self.answers[index], table=table)

    def rows(self, predicted: Predictions) -> Predictions:
        """Predictions for the queries, as a column of the table."""
        if (observed := self.observed).all() and predicted.replies is None:
            point, quantiles = predicted.point.ravel(), predicted.quantiles  # Views save memory.
            quantiles = None if quantiles is None else quantiles.reshape(len(point), -1)
            return replace(predicted, point=point, quantiles=quantiles)
        return predicted.take(observed)


@dataclass(frozen=True, kw_only=True, eq=False)
class Development:
    """All that fitting may see. A problem's own subclass adds its training data."""

    validation: Examples | None
    """None if the data is too short to spare any."""
    samples: Queries
    """A few queries, on which a Python object shows what it is."""
    digest: str
    """Differs wherever the data or its split does."""
    metric: Metric


class Problem(ABC):
    """One kind of data, read and split."""

    settings: AuditSettings
    summary: DataSummary
    development: Development
    holdout: Examples
    metrics: Sequence[str]
    """The metrics to report."""
    baselines: Sequence[str]
    """The learners that always run."""
    naive: Sequence[str]
    """The baselines whose error stands in for a tolerance that nobody gave."""
    floors: Sequence[str] = ()
    """Baselines that know what no model can. They are never chosen."""
    implied: Sequence[str] = ()
    """The learners that count as named when the user names none."""
    skipped: Sequence[str] = ()
    """The sections whose measurements have no meaning for this kind of data."""
    may_be_seen: bool = False
    """True if a model could have met the holdout, although its units are independent."""

    def line_up(self) -> Mapping[str, Mapping[str, object]]:
        """The learners to run when none is named or `implied`, each with its options."""
        return {}

    def needs_validation(self, *, combined: bool) -> bool:
        """True if every model must predict the validation queries before the holdout's.

        `combined` says that some learner is made of the others.
        """
        return False

    def companions(self, learner: Learner) -> Sequence[Learner]:
        """Baselines that this data sets beside a learner, such as itself without covariates."""
        return ()

    def files(self, audit: Audit) -> Files:
        """What a run keeps of this kind of data, beside the record and the models."""
        return {}


class Predictor(ABC):
    """A model that is ready to answer queries."""

    description: str = ""
    capabilities: frozenset[Capability] = frozenset({"runs"})
    batch_size: int | None = 256
    """None for no limit."""
    fails_by_query: bool = False
    """True if a batch that raises is asked again a query at a time, and only those that raise
    count as failed. Otherwise the model has no row."""
    mixes_cutoffs: bool = False
    """True if a batch may hold several cutoffs of one series. A later query then contains the
    answer to an earlier one, so the model must treat each query on its own."""
    parallel: Literal["threads", "processes"] | None = None
    """How a batch can be predicted on each core at once. Processes get a pickle of it."""
    cached: bool = True
    """False where predicting again costs less than reading the cache."""
    costly: bool = False
    """True if each batch must be saved at once, and no query may ever be sent twice."""
    members: Sequence[str] = ()
    """The other models that it is made of, and to which it only passes its queries on."""
    random: bool = False
    """True if it can give two predictions for one query."""
    files: Files = MappingProxyType({})
    """What `Learner.load` needs to make this predictor again. Never code or a pickle."""

    @abstractmethod
    def predict(self, queries: Any) -> Predictions:
        """Predict a batch. No prediction may depend on the other queries."""

    def predict_stepwise(self, queries: Any, answers: Floats) -> Predictions:
        """Predict each step from the true values before it. It needs "stepwise"."""
        raise NotImplementedError

    def steps_at_once(self) -> int | None:
        """How many steps it predicts before it goes on from its own predictions, if it does."""
        return None


class Learner(ABC):
    """A way to get a predictor. Register a subclass, and `--model` can name it."""

    names: ClassVar[tuple[str, ...]] = ()
    """What `--model` calls it. A name may be followed by a colon and an `argument`."""
    frozen: bool = False
    """True if it needs no data, so that its cached predictions outlive a change of split."""
    trains: bool = False
    """True if it trains a network here, which the paper's diagnostics can then retrain."""
    combines: bool = False
    """True if it is made of the other models, and so is fitted after them."""
    assumption: str | None = None
    """What must be true of the model's past for a certificate to hold."""
    covariates: Sequence[str] = ()
    """Those that it reads, set by `fingerprint`. It then gets a second row without them."""
    needs_covariates: bool = False
    """True if it cannot run without them, and so gets no such row."""

    def __init__(self, name: str, settings: AuditSettings, options: Mapping[str, Any]) -> None:
        self.name, self.settings, self.options = name, settings, dict(options)
        self.address = name
        """The name under which a run finds this learner again, if its row is renamed."""
        prefix, _, rest = name.partition(":")
        self.kind = prefix.lower()
        self.argument = rest if self.kind in self.names else name

    @classmethod
    def recognises(cls, name: str) -> bool:
        """True if an unregistered name, such as a hub's or a folder's, is of this kind."""
        return False

    def fingerprint(self, data: Any) -> Sequence[object]:
        """What sets this model apart, beside its name and options: its weights, or its recipe.

        It is called before any model is fitted, so it is the place to refuse data or settings.
        """
        return ()

    def refuse_options(self) -> None:
        """Refuse any --model-option or text after a colon, for a learner that takes none."""
        if self.kind in self.names and self.argument:
            raise InputError(f"--model {self.kind} takes nothing after a colon. Remove that part.")
        if self.options:
            raise InputError(f"{self.name} takes no --model-option. Remove {min(self.options)}.")

    def companions(self) -> Sequence[Learner]:
        """Baselines that this learner brings, such as the same model before its training."""
        return ()

    @abstractmethod
    def fit(self, data: Any, others: Mapping[str, Predictor]) -> Predictor:
        """Fit on the problem's `Development`. `others` is empty unless it `combines`."""

    def load(self, files: Files, others: Mapping[str, Predictor]) -> Predictor:
        """The predictor that left `files`, or an `InputError` if it is no longer the same one.

        A frozen learner is by default fitted on nothing.
        """
        if not self.frozen:
            raise InputError(f"{self.name} saves nothing of its fit, so it cannot be used again.")
        return self.fit(None, others)

    def portable(self, files: Files) -> Learner:
        """Return a copy that holds no data, and can `load` these files on another machine."""
        return type(self)(self.address, self.settings, self.options)


class Metric(ABC):
    """A loss for each row, and the figure that the losses make."""

    name: str
    label: str
    """For a column's heading, such as MASE."""
    description: str
    """A phrase that can follow "The error is"."""
    decides: bool = True
    """False if a lower figure is not simply better, so that it cannot choose a model."""
    needs_quantiles: bool = False
    bound: float | None = None
    """The largest loss that is possible, if there is one."""
    by_series: bool = False
    """True if the figure averages over series. Otherwise it pools all rows."""
    root: bool = False
    """True if the figure is the square root of the mean loss, as RMSE is. Bounds, tolerances and
    requirements are then roots too."""

    @abstractmethod
    def losses(self, table: PredictionTable, predicted: Predictions) -> Floats:
        """[row] losses, NaN where a prediction failed. Both arguments have the table's rows."""

    def obstacle(self, table: PredictionTable) -> str | None:
        """Why this table cannot be scored, as the end of a sentence, if it cannot."""
        return "needs actual values and predictions" if table.actual is None else None

    def check(self, table: PredictionTable) -> None:
        """Refuse a table that this metric cannot decide."""
        if not self.decides:
            raise InputError(
                f"--metric {self.name} cannot choose a model, since lower is not always better. "
                "It is reported anyway: choose another, such as mae."
            )
        if obstacle := self.obstacle(table):
            raise InputError(f"--metric {self.name} {obstacle}.")


@dataclass(frozen=True)
class Answer:
    headline: str
    """Complete without the detail, because the terminal shows nothing else."""
    detail: str = ""
    kind: Kind | None = "estimate"
    """None for a plain fact, such as a count."""
    brief: str = ""
    """A figure or a few words. With these, the answer goes on the page's first screen."""


@dataclass(frozen=True)
class Findings:
    """What a section measured."""

    records: Mapping[str, Any] = field(default_factory=dict)
    """Records or plain JSON. A key that the result does not declare goes under its `sections`."""
    not_measured: Mapping[str, str] = field(default_factory=dict)
    """Why a part is absent, by its key."""
    files: Files = field(default_factory=dict)
    risk: Mapping[str, Any] = field(default_factory=dict)
    """Further entries for the `risk` of the model that was measured."""


class Section(ABC):
    """One measurement, with its words and figures. Register a subclass to add it to audits."""

    name: str
    """Its key in `not_measured` when it does not apply."""
    title: str
    """Its heading on the page."""
    topic: str = ""
    """A word or two that opens its line in the terminal. With none, it has no line there."""
    order: int = 100
    """Sections are measured and shown from the lowest. Those from 50 on are diagnostics."""
    needs: frozenset[Capability] = frozenset()
    """It measures the chosen model if that has these, or else a named model that has."""
    prefers: frozenset[Capability] = frozenset()
    """A named model that has these too is measured in place of the chosen one."""
    slow: bool = False
    """True if a later audit of the same model and data should reuse the findings."""
    counts_calls: bool = False
    """True if it is measured again at the end, to count the calls that later sections made."""
    template: str = ""
    """Jinja source for the rest of its part of the page. It sees `result` and `figures`."""

    @property
    def diagnostic(self) -> bool:
        """True if it waits until the leaderboard is saved, and --diagnostics off skips it."""
        return self.order >= 50

    def applies(self, audit: Audit) -> bool:
        """True if the section belongs in this audit. If not, nothing mentions it."""
        return True

    @abstractmethod
    def measure(self, audit: Audit, model: str) -> Findings:
        """Measure the named row of the audit."""

    def answer(self, result: AuditResult) -> Answer | None:
        """The finding in a sentence. None leaves the section off the page."""
        return None

    def warnings(self, result: AuditResult) -> Iterable[str]:
        """What a reader must know before acting on the leaderboard."""
        return ()

    def figures(self, result: AuditResult) -> Mapping[str, Axes]:
        """Drawn from the record alone, by names that no other section uses."""
        return {}
