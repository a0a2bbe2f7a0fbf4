"""Seeded brush strokes, drawn by a program that sees the full mask.

Labels are (H, W) class rows, with IGNORE where there is none. A stroke wanders along the inside of one
region and keeps clear of its outline where there is room. It never strays into another class, as a hand may.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import graph, measure

from msnet.classes import IGNORE

Labels = NDArray[np.int16]
Mask = NDArray[np.bool_]

_STROKES_FOR_A_CLASS = 3
_PAINTED_SHARE = 0.015  # of an image, unless its regions are too small for that much
_SPECK = 20  # pixels: nobody paints a smaller region
# Lengths, as shares of the side of a square with the image's area.
_BRUSH_RADIUS = 0.004
_SHORTEST = 0.03
_LONGEST = 0.3


def first_strokes(truth: Labels, seed: int | Sequence[int]) -> Labels:
    """Up to three strokes for each class of `truth`. Larger classes get longer ones."""
    rng = np.random.default_rng(seed)
    side = math.sqrt(truth.size)
    radius = _brush_radius(truth)
    regions = _regions(truth)
    paintable = (regions > 0) & (np.bincount(regions.ravel())[regions] >= _SPECK)
    rows, areas = np.unique(truth[paintable], return_counts=True)
    shares = np.cbrt(areas) / np.cbrt(areas).sum()
    total_length = _PAINTED_SHARE * truth.size / (2 * radius + 1)

    drawn = np.full(truth.shape, IGNORE, np.int16)
    for row, share in zip(rows, shares, strict=True):
        length = np.clip(share * total_length / _STROKES_FOR_A_CLASS, _SHORTEST * side, _LONGEST * side)
        depth = _depth(paintable & (truth == row))
        starts = depth > 0
        for _ in range(_STROKES_FOR_A_CLASS):
            if not starts.any():
                break
            stroke = _stroke(depth, starts, length, radius, rng)
            drawn[stroke] = row
            starts &= ndimage.distance_transform_edt(~stroke) > length / 2
    return drawn


def corrective_strokes(truth: Labels, predicted: Labels, seed: int | Sequence[int], most: int = 10) -> Labels:
    """One stroke of the right class in each of the `most` largest regions that `predicted` has wrong."""
    rng = np.random.default_rng(seed)
    length = _LONGEST * math.sqrt(truth.size)
    radius = _brush_radius(truth)
    errors = _regions(np.where(predicted == truth, IGNORE, truth))
    areas = np.bincount(errors.ravel())
    areas[0] = 0

    drawn = np.full(truth.shape, IGNORE, np.int16)
    for number in np.argsort(-areas, kind="stable")[:most]:
        if areas[number] < _SPECK:
            break
        region = errors == number
        stroke = _stroke(_depth(region), region, length, radius, rng)
        drawn[stroke] = truth[stroke]
    return drawn


def _brush_radius(truth: Labels) -> float:
    return max(1.0, _BRUSH_RADIUS * math.sqrt(truth.size))


def _regions(labels: Labels) -> NDArray[np.int64]:
    """A number for each connected region of one class, and 0 where there is no label."""
    return measure.label(labels, background=IGNORE, connectivity=2)


def _depth(region: Mask) -> NDArray[np.float64]:
    """Each pixel's distance from the outside of `region`, or from the image's border."""
    return ndimage.distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]


def _stroke(
    depth: NDArray[np.float64], starts: Mask, length: float, radius: float, rng: np.random.Generator
) -> Mask:
    """A stroke where `depth` is positive. It begins in `starts`, and is as long as fits, up to `length`."""
    clearance = np.minimum(depth, 4 * radius)
    chances = (clearance**2 * starts).ravel()
    y, x = np.unravel_index(rng.choice(chances.size, p=chances / chances.sum()), depth.shape)
    reach = math.ceil(length + radius)
    top, left = max(y - reach, 0), max(x - reach, 0)
    near = np.s_[top : y + reach + 1, left : x + reach + 1]

    path = _path(clearance[near], (y - top, x - left), length, rng)
    # In a thin region the brush is made finer, down to one pixel.
    radius = min(radius, float(np.median(depth[near][path])) - 1)
    stroke = np.zeros(depth.shape, bool)
    stroke[near] = (ndimage.distance_transform_edt(~path) <= radius) & (depth[near] > 0)
    return stroke


def _path(
    clearance: NDArray[np.float64], start: tuple[int, int], length: float, rng: np.random.Generator
) -> Mask:
    """The cheapest way from `start` to a far pixel. Outlines are dear, and smooth noise bends the way."""
    inside = clearance > 0
    noise = ndimage.gaussian_filter(rng.standard_normal(clearance.shape), length / 12)
    costs = np.full(clearance.shape, np.inf)
    costs[inside] = np.exp(noise / noise.std())[inside] / clearance[inside] ** 2
    search = graph.MCP_Geometric(costs)
    totals, _ = search.find_costs([start])

    ys, xs = np.nonzero(np.isfinite(totals))
    distances = np.minimum(np.hypot(ys - start[0], xs - start[1]), length)
    ends = np.flatnonzero(distances >= 0.9 * distances.max())
    chances = clearance[ys[ends], xs[ends]] ** 2
    end = rng.choice(ends, p=chances / chances.sum())
    steps = np.array(search.traceback((ys[end], xs[end])))[: math.ceil(length)]
    path = np.zeros(clearance.shape, bool)
    path[steps[:, 0], steps[:, 1]] = True
    return path
