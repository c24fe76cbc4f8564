"""The terminal summary of `weights`."""

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from iclgauge.records.weights import KeyedWeights
from iclgauge.reports.console import plain, print_items
from iclgauge.reports.wording import number, percent, shortened
from iclgauge.words import counted

_METHODS = {
    "eq5": "by Eq. 5",
    "classifier": "by a domain classifier",
    "recency": "by recency",
    "uniform": "uniformly",
}
_NAMED = 3


def print_weights(result: KeyedWeights, console: Console) -> None:
    test, total = result.shift, counted(len(result.weights), result.per)
    console.print(Text(f"Weighted {total} {_METHODS[result.method]}, with mean 1", "bold"))
    print_items([("!", warning) for warning in result.warnings], console, "yellow")
    lines = {
        "Shift test": f"p = {number(test.p_value)}, from {test.source_units:,} source and "
        f"{test.target_units:,} target units",
        "Overlap": f"{test.overlap:.2f}, from 0 (none) to 1 (alike)",
        "Effective size": f"{number(result.effective_size)} of {total}",
        "Largest weight": number(result.largest_weight),
    }
    if result.method != "uniform":
        lines["Discrepancy"] = (
            f"{number(result.discrepancy_before)} before and {number(result.discrepancy_after)} "
            "after, on the samples that were fitted"
        )
        if zeros := int((result.weights == 0).sum()):
            lines["Weight 0"] = f"{zeros:,} of {total}, which training will ignore"
        if result.duality_gap is not None:
            lines["Duality gap"] = percent(result.duality_gap)
        order = np.argsort(result.weights, kind="stable")
        lines["Heaviest"] = _named(result, order[::-1][:_NAMED].tolist())
        lines["Lightest"] = _named(result, order[:_NAMED].tolist())
    grid = Table.grid(padding=(0, 2))
    for name, line in lines.items():
        grid.add_row(Text(name, "bold"), plain(line))
    console.print(grid)
    if result.method != "uniform":
        console.print(Text("Estimates. Check on other target data that the weights lower error."))


def _named(result: KeyedWeights, places: list[int]) -> str:
    return "; ".join(
        f"{shortened(' '.join(key[k] for key in result.keys.values()), 40)}: "
        f"{number(result.weights[k])}"
        for k in places
    )
