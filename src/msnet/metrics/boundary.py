"""Boundary IoU (Cheng et al., arXiv:2103.16562): IoU within a band along each region's edge."""

import math

import numpy as np
from numpy.typing import NDArray

from msnet.metrics.confusion import ratio, shared_runs

# 2% of a mosaic's diagonal would swallow whole objects, and measure nothing that plain IoU does not.
_WIDEST_BAND = 16
# Strokes cross here and there. With less of its outline against other classes, a class has no known edge.
LEAST_MEETING_SHARE = 0.2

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
    """(5, C) counts for each class, from two (H, W) maps of class indices.

    The rows are the intersection and the union of the two maps' bands, the labels' band, the length of
    the labels' outline that meets another class, and that outline's whole length.
    The image's frame is an edge too; for a piece of an image, `frame` says which sides lie on it.
    """
    width = width or boundary_width(*labels.shape)
    # An ignored area cuts the same hole in both maps, so whatever is predicted there changes nothing.
    predicted = np.where(labels < 0, np.int16(-1), predicted)
    true_band = _band(labels, width, frame).ravel()
    predicted_band = _band(predicted, width, frame).ravel()
    starts, lengths = shared_runs(labels.ravel(), predicted.ravel(), true_band, predicted_band)
    true, said = labels.take(starts), predicted.take(starts)
    in_true_band = lengths * true_band[starts]
    in_predicted_band = lengths * predicted_band[starts]
    in_both = in_true_band * (predicted_band[starts] & (true == said))

    counts = np.empty((5, num_classes), np.int64)
    counts[0] = _by_class(true, in_both, num_classes)
    counts[2] = _by_class(true, in_true_band, num_classes)
    counts[1] = counts[2] + _by_class(said, in_predicted_band, num_classes) - counts[0]
    counts[3:] = outlines(labels, num_classes)
    return counts


def boundary_iou(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """(C,) from summed `boundary_counts`. NaN for a class in neither map, or whose labels show no edge.

    Strokes, masks of one class, and outlines that only meet ignored pixels do not say where a class ends.
    """
    shared, union, labelled, meeting, outline = counts
    has_edges = meeting > LEAST_MEETING_SHARE * outline
    iou = ratio(shared, union)
    # A class that is only predicted scores 0, as it does in mIoU, provided that any edge is known.
    only_predicted = (labelled == 0) & has_edges.any()
    iou[~(has_edges | only_predicted)] = np.nan
    return iou


def erode(mask: NDArray[np.bool_], width: int) -> NDArray[np.bool_]:
    """The pixels of an (H, W) mask with nothing but mask within `width` rows and columns."""
    side = 2 * width + 1
    return _all_in_run(_all_in_run(np.pad(mask, width), side).T, side).T


def _by_class(indices: NDArray, amounts: NDArray, num_classes: int) -> NDArray[np.int64]:
    """(C,) sums of (N,) `amounts`. Those of a negative index are left out."""
    bins = np.maximum(indices, -1, dtype=np.intp) + 1
    return np.bincount(bins, amounts, num_classes + 1)[1:].astype(np.int64)


def outlines(labels: NDArray, num_classes: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each class, how many of its pixels' sides face another class, and how many face anything else."""
    flat, width = labels.ravel(), labels.shape[1]
    across = (flat[1:] != flat[:-1]).nonzero()[0]
    across = across[across % width != width - 1]  # the end of a row does not touch the start of the next
    down = (flat[width:] != flat[:-width]).nonzero()[0]
    own = flat[np.concatenate([across, down, across + 1, down + width])]
    facing = flat[np.concatenate([across + 1, down + width, across, down])]
    return _by_class(own, facing >= 0, num_classes), _by_class(own, np.ones(len(own)), num_classes)


def _band(indices: NDArray, width: int, frame: Sides) -> NDArray[np.bool_]:
    """Pixels with another class within `width` rows and columns: every class's band in one pass."""
    rows, columns = indices.shape
    # A square holds one class if each of its rows does, and its middle column does.
    same_across = np.ones((rows + 2 * width, columns + 2 * width - 1), bool)
    same_across[width:-width, width:-width] = indices[:, 1:] == indices[:, :-1]
    same_down = np.ones((rows + 2 * width - 1, columns), bool)
    same_down[width:-width] = indices[1:] == indices[:-1]
    flat_rows = _all_in_run(same_across.T, 2 * width).T
    band = ~(_all_in_run(flat_rows, 2 * width + 1) & _all_in_run(same_down, 2 * width))

    strips = (band[:width], band[-width:], band[:, :width], band[:, -width:])
    for on_frame, strip in zip(frame, strips, strict=True):
        if on_frame:
            strip.fill(True)
    return band


def _all_in_run(flags: NDArray[np.bool_], length: int) -> NDArray[np.bool_]:
    """Whether `length` successive rows are all true. Doubling the run takes log(length) passes."""
    covered = 1
    while covered < length:
        step = min(covered, length - covered)
        flags = flags[:-step] & flags[step:]
        covered += step
    return flags
