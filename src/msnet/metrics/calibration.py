"""Temperature scaling and expected calibration error (Guo et al., arXiv:1706.04599)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from msnet.metrics.confusion import ratio

# A validation set without a single error would drive the temperature to 0, and every confidence to 1.
_COLDEST, _HOTTEST = 0.25, 10.0
_BINS = 15


def softmax(logits: NDArray, temperature: float = 1.0) -> NDArray[np.float32]:
    """(N, C) logits -> (N, C) probabilities."""
    weights = np.exp((logits - logits.max(axis=1, keepdims=True)) / np.float32(temperature))
    return weights / weights.sum(axis=1, keepdims=True)


def fit_temperature(logits: NDArray, labels: NDArray) -> float:
    """The temperature, from 0.25 to 10, under which (N,) `labels` are likeliest given (N, C) `logits`."""
    margins = (logits - logits[np.arange(len(labels)), labels, None]).astype(np.float32)
    if not margins.any() or not np.isfinite(margins).all():
        return 1.0

    # The negative log-likelihood is convex in 1 / temperature, so bisect on the sign of its slope.
    # Importing scipy's root finder would take longer than these steps do.
    cold, hot = _COLDEST, _HOTTEST
    while hot > 1.002 * cold:
        middle = math.sqrt(cold * hot)
        too_sure = (softmax(margins, middle) * margins).sum(dtype=np.float64) > 0
        if too_sure:
            cold = middle
        else:
            hot = middle
    return round(math.sqrt(cold * hot), 3)


@dataclass(frozen=True, eq=False)
class Reliability:
    """Pixels in 15 equal bins of confidence: how many, their mean confidence, and the share that is right."""

    pixels: NDArray[np.int64]
    confidence: NDArray[np.float64]
    accuracy: NDArray[np.float64]

    @property
    def error(self) -> float:
        """Expected calibration error: the mean gap between confidence and accuracy. NaN without pixels."""
        gaps = np.nan_to_num(np.abs(self.confidence - self.accuracy))
        return float(ratio(gaps @ self.pixels, self.pixels.sum()))


def reliability(logits: NDArray, labels: NDArray, temperature: float = 1.0) -> Reliability:
    """How well the confidence of (N, C) `logits` matches their accuracy on (N,) `labels`."""
    confidence = np.nan_to_num(softmax(logits, temperature).max(axis=1))
    bins = np.minimum((confidence * _BINS).astype(np.intp), _BINS - 1)
    pixels = np.bincount(bins, minlength=_BINS)
    return Reliability(
        pixels,
        ratio(np.bincount(bins, confidence, _BINS), pixels),
        ratio(np.bincount(bins, logits.argmax(axis=1) == labels, _BINS), pixels),
    )
