"""Whole audits on a pretend GPU that refuses mixed tensors. It needs a process of its own."""

import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import forked
import numpy as np
import pytest

from iclgauge import progress

ON_CPU = {}


@pytest.mark.slow
@pytest.mark.first
def test_every_kind_of_model_gives_the_cpus_figures(tmp_path):
    pytest.importorskip("chronos")
    pytest.importorskip("peft")
    code = f"import runpy; runpy.run_path({__file__!r}, run_name='__main__')"
    status, said = forked.run(code, tmp_path, log=tmp_path / "log")
    assert status == 0, said


def compare(name, audit, folder, *, free_bytes=2**33, left_because=None):
    """Run an audit on the CPU and then on "auto", which may leave the GPU for a reason."""
    from pretend_device import Device

    print(name, file=sys.stderr)
    if name not in ON_CPU:
        ON_CPU[name] = audit(folder / name / "cpu", "cpu")
    notes = []
    Device.operations, Device.refusals, Device.free_bytes = 0, [], free_bytes
    watcher = SimpleNamespace(note=notes.append, task=lambda *_: nullcontext(progress.silent))
    with Device(), progress.watched_by(watcher):
        found = audit(folder / name / "auto", "auto")
    np.testing.assert_allclose(found, ON_CPU[name], rtol=1e-3, atol=1e-4)
    reasons = [note for note in notes if note.startswith("Using the CPU")]
    if left_because:
        assert left_because in reasons[0]
    else:
        assert (reasons, Device.refusals) == ([], [])
        assert Device.operations > 100


if __name__ == "__main__":
    import pretend_device
    from device_audits import AUDITS, CPU_ONLY
    from shortcuts import brief_searches

    folder, _installed = Path(sys.argv[1]), pretend_device.install()
    # The pretend device is slow, and further rounds of a search use no other operation.
    with (
        mock.patch("os.fsync"),
        mock.patch("iclgauge.reports.page.report_files", return_value={}),
        mock.patch("iclgauge.measure.alignment._BATCHES", 2),
        brief_searches(),
    ):
        for name, audit in AUDITS.items():
            compare(name, audit, folder)
        for name, audit in CPU_ONLY.items():
            compare(name, audit, folder, left_because=f"{name} fails there")
        # There is room to forecast, but not to train.
        for name in ("patch", "tuned chronos-bolt", "tuned chat"):
            small = {"free_bytes": 2**30, "left_because": "the GPU has 1.1 GB free"}
            compare(name, AUDITS[name], folder / "small", **small)
