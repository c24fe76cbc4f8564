"""Ridge autoregressions: one pooled over the training episodes, one fitted on each prompt."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from iclgauge.arrays import Floats
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.nets.learner import Forecaster

# Values in a chunk's largest array: enough to hide call overhead, few enough for the cache.
_AT_ONCE = 2**20
# An unstable fit's rollout is held here, so that its loss is huge but still a number.
RUNAWAY = 1e15
_LEAST_SHARE = 1e-12


@dataclass(frozen=True, eq=False)
class PooledRidge(Forecaster):
    """The change in each variable, as a linear function of all variables' last `lags` values."""

    lags: int
    coefficients: Floats
    """[variable * lag, variable], oldest lag first."""
    intercept: Floats
    past: int = 0
    known: int = 0
    """The last variables are covariates: so many that are forecast, then so many that are given."""

    @classmethod
    def of(cls, saved: Mapping[str, Any]) -> Self:
        arrays = {name: np.array(saved[name]) for name in ("coefficients", "intercept")}
        return cls(**{**saved, **arrays})

    def forecast(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        recent = _padded(episodes.prompts, self.lags)[:, -self.lags :].transpose(0, 2, 1)
        forecasts = np.empty((len(episodes), episodes.horizon, episodes.dim))
        scored = np.arange(episodes.dim) < episodes.dim - self.past - self.known
        given = (np.arange(episodes.dim) >= episodes.dim - self.known) | (scored & (not rollout))
        for step in range(episodes.horizon):
            change = recent.reshape(len(episodes), len(self.coefficients)) @ self.coefficients
            forecast = np.clip(recent[..., -1] + change + self.intercept, -RUNAWAY, RUNAWAY)
            # A covariate comes back as it is, so that it adds nothing to a loss.
            forecasts[:, step] = np.where(scored, forecast, episodes.outputs[:, step])
            latest = np.where(given, episodes.outputs[:, step], forecast)
            recent = np.concatenate([recent[..., 1:], latest[..., None]], axis=-1)
        return forecasts


def fit_pooled(train: NumericEpisodes, lags: int, penalties: Sequence[float]) -> list[PooledRidge]:
    """For each penalty, minimise mean squared error over all output steps + penalty * |w|^2."""
    size = lags * train.dim
    gram, cross = np.zeros((size + 1, size + 1)), np.zeros((size + 1, train.dim))
    for chunk in _chunks(train, train.horizon * size):
        padded = _padded(chunk.values, lags)[:, chunk.prompt_len :]
        windows = sliding_window_view(padded, lags + 1, axis=1)  # [episode, step, variable, lag]
        rows = _with_ones(windows[..., :-1].reshape(-1, size))
        gram += rows.T @ rows
        cross += rows.T @ (windows[..., -1] - windows[..., -2]).reshape(-1, train.dim)
    gram, cross = gram / gram[-1, -1], cross / gram[-1, -1]

    # Centring leaves the intercept unpenalised, and one decomposition serves every penalty.
    mean_row, mean_change = gram[-1, :-1], cross[-1]
    variances, axes = np.linalg.eigh(gram[:-1, :-1] - np.outer(mean_row, mean_row))
    rotated = axes.T @ (cross[:-1] - np.outer(mean_row, mean_change))
    fits = [axes @ (rotated / (variances.clip(0) + penalty)[:, None]) for penalty in penalties]
    return [PooledRidge(lags, fit, mean_change - mean_row @ fit) for fit in fits]


@dataclass(frozen=True)
class InContextRidge(Forecaster):
    """Each variable on its own last `lags` values, fitted on that episode's prompt alone.

    It minimises summed squared error + penalty * |w|^2. Under teacher forcing, each revealed
    output joins the fit. Series get a (penalised) intercept. In a prompt of demonstrations,
    lags stop at the start of each one, and zeros stand in for what lies before.
    """

    lags: int
    penalty: float
    predicts_change: bool
    """Whether a heavy penalty leaves the last value, rather than zero."""

    def forecast(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        size = episodes.dim * episodes.values.shape[1] * (self.lags + 1)
        solve = self._rolled_out if rollout else self._teacher_forced
        forecasts = np.concatenate([solve(chunk) for chunk in _chunks(episodes, size)])
        return forecasts.reshape(len(episodes), episodes.dim, episodes.horizon).transpose(0, 2, 1)

    def _rolled_out(self, episodes: NumericEpisodes) -> Floats:
        rows, targets = self._regression(episodes.prompts, episodes.segment_len)
        if rows.shape[1] < rows.shape[2]:  # With fewer rows than features, the dual is smaller.
            dual = np.linalg.solve(penalised_gram(rows.mT, self.penalty), targets[..., None])
            w = (rows.mT @ dual)[..., 0]
        else:
            gram = penalised_gram(rows, self.penalty)
            w = np.linalg.solve(gram, rows.mT @ targets[..., None])[..., 0]
        known = episodes.prompts if episodes.segment_len is None else episodes.prompts[:, -1:]
        path = np.empty((len(w), self.lags + episodes.horizon))
        path[:, : self.lags] = _by_variable(_padded(known, self.lags)[:, -self.lags :])
        intercept = w[:, self.lags :].sum(axis=-1)  # 0 where there is none
        for step in range(episodes.horizon):
            recent = path[:, step : step + self.lags]
            forecast = np.vecdot(recent, w[:, : self.lags]) + intercept + self._anchor(recent)
            path[:, step + self.lags] = np.clip(forecast, -RUNAWAY, RUNAWAY)
        return path[:, self.lags :]

    def _teacher_forced(self, episodes: NumericEpisodes) -> Floats:
        """Condition the prompt's forecasts on each output in turn, as a Gaussian process would."""
        rows, targets = self._regression(episodes.values, episodes.segment_len)
        seen = rows.shape[1] - episodes.horizon
        forecasts, covariance = self._posterior(rows[:, :seen], targets[:, :seen], rows[:, seen:])
        factor = np.zeros_like(covariance)  # Cholesky's of I + covariance, by columns.
        for step in range(episodes.horizon - 1):
            explained = factor[:, None, :step, step] @ factor[:, :step, step:]
            column = covariance[:, step, step:] - explained[:, 0]
            # Beside huge values, what is left of a variance may be only rounding.
            least = np.abs(_LEAST_SHARE * covariance[:, step, step])
            variance = 1 + np.maximum(column[:, 0], least)
            surprise = (targets[:, seen + step] - forecasts[:, step]) / variance
            forecasts[:, step + 1 :] += column[:, 1:] * surprise[:, None]
            factor[:, step, step:] = column / np.sqrt(variance)[:, None]
        return forecasts + self._anchor(rows[:, seen:])

    def _posterior(self, past: Floats, targets: Floats, later: Floats) -> tuple[Floats, Floats]:
        """The fit's values at the `later` rows L, and L (X'X + penalty I)^-1 L' for the past X."""
        if past.shape[1] < past.shape[2]:
            cross, gram = past @ later.mT, past @ past.mT
            penalty = _add_penalty(gram, self.penalty)
            found = cross.mT @ np.linalg.solve(gram, np.dstack([targets, cross]))
            return found[..., 0].copy(), (later @ later.mT - found[..., 1:]) / penalty[
                :, None, None
            ]
        sides = np.concatenate([past.mT @ targets[..., None], later.mT], axis=-1)
        found = later @ np.linalg.solve(penalised_gram(past, self.penalty), sides)
        return found[..., 0].copy(), found[..., 1:]

    def _regression(self, values: Floats, segment_len: int | None) -> tuple[Floats, Floats]:
        """Rows [episode * variable, row, feature] and their targets, in time order."""
        length = values.shape[1]
        series = _by_variable(_padded(values, self.lags))
        windows = sliding_window_view(series, self.lags + 1, axis=1)  # one for each position
        if segment_len is None:
            windows = windows[:, self.lags :]
            rows = _with_ones(windows[..., :-1])
        else:
            place = np.arange(length) % segment_len
            inside = np.arange(self.lags, -1, -1) <= place[:, None]
            windows = (windows * inside)[:, place > 0]
            rows = windows[..., :-1]
        return rows, windows[..., -1] - self._anchor(rows)

    def _anchor(self, rows: Floats) -> Floats | float:
        return rows[..., self.lags - 1] if self.predicts_change else 0.0


def penalised_gram(rows: Floats, penalty: float) -> Floats:
    """X'X + penalty I for each of a stack of [row, feature] matrices."""
    gram = rows.mT @ rows
    _add_penalty(gram, penalty)
    return gram


def _add_penalty(gram: Floats, penalty: float) -> Floats:
    """Add to each matrix's diagonal in place, and return what was added."""
    # A penalty lost to rounding against huge values would leave the matrix singular.
    floored = np.maximum(penalty, _LEAST_SHARE * np.trace(gram, axis1=1, axis2=2))
    diagonal = np.arange(gram.shape[-1])
    gram[:, diagonal, diagonal] += floored[:, None]
    return np.asarray(floored)


def _chunks(episodes: NumericEpisodes, values_each: int) -> Iterator[NumericEpisodes]:
    return episodes.in_parts(max(1, _AT_ONCE // values_each))


def _padded(values: Floats, lags: int) -> Floats:
    return np.concatenate([np.zeros((len(values), lags, values.shape[2])), values], axis=1)


def _by_variable(values: Floats) -> Floats:
    return values.transpose(0, 2, 1).reshape(-1, values.shape[1])


def _with_ones(rows: Floats) -> Floats:
    return np.concatenate([rows, np.ones((*rows.shape[:-1], 1))], axis=-1)
