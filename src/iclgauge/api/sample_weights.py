"""Sample weights from plain arrays, for any trainer that takes `sample_weight`."""

from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from iclgauge.arrays import Floats, Ints, Names
from iclgauge.errors import InputError
from iclgauge.measure.discrepancy import shift_test
from iclgauge.measure.heads import MOST_DIRECTIONS, HeadBall, HeadInputs, codes_of
from iclgauge.records.weights import Weights
from iclgauge.reweight.eq5 import WIDE_REACH
from iclgauge.reweight.standalone import Method, weigh
from iclgauge.reweight.weighting import SourceAndTarget, check_share

_MISSING = ("nan", "None", "<NA>", "NaT")


def sample_weights(
    source_features: ArrayLike,
    source_responses: ArrayLike,
    target_features: ArrayLike,
    target_responses: ArrayLike | None = None,
    *,
    method: Method = "eq5",
    groups: ArrayLike | None = None,
    effective_share: float = 0.5,
    source_units: ArrayLike | None = None,
    target_units: ArrayLike | None = None,
    times: ArrayLike | None = None,
    force: bool = False,
    seed: int = 0,
) -> Weights:
    """Weight source rows so that a model trained on them suits the target.

    The weights are uniform unless a permutation test finds a shift at the 5% level. Whether they
    lower your model's error is a question for held-out target data.

    Args:
        source_features: [row, feature] numbers.
        source_responses: [row] or [row, output] numbers.
        target_features: [row, feature], with the source's columns in the same order.
        target_responses: Without them, only the features' distribution is matched.
        method: The paper's Eq. 5, a cross-fitted domain classifier's odds, or decay with age.
        groups: A label for each source row; rows with one label get one weight.
        effective_share: The least effective sample size to keep, as a share of the source rows.
        source_units: A label for each source row; rows with one label may depend on each other.
            Without it, the test takes the rows to be independent.
        target_units: The same for the target rows.
        times: When each source row falls, as numbers; for "recency".
        force: Fit weights even if no shift is found.
        seed: For the permutations and the classifier's folds.

    >>> rng = np.random.default_rng(0)
    >>> old, new = rng.normal(size=(300, 2)), rng.normal(0.5, size=(100, 2))
    >>> result = sample_weights(old, np.sin(old[:, 0]), new)
    >>> result.method, round(float(result.weights.mean()), 6)
    ('eq5', 1.0)
    """
    if method not in get_args(Method):
        raise InputError(f"method is {method!r}. Choose 'eq5', 'classifier' or 'recency'.")
    check_share(effective_share)
    X, X_target = _pair(source_features, target_features, "features")
    n, m = len(X), len(X_target)
    if target_responses is None:
        y = _table(source_responses, "source_responses")
    else:
        y, y_target = _pair(source_responses, target_responses, "responses")
        _check_rows(y_target, m, "target")
    _check_rows(y, n, "source")
    when = None if times is None else _table(times, "times").ravel()
    if (method == "recency") != (when is not None) or (when is not None and len(when) != n):
        raise InputError("method='recency' and times, one for each source row, go together.")

    if target_responses is None:
        # Residuals cannot be compared, so every row gets the source's typical one.
        typical = HeadBall.around(HeadInputs(X[:, None], _pilot_residuals(X, y))).radius
        residuals = np.full((n + m, 1, 1), typical)
    else:
        # A pilot fitted to the source alone would fit the target worse even with no shift.
        residuals = _pilot_residuals(np.vstack([X, X_target]), np.vstack([y, y_target]))
    source = HeadInputs(X[:, None], residuals[:n])
    target = HeadInputs(X_target[:, None], residuals[n:])
    shift = SourceAndTarget(
        source,
        target,
        np.arange(n) if source_units is None else _labels(source_units, n, "source_units"),
        n + np.arange(m) if target_units is None else _labels(target_units, m, "target_units"),
        times=when,
        ties=None if groups is None else _labels(groups, n, "groups"),
        seed=seed,
    )

    test = shift_test(source, target, shift.source_units, shift.target_units, seed=seed)
    if X.shape[1] > MOST_DIRECTIONS and HeadBall.between(source, target).width > MOST_DIRECTIONS:
        cut = (
            f"Only the {MOST_DIRECTIONS} leading principal directions of the {X.shape[1]} "
            "features were compared."
        )
        test = test.model_copy(update={"warnings": [*test.warnings, cut]})
    return weigh(shift, test, method, effective_share, reach=WIDE_REACH, force=force)


def _pilot_residuals(X: Floats, y: Floats) -> Floats:
    """[row, 1, output] residuals of a ridge head on whitened features, with one row's penalty."""
    centred = y - y.mean(axis=0)
    inputs = HeadInputs(X[:, None], centred[:, None])
    ball = HeadBall.around(inputs)
    whitened = (X - ball.centre) @ ball.whitener
    return np.asarray(centred - whitened @ (whitened.T @ centred) / (len(X) + 1))[:, None]


def _pair(source: ArrayLike, target: ArrayLike, what: str) -> tuple[Floats, Floats]:
    ours, theirs = _table(source, f"source_{what}"), _table(target, f"target_{what}")
    if ours.shape[1] != theirs.shape[1]:
        raise InputError(
            f"source_{what} has {ours.shape[1]} columns, but target_{what} has "
            f"{theirs.shape[1]}. Give the same columns in both."
        )
    names = [list(getattr(table, "columns", [])) for table in (source, target)]
    if all(names) and names[0] != names[1]:
        raise InputError(
            f"source_{what} has columns {names[0]}, but target_{what} has {names[1]}. "
            "Give the same columns in the same order."
        )
    return ours, theirs


def _table(values: ArrayLike, name: str) -> Floats:
    """[row, column] finite numbers; a vector is one column."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("it holds complex numbers")
        table = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} is not a dense table of numbers ({error}). Encode text and categories as "
            "numbers, such as one-hot columns, and remove missing values."
        ) from error
    if table.ndim not in (1, 2) or table.size == 0 or len(table) < 2:
        raise InputError(
            f"{name} has shape {table.shape}. Give [row] or [row, column], with 2 rows or more."
        )
    table = table.reshape(len(table), -1)
    if (bad := np.argwhere(~np.isfinite(table))).size:
        raise InputError(
            f"{name} has {len(bad)} NaN or infinite values, the first at row {bad[0, 0]}, column "
            f"{bad[0, 1]} (counting from 0). Fill them in or remove their rows."
        )
    return table


def _check_rows(responses: Floats, rows: int, side: str) -> None:
    if len(responses) != rows:
        raise InputError(
            f"{side}_features has {rows} rows, but {side}_responses has {len(responses)}. "
            "Give one response for each row."
        )


def _labels(values: ArrayLike, rows: int, name: str) -> Names | Ints:
    given = np.asarray(values)
    labels = given.astype(str)
    codes_of(labels, rows, name)
    is_text = np.array([isinstance(label, str) for label in given])
    if (missing := np.flatnonzero(np.isin(labels, _MISSING) & ~is_text)).size:
        raise InputError(
            f"{name} has no label at row {missing[0]} (counting from 0). Label every row."
        )
    return labels
