"""Training a batch of cells on numbers, and measuring what each asks for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from iclgauge.data.episodes import NumericEpisodes
from iclgauge.errors import InputError
from iclgauge.learners.episodic import OnEpisodes
from iclgauge.measure.constants import HESSIAN_TOO_LARGE, measure_constants
from iclgauge.measure.curve import recorded_steps
from iclgauge.measure.detail import Detail
from iclgauge.measure.shots import error_by_shots
from iclgauge.measure.twins import measure_stability
from iclgauge.nets.learner import EpisodeModel, Forecaster
from iclgauge.records.studies import BY_SHOTS, Measurement
from iclgauge.reweight.diagnostics import effective_size
from iclgauge.stats.intervals import finite_losses
from iclgauge.studies.measures.bounds import theorems
from iclgauge.studies.measures.prepared import Prepared, Trainable
from iclgauge.studies.measures.risks import ScoredSamples, by_position, checkpoint, measured, risks
from iclgauge.studies.measures.stacking import train_together


def measure(cells: Sequence[Trainable]) -> list[list[Measurement]]:
    """Train and measure cells that differ only in their seeds and weights."""
    settings, steps = cells[0].settings, cells[0].study.recipe.steps
    if settings.measure == "stability":
        return [list(_stability(cell)) for cell in cells]
    found: list[list[Measurement]] = [[] for _ in cells]
    scored = [cell.scored() for cell in cells]
    checkpoints = recorded_steps(steps, settings.checkpoints) if settings.checkpoints else []

    def observe(step: int, position: int, theta: Tensor) -> None:
        cell, rows = cells[position], found[position]
        model = cell.study.network.trained(theta)
        if step in checkpoints:
            rows += checkpoint(model, scored[position], step)
        if step < steps:
            return
        if settings.measure == "constants":
            rows += _constants(cell, theta)
            return
        assert isinstance(model, Forecaster)
        rows += risks("model", model, scored[position])
        rows += _beside_baselines(cell, model, scored[position])
        rows += _weights(cell)
        if settings.measure == "bounds":
            rows += _all_constants(cell, model, scored[position])

    train_together([cell.study for cell in cells], observe, {*checkpoints, steps})
    for cell, rows in zip(cells, found, strict=True):
        if settings.measure == "bounds":
            rows += _stability(cell)
            rows += list(theorems(cell, rows))
    return found


def measure_frozen(cell: Prepared, model: OnEpisodes) -> list[Measurement]:
    """Score a model that is not a network to train. On series, it reads each whole history."""
    name, on = cell.settings.model, cell.scored()
    if cell.settings.measure == "bounds":
        cell.notes.append(f"{name} is not a network that is trained here, so it has no bounds.")
    if "stepwise" in model.predictor.capabilities or cell.validation.horizon == 1:
        rows = list(risks("model", model, on, swaps=cell.inputs.task is not None))
    else:
        cell.notes.append(f"{name} does not predict step by step, so it has only a rollout.")
        losses = finite_losses(model.losses(cell.validation, rollout=True))
        rows = list(by_position("rollout", losses, on.target, "model"))
    return [*rows, *_beside_baselines(cell, model, on)]


def _beside_baselines(
    cell: Prepared, model: Forecaster, on: ScoredSamples
) -> Iterator[Measurement]:
    baselines = cell.baselines()
    for name, learner in baselines.items():
        yield from risks(name, learner, on)
    if cell.settings.by_shots:
        yield from _by_shots(cell, model, baselines)


def _by_shots(
    cell: Prepared, model: Forecaster, baselines: Mapping[str, Forecaster]
) -> Iterator[Measurement]:
    task, own = cell.inputs.task, cell.settings.model_dump(include={"split_seed", "cap"})
    assert task is not None
    count = len(cell.validation)
    curves = error_by_shots(model, baselines, task, episodes=count, part="validation", **own)
    if curves.metric != "loss":
        cell.notes.append(f"{BY_SHOTS} is the {curves.metric}.")
    for name, curve in {"model": curves.model, **curves.baselines}.items():
        for shots, interval in zip(curves.shots, curve, strict=True):
            yield measured(BY_SHOTS, interval, learner=name, position=shots)


def _all_constants(cell: Trainable, model: Forecaster, on: ScoredSamples) -> Iterator[Measurement]:
    """Measure what constants it can, of the unclipped loss. M covers every scored episode."""
    samples = (each for each in (on.target, on.train, on.source) if each)
    parts = [replace(each.episodes, cap=None) for each in samples]
    values, _ = _probed(cell, model, parts[0])
    values["loss_max"] = max(finite_losses(model.losses(part)).max() for part in parts)
    yield from (Measurement(metric=name, value=value) for name, value in values.items())


def _weights(cell: Trainable) -> Iterator[Measurement]:
    if cell.study.replica.weights is None:
        return
    yield Measurement(metric="effective_size", value=effective_size(cell.study.weights))
    if cell.settings.group_share:
        named = np.isin(cell.study.train.group, list(cell.settings.group_share))
        yield Measurement(metric="named_samples", value=named.sum())


def _stability(cell: Trainable) -> Iterator[Measurement]:
    settings, study = cell.settings, cell.study
    if not study.recipe.steps:
        raise InputError("Stability is measured by retraining. Give steps of 1 or more.")
    at_the_end = Detail(twin_points=1)
    found = measure_stability(
        study, cell.validation, twins=settings.twins, seeds=settings.twin_seeds, detail=at_the_end
    )
    intervals = {
        "beta_max": found.beta_max_interval,
        "beta_mean": found.beta_mean_interval,
        "expected_gap": found.expected_gap,
    }
    yield from (measured(metric, each) for metric, each in intervals.items() if each)


def _constants(cell: Trainable, theta: Tensor) -> Iterator[Measurement]:
    model = cell.study.network.trained(theta)
    values, absent = _probed(cell, model, cell.validation)
    if failures := [why for why in absent.values() if why != HESSIAN_TOO_LARGE]:
        raise RuntimeError(failures[0])
    yield from (Measurement(metric=name, value=value) for name, value in values.items())


def _probed(
    cell: Trainable, model: EpisodeModel[NumericEpisodes], episodes: NumericEpisodes
) -> tuple[dict[str, float], dict[str, str]]:
    """Return the constants that were measured, and why any that were asked for are absent."""
    settings = cell.settings
    found = measure_constants(
        model, episodes, samples=settings.probes, seed=settings.seed, inputs=settings.probe_inputs
    )
    asked = {"loss_max", "gradient_norm", "smoothness", "unconverged"}
    asked |= {"input_lipschitz"} if settings.probe_inputs else set()
    absent = {name: why for name, why in found.not_measured.items() if name in asked}
    cell.notes.extend(f"{name} is not measured. {why}" for name, why in absent.items())
    return found.model_dump(include=asked, exclude_none=True), absent
