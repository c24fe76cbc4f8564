"""Notes and progress bars, on stderr so that stdout holds only the result."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console

from iclgauge import progress
from iclgauge.words import printable

_SECONDS_BETWEEN_LINES = 30


class _Terminal:
    def __init__(self) -> None:
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False)

    def note(self, message: str) -> None:
        self.console.print(printable(message), style="dim", soft_wrap=True)

    @contextmanager
    def task(self, label: str, total: float) -> Iterator[progress.Advance]:
        if not self.console.is_terminal:
            yield self._logged(label, total)
            return
        from rich.progress import (  # Slow to import, and quick commands draw no bar.
            BarColumn,
            Progress,
            TaskProgressColumn,
            TextColumn,
            TimeRemainingColumn,
        )

        columns = (
            TextColumn("{task.description:<38}", markup=False),
            BarColumn(24),
            TaskProgressColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
        )
        with Progress(*columns, console=self.console, refresh_per_second=4) as bars:
            bar = bars.add_task(label, total=total)
            yield lambda amount: bars.advance(bar, amount)
            bars.update(bar, completed=total)

    def _logged(self, label: str, total: float) -> progress.Advance:
        """A log file cannot redraw a bar, so it gets a line now and then."""
        self.note(f"{label} ...")
        done, began = 0.0, monotonic()
        shown = began

        def advance(amount: float) -> None:
            nonlocal done, shown
            done += amount
            if done and monotonic() - shown > _SECONDS_BETWEEN_LINES:
                shown = monotonic()
                left = (shown - began) * (total - done) / done
                self.note(f"{label}: {done / total:.0%}, about {left:.0f} s left")

        return advance


@contextmanager
def showing_progress() -> Iterator[None]:
    with progress.watched_by(_Terminal()):
        yield
