"""Counts kept for each image, and the interval that resampling the images gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from msnet.metrics.confusion import Averaging, Scores, mean_of_defined, ratio

_FEWEST_TO_RESAMPLE = 5
_STRAY_SHARE = 0.005


@dataclass(frozen=True, eq=False, slots=True)
class ImageCounts:
    """One image's pixels for the K classes in its labels or prediction, so that 20,000 of them stay small."""

    name: str
    counts: NDArray[np.int64]  # (4, K): class index, hits, labelled, predicted

    @classmethod
    def of(cls, name: str, scores: Scores) -> "ImageCounts":
        table = np.stack([np.arange(len(scores.hits)), scores.hits, scores.labelled, scores.predicted])
        return cls(name, table[:, table[1:].any(axis=0)])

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
    """
    from scipy.sparse import csr_array  # slow to import

    images = [image for image in images if image.labelled_classes]
    if len(images) < _FEWEST_TO_RESAMPLE:
        return {}
    classes, *columns = np.concatenate([image.counts for image in images], axis=1)
    owners = np.repeat(np.arange(len(images)), [image.counts.shape[1] for image in images])
    rounds = min(max(4_000_000 // len(images), 200), 2000)
    weights = np.random.default_rng(0).standard_exponential((len(images), rounds))
    hits, labelled, predicted = (
        csr_array((column, (classes, owners)), shape=(num_classes, len(images))) @ weights
        for column in columns
    )
    iou = ratio(hits, labelled + predicted - hits)
    draws = {
        "miou": np.nanmean(np.nan_to_num(iou) if averaging == "ade20k" else iou, axis=0),
        "pixel_accuracy": hits.sum(axis=0) / labelled.sum(axis=0),
        "class_accuracy": np.nanmean(ratio(hits, labelled), axis=0),
    }
    return {
        name: (float(np.quantile(values, 0.025)), float(np.quantile(values, 0.975)))
        for name, values in draws.items()
    }
