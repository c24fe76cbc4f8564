"""Write the made-up files that the README and the manual use into the working folder."""

import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

SHOPS, DAYS, LATER = 20, 175, 28
THINGS = ("kettle", "blanket", "lamp", "backpack", "keyboard", "tent", "radio", "toaster")
OPINIONS = {
    "positive": (
        "I love this {}.",
        "The {} works perfectly.",
        "This {} was worth every penny.",
        "I expected little, but the {} is excellent.",
        "I have no complaints about the {}.",
        "I bought a second {} for my sister.",
        "The {} is still as good as new.",
        "This is the best {} I have owned.",
    ),
    "negative": (
        "I hate this {}.",
        "The {} broke after two days.",
        "This {} was a waste of money.",
        "The box was nice, but the {} is useless.",
        "I would not recommend the {}.",
        "I sent the {} back.",
        "The {} looks nothing like the photo.",
        "This is the worst {} I have owned.",
    ),
}
PROMPT = [
    {"role": "system", "content": "Is the review positive or negative? Answer with one word."},
    {"role": "user", "content": "Review: {text}"},
]


def write_sales(rng: np.random.Generator) -> None:
    """Daily counts with a weekly pattern, a wandering level and promotions."""
    days = np.arange(DAYS + LATER)
    week = np.array([-0.2, -0.2, -0.1, 0, 0.2, 0.45, -0.15]) + rng.normal(0, 0.1, (SHOPS, 7))
    level = rng.normal(4.5, 0.5, (SHOPS, 1)) + rng.normal(0, 0.02, (SHOPS, len(days))).cumsum(1)
    promo = rng.random(level.shape) < 0.1
    sales = rng.poisson(np.exp(level + week[:, days % 7] + 0.3 * promo))
    # The shops close on New Year's Day. A zero also spares AutoETS its slow multiplicative models.
    sales[:, 0] = 0
    dates = np.datetime64("2024-01-01") + days
    shops = [f"shop{k + 1:02}" for k in range(SHOPS)]
    columns = {"shop": np.repeat(shops, len(days)), "date": np.tile(dates, SHOPS)}
    table = pl.DataFrame(columns | {"sales": sales.ravel(), "promo": promo.ravel() * 1})
    early = np.tile(days < DAYS, SHOPS)
    table.filter(early).write_csv("sales.csv")
    table.write_csv("sales_later.csv")
    table.filter(~early).drop("sales").write_csv("promos.csv")

    rows = [
        {
            "unique_id": shops[k],
            "ds": str(dates[day]),
            "cutoff": str(dates[start - 1]),
            "y": sales[k, day],
            "last_week": sales[k, day - 7],
            "four_weeks": sales[k, day - 28 : day : 7].mean(),
            "six_weeks": sales[k, day - 42 : day : 7].mean().round(2),
        }
        for k, start in product(range(SHOPS), range(DAYS - 112, DAYS, 7))
        for day in range(start, start + 7)
    ]
    pl.DataFrame(rows).write_csv("backtest.csv")


def write_reviews(rng: np.random.Generator) -> None:
    rows = [
        {"text": opinion.format(thing), "label": label}
        for label, opinions in OPINIONS.items()
        for opinion, thing in product(opinions, THINGS)
    ]
    table = pl.DataFrame(rows)[rng.permutation(len(rows))]
    demos = table[:16].group_by("label", maintain_order=True).head(2)
    demos.select("text", "label")[[0, 2, 3, 1]].write_csv("demos.csv")
    table[16:96].write_csv("reviews.csv")
    table[96:].write_csv("reviews_later.csv")
    Path("prompt.json").write_text(json.dumps(PROMPT, indent=2))


def copy_logs() -> None:
    """Inspect wrote these two logs, for mock models that repeat numbers."""
    logs = Path(__file__).parents[1] / "tests/fixtures/logs/inspect"
    shutil.copy(logs / "flaky.eval", "old.eval")
    shutil.copy(logs / "good.eval", "new.eval")


if __name__ == "__main__":
    write_sales(np.random.default_rng(0))
    write_reviews(np.random.default_rng(0))
    copy_logs()
