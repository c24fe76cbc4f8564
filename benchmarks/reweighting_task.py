"""Eq. 5 against SKADA's weights and the best group weights, on the paper's shift task.

Each method has four settings. The one with the least validation risk over the development seeds
is judged on fresh seeds. Needs the `bench` extra.
"""

from functools import partial

import numpy as np
from reweighting_cells import arguments, cell, over_seeds, print_table
from scipy import stats
from scipy.spatial.distance import pdist
from skada import DiscriminatorReweightAdapter, KMMReweightAdapter
from sklearn.linear_model import LogisticRegression

from iclgauge.fitting.setup import set_up
from iclgauge.measure.heads import HeadInputs
from iclgauge.measure.risk import episode_losses
from iclgauge.problems.inputs import load_inputs
from iclgauge.reweight.diagnostics import effective_size
from iclgauge.reweight.eq5 import Eq5
from iclgauge.reweight.weighting import SourceAndTarget
from iclgauge.settings.audit import AuditSettings
from iclgauge.training.recipe import Replica

DEVELOPMENT_SEEDS = range(100, 103)
DEMONSTRATIONS = ("separate", "shared")
STEPS = 300
MODEL = {"width": 32, "layers": 1, "heads": 2, "lr": 0.01, "device": "cpu"}
SIZES = {"samples": 1600, "horizon": 4, "target_samples": 4200, "split": "100/100/4000"}


def eq5(share, reach, splits, pilot):
    source, target = (HeadInputs(*pilot.features(part)) for part in (splits.train, splits.adapt))
    return Eq5(share, reach)(
        SourceAndTarget(source, target, splits.train.unit, splits.adapt.unit)
    ).q


def skada_weights(adapter, describe, splits):
    X = np.vstack([describe(part.values.astype(float)) for part in (splits.train, splits.adapt)])
    domain = np.where(np.arange(len(X)) < len(splits.train), 1, -1)
    adapter.fit(X, sample_domain=domain)
    return adapter.compute_weights(X, sample_domain=domain)[domain > 0].clip(0)


def flat(values):
    return values.reshape(len(values), -1)


def products(values):
    """Squares and lag products. Both sides have mean zero, so raw values would show nothing."""
    return np.arcsinh(np.hstack([flat(values**2), flat(values[:, 1:] * values[:, :-1])]))


def kmm(sharpness, smooth, splits, pilot):
    gamma = sharpness / np.median(pdist(flat(splits.adapt.values), "sqeuclidean"))
    return skada_weights(KMMReweightAdapter(gamma=gamma, smooth_weights=smooth), flat, splits)


def discriminator(C, splits, pilot):
    classifier = LogisticRegression(C=C, class_weight="balanced", max_iter=1000)
    adapter = DiscriminatorReweightAdapter(classifier)
    weights = skada_weights(adapter, products, splits)
    odds = adapter.domain_classifier_.decision_function(products(splits.train.values))
    # SKADA 0.6.0 returns the odds of "source". Turned round, they are a fair rival.
    return weights if stats.spearmanr(weights, odds).statistic > 0 else 1 / weights.clip(1e-12)


def groups(far_mass, splits, pilot):
    near = splits.train.group == "mean 0.2"
    return np.where(near, (1 - far_mass) / near.sum(), far_mass / (~near).sum())


GROUPS, EQ5 = "Best group weights", "Eq. 5"
METHODS = {
    GROUPS: {f"far mass {m}": partial(groups, m) for m in (0, 0.01, 0.035, 0.1)},
    EQ5: {f"share {s}, reach {r}": partial(eq5, s, r) for s in (0.35, 0.5) for r in (1, 4)},
    "SKADA KMM": {
        f"gamma {g} / median{', smoothed' * smooth}": partial(kmm, g, smooth)
        for g, smooth in ((1, False), (3, False), (1, True), (3, True))
    },
    "SKADA discriminator": {f"C {C}": partial(discriminator, C) for C in (3e-4, 1e-3, 3e-3, 1e-2)},
}
WEIGHTERS = {name: each for method in METHODS.values() for name, each in method.items()}


