"""Run-length coding of a mask, and which runs touch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.images import Window

Integers = NDArray[np.integer[Any]]
_ROW = 2**32  # more than any image's width, so that a row and a column make one number to sort by


@dataclass(frozen=True)
class Runs:
    """Stretches of one row that hold one value. Unless a function says otherwise, they are in reading order."""

    row: Integers
    start: Integers
    stop: Integers  # the column after the last
    value: Integers
    sums: NDArray[np.float64]  # (runs, n): whatever was added up over each run's pixels

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, which: Any) -> "Runs":
        return Runs(self.row[which], self.start[which], self.stop[which], self.value[which], self.sums[which])

    @property
    def length(self) -> Integers:
        return self.stop - self.start

    @property
    def middle(self) -> NDArray[np.float64]:
        """(runs, 2) as x, y."""
        return np.stack([self.start + self.length / 2, self.row + 0.5], axis=1)


class Contacts(NamedTuple):
    """Pairs of runs that touch, and along how many pixels: 0 where they meet only at a corner."""

    first: Integers
    second: Integers
    length: Integers


def encode(values: NDArray[Any], window: Window, layers: Sequence[NDArray[Any]] = ()) -> Runs:
    """The runs of `values` (H, W), which lie at `window`, with the sum of each of `layers` (H, W) over each."""
    begins = np.ones(values.shape, bool)
    np.not_equal(values[:, 1:], values[:, :-1], out=begins[:, 1:])
    first = np.flatnonzero(begins)
    row, start = np.divmod(first, window.width)
    stop = start + np.diff(first, append=values.size)
    sums = np.empty((len(first), len(layers)))
    for column, layer in enumerate(layers):
        sums[:, column] = np.add.reduceat(layer.astype(np.float64).ravel(), first)
    return Runs(
        (row + window.top).astype(np.int32),
        (start + window.left).astype(np.int32),
        (stop + window.left).astype(np.int32),
        values[row, start].astype(np.int32),
        sums,
    )


def concatenate(parts: Sequence[Runs]) -> Runs:
    return Runs(
        np.concatenate([part.row for part in parts]),
        np.concatenate([part.start for part in parts]),
        np.concatenate([part.stop for part in parts]),
        np.concatenate([part.value for part in parts]),
        np.concatenate([part.sums for part in parts]),
    )


def stitch(parts: Sequence[Runs]) -> Runs:
    """The runs of several pieces, as if they had been coded as one."""
    runs = concatenate(parts)
    if not len(runs):
        return runs
    runs = runs[np.argsort(_position(runs.row, runs.start), kind="stable")]
    continues = _side_by_side(runs) & (runs.value[1:] == runs.value[:-1])
    first = np.flatnonzero(np.append(True, ~continues))
    last = np.append(first[1:], len(runs)) - 1
    sums = np.add.reduceat(runs.sums, first)
    return Runs(runs.row[first], runs.start[first], runs.stop[last], runs.value[first], sums)


def contacts(runs: Runs) -> Contacts:
    """Every pair of runs that touch, once, whatever their values."""
    lowest = np.searchsorted(_position(runs.row, runs.stop), _position(runs.row + 1, runs.start), "left")
    highest = np.searchsorted(_position(runs.row, runs.start), _position(runs.row + 1, runs.stop), "right")
    upper, lower = _ranges(lowest, highest)
    shared = np.minimum(runs.stop[upper], runs.stop[lower]) - np.maximum(runs.start[upper], runs.start[lower])
    left = np.flatnonzero(_side_by_side(runs))
    return Contacts(np.append(upper, left), np.append(lower, left + 1), np.append(shared, np.ones_like(left)))


def components(count: int, first: Integers, second: Integers) -> Integers:
    """Number the groups into which these pairs join `count` things, in the order of their first members."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def regions_of(runs: Runs, *, corners: bool = True) -> Integers:
    """Each run's region: runs of one value that touch. With `corners`, meeting at a corner is touching."""
    first, second, length = contacts(runs)
    joined = runs.value[first] == runs.value[second]
    if not corners:
        joined &= length > 0
    return components(len(runs), first[joined], second[joined])


def paint(canvas: NDArray[Any], window: Window, runs: Runs, values: Any) -> None:
    """Draw the runs with one of `values` each, or with one value for all, on a canvas that lies at `window`."""
    start = np.clip(runs.start - window.left, 0, window.width)
    stop = np.clip(runs.stop - window.left, 0, window.width)
    row = runs.row - window.top
    outside = (row < 0) | (row >= window.height)
    stop[outside] = start[outside]
    which, columns = _ranges(start, stop)
    canvas[row[which], columns] = np.broadcast_to(values, len(runs))[which]


def box_of(runs: Runs) -> Window:
    top, left = int(runs.row.min()), int(runs.start.min())
    return Window(top, left, int(runs.row.max()) + 1 - top, int(runs.stop.max()) - left)


def group_starts(groups: Integers) -> Integers:
    """Where each group begins in a sorted array of group numbers."""
    return np.flatnonzero(np.diff(groups, prepend=-1))


def _position(row: Integers, column: Integers) -> Integers:
    return row.astype(np.int64) * _ROW + column


def _side_by_side(runs: Runs) -> NDArray[np.bool_]:
    """Whether each run but the last ends where the next begins."""
    return (runs.row[1:] == runs.row[:-1]) & (runs.start[1:] == runs.stop[:-1])


def _ranges(starts: Integers, stops: Integers) -> tuple[Integers, Integers]:
    """All the numbers in these ranges: which range each is from, and the number."""
    counts = stops - starts
    which = np.repeat(np.arange(len(starts)), counts)
    before = np.cumsum(counts) - counts
    return which, np.arange(len(which)) + (starts - before)[which]
