"""Small made-up pilot outputs for the discrepancy and weighting tests."""

import numpy as np

from iclgauge.measure.heads import HeadInputs


def draw(rng, episodes, *, mean=0.0, noise=1.0, steps=2, features=3, outputs=2):
    """`mean` moves the features and `noise` scales the residuals: a number, or one an episode."""
    return HeadInputs(
        rng.normal(size=(episodes, steps, features)) + np.reshape(mean, (-1, 1, 1)),
        rng.normal(size=(episodes, steps, outputs)) * np.reshape(noise, (-1, 1, 1)),
    )


def draw_units(rng, units, **options):
    """Units of 1 to 6 episodes that resemble each other, and each episode's unit."""
    unit = np.repeat(np.arange(units), rng.integers(1, 7, size=units))
    mean, noise = 2 * rng.normal(size=units), rng.lognormal(size=units)
    return draw(rng, len(unit), mean=mean[unit], noise=noise[unit], **options), unit


def whitened(ball, inputs):
    directions = (inputs.features - ball.centre) @ ball.whitener
    return np.concatenate([np.ones((*directions.shape[:2], 1)), directions], axis=2)
