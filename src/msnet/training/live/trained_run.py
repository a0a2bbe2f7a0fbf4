"""A trained run as the live model's starting point: its scores, and which of today's classes they mean."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from msnet import store
from msnet.classes import fold
from msnet.images import Window
from msnet.inference.segmenter import Segmenter
from msnet.training.live.image_labels import UNLABELLED
from msnet.training.live.live_images import LiveImage, Size, limited_size

_MOST_PIXELS, _MOST_VALUES = 2**19, 2**22  # in one image's scores
_VALUES_AT_ONCE = 2**19
_FLOOR = -10.0  # of a log probability: however sure the run is, a stroke can overrule it


class TrainedRun:
    def __init__(self, run: str | Path, device: str, values: Mapping[str, int]) -> None:
        self.model, config = store.load_model(run)
        self.classes = config.classes
        self.values = {name: value for name, value in values.items() if name in self.classes.names}
        self._segmenter = Segmenter(self.model, config, device=device)

    def match(self, names: Mapping[int, str]) -> None:
        """Let go of the values that are gone, and give the run's classes that have none that of their name."""
        by_name = {fold(name): value for value, name in names.items()}
        values = {}
        for name in self.classes.names:
            if self.values.get(name) in names:
                values[name] = self.values[name]
            elif fold(name) in by_name:
                values[name] = by_name[fold(name)]
        self.values = values

    def merge(self, source: int, into: int) -> None:
        for name, value in self.values.items():
            if value == source:
                self.values[name] = into

    def row_values(self) -> list[int]:
        """The value of each of the run's outputs. Those that mean none of today's classes are UNLABELLED."""
        return [self.values.get(name, UNLABELLED) for name in self.classes.names]

    def scores(self, image: LiveImage, size: Size) -> Tensor:
        """The log probabilities behind `msnet predict`, (classes, h, w), on a grid over the image."""
        count = len(self.classes)
        height, width = limited_size(size, min(_MOST_PIXELS, _MOST_VALUES // count))
        whole = Window(*(image.window or (0, 0, *size)))
        rows = ((np.arange(height) + 0.5) * whole.height / height).astype(int)
        columns = ((np.arange(width) + 0.5) * whole.width / width).astype(int)
        logits = np.zeros((height, width, count), np.float32)
        at_once = max(1, _VALUES_AT_ONCE // (count * width))
        for window, _, prediction in self._segmenter.stream(image.path, image.window):
            piece = window.within(whole)
            down = np.flatnonzero((piece.top <= rows) & (rows < piece.top + piece.height))
            across = np.flatnonzero((piece.left <= columns) & (columns < piece.left + piece.width))
            for first in range(0, len(down), at_once):
                strip = down[first : first + at_once]
                y, x = strip.repeat(len(across)), np.tile(across, len(strip))
                logits[y, x] = prediction.logits_at(rows[y] - piece.top, columns[x] - piece.left)
        calibrated = torch.from_numpy(logits).permute(2, 0, 1).contiguous() / self._segmenter.temperature
        return calibrated.log_softmax(dim=0).clamp(min=_FLOOR)


def scores_by_value(run_scores: Tensor, row_values: Sequence[int], values: Sequence[int]) -> Tensor:
    """The run's (rows, ...) as scores for `values`, (values, ...). Merged classes add up."""
    scores = torch.full((len(values), *run_scores.shape[1:]), _FLOOR)
    filled = set()
    for row, value in enumerate(row_values):
        column = values.index(value)
        if column in filled:
            scores[column] = torch.logaddexp(scores[column], run_scores[row])
        else:
            scores[column] = run_scores[row]
        filled.add(column)
    return scores
