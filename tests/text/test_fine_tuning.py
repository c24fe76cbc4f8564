import json
import shutil

import numpy as np
import peft
import polars as pl
import pytest
import tiny_language as tiny
import transformers
from scipy.stats import beta
from toy_text import FAST, reviews, saved_model

import iclgauge
from iclgauge import InputError
from iclgauge.cli import main
from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.data.text.rows import Row
from iclgauge.fitting.language.mixes import Drawn, summarise_mixes
from iclgauge.fitting.language.prompted import RowResults
from iclgauge.nets.language import LanguageModel

pytestmark = pytest.mark.slow

OLD, NEW = reviews("film", 80), reviews("food", 80, seed=1)
HOSTILE = "=SUM(A1) <script>$x$ "


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return saved_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def run(tmp_path_factory, model):
    out = tmp_path_factory.mktemp("run")
    old, new = (each.with_columns(text=HOSTILE + pl.col("text")) for each in (OLD, NEW))
    options = {"steps": 40, "lr": 0.03, "twins": 2, "twin_steps": 3, "draws": 2, "mix": "1:0,0:1"}
    iclgauge.audit(old, target=new, model=model, out=out, **FAST | options)
    return out


def record(run):
    return json.loads((run / "result.json").read_text())


def held_out(run):
    table = pl.read_csv(run / "episodes.csv", schema_overrides={"label": pl.String})
    return table.with_columns(pl.col("text").str.strip_prefix("'"))


def test_the_certificate_is_the_exact_binomial_bound_for_what_predict_does(run):
    result, holdout = record(run), held_out(run)
    rows = iclgauge.predict(run, holdout["text"].to_list()).rows
    assert [row.predicted for row in rows] == holdout["predicted"].to_list()
    errors = int((holdout["predicted"] != holdout["label"]).sum())
    assert result["certificate"]["risk_upper"] == pytest.approx(
        beta.ppf(0.95, errors + 1, 40 - errors)
    )
    assert result["risk"]["accuracy"]["mean"] == pytest.approx(1 - errors / 40)
    assert set(result["baselines"]) == {
        "zero_shot", "calibrated", "majority", "bag_of_words", "untuned"
    }  # fmt: skip
    assert result["stability"]["beta_max"] > 0
    assert result["influence"]["change"] == "replace"


def test_plain_peft_and_prompt_json_give_the_same_probabilities(run, model):
    prompt, text = json.loads((run / "prompt.json").read_text()), "a dull plot"
    base = transformers.AutoModelForCausalLM.from_pretrained(model)
    tuned = LanguageModel(peft.PeftModel.from_pretrained(base, run / "adapter"), tiny.tokenizer())
    shown = "".join(f"Text: {d['text']}\nLabel: {d['label']}\n\n" for d in prompt["demonstrations"])
    context = f"{shown}Text: {text}\nLabel:"
    logs = np.array([tiny.slow_string_logprob(tuned, context, f" {k}") for k in prompt["labels"]])
    home = json.loads((run / "models.json").read_text())["models"]["calibrated"]["home"]
    fitted = json.loads((run / home / "prompt.json").read_text())
    for name, scale, offsets in ((None, 1, 0), ("calibrated", fitted["scale"], fitted["offsets"])):
        shares = np.exp(scale * (logs - logs.max()) + offsets)
        (row,) = iclgauge.predict(run, [text], model=name).rows
        assert row.predicted == prompt["labels"][shares.argmax()]
        assert row.probability == pytest.approx(shares.max() / shares.sum(), abs=1e-4)


def test_no_row_depends_on_the_others_and_blanks_keep_their_place(run):
    texts = ["the plot was good", "", "bad " * 400, "fine food"]
    together = iclgauge.predict(run, texts).rows
    assert [row.shortened for row in together] == [False, None, True, False]
    (alone,) = iclgauge.predict(run, texts[3:]).rows
    assert alone.probability == pytest.approx(together[3].probability, abs=1e-5)


def test_no_demonstration_comes_from_the_holdout(run):
    shown = {
        each["text"] for each in json.loads((run / "prompt.json").read_text())["demonstrations"]
    }
    assert len(shown) == 2
    assert not shown & set(held_out(run)["text"])


def test_users_text_stays_text(run):
    page = (run / "report.html").read_text()
    assert page.count("<script") == 1  # the page's own
    assert "SUM(A1)" not in page
    assert pl.read_csv(run / "episodes.csv")["text"].str.starts_with("'=").all()


def test_the_commands_read_a_text_run(run, tmp_path, capsys):
    NEW.write_csv(tmp_path / "new.csv")
    page = (run / "report.html").read_bytes()
    assert main(["report", str(run)]) == 0
    assert (run / "report.html").read_bytes() == page
    assert (
        main(["predict", str(run), str(tmp_path / "new.csv"), "--out", str(tmp_path / "o.csv")])
        == 0
    )
    assert pl.read_csv(tmp_path / "o.csv")["text"].equals(NEW["text"])
    assert main(["bounds", str(run)]) == 2
    assert "Over rows like the 40 scored" in " ".join(capsys.readouterr().out.split())
    assert iclgauge.probe(run, episodes=1).smoothness > 0


