import random
from collections import Counter

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from iclgauge.data.text import (
    Row,
    Template,
    choose_demonstrations,
    deal_rows,
    read_source,
    read_target,
)
from iclgauge.data.text.similarity import Similarity, terms_of
from iclgauge.errors import InputError
from iclgauge.settings.text import LabelSettings

NAMES = "0=negative,1=positive"
REVIEWS = pl.DataFrame({"text": ["A dull film.", "A fine film.", "So dull."], "label": [0, 1, 0]})
SELECTIONS = ["balanced", "random", "nearest"]


def settings(**options):
    return LabelSettings.checked(options)


def target_labels(target, **options):
    given = settings(**{"label_names": NAMES} | options)
    return [row.label for row in read_target(target, given, read_source(REVIEWS, given)).rows]


@pytest.fixture
def verse(tmp_path):
    lines = ["0\tthe day is done.\t0", "1\twoe is me!\t-1", "2\tjoy to all.\t1", "3\tsad joy.\t2"]
    (tmp_path / "verse.tsv").write_text("\n".join([*lines, "4\tall is lost.\t-1"]))
    return tmp_path / "verse.tsv"


@pytest.mark.parametrize("columns", [{}, {"text": 1, "label": "2"}, {"text": "TEXT"}])
def test_columns_by_header_position_or_inference(columns):
    file = read_source(REVIEWS, settings(label_names={1: "positive", 0: "negative"}, **columns))
    assert file.labels == ["positive", "negative"]
    assert [(row.text, row.label) for row in file.rows][1] == ("A fine film.", "positive")


def test_unclear_columns_name_the_option():
    frame = pl.DataFrame({"a": ["one two", "three"], "b": ["four five", "six"], "c": [0, 1]})
    with pytest.raises(InputError, match="Name one with --text"):
        read_source(frame, settings())
    with pytest.raises(InputError, match="Name one with --label"):
        read_source(frame, settings(text="a"))
    with pytest.raises(InputError, match="both the texts and the labels"):
        read_source(frame, settings(text="a", label="1"))


@pytest.mark.parametrize("names", [None, NAMES])
def test_different_label_sets_are_both_shown(verse, names):
    both = r"line 2.*'0', '1'; verse.tsv has '-1', '0', '1', '2'.*--target-label-names.*--drop-unm"
    with pytest.raises(InputError, match=both):
        target_labels(verse, label_names=names)


def test_unmapped_rows_are_set_aside_and_counted(verse):
    options = settings(
        label_names=NAMES, target_label_names="-1=negative,1=positive", drop_unmapped=True
    )
    target = read_target(verse, options, read_source(REVIEWS, options))
    assert [row.label for row in target.rows] == [None, "negative", "positive", None, "negative"]
    assert len(target.labelled) == 3
    assert "verse.tsv: Set aside 2 rows labelled '0', '2'." in target.notes


def test_dropping_without_target_names_warns_that_codes_were_read_alike(verse):
    options = settings(label_names=NAMES, drop_unmapped=True)
    notes = read_target(verse, options, read_source(REVIEWS, options)).notes
    assert "'0=negative', '1=positive'). If that is wrong, give --target-label-names" in notes[-1]


def test_target_names_must_be_the_sources(verse):
    with pytest.raises(InputError, match=r"gives 'sad'.*named 'negative', 'positive'"):
        target_labels(verse, target_label_names="-1=sad,1=positive")


@pytest.mark.parametrize(
    "other", [{}, {"author": ["x", "x"]}, {"id": [0, 1]}, {"spam": [0, 0]}], ids=str
)
@pytest.mark.parametrize("columns", [{}, {"text": "text", "label": "label"}], ids=str)
def test_a_targets_other_columns_are_not_taken_for_labels(other, columns):
    target = pl.DataFrame({"text": ["Good.", "Bad."], **other})
    assert target_labels(target, **columns) == [None, None]


def test_a_first_text_that_looks_like_a_header_is_pointed_out(tmp_path):
    path, source = tmp_path / "new.txt", read_source(REVIEWS, settings())
    path.write_text("Great food\nBad service\nI liked it\n")
    assert "give --target-header-line 0" in read_target(path, settings(), source).notes[0]
    assert len(read_target(path, settings(target_header_line=0), source).rows) == 3


def test_blanks_are_counted_and_keep_their_place():
    frame = pl.DataFrame({"text": ["NA", " ", "b", "c"], "label": ["x", "y", None, "y"]})
    file = read_source(frame, settings())
    assert [row.text for row in file.labelled] == ["NA", "c"]
    assert len(file.rows) == 4
    assert "text is blank in 1 row, first at the data frame, row 2" in file.notes[-2]
    assert "label is blank in 1 row, first at the data frame, row 3" in file.notes[-1]


