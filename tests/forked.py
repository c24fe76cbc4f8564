"""Python processes that start with the large libraries loaded, which saves each one ten seconds.

They are forked from a server that has imported those libraries and nothing of iclgauge.
"""

import gc
import multiprocessing
import os
import sys

_CONTEXT = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
_CONTEXT.set_forkserver_preload(["chronos", "peft", "sklearn.linear_model", "torch._dynamo"])


def start(code, *arguments, log):
    """Start what `python -c` would, with its stderr in the file `log`."""
    # A daemon is ended when pytest exits, which would otherwise wait for it.
    process = _CONTEXT.Process(target=_run, args=(code, [*map(str, arguments)], log), daemon=True)
    process.start()
    return process


def run(code, *arguments, log):
    """Return the exit status, which is 1 for any uncaught exception, and the stderr."""
    process = start(code, *arguments, log=log)
    process.join()
    return process.exitcode, log.read_text()


def _run(code, arguments, log):
    gc.freeze()  # Otherwise each collection searches the libraries' objects for garbage.
    for path, stream in ((os.devnull, sys.stdout), (log, sys.stderr)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), stream.fileno())
    sys.argv = ["-c", *arguments]
    exec(code, {"__name__": "__main__"})
