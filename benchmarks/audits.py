"""Run the documented audits as a user would, and tabulate their cost and accuracy.

    python benchmarks/audits.py DATA --out runs/audits [NAME ...]

A finished audit is not run again. Peak memory is read from the child process, so this needs Unix.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from iclgauge.reports.wording import upper_bound

EMERGING = "Country=Brazil,Mexico,India,South Africa,Thailand,Malaysia"


def commands(data):
    m4 = ["audit", data / "m4_hourly/Hourly-train.csv", "--context", "96", "--horizon", "24"]
    weather = ["audit", data / "nyc_weather/weather.csv", "--values", "temp,dewp,humid"]
    return {
        "demo": ["demo"],
        "m4-quick": [*m4, "--effort", "quick"],
        "m4": m4,
        # Twins change neither the model nor its errors.
        "m4-split-1": [*m4, "--split-seed", "1", "--twins", "0"],
        "m4-split-2": [*m4, "--split-seed", "2", "--twins", "0"],
        "exchange": ["audit", data / "exchange_rates/monthly.csv", "--target-where", EMERGING],
        "weather": [*weather, "--target-after", "2013-07-01"],
    }


def measured(words, run):
    """Seconds and peak gigabytes of one command."""
    cost = run.with_suffix(".json")
    if not cost.exists():
        began = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, "-m", "iclgauge", *words, "--out", run], stdout=sys.stderr
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"{run.name} failed")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        cost.write_text(json.dumps([time.perf_counter() - began, peak / 1e9]))
    return json.loads(cost.read_text())


def against(baseline, key):
    gain = baseline[f"{key}_gain"]
    ends = f"{gain['low']:+.2g} to {gain['high']:+.2g}"
    return f"{baseline[key]['mean']:.3g} | {gain['mean']:+.2g} ({ends})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("names", nargs="*")
    options = parser.parse_intermixed_args()
    everything = commands(options.data)

    costs, errors = [], []
    for name in options.names or everything:
        seconds, gigabytes = measured(everything[name], options.out / name)
        result = json.loads((options.out / name / "result.json").read_text())
        certificate, horizon = result["certificate"], result["horizon"]
        costs.append(
            f"| {name} | {seconds:.0f} | {gigabytes:.2f} | {certificate['units']} "
            f"| {upper_bound(certificate['risk_upper'])} | {certificate['cap']:.3g} "
            f"| {horizon['safe']} of {len(horizon['steps'])} | {horizon['tolerance']:.3g} |"
        )
        own = [result["risk"][key]["mean"] for key in ("target", "rollout")]
        errors.append(f"| {name} | model | {own[0]:.3g} | | {own[1]:.3g} | |")
        errors += [
            f"| | {rival} | {against(baseline, 'target')} | {against(baseline, 'rollout')} |"
            for rival, baseline in result["baselines"].items()
        ]
    print("| Audit | Seconds | Peak GB | Holdout units | Bound | Cap | Safe steps | Tolerance |")
    print("|---" * 8 + "|", *costs, sep="\n")
    print("\n| Audit | Forecaster | Teacher-forced | Model's gain | Rolled out | Model's gain |")
    print("|---" * 6 + "|", *errors, sep="\n")


if __name__ == "__main__":
    main()
