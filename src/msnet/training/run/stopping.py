"""Ctrl-C and SIGTERM, held back until the model is between two steps."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class Stopped(BaseException):
    """Training was asked to stop, at a moment when its state is whole."""


class StopRequests:
    def __init__(self) -> None:
        self.signal = 0  # the first one received
        self._at_once = False

    @contextmanager
    def caught(self) -> Iterator[None]:
        """Take over both signals, and afterwards end the program as they would have."""
        own = threading.current_thread() is threading.main_thread()
        before = {each: signal.signal(each, self._handle) for each in (signal.SIGINT, signal.SIGTERM) if own}
        try:
            yield
        except Stopped:
            if self.signal == signal.SIGINT:
                raise KeyboardInterrupt from None
            raise SystemExit(128 + signal.SIGTERM) from None
        finally:
            for each, handler in before.items():
                signal.signal(each, handler)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """A block that only reads the model, and so may be cut short."""
        self._at_once = True
        try:
            yield
        finally:
            self._at_once = False

    def _handle(self, number: int, _: FrameType | None) -> None:
        self.signal = self.signal or number
        if self._at_once:
            self._at_once = False
            raise Stopped
