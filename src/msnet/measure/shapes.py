"""Perimeter, length and width, from outlines. docs/measure.md defines them and gives their errors."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.measure.regions.outlines import Outlines
from msnet.measure.regions.runs import Integers, group_starts
from msnet.measure.units import PixelSize

Floats = NDArray[np.float64]
# An object is measured along its curve if it fills less than this of its convex hull, and is this slender.
_SOLID, _SLENDER = 0.85, 3.0
_BOXY = 0.83  # of the rectangle round it. An ellipse fills 0.79.
_VALUES_AT_ONCE = 2**18


class Dimensions(NamedTuple):
    """One value for each region, in the pixel size's unit."""

    perimeter: Floats
    length: Floats
    width: Floats
    span: Floats


def dimensions(outlines: Outlines, areas: Floats, centres: Floats, size: PixelSize) -> Dimensions:
    """`areas` (regions,) are in the unit of `size`, and `centres` (regions, 2) are x, y in pixels."""
    import shapely

    smooth = _without_steps(outlines)
    points, region = smooth.corners.astype(np.float64), smooth.region[smooth.ring]
    steps = points[smooth.following()] - points
    steps = np.einsum("nij,nj->ni", size.matrices(points + steps / 2), steps)
    perimeter = np.bincount(region, np.hypot(*steps.T)).astype(np.float64)

    outside = np.isin(smooth.ring, group_starts(smooth.region))
    region = region[outside]
    placed = np.einsum("nij,nj->ni", size.matrices(centres)[region], points[outside] - centres[region])
    hulls = shapely.convex_hull(shapely.linestrings(placed, indices=region))
    corners, hull = shapely.get_coordinates(hulls, return_index=True)
    length, width, span = _calipers(corners[:, 0] + 1j * corners[:, 1], group_starts(hull))

    # Calipers rest on the highest steps of a straight side, up to half a pixel too far apart. The area of an
    # object that nearly fills them tells how much.
    excess = (length + width - np.sqrt((length - width) ** 2 + 4 * areas)) / 2
    excess = np.minimum(excess, np.sqrt(size.areas(centres)) / 2) * (areas > _BOXY * length * width)
    length, width = length - excess, width - excess

    # However it bends or branches, a ribbon has area = length x width and perimeter = 2 length + 2 width.
    # One that closes on itself has no ends, and so no width in its perimeter.
    has_ends = np.bincount(outlines.region) == 1
    along = (perimeter + np.sqrt(np.maximum(perimeter**2 - 16 * areas * has_ends, 0))) / 4
    across = areas / along
    bent = (areas < _SOLID * shapely.area(hulls)) & (along > _SLENDER * across)
    return Dimensions(perimeter, np.where(bent, along, length), np.where(bent, across, width), span)


def _without_steps(outlines: Outlines) -> Outlines:
    """Outlines through the middle of each straight edge, and through the corners that are not the grid's.

    A slanted line on a grid is a staircase in which one of any two edges is a single pixel long.
    """
    following = outlines.following()
    preceding: Integers = np.empty_like(following)
    preceding[following] = np.arange(len(following))
    leaving = outlines.corners[following] - outlines.corners
    arriving = leaving[preceding]
    edge = np.abs(leaving).sum(axis=1)
    turn = np.sign(arriving[:, 0] * leaving[:, 1] - arriving[:, 1] * leaving[:, 0])
    square_end = (turn == turn[preceding]) & (turn == turn[following])
    is_corner = (np.minimum(edge, edge[preceding]) > 1) | square_end
    points = np.stack([outlines.corners, outlines.corners + leaving / 2], axis=1)
    kept = np.stack([is_corner, np.ones_like(is_corner)], axis=1)
    return Outlines(points[kept], np.repeat(outlines.ring, 1 + is_corner), outlines.region)


def _calipers(corners: NDArray[np.complex128], starts: Integers) -> Floats:
    """(3, hulls): each one's length at right angles to its least width, that width, and its span.

    `corners` are those of closed convex rings, which begin at `starts`.
    """
    counts = np.diff(starts, append=len(corners))
    result = np.empty((3, len(starts)))
    for count in np.unique(counts).tolist():  # hulls with equally many corners make one array
        alike = np.flatnonzero(counts == count)
        for chosen in np.array_split(alike, min(len(alike), 1 + len(alike) * count**2 // _VALUES_AT_ONCE)):
            points = corners[starts[chosen, None] + np.arange(count)]
            sides = np.diff(points)
            turned = (np.abs(sides) / sides)[:, :, None] * points[:, None]  # so that each side lies level
            widths = np.ptp(turned.imag, axis=2)
            best = np.arange(len(chosen)), widths.argmin(axis=1)
            span = np.abs(points[:, :, None] - points[:, None]).max(axis=(1, 2))
            result[:, chosen] = np.ptp(turned[best].real, axis=1), widths[best], span
    return result
