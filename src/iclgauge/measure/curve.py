"""Risk over the steps of training, and the step count that validation supports."""

import numpy as np
import torch
from torch import Tensor

from iclgauge.measure.detail import FINE, Detail
from iclgauge.measure.risk import episode_losses, gain, risk
from iclgauge.nets.network import E, Trained
from iclgauge.records.training import CurvePoint, TrainingCurve
from iclgauge.training.resuming import Notes
from iclgauge.training.study import Study


def recorded_steps(steps: int, points: int) -> list[int]:
    """Choose evenly spaced steps and, from 4 points on, two early ones to catch overfitting."""
    early = [1 / (4 * points), 1 / (2 * points)] if points >= 4 else []
    shares = [0, *early, *np.arange(1, points + 1) / points]
    return sorted({round(share * steps) for share in shares})


def train_with_curve(
    study: Study[E], validation: E, label: str, detail: Detail = FINE
) -> tuple[Trained[E], TrainingCurve]:
    """Train the study's model, scoring it as it goes."""
    train, validation = (each.at_most(detail.curve_episodes) for each in (study.train, validation))
    steps = recorded_steps(study.recipe.steps, detail.curve_points)
    on_train, held_out = np.zeros(len(steps)), np.zeros((len(steps), len(validation)))
    notes: Notes = {"train": on_train, "validation": held_out}

    def record(step: int, _position: int, theta: Tensor) -> None:
        notes["latest"] = latest = theta.clone()
        learner, at = study.network.trained(latest), steps.index(step)
        held_out[at] = episode_losses(learner, validation)
        on_train[at] = risk(episode_losses(learner, train), train).mean

    study.trainer.watch([study.replica], record, steps, label, notes)
    points = [
        CurvePoint(step=step, train=trained, validation=risk(losses, validation).mean)
        for step, trained, losses in zip(steps, on_train, held_out, strict=True)
    ]
    best = min(range(len(points)), key=lambda k: points[k].validation)
    supported = next(
        point.step
        for point, losses in zip(points, held_out, strict=True)
        if not gain(losses, held_out[best], validation).surely_positive
    )
    learner = study.network.trained(torch.as_tensor(notes["latest"]))
    return learner, TrainingCurve(points=points, supported_steps=supported)
