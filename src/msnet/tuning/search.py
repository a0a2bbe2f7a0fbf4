"""Searching the CRF's settings: a few starting points, then one setting at a time, in ever finer steps."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from msnet.crf import CRFSettings
from msnet.metrics import Scores, mean_of_defined

Matrix = NDArray[np.int64]
Trial = Callable[[CRFSettings], Matrix]  # refines one image, and gives its confusion matrix

# Mean field has all but settled after five steps, and they take half the time of the published ten.
STARTS = (
    CRFSettings(2, 12, 12, 0.5, 1, iterations=5),
    CRFSettings(4, 48, 6, 1, 1, iterations=5),
    CRFSettings(2, 4, 24, 0.25, 1, iterations=5),
    CRFSettings(),
)
_BOUNDS = {
    "appearance_weight": (0.1, 32),
    "appearance_xy": (2, 200),
    "appearance_rgb": (2, 100),
    "smoothness_weight": (0.1, 16),
    "smoothness_xy": (0.5, 8),
}
_FACTORS = (2.0, 1.4, 1.2)
# With smaller cells most pixels get vertices of their own, and the lattice takes several times the memory.
_SMALLEST_CELL = 20_000


class Search:
    """Looks for the best mIoU over `trials` until `deadline`, a time of `time.monotonic`.

    `first` holds each trial's result for STARTS[0].
    """

    def __init__(self, trials: Sequence[Trial], first: Sequence[Matrix], deadline: float) -> None:
        self._trials, self._deadline = trials, deadline
        self._early = (len(trials) + 2) // 3
        self.best, self.tried = STARTS[0], {STARTS[0]}
        self._early_score, self._score = labelled_iou(sum(first[: self._early])), labelled_iou(sum(first))

    def run(self) -> CRFSettings:
        for start in STARTS:
            self._improves(start)
        for factor in _FACTORS:
            before = None
            while before != self.best:
                before = self.best
                for name in _BOUNDS:
                    if not self._climb(name, factor):
                        self._climb(name, 1 / factor)
        return self.best

    def _climb(self, name: str, factor: float) -> bool:
        """Multiply one setting by `factor` for as long as that helps. Returns whether it ever did."""
        origin = self.best
        while self._improves(_moved(self.best, name, factor)):
            pass
        return self.best != origin

    def _improves(self, settings: CRFSettings) -> bool:
        if settings in self.tried or settings.appearance_xy**2 * settings.appearance_rgb**3 < _SMALLEST_CELL:
            return False
        total, early_score = np.zeros((), np.int64), 0.0
        for done, trial in enumerate(self._trials, 1):
            if time.monotonic() > self._deadline:
                return False
            total = total + trial(settings)
            if done == self._early:
                early_score = labelled_iou(total)
                if early_score < self._early_score - 0.001 and done > 1:
                    break  # most settings are worse, and a third of the images shows it
        self.tried.add(settings)
        if done < len(self._trials) or labelled_iou(total) <= self._score + 1e-5:
            return False
        self.best, self._early_score, self._score = settings, early_score, labelled_iou(total)
        return True


def labelled_iou(matrix: Matrix | int) -> float:
    """Mean IoU of the classes in the labels.

    On a few images plain mIoU leaps when the last stray pixel of an absent class goes, and a search would
    chase that.
    """
    scores = Scores(np.asarray(matrix))
    return float(np.nan_to_num(mean_of_defined(scores.iou[scores.labelled > 0])))


def _moved(settings: CRFSettings, name: str, factor: float) -> CRFSettings:
    low, high = _BOUNDS[name]
    value = float(f"{min(max(getattr(settings, name) * factor, low), high):.2g}")
    return replace(settings, **{name: value})  # type: ignore[arg-type]
