"""Counting an image piece by piece. `evaluate` and `score` share this, and so give the same figures."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msnet import metrics
from msnet.classes import IGNORE, ClassTable
from msnet.data import Sample, read_labels
from msnet.images import IMAGE_SUFFIXES, Window, image_info
from msnet.metrics import ImageCounts, Scores


@dataclass(frozen=True, eq=False)
class PixelCounts:
    """What the scores are made from, for any set of pixels."""

    matrix: NDArray  # `metrics.confusion_matrix`
    boundary: NDArray  # `metrics.boundary_counts`

    @classmethod
    def zeros(cls, num_classes: int) -> "PixelCounts":
        return cls(np.zeros((num_classes, num_classes + 1), np.int64), np.zeros((5, num_classes), np.int64))

    @property
    def outline(self) -> int:
        """How many sides of labelled pixels face another class."""
        return int(self.boundary[3].sum())

    @property
    def wrong(self) -> int:
        return int(self.matrix.sum() - self.matrix.trace())

    def plus(self, other: "PixelCounts", weight: float = 1) -> "PixelCounts":
        matrix = self.matrix + weighted(other.matrix, weight)
        return PixelCounts(matrix, self.boundary + weighted(other.boundary, weight))


def weighted(counts: NDArray[np.int64], weight: float) -> NDArray[np.int64]:
    """In whole pixels, so that a sum is the same in any order."""
    if weight == 1:
        return counts
    return np.rint(counts * weight).astype(np.int64)


def count_piece(
    sample: Sample, piece: Window, labels: NDArray, predicted: NDArray, num_classes: int
) -> PixelCounts:
    """Count the (H, W) class indices of one `piece` of `sample`."""
    frame = (
        piece.top == 0,
        piece.top + piece.height == sample.height,
        piece.left == 0,
        piece.left + piece.width == sample.width,
    )
    width = metrics.boundary_width(sample.height, sample.width)
    return PixelCounts(
        metrics.confusion_matrix(labels, predicted, num_classes),
        metrics.boundary_counts(labels, predicted, num_classes, width, frame),
    )


def read_and_count(
    sample: Sample, classes: ClassTable, predicted: NDArray, valid: NDArray[np.bool_] | None
) -> tuple[NDArray[np.int16], PixelCounts]:
    """The labels and the counts of a whole sample, in one call that another process can take."""
    labels = without_nodata(read_labels(sample, classes), valid)
    whole = Window(0, 0, sample.height, sample.width)
    return labels, count_piece(sample, whole, labels, predicted, len(classes))


class RunningCounts:
    """The sum over the images so far, and a little about each."""

    def __init__(self, num_classes: int) -> None:
        self.total = PixelCounts.zeros(num_classes)
        self.images: list[ImageCounts] = []

    def add_image(self, sample: Sample, counts: PixelCounts, weight: float = 1) -> ImageCounts:
        name = sample.name
        if sample.window:
            name += f" (block at x={sample.window.left}, y={sample.window.top})"
        self.images.append(ImageCounts.of(name, Scores(counts.matrix), weight, group=sample.name))
        self.total = self.total.plus(counts, weight)
        return self.images[-1]

    def merge(self, other: "RunningCounts") -> None:
        self.total = self.total.plus(other.total)
        self.images += other.images

    def sorted_images(self) -> tuple[ImageCounts, ...]:
        """In one order whatever the number of processes, so that the bootstrap draws the same."""
        return tuple(sorted(self.images, key=lambda image: image.name))


class PieceReader:
    """Reads pieces of one mask. A file that cannot be read in windows is decoded once, not for each piece."""

    def __init__(self, path: Path, whole: Window, read: Callable[[Window], NDArray[np.int16]]) -> None:
        self._path, self._whole, self._read = path, whole, read
        self._decoded: NDArray[np.int16] | None = None

    def __call__(self, piece: Window) -> NDArray[np.int16]:
        if self._decoded is None:
            is_image = self._path.suffix.lower() in IMAGE_SUFFIXES
            if piece == self._whole or not is_image or image_info(self._path).windowed:
                return self._read(piece)
            self._decoded = self._read(self._whole)
        return self._decoded[piece.slices]


def without_nodata(labels: NDArray[np.int16], valid: NDArray[np.bool_] | None) -> NDArray[np.int16]:
    if valid is None:
        return labels
    return np.where(valid, labels, np.int16(IGNORE))
