"""An image's score for defects. It is the same in whatever pieces the pixels come.

It is the mean log-odds of the few likeliest pixels, so that one stray pixel counts for little. Pixels at the
image's edge count for more: of a defect that the frame cuts, the model sees a sliver, and is far less sure.
"""

import math

import numpy as np
from numpy.typing import NDArray

EDGE_WIDTH = 4  # pixels, at the model's scale
_EDGE_BONUS = 2.0  # added to the log-odds
_TOP_PIXELS = 16
_LEAST = 1e-30


class DefectScore:
    def __init__(self) -> None:
        self._highest = np.empty(0)

    def add(
        self, defect: NDArray[np.float32], other: NDArray[np.float32], at_edge: NDArray[np.bool_]
    ) -> None:
        """Add n pixels, with their probabilities of a defect and of anything else."""
        log_odds = np.log(defect + _LEAST) - np.log(other + _LEAST) + _EDGE_BONUS * at_edge
        joined = np.concatenate([self._highest, log_odds])
        if len(joined) > _TOP_PIXELS:
            joined = np.partition(joined, -_TOP_PIXELS)[-_TOP_PIXELS:]
        self._highest = joined

    @property
    def value(self) -> float:
        """From 0 to 1, and 1 for an image with no pixel to go by."""
        if not len(self._highest) or np.isnan(self._highest).any():
            return 1.0
        return 1 / (1 + math.exp(-np.sort(self._highest).mean()))
