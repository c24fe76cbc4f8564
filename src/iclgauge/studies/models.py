"""Identifying and building a cell's model, when it is not our transformer."""

from dataclasses import replace
from hashlib import sha256
from typing import Any

from torch import nn

from iclgauge.checkpoints import digest
from iclgauge.core.line_up import make_learner
from iclgauge.core.protocols import Learner
from iclgauge.errors import InputError
from iclgauge.learners.custom import is_trainable
from iclgauge.learners.episodic import OnEpisodes
from iclgauge.problems.inputs import TrainingData, load_inputs, load_problem
from iclgauge.problems.numeric import NumericDevelopment, NumericProblem, without_holdouts
from iclgauge.problems.synthetic import SyntheticProblem
from iclgauge.settings.studies import CellSettings
from iclgauge.studies import own_code
from iclgauge.studies.cells import Data
from iclgauge.studies.measures.prepared import Prepared

_TEXT = ("hf", "openai")


def identify(settings: CellSettings, source: Any, target: Any) -> Data:
    """Name the model and hash what it is, or refuse one that cannot run on this data."""
    name, inputs = settings.model, load_inputs(source, target, settings, settings.step_count)
    if own_code.is_model(name):
        dim = inputs.splits.train.dim
        state = own_code.state_of(name, settings, dim)
        if not is_trainable(own_code.own_model(settings, dim).given):
            _check_frozen(settings)
        return Data(name, sha256(own_code.code_of(name)).hexdigest(), state)
    _check_frozen(settings)
    problem = problem_of(inputs, settings, source, target)
    data = _development(Prepared.of(inputs, settings), problem)
    return Data(name, digest(_named(settings).fingerprint(data)))


def problem_of(
    inputs: TrainingData, settings: CellSettings, source: Any, target: Any
) -> NumericProblem:
    """Build the problem that turns the cell's episodes into an audit's queries."""
    if inputs.task:
        return SyntheticProblem(inputs.task, inputs.splits, settings.for_audit())
    return load_problem(source, target, settings.for_audit())


def build_model(planned: Data, cell: Prepared, problem: NumericProblem) -> nn.Module | OnEpisodes:
    """Return the torch module to train, or else the fitted model."""
    settings, data = cell.settings, _development(cell, problem)
    learner: Learner
    if planned.state:
        learner = own = own_code.own_model(settings, cell.validation.dim)
        if isinstance(own.given, nn.Module) and is_trainable(own.given):
            return own.given
        learner.fingerprint(data)
    elif digest((learner := _named(settings)).fingerprint(data)) != planned.digest:
        raise InputError(
            f"{planned.name} is not the same on the worker as where the sweep was started. Give "
            "both the same weights and versions, and repeat the command."
        )
    return OnEpisodes(problem, learner.fit(data, {}))


def _named(settings: CellSettings) -> Learner:
    learner = make_learner(settings.model, settings.for_audit(), settings.model_options)
    if learner.combines or learner.kind in (*_TEXT, "transformer"):
        raise InputError(
            f"model cannot be {settings.model!r}. A cell has one model of numbers, such as "
            "transformer, ridge or python:MODULE:OBJECT."
        )
    return learner


def _development(cell: Prepared, problem: NumericProblem) -> NumericDevelopment:
    """Build the data that an audit would give a learner, with the cell's own for tuning."""
    splits = without_holdouts(cell.inputs.splits)
    windows = replace(splits, validation=cell.tuning, adapt=splits.holdout)
    tuning = problem.examples(cell.tuning)
    return replace(problem.development, validation=tuning, windows=lambda: windows)


def _check_frozen(settings: CellSettings) -> None:
    weighted = settings.weights != "uniform" or settings.group_share
    if weighted or settings.measure in ("stability", "constants"):
        raise InputError(
            f"{settings.model} is not a network that a cell trains, so it has no weights, twins "
            'or constants. Give it a [[case]] with measure = "risk" and uniform weights.'
        )
