"""Two small domains of labelled text, whose label a tiny language model can learn."""

import numpy as np
import polars as pl
import tiny_language as tiny

FAST = {"shots": 2, "steps": 4, "effort": "quick", "twins": 0, "draws": 1, "batch_size": 6}


def reviews(thing, rows, seed=0):
    good = np.random.default_rng(seed).random(rows) < 0.5
    texts = [f"{k} the {thing} was {'good' if each else 'bad'}" for k, each in enumerate(good)]
    return pl.DataFrame({"text": texts, "label": np.where(good, "positive", "negative")})


def saved_model(folder, architecture="gpt2"):
    tiny.network(architecture).save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    return str(folder)
