"""The labels of a tile at the size that the model saw, which at a video's pace must cost far less than the Master.

A cell is a block of pixels that read the same coarse logits. Only cells whose logits disagree are enlarged.
Classes come first and cells last in every array, since numpy is slow along a short last axis.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.inference.enlarging import Axis, taps

_VALUES_AT_ONCE = 2**17  # they stay in a core's cache


class _Cells(NamedTuple):
    """The cells along one axis. A short one repeats its last pixel."""

    of_pixel: NDArray[np.intp]  # (pixels,)
    pixels: NDArray[np.intp]  # (longest, cells)
    positions: NDArray[np.intp]  # (taps, cells)
    weights: NDArray[np.float32]  # (taps, longest, cells)


def enlarged_arg_max(values: NDArray[np.float32], rows: Axis, columns: Axis) -> NDArray[np.int16]:
    """Coarse logits (h, w, C) -> the class of each pixel that the model saw."""
    down = _cells(Axis(rows.seen, 0, rows.seen, rows.seen, rows.padded, rows.coarse))
    across = _cells(Axis(columns.seen, 0, columns.seen, columns.seen, columns.padded, columns.coarse))
    height, width, classes = values.shape
    table = np.ascontiguousarray(values.reshape(-1, classes).T)
    best = _first_largest(table).reshape(height, width)
    corners = best.take(down.positions, axis=0).take(across.positions, axis=2)
    mixed = (corners != corners[:1, :, :1]).any(axis=(0, 2))
    labels = corners[0, :, 0].take(across.of_pixel, axis=1).take(down.of_pixel, axis=0)

    mixed_rows, mixed_columns = np.nonzero(mixed)
    at_once = max(1, _VALUES_AT_ONCE // (classes * len(down.pixels) * len(across.pixels)))
    for start in range(0, len(mixed_rows), at_once):
        row, column = mixed_rows[start : start + at_once], mixed_columns[start : start + at_once]
        sources = down.positions.take(row, 1)[:, None] * width + across.positions.take(column, 1)
        logits = np.einsum("cyxn,xjn->cyjn", table.take(sources, axis=1), across.weights.take(column, 2))
        logits = np.einsum("cyjn,yin->cijn", logits, down.weights.take(row, 2))
        targets = down.pixels.take(row, 1)[:, None] * columns.seen + across.pixels.take(column, 1)
        labels.ravel()[targets] = _first_largest(logits)
    return labels


def _first_largest(logits: NDArray[np.float32]) -> NDArray[np.int16]:
    """`argmax(axis=0)`, several times quicker. NaN gives class 0."""
    classes = len(logits)
    countdown = np.arange(classes, 0, -1, dtype=np.int16).reshape(-1, *[1] * (logits.ndim - 1))
    return classes - (~(logits < logits.max(axis=0)) * countdown).max(axis=0)


@functools.lru_cache(maxsize=64)
def _cells(axis: Axis) -> _Cells:
    positions, weights = taps(axis)
    is_first = np.diff(positions[0], prepend=-1) != 0
    starts = np.flatnonzero(is_first)
    lengths = np.diff(starts, append=axis.side)
    pixels = starts + np.minimum(np.arange(lengths.max())[:, None], lengths - 1)
    # A tap with no weight points at the first, so the greatest over a cell is the one that any pixel reads.
    cell_positions = positions[:, pixels].max(axis=1).astype(np.intp)
    return _Cells(is_first.cumsum() - 1, pixels, cell_positions, np.ascontiguousarray(weights[:, pixels]))