def test_other_weights_do_not_inherit_the_certificate(run, tmp_path):
    other = saved_model(tmp_path / "other", "llama")
    with pytest.raises(InputError, match="not those"):
        iclgauge.predict(run, ["a"], model=other)
    copy = shutil.copytree(run, tmp_path / "copy")
    weights = copy / "adapter" / "adapter_model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    with pytest.raises(InputError, match="changed since"):
        iclgauge.predict(copy, ["a"])


def test_init_starts_from_a_runs_adapter(run, tmp_path):
    options = FAST | {"steps": 0, "label": "label", "init": run}
    result = iclgauge.audit(OLD, target=NEW, out=tmp_path, **options)
    assert result.certificate.kind == "conditional"
    name = "adapter/adapter_model.safetensors"
    assert (tmp_path / name).read_bytes() == (run / name).read_bytes()


@pytest.mark.usefixtures("undrawn")
def test_holdout_labels_change_no_weight_and_no_choice(model, tmp_path):
    options = FAST | {"model": model, "effort": "standard", "lr": 0.03, "steps": 20}
    options["calibration"] = "fitted"
    first = iclgauge.audit(OLD, target=NEW, out=tmp_path / "a", **options)
    held = pl.col("text").is_in(held_out(tmp_path / "a")["text"].to_list())
    flipped = pl.col("label").replace({"positive": "negative", "negative": "positive"})
    changed = NEW.with_columns(label=pl.when(held).then(flipped).otherwise("label"))
    second = iclgauge.audit(OLD, target=changed, out=tmp_path / "b", **options)
    assert set(first.reweighting.candidates) == {"uniform", "eq5", "pooled"}
    assert (tmp_path / "a/prompt.json").read_text() == (tmp_path / "b/prompt.json").read_text()
    assert (first.advice, first.text.study) == (second.advice, second.text.study)
    before, after = (each.reweighting.candidates["uniform"].target.mean for each in (first, second))
    assert after > before
    for name, row in first.models.items():
        assert row.metrics["accuracy"] == pytest.approx(1 - second.models[name].metrics["accuracy"])


def test_fine_tuning_that_hurts_is_shown_and_not_certified(model, tmp_path):
    # Learning the source's one answer makes the target's less likely.
    old, new = OLD[:40].with_columns(label=pl.lit("bad")), NEW[:24].with_columns(label=pl.lit("zq"))
    options = {"steps": 12, "lr": 0.1, "tuning": "full", "reweight": "off", "completion": "label"}
    options["horizon"] = 8  # An untrained model would write up to the limit.
    result = iclgauge.audit(old, target=new, model=model, out=tmp_path, **FAST | options)
    tuning = result.text.fine_tuning
    assert tuning.loss_after.mean > tuning.loss_before.mean
    assert not tuning.kept
    assert "fine_tuned" in result.baselines
    assert json.loads((tmp_path / "prompt.json").read_text())["files"] == {}
    assert "Use the pretrained model" in " ".join(result.advice)


def test_written_answers_are_those_that_were_certified(model, tmp_path):
    old, new = (each.with_columns(pl.col("label") + " film") for each in (OLD, NEW))
    options = {"steps": 60, "lr": 0.02, "tuning": "full", "completion": "label", "tolerance": 0.5}
    options["require_horizon"] = 99
    result = iclgauge.audit(old, target=new, model=model, out=tmp_path, **FAST | options)
    holdout = held_out(tmp_path)
    rows = iclgauge.predict(tmp_path, holdout["text"].to_list()).rows
    right = [row.predicted == label for row, label in zip(rows, holdout["label"], strict=True)]
    assert right == holdout["right"].to_list()
    assert any(right)
    gone_wrong = [step.rollout for step in result.horizon.steps]
    assert gone_wrong == sorted(gone_wrong)
    assert gone_wrong[-1] == pytest.approx(1 - np.mean(right))
    exact = [beta.ppf(0.95, round(40 * k) + 1, 40 - round(40 * k)) for k in gone_wrong]
    assert [step.upper for step in result.horizon.steps] == pytest.approx(exact)
    assert result.horizon.safe == sum(upper <= 0.5 for upper in exact)
    assert len(result.unmet) == 1
    assert f"has {result.horizon.safe} certified" in result.unmet[0]
    assert transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "model") is not None


