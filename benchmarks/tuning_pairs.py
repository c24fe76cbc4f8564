"""Frozen and fine-tuned Chronos-Bolt on four source-to-target pairs, through the public audit.

The pairs and the rule were fixed before the run: a difference counts as shown when its paired 95%
interval on the holdout excludes zero.
"""

import numpy as np
from reweighting_cells import arguments, cell, print_table
from reweighting_pairs import hourly

import iclgauge

MODEL = "amazon/chronos-bolt-tiny"
TUNED = f"tuned:{MODEL}"
# A short context and few steps keep a run to about a minute on one core.
OPTIONS = {"model": MODEL, "steps": 60, "context": 96, "device": "cpu"}


def pairs(data):
    return {
        "M4": {
            "source": hourly(data, range(170, 415)),
            "target": hourly(data, range(1, 170)),
            "horizon": 24,
            "cutoffs": 6,
        },
        "Tourism": {
            "source": data / "tourism" / "tourism.csv",
            "series": "Region,Purpose",
            "target_where": "Purpose=Holiday",
            "context": None,  # These series are shorter than 96.
            "split": "40/20/40",
            "horizon": 4,
            "cutoffs": 6,
        },
        "Currencies": {
            "source": data / "exchange_rates" / "monthly.csv",
            "target_after": "2003-01-01",
            "horizon": 6,
        },
        "Weather": {
            "source": data / "nyc_weather" / "weather.csv",
            "series": "origin",
            "time": "time_hour",
            "values": "temp",
            "target_after": "2013-05-01",
            "horizon": 24,
        },
    }


def run(pair, seed):
    result = iclgauge.audit(**OPTIONS | pair, twins=0, seed=seed, split_seed=seed)
    return {
        **result.tuning.model_dump(include={"chosen", "weightings"}),
        "frozen": result.models[MODEL].risk.rollout.mean,
        "audit": result.chosen,
    }


def whole_history(pair):
    """The frozen model's error as users run it, with no limit on the context."""
    result = iclgauge.audit(**pair, model=MODEL, device="cpu", diagnostics="off")
    return result.models[MODEL].risk.rollout.mean


def row(name, seed, found):
    def percent(gain):
        mean, low, high = (100 * gain[key] / found["frozen"] for key in ("mean", "low", "high"))
        text = f"{mean:+.1f} ({low:+.1f} to {high:+.1f})"
        return f"**{text}**" if np.sign(low) == np.sign(high) else text

    tried, kept = found["weightings"], found["chosen"]
    return [
        f"{name}, {seed}",
        f"{found['frozen']:.3f}",
        *(percent(tried[each]["holdout_gain"]) for each in ("uniform", "pooled", "eq5")),
        percent(tried["eq5"]["gain_over_uniform"]),
        f"{kept}, {tried[kept]['step']}" if kept else "frozen",
        "tuned" if found["audit"] == TUNED else "frozen",
    ]


def main():
    parser = arguments(__doc__, data=True)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    rows = [
        row(name, seed, cell(given.out, f"tuning-{name}-{seed}", run, pair, seed))
        for name, pair in pairs(given.data).items()
        for seed in range(given.seeds)
    ]
    header = ["Pair, seed", "Frozen MASE", "Uniform", "Pooled", "Eq. 5", "Eq. 5 over uniform"]
    print_table([*header, "Validation kept", "Audit chose"], rows)
    uncut = [
        [name, f"{cell(given.out, f'uncut-{name}', whole_history, pair):.3f}"]
        for name, pair in pairs(given.data).items()
    ]
    print_table(["Pair", "Frozen MASE, whole history"], uncut)


if __name__ == "__main__":
    main()
