"""Folders that released versions wrote must open whole, and predict what they did then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import iclgauge

FORMATS = sorted((Path(__file__).parent / "fixtures").glob("runs-format-*"))


def kept(old, new):
    """Whether every stored value is still there. A later record may have more."""
    if isinstance(old, dict):
        return all(key in new and kept(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(kept, old, new))
    return old == new


def test_the_present_format_has_its_folders():
    version = iclgauge.AuditResult.model_fields["format_version"].default
    assert f"runs-format-{version}" in [folder.name for folder in FORMATS]


@pytest.mark.parametrize("kind", ["series", "text", "certify"])
@pytest.mark.parametrize("runs", FORMATS, ids=lambda folder: folder.name)
def test_a_stored_run_opens_whole_and_is_drawn_again(runs, kind, tmp_path):
    run = shutil.copytree(runs / kind, tmp_path / "run")
    stored = json.loads((run / "result.json").read_text())
    assert kept(stored, iclgauge.report(run).model_dump(mode="json"))
    assert "<img" in (run / "report.html").read_text()


@pytest.mark.parametrize("runs", FORMATS, ids=lambda folder: folder.name)
def test_a_stored_run_predicts_as_it_did(runs):
    expected = json.loads((runs / "expected.json").read_text())
    rows = iclgauge.predict(runs / "series", np.array(expected["history"])).forecasts
    forecasts = np.array([[row.forecast, row.low, row.high] for row in rows])
    assert forecasts == pytest.approx(np.array(expected["forecasts"]), abs=1e-4)
    for row in iclgauge.predict(runs / "text", list(expected["labels"])).rows:
        label, probability = expected["labels"][row.text]
        assert (row.predicted, row.probability) == (label, pytest.approx(probability, abs=1e-4))
    assert iclgauge.probe(runs / "series", episodes=1).gradient_norm > 0
    assert iclgauge.bounds(runs / "series").subject
