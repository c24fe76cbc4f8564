#!/usr/bin/env python3
"""Install iclgauge into .venv if need be, then run it.

python3 run.py demo      the main job, on generated sales
python3 run.py test      lint, type-check and test; further arguments go to pytest
python3 run.py ...       anything else goes to the iclgauge command
"""

import contextlib
import hashlib
import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = SCRIPTS / ("python.exe" if os.name == "nt" else "python")
OLDEST_PYTHON = (3, 11)


def say(message: str) -> None:
    print(f"run.py: {message}", file=sys.stderr, flush=True)


def set_up_with(*command: object) -> None:
    """Run one step of the set-up, keeping its output off stdout."""
    if subprocess.call([str(word) for word in command], stdout=sys.stderr):
        say(f"set-up failed; see above. Mend the cause, or delete {VENV}, and run this again.")
        sys.exit(1)


def install(extra: str = "", *options: str) -> None:
    """Install the package, unless its requirements are as they were last time."""
    requirements = b"".join((ROOT / n).read_bytes() for n in ("pyproject.toml", "constraints.txt"))
    # The install is editable, so a moved checkout needs a new one.
    wanted = hashlib.sha256(requirements + os.fsencode(ROOT)).hexdigest()
    stamps = [VENV / f"installed{suffix}" for suffix in {"", extra and f"-{extra}"}]
    if PYTHON.exists() and all(s.exists() and s.read_text() == wanted for s in stamps):
        return
    if not (PYTHON.exists() and any(SCRIPTS.glob("pip*"))):
        say(f"making {VENV}")
        set_up_with(sys.executable, "-m", "venv", VENV)
        # The pip that comes with Python can take half as long again to install the rest.
        set_up_with(PYTHON, "-m", "pip", "install", "-q", "--upgrade", "pip")
    say("installing; the first time takes a few minutes")
    package = f"{ROOT}[{extra}]" if extra else ROOT
    pinned = ["-c", ROOT / "constraints.txt"]
    set_up_with(PYTHON, "-m", "pip", "install", "-q", *options, *pinned, "-e", package)
    for stamp in stamps:
        stamp.write_text(wanted)


def test(pytest_arguments: "list[str]") -> int:
    """Run every check, even after one fails, and return the first failure's status."""
    in_turn = [
        ["ruff", "check", "."],
        ["ruff", "format", "--check", "."],
        ["lint-imports"],
        ["pytest", "-q", "-n", "auto", "--maxprocesses=4", "--dist=worksteal", *pytest_arguments],
    ]
    statuses = []
    # mypy uses one core, so it runs beside the others and reports last.
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([str(SCRIPTS / "mypy")], cwd=ROOT, **output) as mypy:
        for tool, *arguments in in_turn:
            say(" ".join([tool, *arguments]))
            statuses.append(subprocess.call([str(SCRIPTS / tool), *arguments], cwd=ROOT))
        say("mypy")
        print(mypy.communicate()[0], end="")
    statuses.append(mypy.returncode)
    return next((status for status in statuses if status), 0)


def main(arguments: "list[str]") -> int:
    if sys.version_info < OLDEST_PYTHON:
        say("iclgauge needs Python {}.{} or later.".format(*OLDEST_PYTHON))
        return 1
    if arguments[:1] == ["test"]:
        # Compiling every module would double the install time. The checks compile only those that
        # they import, and must be free to save the result.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        install("test", "--no-compile")
        return test(arguments[1:])
    install()
    command = [str(SCRIPTS / "iclgauge"), *arguments]
    if os.name != "nt":
        os.execv(command[0], command)
    # Windows cannot replace a process. The child gets Ctrl-C too, and decides the status.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        sys.exit(main(sys.argv[1:]))
    sys.exit(1)
