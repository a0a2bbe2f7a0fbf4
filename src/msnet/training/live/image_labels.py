"""One image's labels as the live learner keeps them: at the overlay's size, and packed small."""

import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.data.project.class_set import UNLABELLED
from msnet.training.live.live_images import Size, limited_size

Plane = NDArray[np.uint8]  # (H, W) class values, UNLABELLED where there is none


class ImageLabels(NamedTuple):
    drawn: Plane
    accepted: Plane
    strokes: Plane  # the drawn pixels that must win: all but those of a mask that came whole

    def combined(self) -> Plane:
        return np.where(self.drawn == UNLABELLED, self.accepted, self.drawn)


class PackedLabels:
    """Compressed runs of one value, so that the masks of thousands of images fit in memory."""

    def __init__(self, labels: ImageLabels, size: Size) -> None:
        self.size = size  # the image's own
        flat = np.stack(labels).ravel()
        starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
        lengths = np.diff(starts, append=len(flat)).astype(np.uint32)
        self._lengths = zlib.compress(lengths.tobytes(), 1)
        self._set_values(flat[starts])

    def unpack(self) -> ImageLabels:
        lengths = np.frombuffer(zlib.decompress(self._lengths), np.uint32)
        return ImageLabels(*np.repeat(self._values(), lengths).reshape(3, *limited_size(self.size)))

    def replace(self, value: int, by: int) -> None:
        if value in self.classes:
            values = self._values().copy()
            values[values == value] = by
            self._set_values(values)

    def _values(self) -> NDArray[np.uint8]:
        return np.frombuffer(zlib.decompress(self._packed_values), np.uint8)

    def _set_values(self, values: NDArray[np.uint8]) -> None:
        self._packed_values = zlib.compress(values.tobytes(), 1)
        self.classes: set[int] = set(np.flatnonzero(np.bincount(values)).tolist()) - {UNLABELLED}


def as_stored(drawn: Plane, accepted: Plane | None) -> ImageLabels:
    """An image's labels from its full-size planes. If most of it is drawn, that is a mask and not strokes."""
    size = limited_size((drawn.shape[0], drawn.shape[1]))
    nothing = np.full(size, UNLABELLED, np.uint8)
    drawn = shrink_labels(drawn, size)
    accepted = nothing if accepted is None else shrink_labels(accepted, size)
    return ImageLabels(drawn, accepted, drawn if _is_sparse(drawn) else nothing)


def after_edit(before: ImageLabels | None, now: ImageLabels) -> tuple[ImageLabels, Plane]:
    """`now` with all that was drawn since `before` among its strokes, and those latest pixels alone."""
    if before is None:
        return now._replace(strokes=now.drawn), now.drawn
    latest = now.drawn.copy()
    latest[now.drawn == before.drawn] = UNLABELLED
    strokes = np.where(now.drawn == before.strokes, now.drawn, latest)
    return now._replace(strokes=strokes), latest


def shrink_labels(labels: Plane, size: Size) -> Plane:
    """`labels` at a size that is no larger. A stroke survives, however fine."""
    if labels.shape == size:
        return labels
    shrunk = resize_plane(labels, size)
    if _is_sparse(shrunk):
        rows, columns = np.divmod(np.flatnonzero(labels != UNLABELLED), labels.shape[1])
        shrunk[rows * size[0] // labels.shape[0], columns * size[1] // labels.shape[1]] = labels[
            rows, columns
        ]
    return shrunk


def resize_plane(plane: NDArray[Any], size: Size) -> NDArray[Any]:
    """(H, W) at another size, by the nearest pixel."""
    rows = (2 * np.arange(size[0]) + 1) * plane.shape[0] // (2 * size[0])
    columns = (2 * np.arange(size[1]) + 1) * plane.shape[1] // (2 * size[1])
    return plane.take(rows, axis=0).take(columns, axis=1)


def _is_sparse(labels: Plane) -> bool:
    return 2 * int(np.count_nonzero(labels != UNLABELLED)) < labels.size
