"""Mean field on the CPU. Values are held as (pixels, classes), so that vectors run across the classes."""

import numpy as np
from numpy.typing import NDArray

from msnet.crf import geometry
from msnet.crf.geometry import CORNERS
from msnet.crf.lattice import Floats, Indices, Lattice
from msnet.crf.parameters import CRFSettings
from msnet.crf.simd import (
    LANES,
    add,
    exp,
    fill,
    kernel,
    largest,
    load,
    maximum,
    muladd,
    multiply,
    one_over_sum,
    rows,
    store,
    subtract,
)
from msnet.crf.workers import Workers

_STRIP = 128  # columns updated together, so that the rows under the smoothness kernel stay in the cache
_CHUNK = 1 << 16  # values transposed together, for the same reason


def mean_field(
    image: NDArray[np.uint8], probabilities: Floats, settings: CRFSettings, threads: int | None
) -> Floats:
    """Refine checked `probabilities` (C, H, W) with a contiguous `image` (H, W, 3)."""
    classes, height, width = probabilities.shape
    pixels, lanes = height * width, -(-classes // LANES) * LANES
    sigma = settings.smoothness_xy if settings.smoothness_weight else 0.01
    down = geometry.taps(height, sigma) * np.float32(settings.smoothness_weight)
    across = geometry.taps(width, sigma)

    with Workers(threads) as workers:
        lattice = Lattice(image, geometry.embedding(settings), workers)
        values, spare = rows(lattice.size, lanes), rows(lattice.size, lanes)
        unary, q, following = rows(pixels, lanes), rows(pixels, lanes), rows(pixels, lanes)
        workers.split(_start, pixels, probabilities.reshape(classes, pixels), q, unary)
        for _ in range(settings.iterations):
            if settings.appearance_weight:
                lattice.spread(q, values, spare)
            appearance = lattice.corners, lattice.weights, values, settings.appearance_weight
            workers.split(_update, height, unary, *appearance, down, across, q, following)
            q, following = following, q
        del unary, following, values, spare
        result = np.empty((classes, pixels), np.float32)
        workers.split(_finish, pixels, q, result)
    return result.reshape(classes, height, width)


def _start(start: int, stop: int, probabilities: Floats, q: Floats, unary: Floats) -> None:
    """Transpose the probabilities, and take their logarithm. Spare lanes are classes of probability 0."""
    classes, step = len(probabilities), 1 + _CHUNK // q.shape[1]
    for first in range(start, stop, step):
        part = slice(first, min(first + step, stop))
        q[part, :classes] = probabilities[:, part].T
        q[part][probabilities[:, part].sum(0) == 0, :classes] = 1 / classes
        with np.errstate(divide="ignore"):
            np.log(q[part], out=unary[part])


def _finish(start: int, stop: int, q: Floats, result: Floats) -> None:
    step = 1 + _CHUNK // q.shape[1]
    for first in range(start, stop, step):
        part = slice(first, min(first + step, stop))
        result[:, part] = q[part, : len(result)].T


@kernel
def _update(
    top: int,
    bottom: int,
    unary: Floats,
    corners: Indices,
    weights: Floats,
    values: Floats,
    appearance_weight: float,
    down: Floats,
    across: Floats,
    q: Floats,
    out: Floats,
) -> None:
    """One step for these rows, in one pass over memory: smooth `q`, slice `values`, add, and softmax."""
    height, width, lanes = len(down), len(across), q.shape[1]
    reach_y, reach_x = down.shape[1] // 2, across.shape[1] // 2
    smoothed = np.empty((_STRIP + 2 * reach_x) * lanes, np.float32)
    for left in range(0, width, _STRIP):
        right = min(left + _STRIP, width)
        first, last = max(left - reach_x, 0), min(right + reach_x, width)
        for y in range(top, bottom):
            for index in range(0, (last - first) * lanes, LANES):
                total = fill(0)
                for row in range(max(y - reach_y, 0), min(y + reach_y + 1, height)):
                    tap = fill(down[y, np.uintp(row - y + reach_y)])
                    total = muladd(tap, load(q, (row * width + first) * lanes + index), total)
                store(smoothed, index, total)

            for x in range(left, right):
                pixel = np.uintp(y * width + x)
                here = (y * width + x) * lanes
                peak = fill(-np.inf)
                for lane in range(0, lanes, LANES):
                    total = load(unary, here + lane)
                    for column in range(max(x - reach_x, 0), min(x + reach_x + 1, width)):
                        tap = fill(across[x, np.uintp(column - x + reach_x)])
                        total = muladd(tap, load(smoothed, (column - first) * lanes + lane), total)
                    sliced = fill(0)
                    for corner in range(CORNERS):
                        value = load(values, corners[pixel, corner] * lanes + lane)
                        sliced = muladd(fill(weights[pixel, corner]), value, sliced)
                    total = muladd(fill(appearance_weight), sliced, total)
                    store(out, here + lane, total)
                    peak = maximum(peak, total)

                peak, total = largest(peak), fill(0)
                for index in range(here, here + lanes, LANES):
                    value = exp(subtract(load(out, index), peak))
                    store(out, index, value)
                    total = add(total, value)
                scale = one_over_sum(total)
                for index in range(here, here + lanes, LANES):
                    store(out, index, multiply(load(out, index), scale))