@pytest.mark.parametrize("names", ["negative,positive", "0=a,0=b", "0=,1=b", ""])
def test_bad_label_names_are_refused(names):
    with pytest.raises(InputError, match="--label-names cannot be"):
        settings(label_names=names)


def test_one_label_is_refused():
    with pytest.raises(InputError, match="only label"):
        read_source(REVIEWS[[0, 2]], settings())


@pytest.mark.parametrize(
    ("path", "rows", "labels"),
    [
        ("uci_sentences/imdb_labelled.txt", 1000, 2),
        ("poem_sentiment/train.tsv", 892, 4),
        ("banking77/train.csv", 10003, 77),
    ],
)
def test_public_files_need_no_options(public_data, path, rows, labels):
    file = read_source(public_data / path, settings())
    assert (len(file.labelled), len(file.labels)) == (rows, labels)


def test_a_template_leaves_braces_and_fields_in_texts_alone():
    template = Template.parse('{"in": "{text}", "out": "{label}"}')
    assert template.example("{label} {0}", "x") == '{"in": "{label} {0}", "out": "x"}'


@pytest.mark.parametrize(
    ("template", "scoring"),
    [
        ("{text}", "direct"),
        ("{text} {label} {text}", "direct"),
        (r"{label}\n{text}", "direct"),
        ("{text} is {label}", "channel"),
    ],
)
def test_unusable_templates_are_refused(template, scoring):
    with pytest.raises(InputError, match="--template"):
        Template.parse(template, scoring)


def test_copies_of_a_text_stay_in_one_split():
    rows = [Row(spelling.format(i)) for spelling in ("text {}", "Text  {}") for i in range(20)]
    parts = deal_rows(rows, {"a": 1, "b": 1}, seed=0)
    numbers = [{row.text.split()[1] for row in part} for part in parts.values()]
    assert [len(part) for part in parts.values()] == [20, 20]
    assert numbers[0].isdisjoint(numbers[1])


@pytest.mark.parametrize("selection", SELECTIONS)
def test_a_text_is_never_its_own_demonstration(selection):
    pool = [Row("one", "0"), Row("two", "1"), Row("three", "0")]
    for row in pool:
        chosen = choose_demonstrations(pool, 2, selection)(row.text.upper())
        assert Counter(chosen) == Counter(other for other in pool if other != row)


@pytest.mark.parametrize("selection", SELECTIONS)
def test_as_many_shots_as_rows_keep_their_order_and_more_are_refused(selection):
    pool = [Row("one", "0"), Row("two", "0"), Row("three", "1")]
    assert choose_demonstrations(pool, 3, selection, seed=5)("one more") == pool
    with pytest.raises(InputError, match=r"--shots 5 .* are 3 rows.*--shots 3"):
        choose_demonstrations(pool, 5, selection)


def test_balanced_shots_are_balanced_for_every_text_and_leave_global_state_alone():
    pool = [Row(f"text {i}", "01"[i < 3]) for i in range(30)]
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    draws = set()
    for seed in range(10):
        choose = choose_demonstrations(pool, 4, "balanced", seed)
        assert choose("new") == choose_demonstrations(pool, 4, "balanced", seed)("new")
        draws.add(tuple(choose("new")))
        for text in ("new", *(row.text for row in pool)):
            assert Counter(row.label for row in set(choose(text))) == {"0": 2, "1": 2}
    assert len(draws) == 10
    assert before == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002


def test_similarity_is_scikit_learns_tf_idf_cosine():
    pool, text = (
        ["my card is lost", "card card fees", "?", "电影很好看", "top up"],
        "Lost cards, 好",
    )
    vectoriser = TfidfVectorizer(analyzer=lambda t: list(terms_of(t).elements()), sublinear_tf=True)
    expected = vectoriser.fit_transform(pool) @ vectoriser.transform([text]).T
    assert Similarity(pool)(text) == pytest.approx(expected.toarray()[:, 0])
    assert not Similarity(pool)("zzz").any()


def test_the_nearest_row_comes_last_in_any_script():
    pool = [Row(text, "x") for text in ("my card is lost", "card fees", "电影很好看", "天气不好")]
    choose = choose_demonstrations(pool, 2, "nearest")
    assert choose("I lost my card") == [pool[1], pool[0]]
    assert choose("这部电影好")[-1] == pool[2]


@pytest.mark.parametrize(("names", "noted"), [(None, True), (NAMES, False)])
def test_labels_that_are_bare_numbers_get_a_note(names, noted):
    notes = read_source(REVIEWS, settings(label_names=names)).notes
    assert any("--label-names" in note for note in notes) == noted
