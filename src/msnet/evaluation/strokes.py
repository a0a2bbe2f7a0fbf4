"""Telling strokes from full masks. Training learns from them in another way, and a score from them leans high."""

from collections.abc import Sequence

import numpy as np

from msnet import metrics
from msnet.classes import ClassTable
from msnet.data import Sample, read_labels
from msnet.images import windows

_MOST_LABELLED = 1 / 3  # of an image with strokes
_NEARLY_ALL = 0.85
_WIDEST_STROKE = 0.04  # of the image's long side
_IMAGES_READ = 12
_PIECE_SIDE = 4096

CAVEAT = "The labels are strokes, which lie where the class is plain and miss the outlines, so the scores lean high."


def is_sparse(sample: Sample) -> bool:
    """Whether it has labels, but on few of its pixels."""
    return 0 < sum(sample.counts.values()) < _MOST_LABELLED * sample.height * sample.width


def are_strokes(samples: Sequence[Sample], classes: ClassTable) -> bool:
    """Whether at least half of the labelled `samples` are sparse, and those do not show where classes meet.

    One image cannot tell: a full mask whose classes are mostly ignored looks the same. A patch that is labelled
    in full, in an image that is not, has outlines. Unless nearly all are sparse, their labels must be narrow too.
    """
    labelled = [sample for sample in samples if sample.counts]
    sparse = [sample for sample in labelled if is_sparse(sample)]
    if not sparse or 2 * len(sparse) < len(labelled):
        return False
    read = sparse[:: max(1, len(sparse) // _IMAGES_READ)]
    any_width = len(sparse) >= _NEARLY_ALL * len(labelled)
    stroked = sum(_looks_stroked(sample, classes, any_width=any_width) for sample in read)
    return 2 * stroked >= len(read)


def _looks_stroked(sample: Sample, classes: ClassTable, *, any_width: bool) -> bool:
    lengths = np.zeros(2, np.int64)
    for window in windows(sample.height, sample.width, _PIECE_SIDE):
        labels = read_labels(sample, classes, window)
        lengths += np.sum(metrics.outlines(labels, len(classes)), axis=1)
    meeting, outline = lengths.tolist()
    if meeting > metrics.LEAST_MEETING_SHARE * outline:
        return False
    width = 2 * sum(sample.counts.values()) / max(outline, 1)
    return any_width or width <= _WIDEST_STROKE * max(sample.height, sample.width)
