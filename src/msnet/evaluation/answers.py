"""How far to trust what is read off the masks: objects, their counts and areas, and verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.measure.verdicts.rule import Verdict
from msnet.metrics import ImageCounts


class ImageObjects(NamedTuple):
    name: str
    counts: NDArray[np.int64]  # (4, K): class index, found, missed, invented

    @classmethod
    def of(cls, name: str, matches: NDArray[np.int64]) -> "ImageObjects":
        """From (3, C) counts, keeping only the classes that occur."""
        present = np.flatnonzero(matches.any(axis=0))
        return cls(name, np.vstack([present, matches[:, present]]))


class ImageVerdict(NamedTuple):
    name: str
    defective: bool  # by its labels
    verdict: Verdict

    @property
    def missed(self) -> bool:
        return self.defective and self.verdict.passed

    @property
    def falsely_rejected(self) -> bool:
        return not self.defective and not self.verdict.passed


@dataclass(frozen=True, eq=False)
class ClassObjects:
    """One class's objects. `counts` and `areas` are (N, 2), true then predicted, for the images with either."""

    row: int
    found: int
    missed: int
    invented: int
    counts: NDArray[np.int64]
    areas: NDArray[np.int64]

    @property
    def count_error(self) -> float:
        return _relative_error(self.counts)

    @property
    def area_error(self) -> float:
        return _relative_error(self.areas)


def objects_by_class(objects: Sequence[ImageObjects], images: Sequence[ImageCounts]) -> list[ClassObjects]:
    """For each class that has objects, in the table's order."""
    index, found, missed, invented = np.concatenate([image.counts for image in objects], axis=1)
    pixels = np.concatenate([image.counts for image in images], axis=1)
    classes = []
    for row in np.unique(index).tolist():
        own = index == row
        counts = np.stack([found[own] + missed[own], found[own] + invented[own]], axis=1)
        totals = (int(found[own].sum()), int(missed[own].sum()), int(invented[own].sum()))
        classes.append(ClassObjects(row, *totals, counts, pixels[2:, pixels[0] == row].T))
    return classes


def _relative_error(pairs: NDArray[np.int64]) -> float:
    """The images' absolute errors, as a share of the true total. NaN where that is 0."""
    true, predicted = pairs.T
    if not true.any():
        return float("nan")
    return float(np.abs(predicted - true).sum() / true.sum())
