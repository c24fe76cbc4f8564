"""A sweep's measurements as one tidy table, and curves over its seeds."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtrit

from iclgauge.arrays import Floats
from iclgauge.records.base import Interval
from iclgauge.records.studies import THEOREMS, CellResult, Curve
from iclgauge.studies.cells import Point

MEASURED = {
    "cell": pl.String,
    "learner": pl.String,
    "metric": pl.String,
    "position": pl.Int64,
    "step": pl.Int64,
    "value": pl.Float64,
    "low": pl.Float64,
    "high": pl.Float64,
    "error": pl.String,
}


def tidy(points: Sequence[Point], results: Mapping[str, CellResult]) -> pl.DataFrame:
    """Build a table with a row for each measurement, and one for each cell that failed.

    Where theorems gave some of the rows, a last column has the kind of each.
    """
    names = dict.fromkeys(name for point in points for name in point.labels if name != "seed")
    places = pl.DataFrame(
        [_column(name, [point.labels.get(name) for point in points]) for name in [*names, "seed"]]
    ).with_columns(cell=pl.Series([point.cell.key for point in points]))
    rows = [
        {"cell": key, "error": result.error, **row}
        for key, result in results.items()
        for row in [each.model_dump() for each in result.measurements] or [{}]
    ]
    table = places.join(pl.DataFrame(rows, schema=MEASURED), on="cell", maintain_order="left_right")
    if not table["learner"].is_in(list(THEOREMS)).any():
        return table
    kind = pl.col("learner").replace_strict(THEOREMS, default="estimate")
    return table.with_columns(kind=pl.when(pl.col("error").is_null()).then(kind))


def _column(name: str, values: list[Any]) -> pl.Series:
    kinds = {type(value) for value in values if value is not None}
    if kinds <= {int, float} or kinds in ({str}, {bool}):
        return pl.Series(name, values, strict=False)
    texts = [each if each is None or isinstance(each, str) else json.dumps(each) for each in values]
    return pl.Series(name, texts)


@dataclass(frozen=True)
class SeedCurves:
    """One metric along one column of the table: [seed, x] values, NaN where a cell is absent."""

    x: list[Any]
    seeds: list[int]
    values: Floats

    def __sub__(self, other: "SeedCurves") -> "SeedCurves":
        return self.with_values(self.values - other.values)

    def present(self) -> "SeedCurves":
        """Drop the places where no seed has a value."""
        kept = np.flatnonzero(np.isfinite(self.values).any(axis=0))
        return SeedCurves([self.x[k] for k in kept], self.seeds, self.values[:, kept])

    def with_values(self, values: Floats) -> "SeedCurves":
        return SeedCurves(self.x, self.seeds, values)

    def curve(self, label: str, **how: Any) -> Curve:
        """Average over seeds, with 95% intervals."""
        columns = [column[np.isfinite(column)] for column in self.values.T]
        present = [(x, each) for x, each in zip(self.x, columns, strict=True) if len(each)]
        places = [x if type(x) in (int, float) else str(x) for x, _ in present]
        return Curve(label=label, x=places, y=[over_seeds(each) for _, each in present], **how)


def over_seeds(values: Floats, level: float = 0.95) -> Interval:
    """Return Student's interval. A few seeds say too little of skew to correct for it."""
    mean, n = float(values.mean()), len(values)
    if n == 1:
        return Interval(mean=mean, low=None, high=None)
    margin = stdtrit(n - 1, (1 + level) / 2) * values.std(ddof=1) / np.sqrt(n)
    return Interval(mean=mean, low=mean - margin, high=mean + margin)


def trace(table: pl.DataFrame, metric: str, along: str, **fixed: Any) -> SeedCurves:
    """Extract a metric. `fixed` filters by column; the default is the final model's mean."""
    wanted = {"learner": "model", "position": None, "step": None, **fixed, "metric": metric}
    wanted.pop(along, None)
    places = table.filter(
        pl.col(along).is_not_null(),
        *(pl.col(name).eq_missing(value) for name, value in wanted.items() if name not in MEASURED),
    )
    rows = places.filter(pl.col(name).eq_missing(value) for name, value in wanted.items())
    x = places[along].unique(maintain_order=True)
    xs = (x.sort() if x.dtype.is_numeric() else x).to_list()
    seeds = places["seed"].unique().sort().to_list()
    values = np.full((len(seeds), len(xs)), np.nan)
    for seed, place, value in zip(rows["seed"], rows[along], rows["value"], strict=True):
        values[seeds.index(seed), xs.index(place)] = value
    return SeedCurves(xs, seeds, values)


def levels(table: pl.DataFrame, column: str, **fixed: Any) -> list[Any]:
    """List the column's values, in the grid's order."""
    rows = table.filter(**fixed) if fixed else table
    return rows[column].drop_nulls().unique(maintain_order=True).to_list()
