"""Changed and searched demonstrations, on functions whose dependence on them is known."""

import json
import sys
from hashlib import sha256

import polars as pl
import pytest
from scipy.stats import beta
from toy_text import DEMOS, PROMPT, messages, reviews

import iclgauge
from iclgauge import InputError
from iclgauge.cli import main
from iclgauge.data.text.splitting import text_splits
from iclgauge.reports.outline import Outline
from iclgauge.settings.audit import AuditSettings

ROWS = reviews("food", 120)
slow = pytest.mark.slow


def keyword(text):
    return "positive" if "good" in text else "negative"


def needs_fine_acting(messages):
    shown = any("fine acting" in each["content"] for each in messages)
    return keyword(messages[-1]["content"]) if shown else "no idea"


def needs_negative_last(messages):
    right = len(messages) > 2 and messages[-2]["content"] == "negative"
    return keyword(messages[-1]["content"]) if right else "positive"


def said(result, name):
    return next(part for part in Outline(result).findings if part.name == name).answer.headline


def test_the_demonstration_that_matters_is_named_with_its_sign():
    result = iclgauge.audit(ROWS, learner=needs_fine_acting, prompt=PROMPT, demos=DEMOS)
    own = [each for each in result.text.changes if each.kind in ("left_out", "replaced", "order")]
    clear = {each.name: each.difference.mean for each in own if each.difference.surely_negative}
    assert [name.rpartition(", ")[2] for name in clear] == ["row 2 left out", "row 2 replaced"]
    assert set(clear.values()) == {-1}
    assert {each.difference.mean for each in own if each.name not in clear} == {0}
    assert {each.kind for each in result.text.changes} >= {"draw", "retrieved", "shuffled_labels"}
    assert result.models[result.chosen].calls <= 6 * len(ROWS)
    assert said(result, "demonstrations").startswith("They matter")


@slow
def test_prompts_that_differ_only_by_luck_are_rarely_said_to_matter():
    def depends(seed):
        def guessing(messages):
            luck = sha256(f"{seed}{messages}".encode()).digest()[0] % 4
            return keyword(messages[-1]["content"]) if luck else "no idea"

        result = iclgauge.audit(ROWS, learner=guessing, prompt=PROMPT, demos=DEMOS, effort="quick")
        return said(result, "demonstrations").startswith("They matter")

    assert sum(map(depends, range(12))) <= 2


def test_no_row_is_scored_behind_demonstrations_that_any_scored_row_is_among():
    asked = []

    def recording(messages):
        asked.append([each["content"] for each in messages if each["role"] == "user"])
        return keyword(messages[-1]["content"])

    result = iclgauge.audit(ROWS, learner=recording, prompt=PROMPT, demos=DEMOS, shots=[0, 16])
    assert said(result, "demonstrations").startswith("None of")
    for length in (5, 17):
        prompts = [each for each in asked if len(each) == length and each[:-1] != asked[0][:-1]]
        assert prompts
        assert not {each[-1] for each in prompts} & {k for each in prompts for k in each[:-1]}


@slow
def test_a_searched_prompt_is_certified_on_other_rows_and_ships_as_it_is(tmp_path):
    options = {"learner": needs_negative_last, "prompt": PROMPT, "demos": DEMOS, "search": 8}
    result = iclgauge.audit(ROWS, out=tmp_path / "a", **options)
    assert result.chosen == "needs_negative_last + search"
    assert result.certificate.risk_upper == pytest.approx(beta.ppf(0.975, 1, 60))
    held = pl.read_csv(tmp_path / "a/episodes.csv")["text"]
    demos = pl.read_csv(tmp_path / "a/searched.csv")
    assert not set(demos["text"]) & set(held)
    shipped = tmp_path / "a/searched.json"
    if "{film}" not in shipped.read_text():
        assert json.loads(shipped.read_text()) == messages("{text}", demos)
    assert iclgauge.audit(ROWS, learner=needs_negative_last, prompt=shipped).risk.accuracy.mean == 1

    flipped = pl.col("label").replace({"positive": "negative", "negative": "positive"})
    held_out = pl.col("text").is_in(held.to_list())
    changed = ROWS.with_columns(label=pl.when(held_out).then(flipped).otherwise("label"))
    assert iclgauge.audit(changed, **options).text.search == result.text.search


