"""The appearance kernel in numba: building the permutohedral lattice, splatting onto it, and blurring it.

Every sum is made by one thread in a fixed order, so results do not depend on the number of threads.
Kernels take the range of their work first, and rows of values are a whole number of vectors wide.
"""

import numpy as np
from numpy.typing import NDArray

from msnet.crf.geometry import CORNERS, FEATURES, STEPS
from msnet.crf.simd import LANES, add, fill, kernel, load, muladd, prefetch, rows, store
from msnet.crf.workers import Workers

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]
Keys = NDArray[np.int64]

_AHEAD = 16  # the blur waits for scattered rows, so it asks for them this many vertices early


class Lattice:
    """The vertices around an image's pixels, numbered from 1 as the pixels first touch them.

    That order keeps the vertices of near pixels near in memory. Vertex 0 stands for every absent one, and
    always holds zeros. `corners` (N, 6) are each pixel's vertices. `weights` (N, 6) are its barycentric
    weights times D^-1/2, which normalises the kernel since they serve both to splat and to slice.
    """

    def __init__(self, image: NDArray[np.uint8], embedding: NDArray[np.float64], workers: Workers) -> None:
        pixels = image.shape[0] * image.shape[1]
        self._workers = workers
        self.weights = np.empty((pixels, CORNERS), np.float32)
        self.corners = np.empty((pixels, CORNERS), np.int32)
        corner_keys = np.empty((pixels, CORNERS), np.int64)
        workers.split(_locate, len(image), image, embedding, corner_keys, self.weights)

        # A small table stays in the cache, and holds the vertices of most photographs.
        slots, self.size = 1 << pixels.bit_length(), 0
        while not self.size:
            slots *= 2
            table, keys, hits = np.zeros(slots, np.int32), *np.zeros((2, slots // 2), np.int64)
            self.size = _number(corner_keys.ravel(), table, keys, hits, self.corners.ravel())
        self._neighbours = np.zeros((CORNERS, self.size, 2), np.int32)
        workers.split(_connect, self.size, table, keys, self._neighbours)

        # Each thread splats onto its own run of vertices; the runs get equal shares of the pixels.
        shares = np.linspace(0, corner_keys.size, workers.count + 1)[:-1]
        self._cuts = [*np.searchsorted(hits[: self.size].cumsum(), shares).tolist(), self.size]

        ones = np.ones((pixels, LANES), np.float32)
        sums = self.spread(ones, rows(self.size, LANES), rows(self.size, LANES))
        workers.split(_normalise, pixels, self.corners, self.weights, sums)

    def spread(self, q: Floats, values: Floats, spare: Floats) -> Floats:
        """Splat `q` (N, C) and blur it. The result is in `values`; both that and `spare` are (size, C)."""
        self._workers.run(_splat, self._cuts, self.corners, self.weights, q, values)
        for neighbours in self._neighbours:
            self._workers.split(_blur, self.size, neighbours, values, spare)
            values, spare = spare, values
        return values


@kernel
def _locate(
    top: int, bottom: int, image: NDArray[np.uint8], matrix: NDArray[np.float64], keys: Keys, weights: Floats
) -> None:
    """Find the simplex around each pixel of these rows."""
    width = image.shape[1]
    parts, ordered, steps = np.empty(FEATURES), np.empty(FEATURES), np.empty(FEATURES, np.int64)
    for y in range(top, bottom):
        for x in range(width):
            key = 0
            for axis in range(FEATURES):
                position = matrix[axis, 0] * x + matrix[axis, 1] * y
                for band in range(3):
                    position += matrix[axis, 2 + band] * image[y, x, band]
                whole = np.floor(position)
                parts[axis] = position - whole
                key += np.int64(whole) * STEPS[axis]
            for axis in range(FEATURES):
                rank = 0  # counting, unlike sorting, has no branch to mispredict
                for other in range(FEATURES):
                    rank += parts[other] >= parts[axis] if other < axis else parts[other] > parts[axis]
                ordered[rank], steps[rank] = parts[axis], STEPS[axis]
            pixel, previous = y * width + x, 1.0
            for corner in range(FEATURES):
                keys[pixel, corner], weights[pixel, corner] = key, previous - ordered[corner]
                key += steps[corner]
                previous = ordered[corner]
            keys[pixel, FEATURES], weights[pixel, FEATURES] = key, previous


@kernel
def _find(table: Indices, keys: Keys, key: int) -> int:
    """The slot of `table` that holds the vertex named `key`, or else the empty slot where it belongs."""
    mask = len(table) - 1
    slot = ((key ^ (key >> 32)) * 0x2545F4914F6CDD1D >> 32) & mask
    while table[slot] != 0 and keys[table[slot]] != key:
        slot = (slot + 1) & mask
    return slot


@kernel
def _number(corner_keys: Keys, table: Indices, keys: Keys, hits: Keys, corners: Indices) -> int:
    """Number the distinct keys from 1. Returns one more than their count, or 0 if `keys` is too short."""
    size = 1
    for corner in range(len(corner_keys)):
        slot = _find(table, keys, corner_keys[corner])
        if table[slot] == 0:
            if size == len(keys):
                return 0
            table[slot], keys[size] = size, corner_keys[corner]
            size += 1
        corners[corner] = table[slot]
        hits[table[slot]] += 1
    return size


@kernel
def _connect(start: int, stop: int, table: Indices, keys: Keys, neighbours: Indices) -> None:
    for vertex in range(max(start, 1), stop):
        for axis in range(CORNERS):
            following = table[_find(table, keys, keys[vertex] + STEPS[axis])]
            if following != 0:
                neighbours[axis, vertex, 0], neighbours[axis, following, 1] = following, vertex


@kernel
def _splat(start: int, stop: int, corners: Indices, weights: Floats, q: Floats, values: Floats) -> None:
    width = q.shape[1]
    for index in range(start * width, stop * width, LANES):
        store(values, index, fill(0))
    for pixel in range(len(q)):
        for corner in range(CORNERS):
            vertex = corners[pixel, corner]
            if start <= vertex < stop:
                weight = fill(weights[pixel, corner])
                for lane in range(0, width, LANES):
                    index = vertex * width + lane
                    store(values, index, muladd(weight, load(q, pixel * width + lane), load(values, index)))


@kernel
def _blur(start: int, stop: int, neighbours: Indices, values: Floats, out: Floats) -> None:
    """One pass of [1/2, 1, 1/2] along one axis. The normalisation cancels its scale."""
    width = values.shape[1]
    for vertex in range(start, stop):
        here, after, before = vertex * width, neighbours[vertex, 0] * width, neighbours[vertex, 1] * width
        soon = min(vertex + _AHEAD, stop - 1)
        soon_after, soon_before = neighbours[soon, 0] * width, neighbours[soon, 1] * width
        for lane in range(0, width, LANES):
            prefetch(values, soon_after + lane)
            prefetch(values, soon_before + lane)
            sides = add(load(values, after + lane), load(values, before + lane))
            store(out, here + lane, muladd(fill(0.5), sides, load(values, here + lane)))


@kernel
def _normalise(start: int, stop: int, corners: Indices, weights: Floats, sums: Floats) -> None:
    for pixel in range(start, stop):
        total = 0.0
        for corner in range(CORNERS):
            total += weights[pixel, corner] * sums[corners[pixel, corner], 0]
        scale = 1 / np.sqrt(total)
        for corner in range(CORNERS):
            weights[pixel, corner] *= scale
