"""A mask in pieces, and a place on disk for the pieces that must wait for later ones."""

import tempfile
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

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


class _StoredPiece:
    """A piece in a temporary file."""

    def __init__(self, piece: MaskPiece) -> None:
        self.window, self.bottom = piece.window, piece.bottom
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 (it stays open for as long as its piece waits)
        self._layout: list[tuple[int, np.dtype[Any], tuple[int, ...]] | None] = []
        for array in piece[1:]:
            if array is None:
                self._layout.append(None)
            else:
                self._layout.append((self.file.tell(), array.dtype, array.shape))
                self.file.write(np.ascontiguousarray(array).data)
        self.file.flush()

    def load(self) -> MaskPiece:
        """Only the parts of it that are then read take memory."""
        arrays: list[Any] = []
        for entry in self._layout:
            if entry is None:
                arrays.append(None)
            else:
                offset, dtype, shape = entry
                arrays.append(np.asarray(np.memmap(self.file, dtype, "c", offset, shape)))
        return MaskPiece(self.window, *arrays)


class PieceQueue:
    """Pieces in their order. All but the newest wait in temporary files, so memory stays flat."""

    def __init__(self) -> None:
        self._older: deque[_StoredPiece] = deque()
        self._newest: MaskPiece | None = None

    def append(self, piece: MaskPiece) -> None:
        if self._newest is not None:
            self._older.append(_StoredPiece(self._newest))
        self._newest = piece

    def pop_above(self, row: int) -> Iterator[MaskPiece]:
        """Remove and yield the pieces that lie wholly above `row`."""
        while self._older and self._older[0].bottom <= row:
            stored = self._older.popleft()
            with stored.file:
                piece = stored.load()
            yield piece
        if self._newest is not None and self._newest.bottom <= row:
            piece, self._newest = self._newest, None
            yield piece

    def read(self, window: Window) -> Iterator[MaskPiece]:
        """The parts of the waiting pieces that lie in `window`."""
        for stored in self._older:
            shared = stored.window.overlap(window)
            if shared:
                yield stored.load().crop(shared)
        if self._newest is not None:
            shared = self._newest.window.overlap(window)
            if shared:
                yield self._newest.crop(shared)
