"""Table 4: GPT-2 tuned on movie reviews, prompted with a mix of reviews and verse."""

import hashlib
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from iclgauge.errors import InputError
from iclgauge.files import sha256_of
from iclgauge.records.studies import Chart, ChartPanel
from iclgauge.settings.studies import MixSettings, ReproduceSettings, Scale
from iclgauge.studies.cells import Cell, Data, Files, Point
from iclgauge.studies.evidence import Claim, estimate, slope
from iclgauge.studies.experiments import base
from iclgauge.studies.experiments.base import Experiment
from iclgauge.studies.measures.mixes import DOMAINS, MIXES, SHOTS
from iclgauge.studies.table import SeedCurves, trace

NEEDS_DATA = "It needs --data, the folder that holds rt_polarity/ and poem_sentiment/."
_REVIEWS = ("rt_polarity/rt-polarity.neg", "rt_polarity/rt-polarity.pos")
_VERSE = tuple(f"poem_sentiment/{part}.tsv" for part in ("train", "dev", "test"))
_SIZES = {"samples": 600, "queries": 100, "steps": 38}
_SEEDS = 3


def _points(settings: ReproduceSettings, files: Files) -> Iterator[Point]:
    if settings.data is None:
        raise InputError(f"Cannot run table4. {NEEDS_DATA}")
    source, target = (
        tuple(Data.of_file(settings.data / name, files) for name in side)
        for side in (_REVIEWS, _VERSE)
    )
    # Empty for a name on the Hub. A folder's weights may change while its name stays.
    digest = hashlib.sha256()
    for path in sorted(Path(settings.model).expanduser().glob("*.safetensors")):
        digest.update(bytes.fromhex(sha256_of(path)))
    model = {"model": settings.model, "model_digest": digest.hexdigest()}
    for seed in base.seeds(settings, _SEEDS):
        cell = Cell(source, target, MixSettings.checked({**model, **_SIZES, "seed": seed}))
        yield Point({"seed": seed}, cell)


def _of(table: pl.DataFrame, metric: str, learners: list[str]) -> SeedCurves:
    found = trace(table, metric, "learner")
    absent = np.full(len(found.seeds), np.nan)
    columns = [found.values[:, found.x.index(n)] if n in found.x else absent for n in learners]
    return SeedCurves(MIXES[: len(learners)], found.seeds, np.column_stack(columns))


def _claims(table: pl.DataFrame) -> Iterator[Claim]:
    shares = np.arange(SHOTS + 1) / SHOTS
    for domain in DOMAINS:
        loss, accuracy = (_of(table, f"{name}_{domain}", MIXES) for name in ("loss", "accuracy"))
        yield Claim(
            f"Queries from {domain}: loss and discrepancy rise with the share of verse shown",
            "Fitted change from 7:0 to 0:7, in nats",
            estimate(lambda y: slope(shares, y), loss),
            above=0,
            remark="The two differ by a constant. The paper's loss rises by 0.016.",
        )
        yield Claim(
            f"Queries from {domain}: accuracy falls with the share of verse shown",
            "Fitted change from 7:0 to 0:7",
            estimate(lambda y: slope(shares, y), accuracy),
            below=0,
            remark="The paper's falls by 0.002.",
        )
    there, back, control = (
        _of(table, f"kl_{name}", ["data"]) for name in ("reviews_verse", "verse_reviews", "reviews")
    )
    yield Claim(
        "Verse differs from reviews, in both directions of the KL divergence",
        "The smaller, less that between two samples of reviews, in nats",
        estimate(lambda a, b, c: min(a[0], b[0]) - c[0], there, back, control),
        above=0,
        remark=f"KL(reviews, verse) is {estimate(np.sum, there)}, and KL(verse, reviews) "
        f"{estimate(np.sum, back)}.",
    )
    yield Claim(
        "Control: the tuned model beats a coin on reviews",
        "Accuracy at 7:0",
        estimate(np.sum, _of(table, "accuracy_reviews", MIXES[:1])),
        above=0.5,
    )


def _chart(table: pl.DataFrame) -> Chart:
    coin = {"loss": math.log(2), "accuracy": 0.5}
    rows = []
    for domain in DOMAINS:
        row = []
        for name in ("loss", "accuracy", "discrepancy"):
            model = _of(table, f"{name}_{domain}", MIXES)
            curves = [model.curve("model")]
            if name in coin:
                words = _of(table, f"{name}_{domain}", ["bag of words"] * len(MIXES))
                tossed = model.with_values(0 * model.values + coin[name])
                curves += [
                    tossed.curve("coin", role="baseline"),
                    words.curve("bag of words", role="baseline"),
                ]
            title, x_label = f"queries from {domain}", "demonstrations, reviews : verse"
            row.append(ChartPanel(title=title, x_label=x_label, y_label=name, curves=curves))
        rows.append(row)
    return Chart(name="table4", rows=rows)


def _departures(_scale: Scale) -> list[str]:
    return [
        "The paper's texts are not public. These are 600 Rotten Tomatoes sentences (Pang and Lee, "
        "2005) and lines of verse (Sheng and Uthus, 2020) that are labelled positive or negative, "
        "with 100 queries from each.",
        f"It gives no recipe. This is LoRA of rank 8 with AdamW at 0.001, for {_SIZES['steps']} "
        "steps of 16 sentences (about one pass), with gradients clipped to norm 1.",
        "It does not define its loss or accuracy. Here both are over the two labels, uncalibrated.",
        "The discrepancy is the loss less that on new reviews behind 7 reviews.",
        "It does not define its KL divergence of about 12. Here it is between smoothed word "
        "frequencies, so the sizes cannot be compared.",
    ]


EXPERIMENT = Experiment(_points, _claims, _chart, _departures)
