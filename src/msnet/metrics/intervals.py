"""Counts kept for each image, and the interval that resampling the images gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from msnet.metrics.confusion import Averaging, Scores, mean_of_defined, ratio

FEWEST_TO_RESAMPLE = 5
_STRAY_SHARE = 0.005
_BEYOND_CHANCE = 2.5  # standard errors


@dataclass(frozen=True, eq=False, slots=True)
class ImageCounts:
    """One image's pixels for the K classes in its labels or prediction, so that 20,000 of them stay small."""

    name: str
    counts: NDArray[np.int64]  # (4, K): class index, hits, labelled, predicted
    weight: float = 1.0  # how many images it stands for, in a random part of a split
    group: str | None = None  # shared by images that are not independent, such as the blocks of one scene

    @classmethod
    def of(cls, name: str, scores: Scores, weight: float = 1.0, group: str | None = None) -> "ImageCounts":
        table = np.array([np.arange(len(scores.hits)), scores.hits, scores.labelled, scores.predicted])
        return cls(name, table[:, table[1:].any(axis=0)], weight, group)

    @property
    def labelled_classes(self) -> int:
        return int(np.count_nonzero(self.counts[2]))

    @property
    def iou(self) -> float:
        """Mean IoU of the image's classes, to rank images by. A few stray pixels do not add a class."""
        _, hits, labelled, predicted = self.counts
        counted = (labelled > 0) | (predicted >= _STRAY_SHARE * labelled.sum())
        return mean_of_defined(ratio(hits, labelled + predicted - hits)[counted])


def bootstrap(
    images: Sequence[ImageCounts], num_classes: int, averaging: Averaging = "present"
) -> dict[str, tuple[float, float]]:
    """95% intervals of "miou", "pixel_accuracy" and "class_accuracy"; none for fewer than five images.

    This is the Bayesian bootstrap, which reweights the images where the classic one redraws them. A redraw
    drops the rare classes, and with them the lowest scores, so its interval can lie above the mean itself.
    Give `images` in the order of their names: neighbours that score alike are reweighted together.
    """
    from scipy.sparse import csr_array  # slow to import

    images = [image for image in images if image.labelled_classes]
    if len(images) < FEWEST_TO_RESAMPLE:
        return {}
    classes, *columns = np.concatenate([image.counts for image in images], axis=1)
    sizes = [image.counts.shape[1] for image in images]
    owners = np.repeat(_units(images), sizes)
    weights = np.repeat([image.weight for image in images], sizes)
    units = owners.max() + 1
    rounds = min(max(4_000_000 // units, 200), 2000)
    reweighting = np.random.default_rng(0).standard_exponential((units, rounds))
    sums = []
    for column in columns:
        by_unit = csr_array((column * weights, (classes, owners)), shape=(num_classes, units))
        sums.append(by_unit @ reweighting)
    hits, labelled, predicted = sums  # each (C, rounds)

    iou = ratio(hits, labelled + predicted - hits)
    if averaging == "ade20k":
        iou = np.nan_to_num(iou)
    return {
        "miou": _middle(np.nanmean(iou, axis=0), units),
        "pixel_accuracy": _middle(hits.sum(axis=0) / labelled.sum(axis=0), units),
        "class_accuracy": _middle(np.nanmean(ratio(hits, labelled), axis=0), units),
    }


def _units(images: Sequence[ImageCounts]) -> NDArray[np.intp]:
    """For each image, the number of the unit that it is reweighted with. Units are about independent."""
    numbers: dict[str, int] = {}
    groups = np.empty(len(images), np.intp)
    for at, image in enumerate(images):
        groups[at] = numbers.setdefault(image.group or image.name, len(numbers))
    if len(numbers) < FEWEST_TO_RESAMPLE:
        groups = np.arange(len(images))

    # Frames of a video and tiles of a scene follow one another, and score alike.
    totals = np.array([image.counts.sum(axis=1) for image in images])
    accuracy = np.bincount(groups, totals[:, 1]) / np.bincount(groups, totals[:, 2])
    units = max(round(len(accuracy) / _run_length(accuracy)), FEWEST_TO_RESAMPLE)
    return groups * units // len(accuracy)


def _run_length(values: NDArray[np.float64]) -> float:
    """How many successive values to take as one: twice their autocorrelation time, or 1 if they show none."""
    centred = values - values.mean()
    spread = centred @ centred
    if centred[1:] @ centred[:-1] <= _BEYOND_CHANCE * spread / math.sqrt(len(values)):
        return 1
    time = 1.0
    for lag in range(1, len(values) // FEWEST_TO_RESAMPLE + 1):
        correlation = centred[lag:] @ centred[:-lag] / spread
        if correlation <= 0:
            break
        time += 2 * correlation
    return 2 * time


def _middle(values: NDArray[np.float64], units: int) -> tuple[float, float]:
    """The middle 95% of the rounds, widened as Student's interval is: a few units understate their spread."""
    from scipy.special import ndtri, stdtrit  # slow to import

    widening = stdtrit(units - 1, 0.975) / ndtri(0.975) * math.sqrt((units + 1) / (units - 1))
    low, median, high = np.quantile(values, [0.025, 0.5, 0.975])
    return float(max(median - widening * (median - low), 0)), float(
        min(median + widening * (high - median), 1)
    )
