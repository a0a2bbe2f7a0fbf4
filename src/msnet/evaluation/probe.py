"""A bounded, even sample of labelled pixels and their logits, to fit and to check a temperature."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.evaluation.subset import Subset
from msnet.inference import Prediction

_MOST_PIXELS = 100_000
_MOST_LOGITS = 4_000_000
_PIXELS_PER_IMAGE = 1000
_SPARE = 1.1  # a few more pixels are drawn than there is room for, so that chance leaves none of it empty


class DrawnPixels(NamedTuple):
    keys: NDArray[np.float64]  # (N,), random
    logits: NDArray[np.float32]  # (N, C)
    labels: NDArray[np.int16]  # (N,)


class Probe:
    """Each drawn pixel gets a random key, and the lowest keys are kept.

    So the sample is the same in any order, and on any number of threads and processes.
    """

    def __init__(self, subset: Subset, num_classes: int) -> None:
        self._room = min(_MOST_PIXELS, _MOST_LOGITS // num_classes)
        pixels = labelled = 0.0
        for sample, weight in zip(subset.samples, subset.weights, strict=True):
            pixels += weight * sample.height * sample.width
            labelled += weight * sum(sample.counts.values())
        wanted = max(_PIXELS_PER_IMAGE * len(subset.samples), self._room / 4)
        self._rate = min(wanted / pixels, 1 / max(subset.weights))
        self._highest_key = _SPARE * self._room / max(self._rate * labelled, 1)
        nothing = DrawnPixels(np.empty(0), np.empty((0, num_classes), np.float32), np.empty(0, np.int16))
        self._parts = [nothing]

    def draw(
        self, labels: NDArray, prediction: Prediction, weight: float, random: np.random.Generator
    ) -> DrawnPixels:
        """Draw from one piece, whose `labels` are (H, W). It changes nothing, so any thread may call it."""
        count = random.binomial(labels.size, min(self._rate * weight, 1))
        places = random.integers(labels.size, size=count)
        keys = random.random(count)
        drawn = labels.take(places)
        kept = (keys <= self._highest_key) & (drawn >= 0)
        rows, columns = np.divmod(places[kept], labels.shape[1])
        return DrawnPixels(keys[kept], prediction.logits_at(rows, columns), drawn[kept])

    def add(self, drawn: DrawnPixels) -> None:
        self._parts.append(drawn)

    def pixels(self) -> DrawnPixels:
        keys, logits, labels = map(np.concatenate, zip(*self._parts, strict=True))
        lowest = keys.argsort()[: self._room]
        return DrawnPixels(keys[lowest], logits[lowest], labels[lowest])
