"""Write a step-by-step arithmetic task, on which errors build up along an answer.

    python examples/arithmetic.py sums
    iclgauge audit sums/source.csv --target sums/target.csv --completion answer --out runs/sums

Each question adds 1 or 2 to a number several times, and its answer lists the running totals. The
target asks for more steps than the source ever does.
"""

import csv
import random
import sys
from itertools import product
from pathlib import Path


def write(path: Path, rows: int, lengths: range) -> None:
    problems = random.Random(0).sample(list(product(range(200), (1, 2), lengths)), rows)
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["text", "answer"])
        for start, step, times in problems:
            totals = (start + step * k for k in range(1, times + 1))
            table.writerow([f"{times} times, add {step} to {start}", " ".join(map(str, totals))])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    write(folder / "source.csv", 1200, range(3, 7))
    write(folder / "target.csv", 400, range(7, 9))
