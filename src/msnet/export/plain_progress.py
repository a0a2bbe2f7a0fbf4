"""Notes and progress as plain lines on standard error. In the runner, this stands in for `msnet.progress`."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from msnet.terminal import printable

_SECONDS_BETWEEN_LINES = 15.0


def note(message: str) -> None:
    sys.stderr.write(f"{printable(message)}\n")


class Bar:
    def __init__(self, title: str, total: float) -> None:
        self._title, self._total, self._done = title, total, 0.0
        self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    def advance(self, amount: float = 1) -> None:
        self.update(self._done + amount)

    def update(self, done: float, status: str = "") -> None:
        self._done = done
        if time.monotonic() > self._next_line:
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            note(f"{self._title} {done / self._total:.0%} {status}".rstrip())


@contextmanager
def bar(title: str, total: float, *, eta: bool = True) -> Iterator[Bar]:
    yield Bar(title, total)
