"""Counting an image piece by piece. `evaluate` and `score` share this, and so give the same figures."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msnet import metrics
from msnet.classes import IGNORE
from msnet.data import Sample
from msnet.images import IMAGE_SUFFIXES, Window, image_info
from msnet.metrics import ImageCounts, Scores


class Tally:
    """Running sums over the images seen so far."""

    def __init__(self, num_classes: int) -> None:
        self.matrix = np.zeros((num_classes, num_classes + 1), np.int64)
        self.boundary = np.zeros((2, num_classes), np.int64)
        self.images: list[ImageCounts] = []
        self._image = np.zeros_like(self.matrix)

    def add_piece(self, sample: Sample, piece: Window, labels: NDArray, predicted: NDArray) -> None:
        """Count the (H, W) class indices of one `piece` of the current sample."""
        count = len(self.matrix)
        frame = (
            piece.top == 0,
            piece.top + piece.height == sample.height,
            piece.left == 0,
            piece.left + piece.width == sample.width,
        )
        width = metrics.boundary_width(sample.height, sample.width)
        self.boundary += metrics.boundary_counts(labels, predicted, count, width, frame)
        self._image += metrics.confusion_matrix(labels, predicted, count)

    def end_image(self, sample: Sample) -> ImageCounts:
        block = sample.window
        name = f"{sample.name} (block at x={block.left}, y={block.top})" if block else sample.name
        self.images.append(ImageCounts.of(name, Scores(self._image)))
        self.matrix += self._image
        self._image.fill(0)
        return self.images[-1]

    def merge(self, other: "Tally") -> None:
        self.matrix += other.matrix
        self.boundary += other.boundary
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
    return labels if valid is None else np.where(valid, labels, np.int16(IGNORE))
