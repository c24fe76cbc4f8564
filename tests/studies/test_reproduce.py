import json

import numpy as np
import polars as pl
import pytest

import iclgauge
from iclgauge.cli import main
from iclgauge.data.tasks.drift import DriftTask
from iclgauge.data.text import Row
from iclgauge.settings.studies import ReproduceSettings
from iclgauge.studies.cells import task_cell
from iclgauge.studies.executors import Local
from iclgauge.studies.experiments import base, fig2, table4
from iclgauge.studies.measures.mixes import _nested_prompts


@pytest.fixture
def shrunk(monkeypatch):
    """The real grids, with cells so small that many coincide."""

    def cell(source, options, seed):
        small = {"width": 12, "layers": 1, "heads": 1, "samples": 12, "batch_size": 12}
        small |= {"target_samples": 48, "horizon": 2, "twins": 2, "probes": 1}
        steps = 20 if options.get("checkpoints") else min(options["steps"], 2)
        return task_cell(source, {**options, **small, "steps": steps}, seed)

    monkeypatch.setattr(base, "task_cell", cell)


@pytest.mark.usefixtures("shrunk", "undrawn")
@pytest.mark.slow
def test_every_experiment_measures_what_its_claims_and_chart_need(tmp_path):
    result = iclgauge.reproduce(out=tmp_path, seeds=1, jobs=1, device="cpu")
    assert list(result.skipped) == ["table4"]
    assert len(result.experiments) == 6
    for each in result.experiments:
        assert each.failed == []
        assert all(c.x for row in each.charts[0].rows for panel in row for c in panel.curves)
        # Shrunk, the gap need not be positive, and then it has no exponent.
        blind = [v.claim for v in each.verdicts if "not measured" in v.evidence]
        assert all("N^-1/2" in claim for claim in blind)
        assert {verdict.verdict for verdict in each.verdicts} == {"inconclusive"}