def run(seed, wanted):
    """The two forms of the task share a source, and so the pilot and any equal weights."""
    results, trained = {}, {}
    for demonstration, names in wanted.items():
        option = [f"demonstration={demonstration}"]
        settings = AuditSettings(**MODEL, **SIZES, task_option=option, seed=seed, split_seed=seed)
        inputs = load_inputs("task:recurrence-shift", None, settings, STEPS)
        splits, study = inputs.splits, set_up(inputs.splits, settings, STEPS).study
        weights = {"uniform": np.ones(len(splits.train))}
        train_missing(study, weights, trained)
        pilot = trained[weights["uniform"].tobytes()]
        weights |= {name: WEIGHTERS[name](splits, pilot) for name in names}
        train_missing(study, weights, trained)
        holdout = splits.holdout
        forecasts = {
            "zero": 0 * holdout.outputs,
            "Bayes": inputs.task.bayes(holdout, rollout=False),
        }
        results[demonstration] = {
            name: {
                "validation": episode_losses(trained[q.tobytes()], splits.validation).mean(),
                "target": episode_losses(trained[q.tobytes()], holdout).mean(),
                "size": effective_size(q),
            }
            for name, q in weights.items()
        } | {name: {"target": holdout.losses(each).mean()} for name, each in forecasts.items()}
    return results


def train_missing(study, weights, trained):
    missing = {q.tobytes(): q for q in weights.values() if q.tobytes() not in trained}
    seed = study.replica.seed
    replicas = [Replica(seed=seed, weights=q, draw_by_weight=True) for q in missing.values()]
    for key, theta in zip(missing, study.trainer.train(replicas), strict=True):
        trained[key] = study.network.trained(theta)


def share_of(gains, best):
    """The ratio of mean gains, with Fieller's 95% interval over seeds."""
    x, y, n = np.mean(gains), np.mean(best), len(gains)
    (xx, xy), (_, yy) = np.cov(gains, best) / n * stats.t.ppf(0.975, n - 1) ** 2
    if y**2 <= yy:
        return f"{x / y:.0%} (unbounded)"
    low, high = np.sort(np.roots([y**2 - yy, -2 * (x * y - xy), x**2 - xx]).real)
    return f"{x / y:.0%} ({low:.0%} to {high:.0%})"


def report(runs, tuned):
    def column(name, key="target"):
        return np.array([each[name][key] for each in runs])

    def row(method, name):
        gains = column("uniform") - column(name)
        best = column("uniform") - column(tuned[GROUPS])
        return [
            f"{method} ({name})",
            f"{column(name).mean():.3f}",
            over_seeds(gains),
            "" if method == GROUPS else share_of(gains, best),
            "" if method == EQ5 else over_seeds(column(name) - column(tuned[EQ5])),
            f"{column(name, 'size').mean():.0f}",
        ]

    header = ["Weights", "Target risk", "Gain over uniform", "Share of the groups' gain"]
    rows = [["Uniform", f"{column('uniform').mean():.3f}", "", "", "", SIZES["samples"]]]
    rows += [row(method, name) for method, name in tuned.items()]
    print_table([*header, "Risk above Eq. 5's", "Effective size"], rows)
    print(f"Predicting zero: {column('zero').mean():.3f}. Bayes: {column('Bayes').mean():.3f}.\n")


def main():
    parser = arguments(__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    given = parser.parse_args()
    everything = dict.fromkeys(DEMONSTRATIONS, WEIGHTERS)
    trials = [cell(given.out, f"task-tuning-{s}", run, s, everything) for s in DEVELOPMENT_SEEDS]
    tuned = {
        form: {
            method: min(names, key=lambda name: sum(t[form][name]["validation"] for t in trials))
            for method, names in METHODS.items()
        }
        for form in DEMONSTRATIONS
    }
    wanted = {form: chosen.values() for form, chosen in tuned.items()}
    runs = [cell(given.out, f"task-{seed}", run, seed, wanted) for seed in range(given.seeds)]
    for form in DEMONSTRATIONS if runs else ():
        print(f"demonstration={form}\n")
        report([each[form] for each in runs], tuned[form])


if __name__ == "__main__":
    main()
