"""Do the paper's claims on stability, shift and a threshold at ln N hold for pretrained models?

    python benchmarks/pretrained_claims.py DATA --out runs/pretrained

Nothing is trained: N is the length of the history, or the number of demonstrations. This file has
the rules, and `pretrained_subjects.py` the measurements. A rerun reuses the seeds that finished.
"""

import argparse
import json
import math
import time
from functools import partial
from pathlib import Path

import numpy as np
from pretrained_subjects import SHARES, Chat, Prices, Recurrences

from iclgauge.files import write_atomically
from iclgauge.records.studies import Chart, ChartPanel
from iclgauge.reports.studies.charts import render
from iclgauge.studies.evidence import Claim, estimate, knee, log_slope, slope, upturn
from iclgauge.studies.table import SeedCurves

SEEDS = list(range(8))


def running_mean(by_step):
    """The paper's rollout risk at each horizon: the mean over the outputs so far."""
    return np.cumsum(by_step, axis=-1) / np.arange(1, by_step.shape[-1] + 1)


def claims(subject, found):
    """The thresholds are those of `iclgauge reproduce`, where it has the same claim."""
    sizes, steps = subject.sizes, subject.steps
    rollouts = [found[f"rollout {n}"] for n in subject.two_sizes]
    references = [found[f"reference {n}"] for n in subject.two_sizes]

    def growth(*curves):
        return np.mean([log_slope(steps, running_mean(y)) for y in curves])

    def sharpness(*curves):
        pairs = zip(subject.two_sizes, map(running_mean, curves), strict=True)
        return np.mean([upturn(steps, y / y[0], math.log(n)) for n, y in pairs])

    def moved(few, many):
        return knee(steps, running_mean(many)) - knee(steps, running_mean(few))

    exponent = partial(log_slope, sizes)
    yield Claim(
        "Control: it beats the naive rule",
        "Loss as a share of the naive rule's",
        estimate(lambda y: y[0] / y[1], found["control"]),
        below=1,
    )
    yield Claim("Loss falls with N", "Exponent", estimate(exponent, found["loss"]), below=0)
    yield Claim(
        "Mean beta falls as 1 / N", "Exponent", estimate(exponent, found["beta"]), below=-0.8
    )
    yield Claim(
        "The latest sample's beta falls as N^-1/2 or faster",
        "Exponent",
        estimate(exponent, found["latest"]),
        below=-0.4,
    )
    yield Claim(
        "Loss rises with the share of the context that is from another source",
        "Fitted rise from none to all, as a share of the loss with none",
        estimate(lambda y: slope(SHARES, y) / y[0], found["shift"]),
        above=0,
    )
    yield Claim(
        "Rollout risk rises with the horizon", "Exponent", estimate(growth, *rollouts), above=0
    )
    yield Claim(
        "Feeding outputs back adds to the loss",
        "Rollout risk over that without feedback, less 1",
        estimate(lambda a, b, c, d: (a + b).sum() / (c + d).sum() - 1, *rollouts, *references),
        above=0,
    )
    sharp = Claim(
        "Rollout risk rises sharply past ln N", "Upturn", estimate(sharpness, *rollouts), above=0.02
    )
    yield sharp
    yield Claim(
        "That threshold moves up with N",
        "Shift of the best-fitting bend, in steps",
        estimate(moved, *rollouts, least_margin=0.5),
        above=0,
        presupposes=sharp,
    )


def panels(subject, found):
    def curve(name, label, x, shape=lambda values: values, **how):
        return SeedCurves(list(x), SEEDS, shape(found[name].values)).curve(label, **how)

    sizes, steps, two = subject.sizes, subject.steps, subject.two_sizes
    betas = [curve("beta", "any sample", sizes), curve("latest", "the latest", sizes)]
    rollouts = [curve(f"rollout {n}", f"N = {n}", steps, running_mean) for n in two]
    rollouts += [
        curve(f"reference {n}", f"N = {n}, no feedback", steps, running_mean, role="baseline")
        for n in two
    ]
    marks = {f"ln {n}": math.log(n) for n in two}
    panel = partial(ChartPanel, title=subject.name)
    return [
        panel(x_label="N", y_label="beta", curves=betas, log_x=True, log_y=True),
        panel(
            x_label="share from another source",
            y_label="loss",
            curves=[curve("shift", "model", SHARES)],
        ),
        panel(x_label="horizon", y_label="rollout risk", curves=rollouts, marks=marks),
    ]


def measured(subject, seed, out):
    path = out / f"{type(subject).__name__.lower()}-{seed}.json"
    if not path.exists():
        began = time.process_time()
        found = subject.measure(np.random.default_rng(seed))
        found["seconds"] = [time.process_time() - began]
        write_atomically(path, json.dumps(found, default=np.ndarray.tolist).encode())
    return json.loads(path.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for subject in (kind(given.data) for kind in (Recurrences, Prices, Chat)):
        seeds = [measured(subject, seed, given.out) for seed in SEEDS]
        found = {
            name: SeedCurves(list(range(len(first))), SEEDS, np.array([own[name] for own in seeds]))
            for name, first in seeds[0].items()
        }
        print(f"\n{subject.name}: {found['seconds'].values.sum():.0f} CPU seconds")
        for claim in claims(subject, found):
            verdict = claim.verdict(subject.name)
            print(f"{verdict.verdict:14} {claim.text}. {verdict.evidence}", flush=True)
        rows.append(panels(subject, found))
    (given.out / "pretrained.png").write_bytes(render(Chart(name="pretrained", rows=rows))["png"])


if __name__ == "__main__":
    main()
