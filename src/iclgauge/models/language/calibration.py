"""A correction of label scores that is fitted once, on labelled rows, and then frozen."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize
from scipy.special import log_softmax

from iclgauge.arrays import Floats, Ints

_FOLDS = 5
# Normal priors round "no correction". They matter only while rows are few for the labels.
_OFFSET_SPREAD, _SCALE_SPREAD = 2.0, 1.0
_LEAST_SCALE = 0.01


@dataclass(frozen=True)
class Calibration:
    """Label probabilities become softmax(scale * log-probability + offsets)."""

    scale: float
    offsets: tuple[float, ...]

    def __call__(self, logs: Floats) -> Floats:
        return np.asarray(log_softmax(self.scale * logs + np.array(self.offsets), axis=1))

    @classmethod
    def fitted(cls, logs: Floats, truth: Ints) -> Self:
        """The most probable correction of [row, label] log-probabilities; the fit is convex."""
        rows, labels = np.arange(len(truth)), logs.shape[1]
        # Centred, so that the prior takes out what a prompt favours whatever the text.
        favoured = logs.mean(axis=0) - logs.mean()
        centred = logs - favoured
        centre = np.r_[1.0, np.zeros(labels)]
        precision = np.r_[_SCALE_SPREAD, np.full(labels, _OFFSET_SPREAD)] ** -2.0

        def objective(point: Floats) -> tuple[float, Floats]:
            corrected = log_softmax(point[0] * centred + point[1:], axis=1)
            errors = np.exp(corrected)
            errors[rows, truth] -= 1
            pull = precision * (point - centre)
            gradient = np.r_[(errors * centred).sum(), errors.sum(axis=0)] + pull
            return pull @ (point - centre) / 2 - corrected[rows, truth].sum(), gradient

        bounds = [(_LEAST_SCALE, None), *[(None, None)] * labels]
        scale, *offsets = optimize.minimize(objective, centre, jac=True, bounds=bounds).x
        return cls(float(scale), tuple((offsets - scale * favoured).tolist()))


def cross_fitted(logs: Floats, truth: Ints) -> Floats:
    """Each row corrected by a calibration that was fitted without it."""
    folds = np.arange(len(truth)) % _FOLDS
    corrected = np.empty_like(logs)
    for fold in np.unique(folds):
        held = folds == fold
        corrected[held] = Calibration.fitted(logs[~held], truth[~held])(logs[held])
    return corrected
