"""Cases and models compared in pairs, seed by seed."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from iclgauge.records.studies import Difference
from iclgauge.studies.grids import SweepGrid
from iclgauge.studies.plots import place_name
from iclgauge.studies.table import levels, over_seeds

_ON_THE_TARGET = ("target", "rollout")
_COMPARED = (
    *(*_ON_THE_TARGET, "train", "source", "gap", "discrepancy", "beta_mean", "beta_max"),
    *("gradient_norm", "smoothness", "input_lipschitz", "loss_max"),
)
_MOST_IN_PAIRS = 8
# Differences that vary less than this share of their size differ by rounding alone.
_ROUNDING = 1e-9

BySeed = Mapping[int, float]
Placed = tuple[dict[str, Any], Difference]
"""A difference, after the values of the other axes."""


def compare(grid: SweepGrid, table: pl.DataFrame) -> list[Placed]:
    """Compare the values of each of the grid's compared axes, at each place on its other axes."""
    final = table.filter(
        pl.col("position").is_null(),
        pl.col("step").is_null(),
        pl.col("metric").is_in(_COMPARED),
        pl.col("learner").is_in(["model", "bayes"]),
    )
    found = []
    for axis in grid.compared:
        others = [name for name in grid.axes if name != axis]
        for (*values, metric), rows in final.group_by(*others, "metric", maintain_order=True):
            place = dict(zip(others, values, strict=True))
            where = {"axis": axis, "at": place_name(place), "metric": metric}
            pairs, seeds = list(_pairs(rows, axis, metric)), table["seed"].n_unique()
            found += [(place, _difference(*pair, seeds, len(pairs), where)) for pair in pairs]
    return found


def main_differences(differences: Sequence[Placed], metrics: Sequence[str]) -> list[Difference]:
    """Select the differences in `metrics` other than `train`, or else in the first measured."""
    found = [each for _, each in differences]
    present = [name for name in _COMPARED if any(each.metric == name for each in found)]
    wanted = set(metrics) & set(present) - {"train"} or present[:1]
    return [each for each in found if each.metric in wanted]


def as_table(differences: Sequence[Placed]) -> pl.DataFrame:
    axes = dict.fromkeys(name for place, _ in differences for name in place)
    rows = [
        axes
        | place
        | each.model_dump(include={"axis", "metric", "a", "b", "seeds"})
        | {"difference": each.difference.mean}
        | each.difference.model_dump(include={"low", "high"})
        | {"lower": each.lower}
        for place, each in differences
    ]
    types = {"low": pl.Float64, "high": pl.Float64, "lower": pl.String}
    return pl.DataFrame(rows, schema_overrides=types, infer_schema_length=None)


def _pairs(rows: pl.DataFrame, axis: str, metric: str) -> Iterator[tuple[str, BySeed, str, BySeed]]:
    """Yield all pairs of values (of many, each with the first), and each value with Bayes."""
    by_seed: dict[tuple[Any, str], dict[int, float]] = {}
    for value, learner, seed, figure in rows.select(axis, "learner", "seed", "value").iter_rows():
        by_seed.setdefault((value, learner), {})[seed] = figure
    values = levels(rows, axis, learner="model")
    names = {value: place_name({axis: value}) for value in values}
    for a, b in combinations(values, 2):
        if len(values) > _MOST_IN_PAIRS and a != values[0]:
            break
        if by_seed[a, "model"].keys() & by_seed[b, "model"].keys():
            yield names[a], by_seed[a, "model"], names[b], by_seed[b, "model"]
    for a in values:
        if metric in _ON_THE_TARGET and (a, "bayes") in by_seed:
            yield names[a], by_seed[a, "model"], "bayes", by_seed[a, "bayes"]


def _difference(
    a: str, ours: BySeed, b: str, theirs: BySeed, seeds: int, pairs: int, where: Mapping[str, str]
) -> Difference:
    """Compare by seed, with Bonferroni's correction for the number of `pairs`."""
    paired = np.array([ours[seed] - theirs[seed] for seed in ours if seed in theirs])
    interval, lower = over_seeds(paired, level=1 - 0.05 / pairs), None
    if np.ptp(paired) <= _ROUNDING * np.abs(paired).max():
        # Nothing varied with the seed, so the seeds say nothing of chance.
        interval = interval.model_copy(update={"low": None, "high": None})
    # The seeds that are missing may be the very ones that diverged.
    if len(paired) == seeds:
        lower = a if interval.surely_negative else b if interval.surely_positive else None
    return Difference(**where, a=a, b=b, seeds=len(paired), difference=interval, lower=lower)
