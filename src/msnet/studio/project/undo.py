"""Each item's last edits, compressed, in a bounded amount of memory."""

import threading
import zlib
from collections import OrderedDict
from typing import NamedTuple

import numpy as np

from msnet.images import Window
from msnet.studio.project.edits import Change

MOST_STEPS = 100  # for each item
MOST_BYTES = 64 * 2**20  # for all together


class _Step(NamedTuple):
    window: Window
    flips: bytes

    def change(self) -> Change:
        flips = np.frombuffer(zlib.decompress(self.flips), np.uint8)
        return Change(self.window, flips.reshape(2, self.window.height, self.window.width))


class _Steps(NamedTuple):
    done: list[_Step]
    undone: list[_Step]


class UndoHistory:
    """Past its limit it forgets the items that were edited longest ago."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._items: OrderedDict[str, _Steps] = OrderedDict()
        self._bytes = 0

    def can_undo(self, key: str) -> bool:
        return bool(self._of(key).done)

    def can_redo(self, key: str) -> bool:
        return bool(self._of(key).undone)

    def peek(self, key: str, *, redo: bool) -> Change | None:
        """What an undo or a redo would change. Call `shift` once that is saved."""
        with self._lock:
            steps = self._of(key)
            last = steps.undone[-1:] if redo else steps.done[-1:]
        if not last:
            return None
        return last[0].change()

    def shift(self, key: str, *, redo: bool) -> None:
        with self._lock:
            source, target = self._of(key)
            if redo:
                source, target = target, source
            if source:
                target.append(source.pop())

    def add(self, key: str, change: Change) -> None:
        step = _Step(change.window, zlib.compress(change.flips.tobytes(), 1))
        with self._lock:
            steps = self._items.setdefault(key, _Steps([], []))
            self._items.move_to_end(key)
            self._drop(steps.undone, len(steps.undone))
            steps.done.append(step)
            self._bytes += len(step.flips)
            self._drop(steps.done, len(steps.done) - MOST_STEPS)
            while self._bytes > MOST_BYTES and len(self._items) > 1:
                self._forget(next(iter(self._items)))
            while self._bytes > MOST_BYTES and len(steps.done) > 1:
                self._drop(steps.done, 1)

    def forget(self, key: str) -> None:
        with self._lock:
            self._forget(key)

    def _of(self, key: str) -> _Steps:
        return self._items.get(key) or _Steps([], [])

    def _forget(self, key: str) -> None:
        for steps in self._items.pop(key, ()):
            self._drop(steps, len(steps))

    def _drop(self, steps: list[_Step], count: int) -> None:
        for _ in range(count):
            self._bytes -= len(steps.pop(0).flips)
