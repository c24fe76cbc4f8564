"""From a table to losses by unit and step, in an order that does not depend on the rows'."""

import hashlib
from dataclasses import dataclass

import numpy as np

from iclgauge.arrays import Floats, Ints
from iclgauge.data.predictions.columns import find_columns, possible_unit
from iclgauge.data.predictions.losses import RowLosses, read_losses
from iclgauge.data.predictions.steps import read_steps, refuse_rows
from iclgauge.data.tables import Table, read_table
from iclgauge.data.tables.cells import lookalike_notes
from iclgauge.errors import InputError
from iclgauge.settings.certify import CertifySettings
from iclgauge.words import counted


@dataclass(frozen=True)
class Predictions:
    """The rows that can be scored. A cell is one unit at one step."""

    table: Table
    models: list[str]
    metric: str
    unit_word: str
    dated: bool
    """The rows have steps or dates, so the units may move together."""
    shared: str | None
    """With no unit column: an unused one, such as a customer, whose values repeat."""
    unit: Ints
    """[row], from 0 with no number unused."""
    step: Ints
    """[row], from 0."""
    losses: Floats
    """[row, model], NaN where a prediction is missing."""
    actual: Floats | None
    absent: Ints
    """[unit, step]: forecasts that should be in the cell and are not; 1 if it would be empty."""
    notes: list[str]

    def totals(self, values: Floats) -> Floats:
        """[unit, step] sums of [row] values."""
        cell = self.unit * self.absent.shape[1] + self.step
        sums = np.bincount(cell, values, self.absent.size)
        return np.asarray(sums, dtype=np.float64).reshape(self.absent.shape)


def read_predictions(source: object, settings: CertifySettings) -> Predictions:
    table = read_table(source, settings)
    columns = find_columns(table, settings)
    losses = read_losses(table, columns, settings.metric)
    unit = _named_units(table, columns.unit) if columns.unit else _row_units(losses)
    steps = read_steps(table, columns, unit, settings.horizon)
    notes = [*columns.notes(table), *table.notes, *losses.notes, *steps.notes]
    if shared := possible_unit(table, columns):
        notes.append(
            f"{shared!r} has only {len(table.coded(shared).names):,} different values in "
            f"{table.height:,} rows. If rows that share one are alike, give it as --unit."
        )

    within = steps.ahead <= (settings.horizon or np.inf)
    kept = within & losses.observed
    if not kept.any():
        raise InputError(
            f"No row of {table.name} has an actual value to score. Check --actual and --horizon."
        )
    if beyond := int((~within).sum()):
        notes.append(f"Left out {counted(beyond, 'row')} beyond --horizon {settings.horizon}.")
    if (blank := within & ~losses.observed).any():
        notes.append(
            f"Left out {counted(int(blank.sum()), 'row')} with no actual value (first at "
            f"{table.place(int(blank.argmax()))}). The certificate does not cover such rows."
        )

    shape = (int(unit.max()) + 1, int(steps.ahead[within].max()))
    cell = unit * shape[1] + steps.ahead - 1
    written, scored = (
        np.bincount(cell[rows], minlength=shape[0] * shape[1]).reshape(shape)
        for rows in (within, kept)
    )
    absent = np.zeros_like(written) if steps.due is None else steps.due[:, : shape[1]] - written
    absent = np.maximum(absent, scored == 0)
    # A unit whose only rows lie beyond the horizon stays, so that --horizon cannot hide it.
    stays = scored.any(axis=1) | ~written.any(axis=1)
    horizon = int(steps.ahead[kept].max())

    rows = np.flatnonzero(kept)
    # Sums then come out the same to the last bit, however the file was sorted.
    ties = [] if losses.actual is None else [losses.actual[rows]]
    rows = rows[np.lexsort((*ties, *losses.values[rows].T, cell[rows]))]
    stepped = bool(columns.step or columns.cutoff or columns.time)
    return Predictions(
        table=table,
        models=columns.models,
        metric=losses.metric,
        unit_word="row" if not columns.unit else "series" if stepped else "unit",
        dated=stepped or any(table.kind(column) == "time" for column in table.columns),
        shared=shared,
        unit=(np.cumsum(stays) - 1)[unit[rows]],
        step=steps.ahead[rows] - 1,
        losses=losses.values[rows],
        actual=None if losses.actual is None else losses.actual[rows],
        absent=absent[stays, :horizon],
        notes=notes,
    )


def _named_units(table: Table, column: str) -> Ints:
    names, codes = table.coded(column)
    refuse_rows(table, codes < 0, f"column {column!r} names no unit. Fill it in.")
    table.notes.extend(lookalike_notes(names, column))
    return codes


def _row_units(losses: RowLosses) -> Ints:
    """Number nameless rows so that neither their order nor the size of their losses shows.

    Sorting removes the file's order. A fixed shuffle would then always put the same ranks first,
    which voids the betting bound, so each table seeds its own.
    """
    values = np.nan_to_num(losses.values, nan=-1.0)
    ties = [] if losses.actual is None else [losses.actual]
    order = np.lexsort((*ties, *values.T, losses.observed))
    digest = hashlib.sha256(values[order].astype("<f8").tobytes()).digest()
    unit = np.empty(len(order), dtype=np.int64)
    unit[order] = np.random.default_rng(list(digest)).permutation(len(order))
    return unit
