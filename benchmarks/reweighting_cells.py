"""What the reweighting benchmarks share: a cache of finished cells, and Markdown tables."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from scipy import stats

from iclgauge.files import write_atomically


def arguments(description, *, data=False):
    parser = argparse.ArgumentParser(description=description)
    if data:
        parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--out", type=Path, required=True, help="finished cells are kept here")
    torch.set_num_threads(1)
    return parser


def cell(out, name, compute, *inputs):
    """`compute(*inputs)`, or what an earlier run got for this name."""
    path = out / f"{name}.json"
    if not path.exists():
        write_atomically(path, json.dumps(compute(*inputs)))
    return json.loads(path.read_text())


def over_seeds(values, form=".3f"):
    """The mean with Student's 95% interval."""
    mean, half = np.mean(values), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{mean:{form}} ({mean - half:{form}} to {mean + half:{form}})"


def print_table(header, rows):
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|")
    print("\n".join(lines), end="\n\n", flush=True)
