"""The confusion matrix, and the paper's PA, CA and mean IU that follow from it."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

# "present" averages the classes in the labels or the predictions. "ade20k" is that benchmark's devkit,
# which averages every class of the table and scores an absent one 0.
Averaging = Literal["present", "ade20k"]

_CHUNK = 2**20  # pixels at a time, which bounds the memory


def confusion_matrix(labels: NDArray, predicted: NDArray, num_classes: int) -> NDArray[np.int64]:
    """Count pixels by (label, prediction), from two arrays of class indices of one shape.

    Returns (C, C + 1). Pixels with a negative label are left out. The last column counts labelled pixels
    whose prediction is negative, so that declining to answer is a miss and cannot raise a score.
    """
    if labels.shape != predicted.shape:
        raise ValueError(f"The labels are {labels.shape}, but the prediction is {predicted.shape}.")
    if max(labels.max(initial=0), predicted.max(initial=0)) >= num_classes:
        raise ValueError(f"Class indices must be below {num_classes}.")
    side = num_classes + 1
    counts = np.zeros(side * side)
    labels, predicted = labels.ravel(), predicted.ravel()
    for first in range(0, labels.size, _CHUNK):
        chunk = slice(first, first + _CHUNK)
        starts, lengths = shared_runs(labels[chunk], predicted[chunk])
        true = np.maximum(labels[chunk][starts], -1, dtype=np.intp)
        said = np.maximum(predicted[chunk][starts], -1, dtype=np.intp)
        said[said < 0] = num_classes
        # Shifted by one, ignored labels land in row 0, which is quicker than masking them out.
        counts += np.bincount((true + 1) * side + said, lengths, side * side)
    return counts.reshape(side, side)[1:].astype(np.int64)


def shared_runs(first: NDArray, *others: NDArray) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The start and length of each stretch over which none of these (N,) arrays changes.

    Masks have few, so counting stretches is several times quicker than counting pixels.
    """
    changes = np.ones(first.size + 1, bool)
    np.not_equal(first[1:], first[:-1], out=changes[1:-1])
    for other in others:
        changes[1:-1] |= other[1:] != other[:-1]
    edges = changes.nonzero()[0]
    return edges[:-1], edges[1:] - edges[:-1]


def ratio(part: NDArray, whole: NDArray) -> NDArray[np.float64]:
    """`part / whole`, with NaN where `whole` is 0."""
    return np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole > 0)


def mean_of_defined(values: NDArray[np.float64]) -> float:
    """The mean of the values that are not NaN; NaN if there are none."""
    defined = values[~np.isnan(values)]
    if not defined.size:
        return math.nan
    return float(defined.mean())


@dataclass(frozen=True, eq=False)
class Scores:
    """Scores in 0..1 from a summed `confusion_matrix`. Per-class arrays are (C,), NaN where undefined."""

    matrix: NDArray[np.int64]
    averaging: Averaging = "present"

    @property
    def hits(self) -> NDArray[np.int64]:
        return self.matrix.diagonal()

    @property
    def labelled(self) -> NDArray[np.int64]:
        return self.matrix.sum(axis=1)

    @property
    def predicted(self) -> NDArray[np.int64]:
        return self.matrix.sum(axis=0)[: len(self.matrix)]

    @property
    def pixels(self) -> int:
        return int(self.matrix.sum())

    @property
    def unanswered(self) -> int:
        """Labelled pixels whose prediction names no class."""
        return int(self.matrix[:, len(self.matrix) :].sum())

    @property
    def iou(self) -> NDArray[np.float64]:
        return ratio(self.hits, self.labelled + self.predicted - self.hits)

    @property
    def precision(self) -> NDArray[np.float64]:
        return ratio(self.hits, self.predicted)

    @property
    def recall(self) -> NDArray[np.float64]:
        return ratio(self.hits, self.labelled)

    @property
    def miou(self) -> float:
        if self.averaging == "ade20k":
            return mean_of_defined(np.nan_to_num(self.iou))
        return mean_of_defined(self.iou)

    @property
    def pixel_accuracy(self) -> float:
        return float(ratio(self.hits.sum(), self.matrix.sum()))

    @property
    def class_accuracy(self) -> float:
        """Mean recall of the classes in the labels."""
        return mean_of_defined(self.recall)

    def baseline(self) -> "Scores":
        """What always guessing the commonest class would score on the same labels."""
        matrix = np.zeros_like(self.matrix)
        matrix[:, self.labelled.argmax()] = self.labelled
        return Scores(matrix, self.averaging)
