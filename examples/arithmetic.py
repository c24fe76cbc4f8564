"""Write a step-by-step arithmetic task, on which errors build up along an answer.

    python examples/arithmetic.py sums
    iclgauge audit sums/source.csv --target sums/target.csv --completion answer --out runs/sums

Each question is a chain of small additions and subtractions, and its answer lists the running
totals. The target's chains are longer than most of the source's.
"""

import csv
import random
import sys
from pathlib import Path


def problem(steps: int, rng: random.Random) -> tuple[str, str]:
    totals, question = [rng.randrange(10)], []
    for _ in range(steps):
        change = rng.choice([c for c in (-2, -1, 1, 2) if 0 <= totals[-1] + c <= 9])
        totals.append(totals[-1] + change)
        question.append(f"{'+' if change > 0 else '-'} {abs(change)}")
    return " ".join([str(totals[0]), *question]), " ".join(map(str, totals[1:]))


def write(path: Path, rows: int, steps: range, seed: int) -> None:
    rng = random.Random(seed)
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["text", "answer"])
        table.writerows(problem(rng.choice(steps), rng) for _ in range(rows))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    write(folder / "source.csv", 4000, range(3, 7), seed=0)
    write(folder / "target.csv", 800, range(6, 9), seed=1)
