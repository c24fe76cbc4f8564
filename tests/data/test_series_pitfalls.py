"""Holes, flat series and untidy labels, from the file to the episodes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from iclgauge.data.series.splitting import read_series
from iclgauge.data.tables import read_table
from iclgauge.errors import InputError
from iclgauge.settings.data import DataSettings

PARTS = ("train", "spare", "adapt", "validation", "source_holdout", "holdout")
DAYS = pd.date_range("2020-01-01", periods=400).strftime("%Y-%m-%d")
HOLES = (60, 300, 380)


def split(source, **options):
    settings = DataSettings(context=8, horizon=3, **options)
    return read_series([source], [], settings, default_samples=1000, budget=(12, 1200)).splits


def windows(splits):
    parts = [getattr(splits, part) for part in PARTS]
    return np.concatenate([part.in_user_units(part.values)[..., 0] for part in parts])


@pytest.mark.slow
@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize("hole", ["", '""', "NA", "inf", "skipped"])
def test_no_episode_spans_a_hole(hole, dated, tmp_path):
    if hole == "skipped" and not dated:
        hole = "-"
    rows = [("date", "y"), *((day, hole if k in HOLES else str(k)) for k, day in enumerate(DAYS))]
    lines = [",".join(row if dated else row[1:]) for row in rows if row[1] != "skipped"]
    (tmp_path / "t.csv").write_text("\n".join(lines) + "\n")
    splits = split(tmp_path / "t.csv")
    np.testing.assert_allclose(np.diff(windows(splits)), 1, atol=1e-4)
    assert "3 gaps (3 steps)" in " ".join(splits.summary.notes)


@pytest.mark.parametrize(
    ("name", "content", "values"),
    [
        ("t.csv", "y\n1\n\n2\n3\n\n\n", [1, np.nan, 2, 3, np.nan, np.nan]),
        ("t.csv", 'y\n""\n1\n""\n2\n""\n3\n""\n', [np.nan, 1, np.nan, 2, np.nan, 3, np.nan]),
        ("t.csv", "y\r\r\n1\r\r\n2\r\r\n3\r\r\n", [1, 2, 3]),
        ("t.csv", "1\n\n2\n3\n", [1, np.nan, 2, 3]),
        ("t.json", "[1, null, 2, null]", [1, np.nan, 2, np.nan]),
    ],
)
def test_one_column_keeps_its_blanks_unless_double_spaced(name, content, values, tmp_path):
    (tmp_path / name).write_text(content)
    table = read_table(tmp_path / name)
    np.testing.assert_array_equal(table.numbers(table.columns[0]), values)


def test_flat_and_unlike_series_are_scaled_by_their_context_alone():
    wave = np.sin(np.arange(100.0))
    splits = split([size * wave for size in np.logspace(-9, 12, 100)] + [0 * wave, 0 * wave + 7])
    assert len(set(splits.holdout.group)) == 102
    for part in PARTS:
        assert (np.abs(getattr(splits, part).values) < 5).all()

    # Growth makes any use of later values show.
    train = split(np.exp(np.arange(400) / 10)).train
    np.testing.assert_allclose(train.prompts.mean(axis=1), 0, atol=1e-5)
    np.testing.assert_allclose(train.prompts.std(axis=1), 1, atol=1e-5)


def shops(regions):
    shop, step = np.divmod(np.arange(60 * 40), 40)
    y = np.random.default_rng(0).normal(size=len(shop))
    return pl.DataFrame({"id": shop, "t": step, "y": y, "region": np.resize(regions, 60)[shop]})


def test_the_target_is_chosen_whatever_the_case_of_its_label():
    clean = split(shops(["North east", "North east", "South"]), target_where="region=North east")
    untidy = split(shops(["North east", "NORTH  EAST", "South"]), target_where="region=north east")
    np.testing.assert_array_equal(windows(untidy), windows(clean))
    assert "it takes 'NORTH  EAST', 'North east'" in " ".join(untidy.summary.notes)
    with pytest.raises(InputError, match="no value 'West'"):
        split(shops(["North", "South"]), target_where="region=West")


def test_series_names_that_differ_by_case_are_pointed_out():
    frame = shops(["a"]).with_columns(pl.col("id").cast(pl.String).replace({"0": "Ab", "1": "aB"}))
    assert "count as different: 'Ab', 'aB'" in " ".join(split(frame).summary.notes)


@pytest.mark.parametrize(
    "cells",
    [["b", None, "\u00e9", "e\u0301", "b"], [10.0, 2.5, np.nan, None, 10.0], [10, 9, None, 9]],
)
def test_codes_spell_the_same_text(cells):
    table = read_table(pl.DataFrame({"x": cells}))
    names, codes = table.coded("x")
    assert [names[int(k)] if k >= 0 else None for k in codes] == table.text("x").to_list()
    assert names.to_list() == sorted(set(table.text("x").drop_nulls()))


def test_names_that_differ_only_in_spacing_are_one():
    names, codes = read_table(pl.DataFrame({"x": ["a b", "a\u00a0b", "a  b", "c  d"]})).coded("x")
    assert (names.to_list(), codes.tolist()) == (["a b", "c  d"], [0, 0, 0, 1])


@pytest.mark.parametrize("padded", [" 1", "1\u00a0", ""])
def test_a_long_table_reads_as_a_short_one(padded):
    days = np.resize(DAYS.to_numpy(dtype=str), 120_000)
    table = read_table(pl.DataFrame({"day": days, "x": ["2"] * 119_999 + [padded]}))
    assert table.text("x")[-1] == (padded.strip() or None)
    np.testing.assert_array_equal(table.times("day"), days.astype("M8[us]"))
