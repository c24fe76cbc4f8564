"""A plain function as a predictor."""

from collections.abc import Callable
from contextlib import suppress
from inspect import signature
from typing import Any

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.core.protocols import Predictor
from iclgauge.core.table import Predictions
from iclgauge.data.series.covariates import Columns, forward_fill
from iclgauge.errors import InputError, explain
from iclgauge.problems.numeric import NumericQueries
from iclgauge.problems.synthetic import TaskQueries

_COVARIATES = ("past_covariates", "future_covariates")


class _CallError(Exception):
    """The function raised an exception, which fails this one prediction."""


class FunctionPredictor(Predictor):
    """A black box `history -> next values`, in the user's units.

    The history is a fresh array, [time] for one variable and [time, variable] otherwise. The
    function returns one step or several, and is called again for any that remain. For a function
    class it is `(inputs, labels, query) -> label` instead. A parameter called `past_covariates` or
    `future_covariates` gets a dict of arrays, beside the history or for the steps that remain.
    """

    batch_size = 16
    description = "your own function"

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function, self._name, self._keywords = function, name, list[str]()
        self.lengths: set[int] = set()
        """How many steps the function has returned."""
        self.length: int | None = None
        """How many it returned on the sample queries, if that was always the same."""
        with suppress(TypeError, ValueError):  # A built-in function may have no signature.
            self._keywords = [k for k in _COVARIATES if k in signature(function).parameters]

    def predict(self, queries: NumericQueries) -> Predictions:
        point, error = np.full(queries.shape, np.nan), None
        labelled = isinstance(queries, TaskQueries) and queries.prompts.labelled
        prompts: list[Any] = queries.filled
        if labelled:
            self._check_arguments()
            prompts = list(zip(*queries.episodes().pairs, strict=True))
        past = future = [Columns()] * len(queries)
        if self._keywords:
            past, future = queries.past_covariates, queries.future_covariates
        for k, prompt in enumerate(prompts):
            where = f"{queries.series[k]} at {queries.label[k]}"
            try:
                if labelled:
                    point[k] = self._label(prompt, where)
                else:
                    self._continue(prompt, point[k], where, past[k], future[k])
            except _CallError as cause:
                error = error or f"{where}: {cause}"
        return Predictions(point, error=error)

    def steps_at_once(self) -> int | None:
        return self.length

    def _continue(
        self, history: Floats, forecast: Floats, where: str, past: Columns, future: Columns
    ) -> None:
        whole = {
            name: forward_fill(np.r_[own, future.get(name, own[-1:].repeat(len(forecast)))])
            for name, own in past.items()
        }
        done, dim = 0, history.shape[1]
        wanted = "a number, or one for each step"
        if dim > 1:
            wanted = f"shape ({dim},) or (steps, {dim})"
        while done < len(forecast) and np.isfinite(forecast[:done]).all():
            known = np.concatenate([history, forecast[:done]])
            # A copy, since a view would let the function reach other values through its base.
            values = (known[:, 0] if dim == 1 else known).copy()
            covariates = {
                "past_covariates": {name: whole[name][: len(known)].copy() for name in past},
                "future_covariates": {name: whole[name][len(known) :].copy() for name in future},
            }
            named = {key: covariates[key] for key in self._keywords}
            given = self._call([values], where, wanted, **named)
            steps = given.reshape(-1, 1) if dim == 1 and given.ndim < 2 else np.atleast_2d(given)
            if steps.shape[1:] != (dim,) or not len(steps):
                raise self._bad_return(f"shape {given.shape}", where, wanted)
            self.lengths.add(len(steps))
            steps = steps[: len(forecast) - done]
            forecast[done : done + len(steps)] = steps
            done += len(steps)

    def _label(self, prompt: tuple[Floats, ...], where: str) -> float:
        given = self._call([part.copy() for part in prompt], where, "one number")
        if given.size != 1:
            raise self._bad_return(f"shape {given.shape}", where, "one number")
        return float(given.item())

    def _call(self, arguments: list[Floats], where: str, wanted: str, **named: Columns) -> Floats:
        try:
            answer = self._function(*arguments, **named)
        except (Exception, SystemExit) as error:  # An exit with status 0 would pass a gate.
            raise _CallError(explain(error)) from error
        try:
            given = np.asarray(answer)
        except ValueError:  # a ragged list
            given = np.asarray(None)
        if given.dtype.kind not in "biuf":
            raise self._bad_return(f"a {type(answer).__name__}, not plain numbers,", where, wanted)
        return given

    def _check_arguments(self) -> None:
        try:
            signature(self._function).bind("inputs", "labels", "query")
        except TypeError:
            raise InputError(
                f"On this task a learner is called with (inputs, labels, query), and {self._name} "
                "takes other arguments. Make it return the query's label from those three."
            ) from None

    def _bad_return(self, found: str, where: str, wanted: str) -> InputError:
        return InputError(f"{self._name} returned {found} for {where}. It must return {wanted}.")
