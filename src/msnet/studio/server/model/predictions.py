"""The predictions that pages were sent, kept so that the one accepted is the one that was seen."""

import itertools
import time
from collections import deque
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.studio.project import Item

_KEPT = 16


class ShownPrediction(NamedTuple):
    id: int
    item: Item
    model_state: Hashable  # equal wherever the model would predict the same again
    labels: NDArray[np.uint8]
    uncertainty: NDArray[np.uint8]


class RecentPredictions:
    def __init__(self) -> None:
        self._kept: deque[ShownPrediction] = deque(maxlen=_KEPT)  # newest first
        self._ids = itertools.count(time.time_ns() // 1000)  # no id of an earlier start comes again

    def add(
        self, item: Item, model_state: Hashable, labels: NDArray[np.uint8], uncertainty: NDArray[np.uint8]
    ) -> ShownPrediction:
        prediction = ShownPrediction(next(self._ids), item, model_state, labels, uncertainty)
        self._kept.appendleft(prediction)
        return prediction

    def latest(self, item: Item) -> ShownPrediction | None:
        for prediction in list(self._kept):
            if prediction.item == item:
                return prediction
        return None

    def find(self, item: Item, prediction_id: int) -> ShownPrediction | None:
        for prediction in list(self._kept):
            if prediction.id == prediction_id and prediction.item == item:
                return prediction
        return None

    def clear(self) -> None:
        self._kept.clear()
