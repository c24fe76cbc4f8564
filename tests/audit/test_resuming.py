"""Real processes are stopped at several stages, and run again with the same command."""

import json
import os
from functools import partial

import forked
import numpy as np
import polars as pl
import pytest
from toy_text import FAST, reviews, saved_model

import iclgauge
from iclgauge import InputError, checkpoints
from iclgauge.cli import main
from iclgauge.core.sections import UNFINISHED
from iclgauge.training.loop import Trainer

OPTIONS = {
    "effort": "quick",
    "samples": 64,
    "target_samples": 80,
    "width": 8,
    "steps": 30,
    "batch_size": 8,
    "dropout": 0.1,
    "twins": 3,
    "twin_steps": 12,
    "memory": 1e-4,
}
WORDS = ["audit", "task:recurrence-shift"]
WORDS += [f"--{name.replace('_', '-')}={value}" for name, value in OPTIONS.items()]

# Saves at every chance, and meets its end part-way through the named stage.
DOOMED = """
import contextlib, os, resource, signal, sys
from iclgauge import checkpoints, cli, progress

stage, end = sys.argv.pop(1), sys.argv.pop(1)
checkpoints.SECONDS_BETWEEN = checkpoints.SECONDS_WORTH_KEEPING = 0
checkpoints._SAVING_SHARE = 1e9

@contextlib.contextmanager
def task(label, total, noun=""):
    done = 0
    def advance(amount):
        nonlocal done
        done += amount
        if stage in label and done >= total / 2:
            if end == "full":
                resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
            else:
                os.kill(os.getpid(), getattr(signal, end))
    yield advance
    advance(total)

signal.signal(signal.SIGINT, signal.default_int_handler)
progress.task = task
sys.exit(cli.main())
"""


def stopped(stage, end, out):
    return forked.run(DOOMED, stage, end, *WORDS, "--out", out, log=out.with_suffix(".log"))


def contents(run):
    """The files of a run, but for its cache and those that say how long a model took."""
    timed = (".lock", "result.json", "report.html", "iclgauge-manifest.json")
    files = (path for path in run.rglob("*") if path.is_file() and path.name not in timed)
    kept = (path for path in files if path.parent.name != ".iclgauge-cache")
    return {path.relative_to(run): path.read_bytes() for path in kept}


def findings(run):
    return iclgauge.AuditResult.model_validate_json((run / "result.json").read_bytes()).model_dump(
        exclude={"models": {"__all__": {"calls", "seconds"}}}
    )


@pytest.mark.slow
@pytest.mark.first
@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_an_audit_stopped_at_every_stage_ends_like_an_unbroken_one(tmp_path, steps, capsys):
    assert main([*WORDS, "--out", str(tmp_path / "whole")]) == 0
    unbroken, out = len(steps), tmp_path / "broken"

    assert stopped("Training", "SIGKILL", out)[0] == -9
    assert main([*WORDS, "--seed=1", "--out", str(out)]) == 2
    assert "interrupted" in capsys.readouterr().err
    status, said = stopped("seeds each", "SIGINT", out)
    assert (status, "Resuming" in said, "iclgauge: Interrupted" in said) == (1, True, True)
    assert stopped("Screening", "SIGKILL", out)[0] == -9
    status, said = stopped("Probing", "full", out)
    assert (status, "Traceback" in said) == (2, False)
    assert iclgauge.report(out).not_measured["theory"] == UNFINISHED

    steps.clear()
    assert main([*WORDS, "--out", str(out)]) == 0
    assert (len(steps), unbroken > 100) == (0, True)
    assert contents(out) == contents(tmp_path / "whole")
    assert findings(out) == findings(tmp_path / "whole")


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(checkpoints, "SECONDS_WORTH_KEEPING", 0)


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_a_text_audit_resumes_without_training_or_scoring_again(tmp_path, eager, monkeypatch):
    old, new = reviews("film", 60), reviews("food", 40)
    options = FAST | {"target": new, "model": saved_model(tmp_path / "model"), "lr": 0.03}
    whole = iclgauge.audit(old, **options)

    def interrupt(*_, page=True):
        if page:  # Only the last save draws the page.
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("iclgauge.api.audit.publish", interrupt)
        iclgauge.audit(old, out=tmp_path / "run", **options)
    monkeypatch.setattr("iclgauge.nets.language.LanguageModel.score", None)
    monkeypatch.setattr(Trainer, "_run", None)
    again, spent = iclgauge.audit(old, out=tmp_path / "run", **options), {"calls", "seconds"}
    unspent = {"exclude": {"models": {"__all__": spent}}}
    assert again.model_dump(**unspent) == whole.model_dump(**unspent)


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data[:-40] + bytes(40)])
def test_a_damaged_checkpoint_counts_as_none(tmp_path, eager, damage):
    with checkpoints.kept_in(tmp_path, ""):
        checkpoint = checkpoints.Checkpoint(lambda: ["work"])
        checkpoint.offer(lambda: {"values": np.arange(9.0)})
        assert checkpoint.load()["values"].tolist() == list(range(9))
        assert checkpoints.Checkpoint(lambda: ["other work"]).load() is None
        (file,) = tmp_path.glob("*.safetensors")
        file.write_bytes(damage(file.read_bytes()))
        assert checkpoint.load() is None


def test_only_an_earlier_process_counts_as_interrupted(tmp_path, eager, monkeypatch):
    notes = []
    monkeypatch.setattr(checkpoints.progress, "note", notes.append)
    checkpoint = partial(checkpoints.Checkpoint, lambda: ["work"])
    with checkpoints.kept_in(tmp_path, "salt"):
        checkpoint().offer(lambda: {"done": np.ones(1)}, final=True)
        assert checkpoint().load()
    assert notes == []
    with checkpoints.kept_in(tmp_path, "salt"):
        assert checkpoint().load()
        assert checkpoint().load()
    assert len(notes) == 1


@pytest.mark.slow
def test_the_same_command_spares_a_newer_versions_run(tmp_path):
    losses = pl.DataFrame({"loss": np.linspace(0, 1, 50)})
    iclgauge.certify(losses, out=tmp_path)
    record = tmp_path / "result.json"
    record.write_text(newer := json.dumps(json.loads(record.read_text()) | {"format_version": 9}))
    with pytest.raises(InputError, match="newer iclgauge"):
        iclgauge.certify(losses, out=tmp_path)
    assert record.read_text() == newer


@pytest.mark.slow
def test_a_diverged_run_leaves_its_folder_free(tmp_path, eager):
    wild = OPTIONS | {"optimizer": "sgd", "lr": 1e4, "clip": 0}
    with pytest.raises(iclgauge.DivergenceError):
        iclgauge.audit("task:recurrence", out=tmp_path, **wild)
    assert not contents(tmp_path)
    assert iclgauge.audit("task:recurrence", out=tmp_path, model="zero", target_samples=8).chosen


def test_a_users_folder_is_left_exactly_as_it_was(tmp_path):
    (tmp_path / "settings.json").write_text(json.dumps({"mine": 1}))
    with pytest.raises(InputError, match="other files"):
        iclgauge.audit("task:recurrence", out=tmp_path, **OPTIONS)
    assert [path.name for path in tmp_path.iterdir()] == ["settings.json"]
