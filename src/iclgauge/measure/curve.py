"""Risk over the steps of training, and the step count that validation supports."""

import numpy as np
from torch import Tensor

from iclgauge.arrays import Floats
from iclgauge.measure.detail import FINE, Detail
from iclgauge.measure.risk import episode_losses, gain, risk
from iclgauge.models.network import E, Trained
from iclgauge.records.training import CurvePoint, TrainingCurve
from iclgauge.training.study import Study


def recorded_steps(steps: int, points: int) -> list[int]:
    """Evenly spaced steps, and unless they are few two early ones: overfitting is quick."""
    early = [1 / (4 * points), 1 / (2 * points)] if points >= 4 else []
    shares = [0, *early, *np.arange(1, points + 1) / points]
    return sorted({round(share * steps) for share in shares})


def train_with_curve(
    study: Study[E], validation: E, label: str, detail: Detail = FINE
) -> tuple[Trained[E], TrainingCurve]:
    """Train the study's model, scoring it as it goes."""
    train, validation = (each.at_most(detail.curve_episodes) for each in (study.train, validation))
    points: list[CurvePoint] = []
    held_out: list[Floats] = []
    latest: list[Trained[E]] = []

    def record(step: int, _position: int, theta: Tensor) -> None:
        learner = study.network.trained(theta.clone())
        latest[:] = [learner]
        held_out.append(episode_losses(learner, validation))
        points.append(
            CurvePoint(
                step=step,
                train=risk(episode_losses(learner, train), train).mean,
                validation=risk(held_out[-1], validation).mean,
            )
        )

    steps = recorded_steps(study.recipe.steps, detail.curve_points)
    study.trainer.watch([study.replica], record, steps, label)
    best = min(range(len(points)), key=lambda k: points[k].validation)
    supported = next(
        point.step
        for point, losses in zip(points, held_out, strict=True)
        if not gain(losses, held_out[best], validation).surely_positive
    )
    return latest[0], TrainingCurve(points=points, supported_steps=supported)
