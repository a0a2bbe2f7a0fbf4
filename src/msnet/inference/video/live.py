"""Keeping up with a source that does not wait."""

import threading
from collections.abc import Generator, Iterable

from msnet.inference.video.sources import Frame


class NewestFrames:
    """Reads `frames` in a thread, and gives the newest each time. Those passed over are counted in `dropped`."""

    def __init__(self, frames: Iterable[Frame]) -> None:
        self.dropped = 0
        self._frames = frames
        self._changed = threading.Condition()
        self._newest: Frame | None = None
        self._error: Exception | None = None
        self._over = False

    def __iter__(self) -> Generator[Frame, None, None]:
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._newest is not None or self._over)
                    frame, self._newest = self._newest, None
                if frame is None:
                    break
                yield frame
        finally:
            self._over = True
            reader.join(timeout=1)  # so that a camera is free again
        if self._error:
            raise self._error

    def _read(self) -> None:
        try:
            for frame in self._frames:
                with self._changed:
                    if self._over:
                        break
                    self.dropped += self._newest is not None
                    self._newest = frame
                    self._changed.notify()
        except Exception as error:  # raised again in the thread that asked for the frames
            self._error = error
        finally:
            with self._changed:
                self._over = True
                self._changed.notify()
