"""Tell target episodes from source ones, scoring each with a model that never saw its unit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iclgauge.arrays import Floats, Ints, Names
from iclgauge.measure.heads import HeadBall, HeadInputs, codes_of

NO_OVERLAP = 0.05

_FOLDS = 5
_PENALTIES = (10.0, 1.0, 0.1, 0.01, 0.001)
_SIZE_EMPHASIS = 4.0  # the few size summaries should not be shrunk as hard as the many others


@dataclass(frozen=True, eq=False)
class DomainScores:
    """Estimates of log(target density / source density) at each episode."""

    source: Floats
    target: Floats

    @property
    def overlap(self) -> float:
        """The two error rates added: the shared probability mass, if the classifier is the best.

        A weaker classifier overstates the overlap.
        """
        errors = np.mean(np.sign(self.source) + 1) + np.mean(1 - np.sign(self.target))
        return min(1.0, float(errors) / 2)


def classify_domains(
    source: HeadInputs,
    target: HeadInputs,
    source_units: Names | Ints,
    target_units: Names | Ints,
    *,
    seed: int,
) -> DomainScores:
    """Cross-fit a class-balanced ridge logistic regression, its penalty chosen by held-out loss.

    With a single unit on either side nothing can be held out, and every score is 0.
    """
    # Imported here, so that a command that compares no domains does not wait for it.
    from sklearn.linear_model import LogisticRegression

    n = len(source)
    units = min(
        codes_of(source_units, n, "source_units").max(),
        codes_of(target_units, len(target), "target_units").max(),
    )
    X = _summaries(source.join(target))
    y = np.where(np.arange(len(X)) < n, -1.0, 1.0)
    best, least = np.zeros(len(X)), np.log(2)
    if units == 0:
        return DomainScores(best[:n], best[n:])
    folds = _folds(source_units, target_units, min(_FOLDS, units + 1), seed)
    models = [LogisticRegression(warm_start=True, max_iter=1000) for _ in range(_FOLDS)]
    for penalty in _PENALTIES:
        scores = np.zeros(len(X))
        for fold in np.unique(folds):
            held = folds == fold
            if np.unique(y[~held]).size == 2:
                mass = _balanced(y, ~held)
                model = models[fold].set_params(C=1 / penalty).fit(X, y, sample_weight=mass)
                scores[held] = model.decision_function(X[held])
        loss = _balanced(y, np.ones(len(y), dtype=bool)) @ np.logaddexp(0, -y * scores)
        if loss < least:
            best, least = scores, loss
        elif loss > 1.05 * least:
            break
    return DomainScores(best[:n], best[n:])


def overlap_warnings(overlap: float) -> list[str]:
    if overlap >= NO_OVERLAP:
        return []
    return [
        f"Source and target have almost no overlap ({overlap:.2f} on a scale of 0 to 1): a "
        "classifier tells nearly all of them apart. Weights cannot stand in for data that the "
        "source lacks; train on target data."
    ]


def _summaries(pooled: HeadInputs) -> Floats:
    """Return [episode, summary] inputs: mean features and residuals, and their sizes.

    No label is used: whitening that favoured the target's episodes would give them away.
    """
    ball = HeadBall.around(pooled)
    lifted = ball.lift(pooled)
    phi = lifted[:, :, 1 : ball.width]
    squares = np.einsum("esk,esk->ek", phi, phi) / phi.shape[1]
    # Logarithms, because sizes span orders of magnitude.
    bias = np.arcsinh(lifted[:, :, ball.width :].mean(axis=1))
    error = np.log(pooled.losses / ball.radius**2 + 0.01)
    sizes = np.log1p(squares.sum(axis=1)), error, error**2
    X = np.column_stack([phi.mean(axis=1), bias, np.log1p(squares), *sizes])
    spread = X.std(axis=0)
    X -= X.mean(axis=0)
    X /= np.where(spread > 1e-9, spread, np.inf)
    X[:, -len(sizes) :] *= _SIZE_EMPHASIS
    return X


def _folds(source_units: Names | Ints, target_units: Names | Ints, count: int, seed: int) -> Ints:
    """Deal each side's units evenly. A unit that is on both sides stays in one fold."""
    names = np.concatenate([np.asarray(units, dtype=str) for units in (source_units, target_units)])
    codes = np.unique(names, return_inverse=True)[1]
    units = np.random.default_rng(seed).permutation(codes.max() + 1)
    n = len(source_units)
    side = np.isin(units, codes[n:]).astype(int) - np.isin(units, codes[:n])
    fold = np.empty_like(units)
    fold[units[np.argsort(side, kind="stable")]] = np.arange(len(units)) % count
    return fold[codes]


def _balanced(y: Floats, used: NDArray[np.bool_]) -> Floats:
    """Give each class half of the weight, spread over its used episodes."""
    return np.asarray(used / (2 * np.where(y > 0, used[y > 0].sum(), used[y < 0].sum())))
