"""A correction of label scores that is fitted once, on labelled rows, and then frozen."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax

from iclgauge.arrays import Floats, Ints

CONTENT_FREE = ("N/A", "", "[MASK]")
"""Texts on which contextual calibration finds the labels that a prompt favours."""
_FOLDS = 5
_SCALE_SPREAD, _LEAST_SCALE = 1.0, 0.01


class _Prior(NamedTuple):
    centred: bool
    """Whether offsets start by taking out what the prompt favours whatever the text."""
    spread: float
    """The standard deviation of each offset about that start."""


_WIDE = _Prior(True, 2.0)
# With fewer rows a label than this, free offsets can do harm, so narrower priors compete.
_ENOUGH_ROWS = 20
_PRIORS = (_Prior(False, 0.01), _Prior(True, 0.01), _Prior(True, 0.5), _WIDE)


@dataclass(frozen=True)
class LabelCalibration:
    """Label probabilities become softmax(scale * log-probability + offsets)."""

    scale: float
    offsets: tuple[float, ...]

    def __call__(self, logs: Floats) -> Floats:
        return np.asarray(log_softmax(self.scale * logs + np.array(self.offsets), axis=1))

    @classmethod
    def fitted(cls, logs: Floats, truth: Ints) -> Self:
        """Fit the most probable correction of [row, label] log-probabilities."""

        def held_out(prior: _Prior) -> float:
            corrected = _by_folds(partial(cls._fit_with_prior, prior), logs, truth)
            return float(corrected[np.arange(len(truth)), truth].sum())

        few = 2 <= len(truth) < _ENOUGH_ROWS * logs.shape[1]
        return cls._fit_with_prior(max(_PRIORS, key=held_out) if few else _WIDE, logs, truth)

    @classmethod
    def _fit_with_prior(cls, prior: _Prior, logs: Floats, truth: Ints) -> Self:
        rows, labels = np.arange(len(truth)), logs.shape[1]
        favoured = prior.centred * (logs.mean(axis=0) - logs.mean())
        centred = logs - favoured
        centre = np.r_[1.0, np.zeros(labels)]
        precision = np.r_[_SCALE_SPREAD, np.full(labels, prior.spread)] ** -2.0

        def objective(point: Floats) -> tuple[float, Floats]:
            corrected = log_softmax(point[0] * centred + point[1:], axis=1)
            errors = np.exp(corrected)
            errors[rows, truth] -= 1
            pull = precision * (point - centre)
            gradient = np.r_[(errors * centred).sum(), errors.sum(axis=0)] + pull
            return pull @ (point - centre) / 2 - corrected[rows, truth].sum(), gradient

        bounds = [(_LEAST_SCALE, None), *[(None, None)] * labels]
        from scipy.optimize import minimize  # Slow to import, and every command loads this file.

        scale, *offsets = minimize(objective, centre, jac=True, bounds=bounds).x
        return cls(float(scale), tuple((offsets - scale * favoured).tolist()))


def cross_fitted(logs: Floats, truth: Ints) -> Floats:
    """Correct each row by a calibration that was fitted without it."""
    return _by_folds(LabelCalibration.fitted, logs, truth)


def _by_folds(fit: Callable[[Floats, Ints], LabelCalibration], logs: Floats, truth: Ints) -> Floats:
    folds = np.arange(len(truth)) % _FOLDS
    corrected = np.empty_like(logs)
    for fold in np.unique(folds):
        held = folds == fold
        corrected[held] = fit(logs[~held], truth[~held])(logs[held])
    return corrected
