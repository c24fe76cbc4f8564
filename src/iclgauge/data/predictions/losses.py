"""Each row's loss under each model: NaN where the model gave nothing usable."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from iclgauge.arrays import Floats
from iclgauge.data.predictions.columns import Columns
from iclgauge.data.predictions.steps import refuse_rows
from iclgauge.data.tables import Table
from iclgauge.data.tables.cells import is_missing, listed, plain_labels
from iclgauge.errors import InputError
from iclgauge.settings.certify import Metric


@dataclass(frozen=True)
class RowLosses:
    metric: str
    values: Floats
    """[row, model]"""
    observed: NDArray[np.bool_]
    """[row]: whether there is an actual value to score against."""
    actual: Floats | None
    """[row], for squared and absolute error."""
    notes: list[str]


def error_of(difference: Floats, metric: str) -> Floats:
    with np.errstate(over="ignore"):
        return np.square(difference) if metric == "squared" else np.abs(difference)


def read_losses(table: Table, columns: Columns, metric: Metric | None) -> RowLosses:
    if columns.actual is None:
        return _given(table, columns.models, metric)
    numeric = table.kind(columns.actual) == "number"
    chosen = metric or ("squared" if numeric else "zero-one")
    notes = [] if metric else [f"With no --metric, {columns.actual!r} is scored by {chosen} loss."]
    if chosen == "zero-one":
        return _mistakes(table, columns.actual, columns.models, notes)
    values = table.number_matrix([columns.actual, *columns.models])
    actual = values[:, 0]
    losses = error_of(values[:, 1:] - actual[:, None], chosen)
    return RowLosses(chosen, losses, ~np.isnan(actual), actual, notes)


def _given(table: Table, models: list[str], metric: Metric | None) -> RowLosses:
    losses = table.number_matrix(models)
    refuse_rows(table, (losses < 0).any(axis=1), "a loss is negative. Give losses from 0 up.")
    if metric == "zero-one":
        other = ~(np.isin(losses, (0, 1)) | np.isnan(losses)).all(axis=1)
        refuse_rows(table, other, "a zero-one loss must be 0 or 1. Correct it, or drop --metric.")
    return RowLosses(metric or "given", losses, np.ones(table.height, dtype=bool), None, [])


def _mistakes(table: Table, actual: str, models: list[str], notes: list[str]) -> RowLosses:
    truth = _labels(table, actual)
    known = truth.drop_nulls().unique().sort().to_list()
    if doubtful := truth.filter(is_missing(truth)).drop_nulls().unique().sort().to_list():
        notes.append(f"Read as labels: {listed(doubtful)}. Leave a cell blank if it is missing.")
    losses = []
    for model in models:
        guess = _labels(table, model)
        guessed = guess.drop_nulls().unique().sort().to_list()
        foreign = sorted(set(guessed) - set(known))
        if len(known) > 1 and guessed and foreign == guessed:
            raise InputError(
                f"Column {model!r} of {table.name} has labels {listed(guessed)}, but {actual!r} "
                f"has {listed(known)}. Write them alike, or give another --metric."
            )
        if foreign:
            notes.append(f"{model!r} gives labels that are never right: {listed(foreign)}.")
        losses.append((guess != truth).cast(pl.Float64).to_numpy())
    notes.append("Labels were compared without regard to letter case or repeated spaces.")
    observed = truth.is_not_null().to_numpy()
    return RowLosses("zero-one", np.column_stack(losses), observed, None, notes)


def _labels(table: Table, column: str) -> pl.Series:
    """One blank is enough to make a program write the label 1 as 1.0."""
    text = plain_labels(table.text(column))
    return text.str.replace(r"^(-?[0-9]+)[.,]0{1,2}$", "${1}")