@slow
@pytest.mark.parametrize(("risk", "shortest"), [(0.1, 3), (0.03, None)])
def test_the_shortest_prompt_that_meets_the_requirement_is_saved(risk, shortest, tmp_path):
    options = {"prompt": PROMPT, "demos": DEMOS, "shots": "0,2,3", "require_risk": risk}
    result = iclgauge.audit(ROWS, learner=needs_fine_acting, out=tmp_path, **options)
    assert result.text.changes[-1].risk_upper == pytest.approx(beta.ppf(1 - 0.05 / 4, 1, 120))
    assert result.text.shortest == shortest
    if shortest:
        seen = []
        path = tmp_path / "shortest.json"
        iclgauge.audit(ROWS[:4], learner=lambda chat: seen.append(chat), prompt=path)
        assert messages(ROWS[0, "text"], DEMOS[1:]) in seen


@slow
def test_a_function_is_audited_used_and_checked_only_as_itself(tmp_path):
    def fragile(text):
        return {"positive": 1, "negative": 0}[keyword(text)] if text[0] != "7" else 1 / 0

    names = {"label_names": "0=negative,1=positive", "by": "shop"}
    rows = ROWS.with_columns(shop=pl.col("text").str.slice(0, 1))
    result = iclgauge.audit(rows, learner={"a": fragile, "b": keyword}, out=tmp_path, **names)
    assert (result.chosen, result.models["a"].failed) == ("b", 11)
    assert result.models["a"].metrics["accuracy"] == pytest.approx(109 / 120)
    assert [each.name for each in result.breakdowns["shop"].slices if each.errors["a"]] == ["7"]
    assert iclgauge.predict(tmp_path, ["good"], learner=keyword).rows[0].predicted == "positive"
    with pytest.raises(InputError, match="not the b"):
        iclgauge.predict(tmp_path, ["good"], learner=lambda text: keyword(text.lower()))
    new = reviews("kettle", 40)
    assert iclgauge.check(tmp_path, pl.concat([ROWS, new]), learner=keyword).verdict == "holds"
    drifted = reviews("phone", 40).with_columns(label=pl.lit("negative"))
    assert iclgauge.check(tmp_path, drifted, learner=keyword).verdict == "broken"


def test_a_function_that_exits_cannot_pass_a_gate():
    with pytest.raises(InputError, match="SystemExit"):
        iclgauge.audit(ROWS[:20], learner=lambda _: sys.exit(0), text="text", label="label")


@slow
def test_a_function_can_be_named_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    ROWS.write_csv("rows.csv")
    (tmp_path / "bot.py").write_text("def label(text):\n    return 'Negative.'\n")
    named = ["--model", "python:bot.py:label", "--label", "label", "--require-risk", "0.1"]
    assert main(["audit", "rows.csv", *named, "--out", "run"]) == 3
    assert main(["predict", "run", "rows.csv", "--out", "labels.csv"]) == 0
    assert set(pl.read_csv("labels.csv")["predicted"]) == {"negative"}


def test_any_number_of_fields_reach_the_prompt():
    rows = pl.DataFrame({"a": ["1", "1", "2"], "b": ["1", "2", "2"], "same": ["yes", "no", "yes"]})
    prompt = [{"role": "user", "content": "{b}={a} {{a}}"}]

    def equal(chat):
        b, a = chat[0]["content"].removesuffix(" {a}").split("=")
        return "yes" if a == b else "no"

    result = iclgauge.audit(rows, learner=equal, prompt=prompt)
    assert (result.certificate.units, result.risk.accuracy.mean) == (3, 1)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("Review: {text}", "not JSON"),
        ('{"messages": []}', "not a list of chat messages"),
        ('[{"role": "robot", "content": "{text}"}]', "message 1, role"),
        ('[{"role": "user", "content": "{text}", "name": "x"}]', "key 'name'"),
        ('[{"role": "user", "content": "{{text}}"}]', "single braces"),
        ('[{"role": "assistant", "content": "{text}"}]', "must be the user's"),
        ('[{"role": "user", "content": "{text} {topic}"}]', "no column 'topic'"),
        ('[{"role": "user", "content": "{text} {label}"}]', "keep the labels out"),
    ],
)
def test_a_bad_prompt_file_is_refused_with_its_cause(content, words, tmp_path):
    (tmp_path / "prompt.json").write_text(content)
    with pytest.raises(InputError, match=words):
        iclgauge.audit(ROWS, learner=keyword, prompt=tmp_path / "prompt.json")


def test_a_row_that_the_prompt_file_demonstrates_is_not_scored():
    prompt = messages("{text}", ROWS.head(3))
    result = iclgauge.audit(ROWS, learner=needs_negative_last, prompt=prompt)
    assert result.certificate.units == len(ROWS) - 3
    assert "written into the prompt file" in result.not_measured["demonstrations"]


def test_no_demonstration_is_held_out_when_part_of_the_source_stands_in_for_a_target():
    demos = ROWS.head(40)
    splits = text_splits([ROWS], [], AuditSettings(), [demos]).splits
    assert not {row.text for row in splits.holdout.join(splits.validation).rows} & {*demos["text"]}
