"""A bounded, even sample of labelled pixels and their logits, to fit and to check a temperature."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from msnet.data import Sample
from msnet.inference import Prediction

_MOST_PIXELS = 100_000
_MOST_LOGITS = 4_000_000
_PIXELS_PER_IMAGE = 1000


class Probe:
    """Each drawn pixel gets a random key, and the lowest keys are kept.

    So the sample is even wherever a time limit stops the pass, and the same on any number of processes.
    """

    def __init__(self, samples: Sequence[Sample], num_classes: int) -> None:
        self._room = min(_MOST_PIXELS, _MOST_LOGITS // num_classes)
        pixels = sum(sample.height * sample.width for sample in samples)
        self._rate = min(1.0, max(_PIXELS_PER_IMAGE * len(samples), self._room / 4) / max(pixels, 1))
        self._highest_key = 1.0
        self._parts: list[tuple[NDArray, ...]] = [
            (np.empty(0), np.empty((0, num_classes), np.float32), np.empty(0, np.int16))
        ]
        self._held = 0

    def __len__(self) -> int:
        return min(self._held, self._room)

    @property
    def logits(self) -> NDArray[np.float32]:
        """(N, C)."""
        return self._trimmed()[1]

    @property
    def labels(self) -> NDArray[np.int16]:
        """(N,)."""
        return self._trimmed()[2]

    def add(self, labels: NDArray, prediction: Prediction, random: np.random.Generator) -> None:
        """Draw from one piece, whose `labels` are (H, W)."""
        count = random.binomial(labels.size, self._rate)
        rows, columns = np.divmod(random.integers(labels.size, size=count), labels.shape[1])
        keys = random.random(count)
        kept = (keys <= self._highest_key) & (labels[rows, columns] >= 0)
        if kept.any():
            rows, columns = rows[kept], columns[kept]
            self._keep((keys[kept], prediction.logits_at(rows, columns), labels[rows, columns]))

    def merge(self, other: "Probe") -> None:
        self._keep(other._trimmed())

    def _keep(self, part: tuple[NDArray, ...]) -> None:
        self._parts.append(part)
        self._held += len(part[0])
        if self._held > 2 * self._room:
            self._highest_key = self._trimmed()[0][-1]

    def _trimmed(self) -> tuple[NDArray, ...]:
        if len(self._parts) > 1:
            columns = [np.concatenate(column) for column in zip(*self._parts, strict=True)]
            lowest = columns[0].argsort()[: self._room]
            self._parts, self._held = [tuple(column[lowest] for column in columns)], len(lowest)
        return self._parts[0]