@pytest.mark.parametrize(
    "options",
    [
        {"selection": "nearest", "calibration": "contextual", "steps": 0},
        {"scoring": "channel", "optimizer": "sgd", "calibration": "none"},
        {"shots": 0, "split": "0/50/50"},
    ],
)
@pytest.mark.usefixtures("undrawn")
def test_predict_repeats_the_holdout_for_every_kind_of_prompt(model, tmp_path, options):
    iclgauge.audit(OLD, target=NEW, model=model, out=tmp_path, **FAST | options)
    holdout = held_out(tmp_path)
    rows = iclgauge.predict(tmp_path, holdout["text"].to_list()).rows
    right = [row.predicted == label for row, label in zip(rows, holdout["label"], strict=True)]
    shares = np.where(right, 0, 1) + np.where(right, 1, -1) * [row.probability for row in rows]
    assert shares == pytest.approx(np.exp(-holdout["log_loss"].to_numpy()), abs=1e-4)


def test_long_rows_are_counted_and_stay_in_the_certificate(model):
    long = NEW.with_columns(pl.col("text") + " plot" * 3000)
    options = FAST | {"steps": 0, "shots": 10, "mix": "1:1", "max_tokens": 100}
    result = iclgauge.audit(OLD, target=long[:24], model=model, **options)
    use = result.text.prompts
    assert use.rows_shortened == use.rows_with_dropped_shots == result.certificate.units == 12
    (mix,) = result.text.study.mixes
    assert (mix.source, mix.target, mix.target_used) == (5, 5, 0)
    assert 0 < mix.source_used < 5


def test_mixes_that_do_not_differ_rarely_get_a_clear_winner():
    rng, rows = np.random.default_rng(0), TextEpisodes.of([Row(str(k)) for k in range(60)])

    def clear():
        shared = rng.exponential(size=60)

        def marks():
            return RowResults(shared * rng.gamma(8, 1 / 8, 60) * rng.gamma(50, 1 / 50), np.ones(60))

        mixes = [Drawn(7 - k, k, [], [marks() for _ in range(3)]) for k in range(8)]
        return summarise_mixes(mixes, rows, []).clear

    assert np.mean([clear() for _ in range(100)]) <= 0.05


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"width": 8}, "--width is for series"),
        ({"horizon": 3}, "one step"),
        ({"cap": 2}, "has cap 1"),
        ({"tolerance": 5}, "below 1"),
        ({"screen": "remove"}, "--screen replace"),
        ({"shots": 500}, "--shots 63"),
        ({"mix": "half"}, "ratios"),
        ({"completion": "label", "label": "label"}, "--label is for labels"),
        ({"learner": len, "lr": 0.1}, "audited as it is"),
        ({"base_url": "http://127.0.0.1/v1"}, "openai:NAME"),
    ],
)
def test_bad_options_are_refused_before_any_model_loads(options, words, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(InputError, match=words):
        iclgauge.audit(OLD, target=NEW, model=str(tmp_path), **options)


def test_stability_takes_text_too(model):
    result = iclgauge.stability(OLD, model=model, **FAST | {"twins": 2, "screen": "off"})
    assert (result.data.origin, result.stability.steps, result.stability.samples) == ("text", 4, 42)


def test_an_edited_prompt_loses_its_certificate(run, tmp_path):
    prompt = shutil.copytree(run, tmp_path / "copy") / "prompt.json"
    prompt.write_text(prompt.read_text().replace("Label:", "Mood:"))
    with pytest.raises(InputError, match=r"prompt.json.* changed since"):
        iclgauge.predict(prompt.parent, ["a"])


def test_predict_reads_the_audited_column_and_uncovered_rows_are_flagged(model, tmp_path):
    old, new = (
        each.rename({"text": "subject"}).with_columns(comment=pl.lit("long " * 30))
        for each in (OLD, NEW)
    )
    new = pl.concat([new, new[:10], new[10:20].with_columns(label=pl.lit("mixed"))])
    options = FAST | {"steps": 0, "text": "subject", "drop_unmapped": True, "model": model}
    result = iclgauge.audit(old, target=new, out=tmp_path, **options)
    assert dict(result.text.coverage) == {"rows": 100, "repeats": 10, "unlabelled": 10}
    assert all(
        words in (tmp_path / "report.html").read_text()
        for words in ("were set aside", "repeat another")
    )
    assert iclgauge.predict(tmp_path, new[:1]).rows[0].text == new[0, "subject"]


def test_weights_from_a_run_are_guarded(run, model, tmp_path):
    old, new = (each.with_columns(text=HOSTILE + pl.col("text")) for each in (OLD, NEW))
    options = FAST | {"steps": 0, "label": "label", "init": run, "split_seed": 1}
    assert "voids" in iclgauge.audit(old, target=new, **options).certificate.assumption
    inside = shutil.copytree(model, tmp_path / "model")
    with pytest.raises(InputError, match="inside --out"):
        iclgauge.audit(OLD, model=inside, out=tmp_path, overwrite=True)
