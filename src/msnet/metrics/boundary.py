"""Boundary IoU (Cheng et al., arXiv:2103.16562): IoU within a band along each region's edge."""

import math

import numpy as np
from numpy.typing import NDArray

from msnet.metrics.confusion import ratio

# 2% of a mosaic's diagonal would swallow whole objects, and measure nothing that plain IoU does not.
_WIDEST_BAND = 16

Sides = tuple[bool, bool, bool, bool]  # top, bottom, left, right


def boundary_width(height: int, width: int) -> int:
    """The band's width in pixels for an image: 2% of its diagonal, from 1 to 16."""
    return min(max(round(0.02 * math.hypot(height, width)), 1), _WIDEST_BAND)


def boundary_counts(
    labels: NDArray,
    predicted: NDArray,
    num_classes: int,
    width: int | None = None,
    frame: Sides = (True, True, True, True),
) -> NDArray[np.int64]:
    """(2, C): per class, the intersection and the union of the bands of two (H, W) maps of class indices.

    The image's frame is an edge too; for a piece of an image, `frame` says which sides lie on it.
    """
    width = width or boundary_width(*labels.shape)
    # An ignored area cuts the same hole in both maps, so whatever is predicted there changes nothing.
    predicted = np.where(labels < 0, np.int16(-1), predicted)
    true_band = _band(labels, width, frame) & (labels >= 0)
    predicted_band = _band(predicted, width, frame) & (predicted >= 0)
    shared = true_band & predicted_band & (labels == predicted)
    both, true, found = (
        np.bincount(values, minlength=num_classes)
        for values in (labels[shared], labels[true_band], predicted[predicted_band])
    )
    return np.stack([both, true + found - both])


def boundary_iou(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """(C,) from summed `boundary_counts`; NaN for a class in neither map."""
    return ratio(counts[0], counts[1])


def erode(mask: NDArray[np.bool_], width: int) -> NDArray[np.bool_]:
    """The pixels of an (H, W) mask with nothing but mask within `width` rows and columns."""
    side = 2 * width + 1
    return _all_in_run(_all_in_run(np.pad(mask, width), side).T, side).T


def _band(indices: NDArray, width: int, frame: Sides) -> NDArray[np.bool_]:
    """Pixels with another class within `width` rows and columns: every class's band in one pass."""
    padded = np.pad(indices, width, mode="edge")
    # A square holds one class if each of its rows does, and its middle column does.
    flat_rows = _all_in_run((padded[:, 1:] == padded[:, :-1]).T, 2 * width).T
    middle = padded[:, width:-width]
    band = ~(_all_in_run(flat_rows, 2 * width + 1) & _all_in_run(middle[1:] == middle[:-1], 2 * width))
    for on_frame, strip in zip(
        frame, (band[:width], band[-width:], band[:, :width], band[:, -width:]), strict=True
    ):
        strip |= on_frame
    return band


def _all_in_run(flags: NDArray[np.bool_], length: int) -> NDArray[np.bool_]:
    """Whether `length` successive rows are all true. Doubling the run takes log(length) passes."""
    covered = 1
    while covered < length:
        step = min(covered, length - covered)
        flags = flags[:-step] & flags[step:]
        covered += step
    return flags
