"""How threads tell the waiting pages that something has changed, or gone wrong."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msnet.errors import MSNetError
from msnet.progress import note


class Changes:
    """A version that any thread may raise, and that requests wait on without holding a thread."""

    def __init__(self) -> None:
        self.version = 0
        self.problems: dict[str, str] = {}  # sentences for the user, by topic; replaced and never changed
        self._closed = False
        self._lock = threading.Lock()
        self._waiting: dict[asyncio.Event, asyncio.AbstractEventLoop] = {}
        self._subscribers: list[threading.Event] = []

    def subscribe(self, event: threading.Event) -> None:
        """Have `event` set at every change."""
        self._subscribers.append(event)

    def announce(self) -> None:
        for subscriber in self._subscribers:
            subscriber.set()
        with self._lock:
            self.version += 1
            for event, loop in self._waiting.items():
                loop.call_soon_threadsafe(event.set)

    @contextmanager
    def reporting(self, topic: str, consequence: str) -> Iterator[None]:
        """Around work that no request waits for: an error becomes a problem that the page shows."""
        try:
            yield
        except Exception as error:
            if self._closed:  # the work was cut short
                return
            if not isinstance(error, MSNetError | OSError | MemoryError):
                logging.getLogger(__name__).exception(consequence)
            text = f"{consequence} {str(error) or type(error).__name__}"
            self.problems = self.problems | {topic: text}
            note(text)
            self.announce()

    def forget_problem(self, topic: str) -> None:
        self.problems = {other: text for other, text in self.problems.items() if other != topic}
        self.announce()

    def close(self) -> None:
        """Let all waiting requests go, so that the server can stop."""
        self._closed = True
        self.announce()

    async def wait(self, version: int, seconds: float) -> None:
        """Until the version is no longer `version`, or for `seconds`."""
        event = asyncio.Event()
        with self._lock:
            if self.version != version or self._closed:
                return
            self._waiting[event] = asyncio.get_running_loop()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(event.wait(), seconds)
        finally:
            with self._lock:
                del self._waiting[event]
