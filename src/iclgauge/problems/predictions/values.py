"""The truth and each model's output, for every row of the file, and the metrics that fit them."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from iclgauge.arrays import Flags, Floats
from iclgauge.core import registry
from iclgauge.core.protocols import Metric
from iclgauge.core.table import Predictions
from iclgauge.data.tables import Table
from iclgauge.data.tables.cells import is_missing, listed, plain_labels
from iclgauge.errors import InputError
from iclgauge.metrics.given import GivenLoss
from iclgauge.problems.predictions.columns import Columns
from iclgauge.problems.predictions.steps import refuse_rows
from iclgauge.settings.certify import CertifySettings
from iclgauge.words import counted

_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "pass": 1.0, "fail": 0.0}
_OF_NUMBERS = ("mae", "rmse", "mase", "wape", "smape", "bias", "wql", "coverage")


@dataclass(frozen=True, kw_only=True, eq=False)
class Values:
    metric: Metric
    reported: list[Metric]
    actual: Floats | None = None
    """None where `predicted` holds losses."""
    predicted: dict[str, Predictions]
    observed: Flags
    """Whether each row has an actual value to score against."""
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[Floats]:
        """The truth and the predictions, to sort by."""
        actual = [] if self.actual is None else [self.actual]
        return [*actual, *(own.point for own in self.predicted.values())]


def read_values(
    table: Table, columns: Columns, settings: CertifySettings, *, scaled: bool
) -> Values:
    """Read actual values and predictions. With a history (`scaled`), MASE is the default."""
    wanted = settings.metric and settings.metric.lower()
    if columns.actual is None:
        values = _given(table, columns, wanted)
    else:
        kinds = map(table.kind, [columns.actual, *columns.scored])
        numeric = next((kind for kind in kinds if kind != "empty"), "number") == "number"
        name = wanted or ("zero-one" if not numeric else "mase" if scaled else "squared")
        if name == "zero-one":
            blank = "not-labelled" if columns.judges else settings.blank_actual
            values = _labels(table, columns.actual, columns, blank)
        else:
            values = _numbers(table, columns.actual, columns, registry.metric(name))
        if not wanted:
            values.notes.append(f"With no --metric, the error is {values.metric.description}.")
    if settings.blank_actual == "no-answer" and (values.actual is not None or not columns.actual):
        raise InputError("--blank-actual no-answer is for labels. Give --metric zero-one with it.")
    return values


def _numbers(table: Table, actual: str, columns: Columns, metric: Metric) -> Values:
    names = [actual, *columns.scored]
    cells = dict(zip(names, table.number_matrix(names).T, strict=True))
    own = {name: {*m.quantiles, 0.5} for name, m in columns.models.items() if m.quantiles}
    shared = set.intersection(*own.values()) if own else set()
    reported, notes = list(_OF_NUMBERS), []
    if any(levels != shared for levels in own.values()):
        if len(shared) > 1:
            levels = ", ".join(f"{level:g}" for level in sorted(shared))
            notes.append(f"Quantiles are scored at the levels that all models have: {levels}.")
        elif metric.needs_quantiles:
            raise InputError(
                f"The models of {table.name} share no quantile but the median, so --metric "
                f"{metric.name} cannot compare them. Choose some with --predicted."
            )
        else:
            reported.remove("wql")
            notes.append("The models share no quantile but the median, so WQL is left out.")
    predicted = {}
    for name, model in columns.models.items():
        kept = sorted(shared if name in own and len(shared) > 1 else own.get(name, ()))
        parts = [cells[model.quantiles.get(level, model.point)] for level in kept]
        quantiles = np.column_stack(parts) if len(kept) > 1 else None
        predicted[name] = Predictions(cells[model.point], quantiles, (*kept,) * (len(kept) > 1))
    return Values(
        metric=metric,
        reported=list(map(registry.metric, reported)),
        actual=cells[actual],
        predicted=predicted,
        observed=~np.isnan(cells[actual]),
        notes=notes,
    )


def _given(table: Table, columns: Columns, name: str | None) -> Values:
    models = list(columns.models)
    read = read_scores if columns.holds == "scores" else read_numbers
    losses = np.column_stack([read(table, model.point) for model in columns.models.values()])
    if columns.holds == "scores":
        losses = 1 - losses
    refuse_rows(table, (losses < 0).any(axis=1), "a loss is negative. Give losses from 0 up.")
    between = ~(np.isin(losses, (0, 1)) | np.isnan(losses)).all(axis=1)
    allowed = ["zero-one", "given", "squared", "absolute", "mae"]
    if columns.holds == "scores":
        allowed = ["zero-one", "shortfall"]
        name = name or ("shortfall" if between.any() else "zero-one")
    name = name or "given"
    if name not in allowed:
        raise InputError(
            f"--metric {name} cannot be computed from {columns.holds}. Leave it out, or give "
            "--actual and --predicted."
        )
    if name == "zero-one":
        refuse_rows(table, between, "a zero-one loss must be 0 or 1. Correct it, or drop --metric.")
    metric = registry.metric(name)
    if not isinstance(metric, GivenLoss):
        # The option only says what the losses are, so they take its words.
        declared, metric = metric, GivenLoss()
        metric.name, metric.label, metric.description = name, declared.label, declared.description
    beside = {"zero-one": ["accuracy"], "shortfall": ["score"]}.get(name, [])
    return Values(
        metric=metric,
        reported=list(map(registry.metric, beside)),
        predicted=dict(zip(models, map(Predictions, losses.T), strict=True)),
        observed=np.ones(table.height, dtype=bool),
    )


def read_scores(table: Table, column: str) -> Floats:
    scores = read_numbers(table, column)
    outside = (scores < 0) | (scores > 1)
    refuse_rows(table, outside, "a score must lie from 0 to 1. Divide it by its top mark.")
    return scores


def read_numbers(table: Table, column: str) -> Floats:
    """Read a column of numbers, taking true/false, yes/no and pass/fail as 1/0."""
    if table.kind(column) == "text":
        words = table.text(column).str.to_lowercase()
        if (words.is_in(list(_WORDS)) | is_missing(words)).all():
            return words.replace_strict(_WORDS, default=None).to_numpy()
    return table.numbers(column)


def _labels(table: Table, actual: str, columns: Columns, blank: str | None) -> Values:
    truth = _normalised_labels(table, actual)
    known = truth.drop_nulls().unique().sort().to_list()
    notes = ["Labels were compared without regard to letter case or repeated spaces."]
    if doubtful := truth.filter(is_missing(truth)).drop_nulls().unique().sort().to_list():
        notes.append(f"Read as labels: {listed(doubtful)}. Leave a cell blank if it is missing.")
    predicted, answered = {}, np.zeros(table.height, dtype=bool)
    for name, model in columns.models.items():
        guess = _normalised_labels(table, model.point)
        guessed = guess.drop_nulls().unique().sort().to_list()
        foreign = sorted(set(guessed) - set(known))
        if len(known) > 1 and guessed and foreign == guessed:
            raise InputError(
                f"Column {name!r} of {table.name} has labels {listed(guessed)}, but {actual!r} "
                f"has {listed(known)}. Write them alike, or give another --metric."
            )
        if foreign:
            notes.append(f"{name!r} gives labels that are never right: {listed(foreign)}.")
        wrong = guess.ne_missing(truth) if blank == "no-answer" else guess != truth
        predicted[name] = Predictions(wrong.cast(pl.Float64).to_numpy())
        answered |= guess.is_not_null().to_numpy()
    observed, doubts = truth.is_not_null().to_numpy() | (blank == "no-answer"), []
    if blank is None and (unclear := answered & ~observed).any():
        doubts.append(
            f"{actual!r} is blank beside a prediction in {counted(int(unclear.sum()), 'row')}, "
            "and no requirement can be met until you say why. Give --blank-actual no-answer if "
            "the right answer there is none, or --blank-actual not-labelled to leave them out."
        )
    return Values(
        metric=registry.metric("zero-one"),
        reported=[registry.metric("accuracy")],
        predicted=predicted,
        observed=observed,
        notes=notes + doubts,
        doubts=doubts,
    )


def _normalised_labels(table: Table, column: str) -> pl.Series:
    """Read labels, with 1.0 as 1: programs write that if a column of integers has a blank."""
    text = plain_labels(table.text(column))
    return text.str.replace(r"^(-?[0-9]+)[.,]0{1,2}$", "${1}")
