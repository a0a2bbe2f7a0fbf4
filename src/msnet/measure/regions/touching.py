"""Parting round objects that touch: a watershed of the distance to the outline."""

import numpy as np
from numpy.typing import NDArray

from msnet.images import Window

MOST_SIDE, _MOST_PIXELS = 8192, 2048 * 2048  # of a clump's box. Parting takes some 80 bytes for each pixel.
# Two bulges are two objects if the neck between them is narrower than the smaller one by this share, and
# by this many pixels more, which the pixel grid alone can cause.
_NARROWER_BY, _GRID_NOISE = 0.08, 0.6


def can_part(box: Window) -> bool:
    """Whether a clump in this box is large enough to have a neck, and small enough to hold in memory."""
    sides = box.height, box.width
    return min(sides) > 2 and max(sides) <= MOST_SIDE and box.height * box.width <= _MOST_PIXELS


def part(clump: NDArray[np.bool_], pixel_sides: NDArray[np.float64]) -> NDArray[np.int32] | None:
    """Number the objects in `clump` (H, W) from 1, or None if it is one. A pixel's sides are height, width."""
    from scipy import ndimage
    from skimage import morphology, segmentation

    inside = np.pad(clump, 1)
    distance = ndimage.distance_transform_edt(inside, sampling=pixel_sides / pixel_sides.max())
    lowered = np.maximum(distance * (1 - _NARROWER_BY) - _GRID_NOISE, 0)
    levelled = morphology.reconstruction(lowered, distance)
    centres, count = ndimage.label(morphology.local_maxima(levelled) & inside, np.ones((3, 3)))
    if count < 2:
        return None
    # Flooding through corners bends the cuts, so that is only for the pixels that nothing else reaches.
    objects = segmentation.watershed(-distance, centres, mask=inside)
    if not objects[inside].all():
        objects = segmentation.watershed(-distance, objects, mask=inside, connectivity=2)
    return objects[1:-1, 1:-1]
