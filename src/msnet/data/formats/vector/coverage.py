"""Whether what no shape covers is background, or has simply not been labelled."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from msnet.images import ImageInfo

_SAMPLES = 64  # along each side
_MOST = 0.6  # of a scene. Shapes that reach less of it may be a labelled patch.
_MANY = 6  # shapes, which would hardly lie together by chance
_LARGE = (
    2048 * 2048
)  # pixels. A few shapes in one part of more than this are no proof that the rest is empty.
_WALL_TO_WALL = 0.9


class Coverage(NamedTuple):
    pixels: int
    drawn: float  # the share of the scene that shapes cover
    reached: float  # the share of it among which they lie
    is_patch: bool  # the shapes look like a labelled part of the scene


def coverage_of(shapes: Sequence[Any], classes: int, info: ImageInfo) -> Coverage:
    """`shapes` are in the image's pixels, and are of so many `classes`."""
    import shapely

    pixels = info.height * info.width
    if not len(shapes):
        return Coverage(pixels, 0, 1, False)
    steps = (np.arange(_SAMPLES) + 0.5) / _SAMPLES
    points = shapely.points(*np.meshgrid(steps * info.width, steps * info.height)).ravel()
    drawn = len(np.unique(shapely.STRtree(points).query(shapes, predicate="intersects")[1])) / len(points)

    size = np.array([info.width, info.height] * 2)
    left, top, right, bottom = np.clip(shapely.total_bounds(shapes) / size, 0, 1)
    # A box round them all would miss patches in opposite corners. Some three shapes are expected in each cell.
    side = int(np.clip(math.sqrt(len(shapes) / 3), 1, 8))
    column, row = np.indices((side, side)).reshape(2, -1)
    cells = shapely.box(*(np.stack([column, row, column + 1, row + 1]) * size[:, None] / side))
    occupied = len(np.unique(shapely.STRtree(shapes).query(cells, predicate="intersects")[0])) / len(cells)
    reached = min((right - left) * (bottom - top), occupied)

    is_filled = classes > 1 and _WALL_TO_WALL * reached <= drawn and 0 < reached < _WALL_TO_WALL
    is_crowded = reached < _MOST and (len(shapes) >= _MANY or pixels > _LARGE)
    return Coverage(pixels, drawn, reached, is_filled or is_crowded)


def share_of(coverages: Sequence[Coverage], measure: str) -> float:
    """The mean of a field over all the images' pixels."""
    values = [getattr(coverage, measure) for coverage in coverages]
    return float(np.average(values, weights=[coverage.pixels for coverage in coverages]))