@pytest.mark.usefixtures("shrunk")
@pytest.mark.slow
def test_the_command_keeps_the_verdicts_of_earlier_experiments(tmp_path, capsys):
    for name in ("drift", "fig5"):
        assert main(["reproduce", name, "--out", str(tmp_path), "--seeds", "2", "--jobs", "1"]) == 0
    assert "clipped to norm 1" in capsys.readouterr().out
    verdicts = json.loads((tmp_path / "verdicts.json").read_text())
    assert {each["experiment"] for each in verdicts} == {"drift", "fig5"}
    assert {tuple(each) for each in verdicts} == {("experiment", "claim", "verdict", "evidence")}
    assert (tmp_path / "fig5.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.usefixtures("shrunk", "undrawn")
@pytest.mark.slow
def test_no_file_of_the_users_is_lost(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    options = {"out": "~", "seeds": 1, "jobs": 1, "device": "cpu"}
    mine = [tmp_path / "fig5.csv", tmp_path / "drift.txt"]
    for path in mine:
        path.write_text("mine")
    with pytest.raises(iclgauge.InputError, match="holds other files"):
        iclgauge.reproduce("drift", **options)
    iclgauge.reproduce("drift", overwrite=True, **options)
    assert not iclgauge.reproduce("drift", **options).experiments[0].computed
    with pytest.raises(iclgauge.InputError, match="not written by iclgauge"):
        iclgauge.reproduce("fig5", **options)
    assert [path.read_text() for path in mine] == ["mine", "mine"]


def test_paper_scale_has_the_papers_settings():
    points = fig2.EXPERIMENT.points(ReproduceSettings(scale="paper", seeds=1), {})
    cells = [point.cell.settings for point in points if point.labels["task"] == base.PAPER]
    assert {(c.layers, c.heads, c.steps, c.alpha, c.optimizer) for c in cells} == {
        (12, 8, 200, 1, "sgd")
    }
    assert {c.samples: c.batch_size for c in cells} == {
        50: 7, 100: 10, 200: 14, 400: 20, 800: 28, 1600: 40
    }  # fmt: skip
    assert len({(c.samples, c.horizon) for c in cells}) == 6 * 9
    assert {c.target_samples * c.target_shares["validation"] for c in cells} == {1000}


@pytest.mark.usefixtures("undrawn")
def test_cells_that_cannot_fit_leave_their_claims_open(tmp_path, monkeypatch):
    monkeypatch.setattr(Local, "memory", 1e9)
    (result,) = iclgauge.reproduce("table5", out=tmp_path, scale="paper", seeds=1).experiments
    assert len(result.too_large) == result.cells == 13
    assert {verdict.verdict for verdict in result.verdicts} == {"inconclusive"}


def test_eleven_sizes_of_table5_fit_in_16_gb(tmp_path, monkeypatch):
    monkeypatch.setattr(Local, "memory", 16e9)
    planned = iclgauge.reproduce("table5", out=tmp_path, scale="paper", seeds=1, dry_run=True)
    (result,) = planned.experiments
    assert result.cells - len(result.too_large) == 11


@pytest.mark.usefixtures("shrunk", "undrawn")
def test_a_model_too_large_for_its_hessian_gives_its_gradient_norm(tmp_path, monkeypatch):
    monkeypatch.setattr("iclgauge.measure.constants.machine_memory", lambda: 10)
    iclgauge.reproduce("table5", out=tmp_path, seeds=1, jobs=1, device="cpu")
    assert set(pl.read_parquet(tmp_path / "table5.parquet")["metric"]) & {
        "gradient_norm",
        "smoothness",
        "input_lipschitz",
    } == {"gradient_norm"}


@pytest.mark.parametrize(("name", "message"), [("fig3", "Choose from fig2"), ("table4", "--data")])
def test_bad_requests_are_explained(tmp_path, name, message):
    with pytest.raises(iclgauge.InputError, match=message):
        iclgauge.reproduce(name, out=tmp_path)


@pytest.mark.usefixtures("undrawn")
@pytest.mark.slow
def test_table4_runs_on_a_tiny_language_model(tmp_path, monkeypatch):
    pytest.importorskip("peft")
    from toy_text import saved_model

    for folder in ("rt_polarity", "poem_sentiment"):
        (tmp_path / folder).mkdir()
    for suffix, word in [("pos", "good"), ("neg", "bad")]:
        lines = "".join(f"{k} , {word}\n" for k in range(30))
        (tmp_path / "rt_polarity" / f"rt-polarity.{suffix}").write_text(lines)
    for part in ("train", "dev", "test"):
        lines = "".join(f"{k}\to {part} {k}\t{k % 3 - 1}\n" for k in range(21))
        (tmp_path / "poem_sentiment" / f"{part}.tsv").write_text(lines)
    monkeypatch.setattr(table4, "_SIZES", {"samples": 32, "queries": 8, "steps": 2})

    options = {"data": tmp_path, "model": saved_model(tmp_path / "model"), "seeds": 1, "jobs": 1}
    (result,) = iclgauge.reproduce("table4", out=tmp_path / "out", **options).experiments
    assert not any("not measured" in verdict.evidence for verdict in result.verdicts)
    rows = pl.read_parquet(tmp_path / "out" / "table4.parquet").select("metric", "learner", "value")
    found = {(metric, learner): value for metric, learner, value in rows.iter_rows()}
    assert found["accuracy_reviews", "bag of words"] == 1
    assert found["kl_reviews_verse", "data"] > found["kl_reviews", "data"]
    assert found["loss_verse", "0:7"] != found["loss_verse", "7:0"]
    assert found["discrepancy_verse", "0:7"] == pytest.approx(
        found["loss_verse", "0:7"] - found["loss_reviews", "7:0"]
    )


def test_each_mix_has_its_share_of_verse_and_the_same_labels():
    reviews, verse = (
        [Row(f"{origin} {k}", ("negative", "positive")[k % 2], origin) for k in range(20)]
        for origin in ("review", "verse")
    )
    prompts = _nested_prompts(reviews, verse, np.random.default_rng(0))
    assert [sum(row.origin == "verse" for row in each) for each in prompts] == list(range(8))
    assert len({tuple(row.label for row in each) for each in prompts}) == 1


def test_drifting_episodes_follow_their_path_and_the_target_is_its_end():
    task = DriftTask(wander=1, path=3, noise_variance=1e-6, prior_variance=0)
    for target in (False, True):
        drawn = task.sample(200, np.random.default_rng(0), target=target)
        before, after = drawn.values[:, 0], drawn.values[:, 1]
        fitted = (before * after).sum(axis=1) / (before * before).sum(axis=1)
        expected = task.final_mean if target else task.means(np.arange(200) / 200)
        assert fitted == pytest.approx(expected, abs=0.05)
    # Over paths, neighbours move together: a bridge's covariance is s (1 - t) for s < t.
    paths = [DriftTask(wander=1, path=k).means(np.array([0.4, 0.5])) for k in range(1000)]
    assert np.cov(np.transpose(paths))[0, 1] == pytest.approx(0.4 * 0.5, rel=0.15)
