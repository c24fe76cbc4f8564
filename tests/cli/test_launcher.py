"""`run.py`, against a .venv whose programs only say how they were called."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-in programs are shell scripts")


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "checkout"
    (root / ".venv" / "bin").mkdir(parents=True)
    for name in ("run.py", "pyproject.toml", "constraints.txt"):
        shutil.copy(Path(__file__).parents[2] / name, root)
    programs = {
        "pip": "",
        "python": 'echo "python $* $PIP_NO_COLOR"',
        "iclgauge": 'echo "$(pwd -P) $*"; exit 3',
        "mypy": "exit 4",
        **dict.fromkeys(["ruff", "lint-imports"], 'echo "${0##*/}"'),
        "pytest": 'echo "pytest$PYTHONDONTWRITEBYTECODE"',
    }
    for name, body in programs.items():
        program = root / ".venv" / "bin" / name
        program.write_text(f"#!/bin/sh\n{body}\n")
        program.chmod(0o755)
    return root


def launch(checkout, *words):
    return subprocess.run(
        [sys.executable, checkout / "run.py", *words],
        cwd=checkout.parent,
        env=os.environ | {"PIP_NO_COLOR": "kept", "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )


def test_arguments_directory_and_status_pass_through(checkout):
    done = launch(checkout, "audit", "--json")
    assert done.stdout == f"{checkout.parent.resolve()} audit --json\n"
    assert done.returncode == 3
    assert "constraints.txt" in done.stderr
    assert "kept" in done.stderr
    assert "--no-compile" not in done.stderr  # Here nothing would compile the modules later.


def test_installs_again_only_when_requirements_change(checkout):
    launch(checkout)
    assert "pip install" not in launch(checkout).stderr
    (checkout / "constraints.txt").write_text("numpy==2.0\n")
    assert "pip install" in launch(checkout).stderr


def test_every_check_runs_and_a_failure_is_kept(checkout):
    done = launch(checkout, "test")
    assert "[test]" in done.stderr
    assert done.stdout.split() == ["ruff", "ruff", "lint-imports", "pytest"]
    assert done.returncode == 4
