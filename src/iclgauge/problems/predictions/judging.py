"""A judge's scores on every row, beside true labels on a random sample of the rows."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.core.table import Groups
from iclgauge.data.tables import Table
from iclgauge.data.tables.cells import listed
from iclgauge.errors import InputError
from iclgauge.problems.predictions.columns import Columns
from iclgauge.problems.predictions.values import Values, read_scores
from iclgauge.stats.judge import looks_selected

OPINION = (
    "The scores are a judge's opinion, on which no requirement can be met. Label a random sample "
    "of the rows, and give --judge COL with the labels as --score COL."
)


@dataclass(frozen=True, eq=False)
class Judging:
    losses: dict[str, tuple[Floats, Floats]] | None = None
    """Each model's [unit] losses by the judge, and by the labels or NaN. Empty with no labels."""
    assumption: str | None = None
    doubts: list[str] = field(default_factory=list)


def find_labelled(file: Table, columns: Columns, values: Values) -> Values:
    """Mark the labelled rows. With a judge, a blank score means unlabelled, and not failed."""
    if not (judges := columns.judges):
        return values
    if values.metric.bound != 1:
        raise InputError(
            "--judge needs true labels that are right or wrong, or scored from 0 to 1. Give them "
            "as --score, or as --actual and --predicted with --metric zero-one."
        )
    if columns.actual:
        return values
    blank = np.isnan([own.point for own in values.predicted.values()])
    labelled = np.asarray(~blank.all(axis=0))
    if not labelled.any():
        raise InputError(f"No row of {file.name} has a true label. Add some, or give only --judge.")
    answered = ~np.isnan([read_scores(file, column) for column in judges.values()])
    if len(partly := np.flatnonzero(labelled & (blank & answered).any(axis=0))):
        row = int(partly[0])
        unit = listed([file.text(name)[row] for name in columns.unit])
        raise InputError(
            f"{f'{file.name}, unit {unit}' if unit else file.place(row)}: only some of the models "
            "have a true label. Label the same rows for every model, or certify each on its own."
        )
    # Nobody labels a row that has no answer, so such rows join the sample at the same rate.
    lost = ~answered.any(axis=0)
    rate = labelled[~lost].mean() if not lost.all() else 1.0
    due = math.ceil(rate * lost.sum()) - (labelled & lost).sum()
    labelled[np.flatnonzero(lost & ~labelled)[: max(due, 0)]] = True
    return replace(values, observed=labelled)


def read_judges(file: Table, columns: Columns, values: Values, units: Groups) -> Judging:
    if columns.opinion:
        return Judging({}, "the judge is right, as no true label checks it", [OPINION])
    if not columns.judges:
        return Judging()
    losses, doubts = dict[str, tuple[Floats, Floats]](), []
    counts = np.bincount(units.codes, values.observed)
    for name, column in columns.judges.items():
        judge = units.means(1 - np.nan_to_num(read_scores(file, column)))
        own = np.nan_to_num(values.predicted[name].point, nan=1) * values.observed
        losses[name] = judge, np.bincount(units.codes, own) / np.where(counts, counts, np.nan)
        if looks_selected(judge, counts > 0):
            doubts.append(
                f"The labelled rows are not a random sample: {column!r} differs between them and "
                "the rest by more than chance. No requirement can be met until they are."
            )
    return Judging(losses, "the labelled rows are a random sample", doubts)
