"""How well the all-sample screen agrees with exact twins, and finds corrupted episodes."""

import csv
from functools import partial
from pathlib import Path

import numpy as np
from workloads import paper_study, parser_for, print_table, scaled_windows, study_of

from iclgauge.data.tasks import TASKS
from iclgauge.measure.influence import exact_effects, rank_agreement, screen
from iclgauge.training.recipe import Recipe

SAMPLES, CORRUPTED, FLAGGED = 1600, 16, 48


def adamw(steps):
    return Recipe(steps=steps, batch_size=32, lr=3e-3, clip=1)


def signed_study(samples, steps, seed):
    generator, task = np.random.default_rng(seed), TASKS["signed-recurrence"]
    train, validation = (task.sample(count, generator, target=False) for count in (samples, 512))
    return study_of(train, train, (32, 2, 4), adamw(steps), seed, lags=2), validation


def agreement(study, validation, change, twins):
    """On samples chosen at random from those that training drew: no easy extremes or zeros."""
    effects = screen(study, validation, change)
    chosen = np.random.default_rng(0).choice(np.flatnonzero(effects), twins, replace=False)
    exact = exact_effects(study, validation, change, chosen)
    return f"rank correlation {rank_agreement(effects[chosen], exact):.3f} with {twins} twins"


def with_sgd(change, options):
    found = paper_study((32, 2, 4), batch=40, horizon=4, samples=SAMPLES, seed=options.seed)
    yield f"`recurrence`, clipped SGD, {change}", agreement(*found, change, 64)


def with_adamw(options):
    found = signed_study(800, 150, options.seed)
    yield "`signed-recurrence`, AdamW, remove", agreement(*found, "remove", 24)


def on_series(options):
    if options.m4 is None:
        yield "M4 hourly, AdamW, remove", "not run: give --m4"
        return
    with options.m4.open() as file:
        _, *rows = csv.reader(file)
    generator = np.random.default_rng(options.seed)
    series = [np.array([float(cell) for cell in row[1:] if cell]) for row in rows]
    order = generator.permutation(len(series))

    def windows(among, count):
        chosen = [series[i] for i in generator.choice(among, count)]
        return scaled_windows(
            np.stack([each[generator.integers(len(each) - 119) :][:120] for each in chosen]), 96
        )

    train, validation = windows(order[:280], 1000), windows(order[280:], 512)
    tokens = {"lags": 72, "skip": 71, "predicts_change": True}
    study = study_of(train, train, (48, 2, 4), adamw(150), options.seed, **tokens)
    yield "M4 hourly, AdamW, remove", agreement(study, validation, "remove", 16)


def corrupted(kind, steps, options):
    study, validation = signed_study(SAMPLES, steps, options.seed)
    outputs = study.train.outputs[:CORRUPTED]
    if kind == "noise":
        outputs[:] = np.random.default_rng([options.seed, 1]).normal(size=outputs.shape)
    elif kind == "offset":
        outputs += 2
    else:
        # The query then follows -w, while its demonstrations follow w.
        outputs[:, ::2] *= -1
    effects = screen(study, validation, "remove")
    (theta,) = study.trainer.train([study.replica])
    learner = study.network.trained(theta)

    def found(scores):
        return (np.argsort(scores)[:FLAGGED] < CORRUPTED).sum()

    risk, zero = learner.losses(validation), validation.losses(0 * validation.outputs)
    yield (
        f"{CORRUPTED} of {SAMPLES} corrupted ({kind}), {steps} steps, seed {options.seed}",
        f"{found(effects)} among the {FLAGGED} most harmful, {found(-np.abs(effects))} among the "
        f"largest in size, {found(-learner.losses(study.train).mean(axis=1))} among the highest "
        f"training losses; risk {risk.mean():.3f} (zero: {zero.mean():.3f})",
    )
    if options.retrain:
        exact = exact_effects(study, validation, "remove", np.arange(CORRUPTED))
        yield (
            "the same, with each corrupted episode's effect from an exact twin",
            f"{found(np.concatenate([exact, effects[CORRUPTED:]]))} among the most harmful; "
            f"{(exact < 0).sum()} do any harm",
        )


ROWS = {
    "sgd-replace": partial(with_sgd, "replace"),
    "sgd-remove": partial(with_sgd, "remove"),
    "adamw": with_adamw,
    "series": on_series,
    "noise": partial(corrupted, "noise", 400),
    "offset": partial(corrupted, "offset", 400),
    "flipped": partial(corrupted, "flipped", 400),
}

if __name__ == "__main__":
    parser = parser_for(ROWS, __doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--m4", type=Path, help="the M4 competition's Hourly-train.csv")
    parser.add_argument("--retrain", action="store_true", help="add a twin per corrupted episode")
    options = parser.parse_args()
    print_table(
        ["Setting", "Result"], (row for name in options.rows for row in ROWS[name](options))
    )
