"""Which true objects a prediction found, which it missed, and which it invented."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.classes import IGNORE
from msnet.images import Window
from msnet.measure.regions.runs import Integers, encode, regions_of


class ObjectMatches(NamedTuple):
    """Counts for each class, (C,). A class has found + missed true objects, and found + invented predicted ones."""

    found: Integers
    missed: Integers
    invented: Integers


def match_objects(
    predicted: NDArray[np.int16], true: NDArray[np.int16], classes: int, background: int | None = None
) -> ObjectMatches:
    """Match two masks (H, W) of class rows. The background has no objects.

    Two objects of one class match if their intersection is more than half of their union, so none matches
    twice. As in panoptic quality, ignored pixels count for neither, and an unmatched object that lies mostly
    on them is not invented.
    """
    ours, our_class = _numbered(predicted)
    theirs, their_class = _numbered(true)
    # Between two places where either mask changes, all pixels belong to one pair of objects.
    starts = np.union1d(ours[0], theirs[0])
    lengths = np.diff(starts, append=true.size)
    our = ours[1][np.searchsorted(ours[0], starts, "right") - 1].astype(np.int64)
    their = theirs[1][np.searchsorted(theirs[0], starts, "right") - 1]
    labelled = their_class[their] != IGNORE
    our_area, their_area = np.bincount(our, lengths * labelled), np.bincount(their, lengths)
    mostly_labelled = 2 * our_area >= np.bincount(our, lengths)

    pairs, which = np.unique(our * len(their_class) + their, return_inverse=True)
    our, their = np.divmod(pairs, len(their_class))
    shared = np.bincount(which, lengths)
    union = our_area[our] + their_area[their] - shared
    match = (our_class[our] == their_class[their]) & (2 * shared > union)
    mostly_labelled[our[match]] = False

    found = _count(our_class[our[match]], classes, background)
    missed = _count(their_class, classes, background) - found
    return ObjectMatches(found, missed, _count(our_class[mostly_labelled], classes, background))


def _numbered(mask: NDArray[np.int16]) -> tuple[tuple[Integers, Integers], Integers]:
    """Where each run starts in the flat mask and which object it is in, and each object's class."""
    runs = encode(mask, Window(0, 0, *mask.shape))
    region = regions_of(runs)
    classes = np.empty(region.max() + 1, np.int32)
    classes[region] = runs.value
    return (runs.row.astype(np.int64) * mask.shape[1] + runs.start, region), classes


def _count(objects: Integers, classes: int, background: int | None) -> Integers:
    return np.bincount(objects[(objects != IGNORE) & (objects != background)], minlength=classes)
