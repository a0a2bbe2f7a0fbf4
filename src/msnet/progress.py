"""Progress bars and one-line notes. Both go to standard error, and only from the first process."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from msnet.terminal import printable

# File and class names are the user's text: no markup, emoji codes or highlighting is read from them.
console = Console(
    stderr=True, markup=False, emoji=False, highlight=False, quiet=os.environ.get("RANK", "0") != "0"
)

FREQUENT_LINES = "MSNET_FREQUENT_PROGRESS"  # set by the studio, which shows a child command's progress
_SECONDS_BETWEEN_LOG_LINES = 1.0 if os.environ.get(FREQUENT_LINES) else 15.0


def note(message: str) -> None:
    """Tell the user one thing."""
    console.print(printable(message), soft_wrap=True)


class Bar:
    """A live bar on a terminal; in a log file or a pipe, a plain line now and then."""

    def __init__(self, progress: Progress, title: str, total: float) -> None:
        self._progress, self._title, self._total = progress, title, total
        self._task = progress.add_task(printable(title), total=total, status="")
        self._done = 0.0
        self._last_line = time.monotonic()

    def advance(self, amount: float = 1) -> None:
        self.update(self._done + amount)

    def update(self, done: float, status: str = "") -> None:
        self._done = done
        self._progress.update(self._task, completed=done, status=printable(status))
        if not console.is_terminal and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LOG_LINES:
            self._last_line = time.monotonic()
            note(f"{self._title} {done / max(self._total, 1e-9):.0%} {status}".rstrip())


@contextmanager
def bar(title: str, total: float, *, eta: bool = True) -> Iterator[Bar]:
    """Show a bar that fills at `total`, and vanishes at the end. Bars may nest."""
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        *([TimeRemainingColumn()] if eta else []),
        console=console,
        transient=True,
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    with progress:
        yield Bar(progress, title, total)
