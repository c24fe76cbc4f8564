from collections import Counter

import polars as pl
import pytest
from toy_text import reviews

from iclgauge import InputError
from iclgauge.data.text import Row
from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.data.text.mixing import mixed
from iclgauge.data.text.splitting import text_splits
from iclgauge.settings.audit import AuditSettings

PARTS = ("train", "spare", "source_holdout", "adapt", "validation", "holdout")
OLD = [Row(f"film {k}", "ab"[k % 2], "old") for k in range(40)]
NEW = [Row(f"food {k}", "ab"[k < 2], "new") for k in range(6)]


def split(source, *targets, **options):
    return text_splits([source], targets, AuditSettings(text="text", **options)).splits


def texts(splits):
    return {part: [row.text for row in getattr(splits, part).rows] for part in PARTS}


def test_no_text_is_in_two_splits_and_every_row_is_accounted_for():
    old, new = reviews("film", 60), reviews("food", 40)
    shouted = new[:5].with_columns(pl.col("text").str.to_uppercase())
    clash = new[5:6].with_columns(
        label=pl.lit("negative" if new[5, 1] == "positive" else "positive")
    )
    splits = split(pl.concat([old, old[:3], shouted]), pl.concat([new, clash]))
    found = [text.lower() for part in texts(splits).values() for text in part]
    assert sorted(found) == sorted([*old["text"], *new["text"]])
    assert (splits.summary.rows_read, splits.summary.rows_dropped) == (109, 9)
    notes = " ".join(splits.summary.notes)
    assert all(words in notes for words in ("3 repeats", "5 texts that the target", "disagree"))


def test_the_order_of_rows_does_not_matter_but_the_split_seed_does():
    old, new = reviews("film", 60), reviews("food", 40)
    assert texts(split(old, new)) == texts(split(old.reverse(), new.reverse(), seed=3))
    assert texts(split(old, new)) != texts(split(old, new, split_seed=1))


def test_a_column_can_choose_the_target():
    shops = [reviews(name, 40).with_columns(shop=pl.lit(name)) for name in ("film", "food")]
    found = texts(split(pl.concat(shops), target_where="shop=food", label="label"))
    assert all(("food" in text) == (part in PARTS[3:]) for part in PARTS for text in found[part])
    with pytest.raises(InputError, match="Did you mean 'food'"):
        split(pl.concat(shops), target_where="shop=fod", label="label")


@pytest.mark.parametrize(
    ("tables", "options", "words"),
    [
        ([reviews("film", 3), reviews("food", 40)], {}, "source has 3"),
        ([reviews("film", 40), reviews("food", 4)], {}, "target has 4"),
        ([reviews("film", 40), reviews("food", 9)], {"split": "1/1/20"}, "for validation"),
        ([reviews("film", 40), reviews("food", 40).drop("label")], {}, "no labels"),
        ([reviews("film", 40), reviews("film", 40)], {}, "twice"),
        ([pl.DataFrame({"text": ["a"], "b": ["c\n\nd"]})], {"completion": "b"}, "blank line"),
    ],
)
def test_unusable_data_is_refused(tables, options, words):
    with pytest.raises(InputError, match=words):
        split(*tables, **options)


@pytest.mark.parametrize("seed", range(5))
def test_a_mix_has_its_ratio_and_balances_labels_across_both_sides(seed):
    shown = mixed([(OLD, 3), (NEW, 5)], "balanced", seed)("new text")
    assert Counter(row.origin for row in shown) == {"old": 3, "new": 5}
    assert Counter(row.label for row in shown) == {"a": 4, "b": 4}


def test_retrieval_keeps_the_ratio_and_skips_the_text_itself():
    shown = mixed([(OLD, 1), (NEW, 2)], "nearest", 0)("FOOD 3")
    assert [row.origin for row in shown] == ["old", "new", "new"]
    assert NEW[3] not in shown


@pytest.mark.parametrize("seed", range(5))
def test_shuffling_moves_some_labels_and_no_text(seed):
    true = mixed([(OLD, 8)], "balanced", seed)
    pairs = list(zip(true.shared, true.with_shuffled_labels(seed).shared, strict=True))
    assert all(a.text == b.text for a, b in pairs)
    assert 0 < sum(a.label != b.label for a, b in pairs) < 8


def test_a_swapped_in_demonstration_is_never_the_query():
    episodes = TextEpisodes.of(NEW).with_demonstrations(mixed([(OLD, 2)], "random", 0))
    swapped = episodes.with_context_of([1, 2, 3, 4, 5, 0], 1)
    for query, before, after in zip(NEW, episodes.shown, swapped.shown, strict=True):
        assert after[0] == before[0]
        assert after[1] in NEW
        assert after[1] != query


def test_a_label_in_another_case_is_the_same_label():
    old, new = reviews("film", 60), reviews("food", 40)
    messy = pl.concat([old[:50], old[50:].with_columns(pl.col("label").str.to_titlecase())])
    found, clean = (
        split(messy, new.with_columns(pl.col("label").str.to_uppercase())),
        split(old, new),
    )
    assert all(getattr(found, part).rows == getattr(clean, part).rows for part in PARTS)
    assert "Positive=positive" in " ".join(found.summary.notes)


def test_rows_of_files_with_one_name_have_their_own_places():
    splits = split(reviews("film", 60), reviews("food", 40))
    assert len({place for part in PARTS for place in getattr(splits, part).label}) == 100
