"""A real Dask scheduler and worker processes, on the loopback interface."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

HIDDEN = "client-only"
"""A worker can open nothing in a folder of this name, as if it were on another machine."""
_HIDE = f"""
import gc, sys

def hide(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and "{HIDDEN}" in str(arguments[0]):
        raise FileNotFoundError(2, "No such file or directory", arguments[0])

sys.addaudithook(hide)
gc.set_threshold(50_000)
"""
_LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# The cluster waits through most of the tests, and these would keep waking it.
_RESTFUL = {
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "2s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "1h",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "1h",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
}


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


class Cluster:
    def __init__(self, home):
        self._home, self._started = home, []
        (home / "hide.py").write_text(_HIDE)
        file = home / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", str(file))
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def workers(self, count=2):
        """Start as many as are missing, and return them by process id."""
        from distributed import Client

        living = [each for each in self._started[1:] if each.poll() is None]
        options = ["--nthreads", "1", "--no-nanny", "--preload", "hide.py"]
        living += [self._start("worker", self.address, *options) for _ in range(len(living), count)]
        with Client(self.address, set_as_default=False, timeout=180) as client:
            wait_until(lambda: len(client.nthreads()) == count)
        return {each.pid: each for each in living}

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()

    def _start(self, *arguments):
        paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "TMPDIR": str(self._home)}
        environment |= _RESTFUL
        command = [sys.executable, "-m", "dask", *arguments, *_LOCAL]
        self._started.append(
            subprocess.Popen(command, cwd=self._home, env=environment, stderr=subprocess.DEVNULL)
        )
        return self._started[-1]
