"""Table 4's cell: tune a language model on reviews, then mix verse into its demonstrations."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.data.text import Row, Template, read_source
from iclgauge.data.text.answers import read_unlabelled
from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.data.text.mixing import Demonstrations
from iclgauge.data.text.word_counts import BagOfWords
from iclgauge.errors import InputError
from iclgauge.nets.language import Prompter, load_language_model
from iclgauge.nets.language.labelling import LabelNetwork
from iclgauge.nets.language.tuning import TunableWeights
from iclgauge.records.base import Interval
from iclgauge.records.studies import Measurement
from iclgauge.settings.data import ReadSettings
from iclgauge.settings.studies import MixSettings
from iclgauge.settings.text import DEFAULT_TEMPLATE, LabelSettings
from iclgauge.stats.intervals import difference_interval, mean_interval
from iclgauge.studies.measures.risks import measured
from iclgauge.training.hardware import Hardware
from iclgauge.training.loop import Trainer
from iclgauge.training.recipe import Recipe, Replica

SHOTS = 7
MIXES = [f"{SHOTS - verse}:{verse}" for verse in range(SHOTS + 1)]
DOMAINS = ("reviews", "verse")
_LABELS = ("negative", "positive")
# Each prompt serves a part of the queries, so that no single draw decides a seed's figures.
_DRAWS = 4


def measure_mixes(
    review_files: Sequence[str | Path], verse_files: Sequence[str | Path], settings: MixSettings
) -> Iterator[Measurement]:
    """Measure every mix. `review_files` hold negative and positive sentences, one a line."""
    rng, n, m = np.random.default_rng(settings.seed), settings.samples, settings.queries
    reviews, verse = (
        _shuffled(name, rows, needed, rng)
        for name, rows, needed in [
            ("review", _reviews(review_files), n + 2 * m),
            ("verse", _verse(verse_files), m + 4 * SHOTS),
        ]
    )
    yield from _divergences(reviews, verse)
    train, checked = reviews[:n], reviews[n + m : n + 2 * m]
    queries = reviews[n : n + m] + verse[:m]

    model = load_language_model(settings.model, device=settings.device)
    prompter = Prompter(
        model.tokenizer, Template.parse(DEFAULT_TEMPLATE), _LABELS, model.context_length
    )
    network = LabelNetwork(TunableWeights(model, "lora"), prompter, SHOTS)
    recipe = Recipe(steps=settings.steps, batch_size=2 * (SHOTS + 1), lr=1e-3, clip=1.0)
    trainer = Trainer(network, TextEpisodes.of(train), recipe, hardware=Hardware(settings.device))
    (theta,) = trainer.train([Replica(seed=settings.seed)])
    learner, truth = network.trained(theta), network.truth(queries)

    draws = [_nested_prompts(train, verse[m:], rng) for _ in range(_DRAWS)]
    found: dict[str, Floats] = {mix: np.empty((len(queries), len(_LABELS))) for mix in MIXES}
    for start, prompts in enumerate(draws):
        episodes = TextEpisodes.of(queries[start::_DRAWS])
        for mix, shown in zip(MIXES, prompts, strict=True):
            labelled = learner.labelling(episodes.with_demonstrations(Demonstrations(shown)))
            found[mix][start::_DRAWS] = labelled.log_probabilities
    known = [([row.text for row in part], network.truth(part)) for part in (train, checked)]
    words = BagOfWords(known[0], known[1], len(_LABELS))
    found["bag of words"] = words([row.text for row in queries])

    # [domain, query]
    losses = {name: -logs[np.arange(2 * m), truth].reshape(2, m) for name, logs in found.items()}
    as_trained = losses[MIXES[0]][0]
    for name, logs in found.items():
        right = (logs.argmax(axis=1) == truth).reshape(2, m)
        for k, domain in enumerate(DOMAINS):
            yield measured(f"loss_{domain}", _mean(losses[name][k]), learner=name)
            yield measured(f"accuracy_{domain}", _mean(right[k].astype(float)), learner=name)
        if name in MIXES:
            paired = _mean(losses[name][0] - as_trained)
            apart = difference_interval(_mean(losses[name][1]), _mean(as_trained))
            yield measured("discrepancy_reviews", paired, learner=name)
            yield measured("discrepancy_verse", apart, learner=name)


def word_divergence(first: Sequence[str], second: Sequence[str]) -> float:
    """Return KL(first || second) of word frequencies in nats, with 1/2 added to each count.

    >>> round(word_divergence(["a a a"], ["b b b"]), 3)  # 3/4 ln 7
    1.459
    """
    counts = [Counter(re.findall(r"\w+", " ".join(texts).lower())) for texts in (first, second)]
    words = sorted({*counts[0], *counts[1]})
    p, q = (np.array([each[word] + 0.5 for word in words]) for each in counts)
    p, q = p / p.sum(), q / q.sum()
    return float(p @ np.log(p / q))


def _divergences(reviews: list[Row], verse: list[Row]) -> Iterator[Measurement]:
    """Compare the word frequencies, with two samples of reviews as a control for chance."""
    size = min(len(verse), len(reviews) // 2)
    one, other, lines = (
        [row.text for row in rows[:size]] for rows in (reviews, reviews[size:], verse)
    )
    pairs = {"reviews_verse": (one, lines), "verse_reviews": (lines, one), "reviews": (one, other)}
    for name, pair in pairs.items():
        yield Measurement(metric=f"kl_{name}", learner="data", value=word_divergence(*pair))


def _nested_prompts(
    reviews: Sequence[Row], verse: Sequence[Row], rng: np.random.Generator
) -> list[list[Row]]:
    """Draw a prompt for each mix. Each swaps one more review for verse with the same label."""
    labels = rng.permutation(np.resize(rng.permutation(_LABELS), SHOTS))

    def drawn(pool: Sequence[Row]) -> list[Row]:
        mixed = [pool[i] for i in rng.permutation(len(pool))]
        of_label = {label: [row for row in mixed if row.label == label] for label in _LABELS}
        return [of_label[label].pop() for label in labels]

    old, new, turn = drawn(reviews), drawn(verse), rng.permutation(SHOTS)
    return [
        [new[k] if turn[k] < count else old[k] for k in range(SHOTS)] for count in range(SHOTS + 1)
    ]


def _reviews(files: Sequence[str | Path]) -> Iterator[Row]:
    lines = ReadSettings(separator="tab", header_line=0)
    for path, label in zip(files, _LABELS, strict=True):
        yield from (replace(row, label=label) for row in read_unlabelled(path, "1", lines).rows)


def _verse(files: Sequence[str | Path]) -> Iterator[Row]:
    layout = {"separator": "tab", "header_line": 0, "text": "2", "label": "3"}
    names = {"label_names": "-1=negative,1=positive", "drop_unmapped": True}
    for path in files:
        yield from read_source(path, LabelSettings.checked(layout | names)).rows


def _shuffled(name: str, rows: Iterator[Row], needed: int, rng: np.random.Generator) -> list[Row]:
    distinct = list({row.unit: row for row in rows if row.text and row.label}.values())
    if len(distinct) < needed:
        raise InputError(
            f"--data has {len(distinct):,} distinct labelled {name} texts, and table4 needs "
            f"{needed:,}. Give the whole files."
        )
    return [distinct[i] for i in rng.permutation(len(distinct))]


def _mean(values: Floats) -> Interval:
    return mean_interval(values, np.arange(len(values)).astype(str))
