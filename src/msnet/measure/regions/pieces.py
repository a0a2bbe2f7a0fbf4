"""A mask in pieces, and a place on disk for the pieces that must wait for later ones."""

import tempfile
from collections import deque
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.images import Window


class MaskPiece(NamedTuple):
    """Part of a mask. An image's pieces come in rows of equal height, left to right and top to bottom."""

    window: Window
    indices: NDArray[np.int16]  # (H, W) rows of the class table, and IGNORE where there is no data
    pixels: NDArray[Any] | None = None  # (H, W, bands)
    confidence: NDArray[np.floating[Any]] | None = None  # (H, W)

    def crop(self, window: Window) -> "MaskPiece":
        """The part at `window`, which counts from the corner of the whole image."""
        where = window.within(self.window).slices
        arrays: list[Any] = [None if array is None else array[where] for array in self[1:]]
        return MaskPiece(window, *arrays)

    def ends_row(self, shape: tuple[int, int]) -> bool:
        return self.window.left + self.window.width == shape[1]

    @property
    def bottom(self) -> int:
        """The row after its last."""
        return self.window.top + self.window.height


class _OnDisk(NamedTuple):
    file: IO[bytes]
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class PieceQueue:
    """Pieces in their order. All but the newest wait in temporary files, so memory stays flat."""

    def __init__(self) -> None:
        self._older: deque[tuple[Window, list[_OnDisk | None]]] = deque()
        self._newest: MaskPiece | None = None

    def append(self, piece: MaskPiece) -> None:
        if self._newest is not None:
            self._older.append((self._newest.window, [_store(array) for array in self._newest[1:]]))
        self._newest = piece

    def pop_above(self, row: int) -> Iterator[MaskPiece]:
        """Remove and yield the pieces that lie wholly above `row`."""
        while self._older and self._older[0][0].top + self._older[0][0].height <= row:
            window, stored = self._older.popleft()
            piece = MaskPiece(window, *map(_load, stored))
            for array in filter(None, stored):
                array.file.close()
            yield piece
        if self._newest is not None and self._newest.bottom <= row:
            piece, self._newest = self._newest, None
            yield piece

    def read(self, window: Window) -> Iterator[MaskPiece]:
        """The parts of the waiting pieces that lie in `window`."""
        for place, stored in self._older:
            shared = place.overlap(window)
            if shared:
                yield MaskPiece(place, *map(_load, stored)).crop(shared)
        if self._newest is not None:
            shared = self._newest.window.overlap(window)
            if shared:
                yield self._newest.crop(shared)


def _store(array: NDArray[Any] | None) -> _OnDisk | None:
    if array is None:
        return None
    file = tempfile.TemporaryFile()  # noqa: SIM115 (it stays open for as long as its piece waits)
    file.write(np.ascontiguousarray(array).data)
    file.flush()
    return _OnDisk(file, array.dtype, array.shape)


def _load(stored: _OnDisk | None) -> Any:
    if stored is None:
        return None
    return np.asarray(np.memmap(stored.file, stored.dtype, "c", shape=stored.shape))
