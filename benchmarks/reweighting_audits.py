"""`--reweight auto` through the public audit: with no shift, and on real source-target pairs."""

import numpy as np
import polars as pl
from reweighting_cells import arguments, cell, over_seeds, print_table
from reweighting_pairs import MODEL, real_pairs

import iclgauge


def run(pair, seed):
    result = iclgauge.audit(**pair, twins=0, seed=seed, split_seed=seed)
    return {
        **result.reweighting.model_dump(include={"chosen", "candidates", "warnings"}),
        "p_value": result.discrepancy.test.p_value,
        "units": result.certificate.units,
    }


def report(runs):
    """Rows are candidates; cells are percent gains in holdout risk over uniform."""

    def gains(each, name):
        found = [r["candidates"].get(r["chosen"] if name == "auto" else name) for r in each]
        if None in found:
            return "n/a"
        uniform = [r["candidates"]["uniform"]["target"]["mean"] for r in each]
        return over_seeds(
            100 * np.divide([c["target_gain"]["mean"] for c in found], uniform), ".1f"
        )

    def worse(r):
        return (r["candidates"][r["chosen"]]["target_gain"]["high"] or 0) < 0

    def uniform_risk(each):
        return f"{np.mean([r['candidates']['uniform']['target']['mean'] for r in each]):.3f}"

    def choices(each):
        names, counts = np.unique([r["chosen"] for r in each], return_counts=True)
        return ", ".join(f"{name} {count}" for name, count in zip(names, counts, strict=True))

    sets = runs.values()
    names = dict.fromkeys(name for each in sets for r in each for name in r["candidates"])
    rows = [["Uniform's risk", *map(uniform_risk, sets)]]
    rows += [[f"`{name}`", *(gains(each, name) for each in sets)] for name in [*names, "auto"][1:]]
    rows += [
        ["`auto` chose", *map(choices, sets)],
        ["`auto` surely worse", *(f"{sum(map(worse, each))} of {len(each)}" for each in sets)],
        ["Shift found", *(f"{sum(r['p_value'] <= 0.05 for r in e)} of {len(e)}" for e in sets)],
    ]
    print_table(["Gain, %", *runs], rows)


def main():
    parser = arguments(__doc__, data=True)
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    pairs = real_pairs(given.data)
    # Venezuela's redenomination swamps every other loss in that target.
    calm = pairs["mixed"]["target"].filter(pl.col("series") != "Venezuela")
    pairs["mixed, calm"] = pairs["mixed"] | {"target": calm}
    pairs["task:recurrence"] = MODEL | {"source": "task:recurrence"}
    seeds = range(given.seeds)
    report(
        {
            name: [cell(given.out, f"audit-{slug(name)}-{seed}", run, pair, seed) for seed in seeds]
            for name, pair in pairs.items()
        }
    )


def slug(name):
    return "".join(filter(str.isalnum, name))


if __name__ == "__main__":
    main()
