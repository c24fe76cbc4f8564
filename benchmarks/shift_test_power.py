"""How often the shift test rejects at the 5% level, with and without a shift.

python benchmarks/shift_test_power.py
"""

import argparse
from collections.abc import Callable

import numpy as np
from eq5_scale import pilot_outputs

from iclgauge.arrays import Ints
from iclgauge.measure.discrepancy import SIGNIFICANCE, shift_test
from iclgauge.measure.heads import HeadInputs

Side = Callable[[np.random.Generator], tuple[HeadInputs, Ints]]


def grouped(units: int, *, mean: float = 0.0, sizes: tuple[int, int] = (1, 8)) -> Side:
    """Units of unequal size, whose episodes share an offset and a log-normal error scale."""

    def draw(rng: np.random.Generator) -> tuple[HeadInputs, Ints]:
        unit = np.repeat(np.arange(units), rng.integers(*sizes, size=units, endpoint=True))
        offset = rng.normal(mean, size=(units, 1, 4))[unit]
        scale = rng.lognormal(size=(units, 1, 1))[unit]
        features, errors = (rng.normal(size=(len(unit), 2, width)) for width in (4, 1))
        return HeadInputs(features + offset, errors * scale), unit

    return draw


def recurrence(episodes: int, means: list[float]) -> Side:
    def draw(rng: np.random.Generator) -> tuple[HeadInputs, Ints]:
        seed = int(rng.integers(2**32))
        inputs = pilot_outputs(episodes, means, seed, features=16, steps=4, outputs=10)
        return inputs, np.arange(episodes)

    return draw


SETTINGS = {
    "no shift, heavy tails": (recurrence(100, [1, 0.2]), recurrence(30, [1, 0.2])),
    "no shift, grouped": (grouped(40), grouped(15)),
    "no shift, larger source units": (grouped(40, sizes=(8, 8)), grouped(15, sizes=(1, 1))),
    "shift task": (recurrence(100, [1, 0.2]), recurrence(30, [0.1])),
    "grouped, means moved by 0.5": (grouped(40), grouped(15, mean=0.5)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    trials = parser.parse_args().trials
    for name, sides in SETTINGS.items():
        rng, rejected = np.random.default_rng(0), 0
        for trial in range(trials):
            (source, ours), (target, theirs) = (side(rng) for side in sides)
            test = shift_test(source, target, ours, -1 - theirs, seed=trial, permutations=99)
            rejected += test.p_value <= SIGNIFICANCE
        print(f"{name}: {rejected} of {trials}", flush=True)


if __name__ == "__main__":
    main()
