"""How often the bounds, verdicts and intervals are wrong, beside MAPIE and the first release.

Needs the `bench` and `forecast` extras. It prints the Markdown tables of benchmarks/README.md.
Finished parts are kept in --out, so a stopped run resumes: empty it after changing a rule.
"""

import argparse
import json
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

import coverage_backtests as real
import coverage_simulations as simulated
from coverage_data import MODELS, SETS, backtest
from coverage_peers import FirstRelease

SIMULATIONS = {
    "Certificates on independent units": simulated.certificates,
    "MAPIE's betting bound": simulated.mapie_halves,
    "Series that share shocks": simulated.shocks,
    "Persistent errors and close winners": simulated.hard_cases,
    "Six equal models": simulated.six_equal_models,
    "Dependent rows and one series": simulated.awkward_tables,
    "Checking periods": simulated.monitor_periods,
    "Checking rows": simulated.monitor_rows,
}
BACKTESTS = {
    "The next period": real.next_periods,
    "Certificates on backtests": real.certificates,
    "Prediction intervals": real.intervals,
}


def cell(name, value):
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    if name.endswith("%"):
        return f"{value:.1f}"
    return f"{value:.2f}" if 0.1 <= value < 100 else f"{value:.3g}"


def show(title, rows):
    header = [name[0].upper() + name[1:] if len(name) > 1 else name for name in rows[0]]
    body = ([cell(*item) for item in row.items()] for row in rows)
    lines = ["| " + " | ".join(cells) + " |" for cells in (header, *body)]
    print(f"### {title}\n", lines[0], "|---" * len(header) + "|", *lines[1:], "", sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the public sets; else only simulate")
    parser.add_argument("--out", type=Path, required=True, help="for forecasts and finished parts")
    parser.add_argument("--first-release", type=Path, help="a checkout of the first release")
    parser.add_argument("--test-sets", action="store_true", help="add the three held-out sets")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    first = FirstRelease(args.first_release) if args.first_release else None
    load = cache(partial(backtest, args.data, out=args.out))

    def kept(name, measure, *backtests):
        path = args.out / f"{name}{' with first release' if first else ''}.json".replace(" ", "_")
        if not path.exists():
            path.write_text(json.dumps(measure(*(load(*each) for each in backtests), first)))
        return json.loads(path.read_text())

    print(f"MAPIE {version('mapie')}\n")
    if args.data:
        names = [name for name, data in SETS.items() if args.test_sets or not data.held_out]
        for title, measure in BACKTESTS.items():
            rows = [
                {"Data": name, "Model": model}
                | kept(f"{title} {name} {model}", measure, (name, model))
                for name in names
                for model in MODELS
            ]
            show(title, rows)
        show("Ten seeds", kept("seeds", real.seeds, ("Exchange rates", "naive")))
        m4 = [("M4 hourly", model) for model in MODELS]
        show("Zero forecasts", kept("zeros", real.zero_forecasts, *m4))
    for title, measure in SIMULATIONS.items():
        show(title, kept(title, measure))
    if first:
        first.close()


if __name__ == "__main__":
    main()
