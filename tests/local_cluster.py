"""A real Dask scheduler and worker processes, on the loopback interface."""

import json
import time

import forked

HIDDEN = "client-only"
"""A worker can open nothing in a folder of this name, as if it were on another machine."""
_DASK = f"""
import os, sys, tempfile
import dask.cli

def hide(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and "{HIDDEN}" in str(arguments[0]):
        raise FileNotFoundError(2, "No such file or directory", arguments[0])

tempfile.tempdir = sys.argv.pop(1)  # A killed worker leaves its folders behind.
os.chdir(tempfile.tempdir)
sys.addaudithook(hide)
# The cluster waits through most of the tests, and these would keep waking it.
restful = {{
    "distributed.admin.tick.interval": "2s",
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.worker.memory.monitor-interval": "1h",
    "distributed.worker.profile.enabled": False,
}}
dask.config.set(restful)
dask.cli.run_cli()
"""
_LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


class Cluster:
    def __init__(self, home):
        self._home, self._started = home, []
        file = home / "scheduler.json"
        self._start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def workers(self, count=2):
        """Start as many as are missing, and return them by process id."""
        from distributed import Client

        living = [each for each in self._started[1:] if each.is_alive()]
        options = ["--nthreads", "1", "--no-nanny"]
        living += [self._start("worker", self.address, *options) for _ in range(len(living), count)]
        with Client(self.address, set_as_default=False, timeout=180) as client:
            wait_until(lambda: len(client.nthreads()) == count)
        return {each.pid: each for each in living}

    def close(self):
        for process in self._started:
            process.kill()
            process.join()

    def _start(self, *arguments):
        log = self._home / f"dask-{len(self._started)}.log"
        self._started.append(forked.start(_DASK, self._home, *arguments, *_LOCAL, log=log))
        return self._started[-1]
