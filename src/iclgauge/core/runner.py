"""Calling a predictor: in batches, through the cache, with its output checked and counted."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from functools import partial
from hashlib import blake2b
from time import monotonic
from weakref import WeakKeyDictionary

import numpy as np

from iclgauge import progress
from iclgauge.arrays import Floats, Ints
from iclgauge.core.cache import PredictionCache
from iclgauge.core.parallel import on_cores
from iclgauge.core.protocols import Predictor, Queries
from iclgauge.core.table import Predictions
from iclgauge.errors import InputError, StoppedError, explain, out_of_memory

Job = tuple[Queries, Floats | None]
"""A batch, and its true answers if it is predicted step by step."""
Answered = tuple[Predictions, int]
"""With the number of queries that the model was asked."""
Remote = Callable[[Iterable[Job]], Generator[Answered]]
"""Answers jobs in order, on other machines."""

# Work that will take longer than this is worth starting a pool for.
_SECONDS_FOR_A_POOL = {"threads": 0.2, "processes": 3.0}
_keys: WeakKeyDictionary[Queries, list[bytes]] = WeakKeyDictionary()


def answer(name: str, predictor: Predictor, batch: Queries, answers: Floats | None) -> Answered:
    """Predict one batch in another thread, process or machine."""
    runner = Runner(name, predictor)
    return runner._ask(batch, answers), runner.calls


class Runner(Predictor):
    """A predictor that takes any number of queries, and answers the same ones only once."""

    def __init__(
        self,
        name: str,
        predictor: Predictor,
        cache: PredictionCache | None = None,
        remote: Remote | None = None,
    ) -> None:
        self.name, self.predictor, self.calls, self.seconds = name, predictor, 0, 0.0
        self.description, self.capabilities = predictor.description, predictor.capabilities
        self._cache = cache if predictor.cached else None
        self._remote, self._has_pool = remote, False
        self._levels: tuple[float, ...] | None = None
        self._answered: dict[tuple[Queries, bool], Predictions] = {}

    def predict(self, queries: Queries) -> Predictions:
        return self._answer(queries, None)

    def predict_stepwise(self, queries: Queries, answers: Floats) -> Predictions:
        return self._answer(queries, answers if queries.shape[1] > 1 else None)

    def _answer(self, queries: Queries, answers: Floats | None) -> Predictions:
        asked = queries, answers is not None
        if asked not in self._answered:
            began = monotonic()
            try:
                self._answered[asked] = _gather(self._batches(queries, answers), queries.shape)
            finally:
                self.seconds += monotonic() - began
                if self._cache:
                    self._cache.save()
        return self._answered[asked]

    def _batches(self, queries: Queries, answers: Floats | None) -> list[tuple[Ints, Predictions]]:
        if self._cache and queries not in _keys:
            _keys[queries] = queries.keys()
        model, keys = self.predictor, _keys[queries] if self._cache else []
        if model.members:
            self.calls += len(queries)
            return [(np.arange(len(queries)), self._checked(model.predict(queries), queries))]
        if answers is not None:
            pairs = zip(keys, answers, strict=False)
            keys = [blake2b(key + own.tobytes(), digest_size=16).digest() for key, own in pairs]
        done = self._stored(keys)
        missing = np.ones(len(queries), dtype=bool)
        for index, _ in done:
            missing[index] = False
        if not (count := int(missing.sum())):
            return done
        label = self.name if answers is None else f"{self.name}, step by step"
        waiting, size = np.flatnonzero(missing), model.batch_size or count
        with progress.task(label, count, queries.noun) as advance, progress.watched_by(None):
            # Each round ends before the next begins, so a model that remembers learns no answer.
            for part in [waiting] if model.mixes_cutoffs else queries.rounds(waiting):
                batches = queries.batches(part, size)
                with closing(self._made(queries, batches, answers)) as made:
                    for index in batches:
                        try:
                            predicted = next(made)
                        except StoppedError as stop:
                            if self._cache and stop.made is not None:
                                self._cache.add([keys[k] for k in index], stop.made)
                            raise
                        if self._cache:
                            self._cache.add([keys[k] for k in index], predicted)
                        done.append((index, predicted))
                        advance(len(index))
        return done

    def _made(
        self, queries: Queries, batches: list[Ints], answers: Floats | None
    ) -> Generator[Predictions]:
        """Yield each batch's predictions: from the cluster, from a pool, or from this thread."""
        jobs = ((queries.take(k), None if answers is None else answers[k]) for k in batches)
        how, began, spread = self.predictor.parallel, monotonic(), self._remote
        if spread is None:
            for done in range(len(batches)):
                left = len(batches) - done
                seconds = (monotonic() - began) / done * left if done else 0
                if how and left > 1 and (self._has_pool or seconds > _SECONDS_FOR_A_POOL[how]):
                    break
                yield self._ask(*next(jobs))
            self._has_pool, work = True, partial(answer, self.name, self.predictor)
            spread = partial(on_cores, work, processes=how == "processes")
        with closing(spread(jobs)) as made:
            for predicted, calls in made:
                self.calls += calls
                self._check_levels(predicted)
                yield predicted

    def _ask(self, batch: Queries, answers: Floats | None) -> Predictions:
        model = self.predictor
        self.calls += len(batch)
        try:
            if answers is None:
                predicted = model.predict(batch)
            else:
                predicted = model.predict_stepwise(batch, answers)
        except (Exception, SystemExit) as error:
            if not model.fails_by_query or isinstance(error, InputError) or out_of_memory(error):
                raise
            if len(batch) == 1:
                return Predictions(np.full(batch.shape, np.nan), error=explain(error))
            singly = [
                (k, self._ask(batch.take(k), None if answers is None else answers[k]))
                for k in np.arange(len(batch))[:, None]
            ]
            return _gather(singly, batch.shape)
        return self._checked(predicted, batch)

    def _stored(self, keys: list[bytes]) -> list[tuple[Ints, Predictions]]:
        places: dict[Predictions, list[tuple[int, int]]] = defaultdict(list)
        for position, key in enumerate(keys):
            if self._cache and (found := self._cache.get(key)):
                places[found[0]].append((position, found[1]))
        done = []
        for batch, pairs in places.items():
            index, rows = np.array(pairs).T
            done.append((index, batch.take(rows)))
        return done

    def _checked(self, predicted: Predictions, batch: Queries) -> Predictions:
        """Check the shapes, and mark as failed any value or quantile that is not finite."""
        if not isinstance(predicted, Predictions):
            found = type(predicted).__name__
            raise InputError(f"{self.name} returned a {found}. Return iclgauge.Predictions.")
        point, quantiles = np.array(predicted.point, dtype=np.float64), None
        levels: tuple[float, ...] = ()
        if point.shape != batch.shape:
            raise InputError(
                f"{self.name} returned forecasts of shape {point.shape} for answers of shape "
                f"{batch.shape}. Return them as [query, step, variable]."
            )
        failed = ~np.isfinite(point)
        if predicted.quantiles is not None:
            quantiles = np.array(predicted.quantiles, dtype=np.float64)
            levels = tuple(map(float, predicted.levels))
            rising = (np.diff([0, *levels, 1]) > 0).all()
            if quantiles.shape != (*batch.shape, len(levels)) or not (levels and rising):
                raise InputError(
                    f"{self.name} gave quantiles of shape {quantiles.shape} at levels {levels}. "
                    "Return [query, step, variable, level], with rising levels between 0 and 1."
                )
            failed |= ~np.isfinite(quantiles).all(axis=-1)
            quantiles[failed] = np.nan
        point[failed] = np.nan
        error = predicted.error or ("It returned NaN or infinity." if failed.any() else None)
        if failed.all():
            return Predictions(point, error=error)
        return self._check_levels(Predictions(point, quantiles, levels, error, predicted.replies))

    def _check_levels(self, predicted: Predictions) -> Predictions:
        if self._levels != predicted.levels and not np.isnan(predicted.point).all():
            if self._levels is not None:
                raise InputError(
                    f"{self.name} gave the quantiles {self._levels} for one batch and "
                    f"{predicted.levels} for another. Give the same levels every time."
                )
            self._levels = predicted.levels
        return predicted


def _gather(batches: list[tuple[Ints, Predictions]], shape: tuple[int, ...]) -> Predictions:
    levels = max((batch.levels for _, batch in batches), key=len)
    point = np.full(shape, np.nan)
    quantiles = np.full((*shape, len(levels)), np.nan) if levels else None
    written = any(batch.replies is not None for _, batch in batches)
    replies = np.full(shape, None) if written else None
    for index, batch in batches:
        point[index] = batch.point
        if replies is not None and batch.replies is not None:
            replies[index] = batch.replies
        if quantiles is not None and batch.quantiles is not None:
            quantiles[index] = batch.quantiles
    error = next((batch.error for _, batch in batches if batch.error), None)
    return Predictions(point, quantiles, levels, error, replies)
