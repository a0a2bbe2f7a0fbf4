"""Tracing the outlines of all regions at once, along the edges of their pixels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.measure.regions.finder import Regions
from msnet.measure.regions.runs import Integers, components, group_starts


class Outlines(NamedTuple):
    """Closed rings, sorted by region. A region's first ring is its outside, and the others are holes."""

    corners: NDArray[Any]  # (N, 2) as x, y, ring after ring. A ring's first corner is not repeated.
    ring: Integers  # (N,) each corner's ring
    region: Integers  # each ring's region

    def following(self) -> Integers:
        """For each corner, the index of the next in its ring."""
        starts = group_starts(self.ring)
        following = np.arange(1, len(self.ring) + 1)
        following[np.append(starts[1:], len(following)) - 1] = starts
        return following


def trace(regions: Regions) -> Outlines:
    """Where two pixels of a region meet at a corner, the outline keeps them together."""
    from scipy.sparse import csgraph, csr_array

    runs = regions.runs
    # Edge 2i goes up the left end of run i, and edge 2i + 1 goes down its right end.
    count = 2 * len(runs)
    down = np.arange(count) % 2
    x = np.stack([runs.start, runs.stop], axis=1).ravel()
    row = np.repeat(runs.row, 2)
    region = np.repeat(regions.number, 2).astype(np.int64)
    from_y, to_y = row + 1 - down, row + down

    # On one line of the grid, a region's edges end and begin in pairs: the nth to end leads to the nth to begin.
    lines, columns = int(row.max()) + 2, int(x.max()) + 1
    ending = np.argsort(((region * lines + to_y) * columns + x) * 2 + down, kind="stable")
    beginning = np.argsort(((region * lines + from_y) * columns + x) * 2 + down, kind="stable")
    following = np.empty(count, np.int32)
    following[ending] = beginning
    ring = components(count, ending, beginning)

    # With each ring's end tied to the next one's start, a single walk puts all the edges in order.
    heads = np.unique(ring, return_index=True)[1]
    preceding = np.empty(count, np.int32)
    preceding[beginning] = ending
    chain = following.copy()
    chain[preceding[heads]] = np.roll(heads, -1)
    graph = csr_array((np.ones(count), chain, np.arange(count + 1, dtype=np.int32)), shape=(count, count))
    walk = csgraph.breadth_first_order(graph, 0, return_predecessors=False)

    turns = walk[x[following[walk]] != x[walk]]
    corners = np.stack([x[turns], to_y[turns], x[following[turns]], to_y[turns]], axis=1).reshape(-1, 2)
    return Outlines(corners, np.repeat(ring[turns], 2), region[heads])
