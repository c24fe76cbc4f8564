"""Time and peak memory of one Eq. 5 solve. Prints one JSON object.

    python benchmarks/eq5_scale.py --episodes 100000

The source mixes the two components of the paper's shift task, whose losses are heavy-tailed. A
fixed random network with a layer norm stands in for the pilot model, so nothing is trained.
"""

import argparse
import json
import resource
import sys
import time

import numpy as np

from iclgauge.measure.heads import HeadInputs
from iclgauge.reweight.eq5 import Share, eq5_from_target

SPREAD = 0.1**0.5


def pilot_outputs(
    episodes: int, means: list[float], seed: int, *, features: int, steps: int, outputs: int
) -> HeadInputs:
    network = np.random.default_rng(0)
    inner = network.normal(size=(3 * outputs, 2 * features)) / (3 * outputs) ** 0.5
    outer = network.normal(size=(2 * features, features))
    rng = np.random.default_rng(seed)
    w = rng.normal(rng.choice(means, size=(episodes, 1)), SPREAD, size=(episodes, outputs))
    before, now = np.zeros_like(w), rng.normal(size=w.shape)
    phi = np.empty((episodes, steps, features), dtype=np.float32)
    residuals = np.empty((episodes, steps, outputs), dtype=np.float32)
    for step in range(steps):
        after = rng.normal(w * now, SPREAD)
        hidden = np.maximum(np.hstack([now, before, np.tanh(now * before)]) @ inner, 0) @ outer
        hidden -= hidden.mean(axis=1, keepdims=True)
        phi[:, step] = hidden / hidden.std(axis=1, keepdims=True)
        residuals[:, step] = after - (0.6 * w + 0.15) * now
        before, now = now, after
    return HeadInputs(phi, residuals)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=100_000)
    parser.add_argument("--target-episodes", type=int, default=1000)
    parser.add_argument("--features", type=int, default=64)
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--outputs", type=int, default=10)
    parser.add_argument("--share", type=float, default=0.5)
    args = parser.parse_args()
    shape = {"features": args.features, "steps": args.steps, "outputs": args.outputs}
    source = pilot_outputs(args.episodes, [1.0, 0.2], 1, **shape)
    target = pilot_outputs(args.target_episodes, [0.1], 2, **shape)

    wall, cpu = time.perf_counter(), time.process_time()
    weighting = eq5_from_target(source, target, Share(args.share))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu

    assert weighting.solve is not None
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    measured = {
        "seconds": wall,
        "cpu_seconds": cpu,
        "peak_gb": peak * (1 if sys.platform == "darwin" else 1024) / 1e9,
        "effective_size": weighting.effective_size,
    }
    print(json.dumps(vars(args) | measured | weighting.solve.model_dump(), indent=2))


if __name__ == "__main__":
    main()
