"""The part of a still camera's frame in which something moves. The Master runs on that alone."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from msnet.images import Window
from msnet.inference.backends import Map

_NEAR = 16  # pixels round a change whose labels may change with it
_CONTEXT = 24  # pixels further that the Master sees, and whose labels are not kept
_STEP = 64  # of the sides, so that few shapes occur
_LARGEST = 0.6  # share of the frame; more saves too little


class Part(NamedTuple):
    """Two windows of a padded frame. Its methods give views of any map that lies over that frame."""

    padded: tuple[int, int]
    outer: Window
    inner: Window

    def seen(self, values: Map) -> Map:
        return self._view(values, self.outer)

    def kept(self, values: Map) -> Map:
        return self._view(values, self.inner)

    def _view(self, values: Map, window: Window) -> Map:
        stride = self.padded[0] // len(values)
        down, across = window.slices
        return values[
            down.start // stride : down.stop // stride, across.start // stride : across.stop // stride
        ]


def find_part(active: NDArray[np.bool_], padded: tuple[int, int], multiple: int) -> Part | None:
    """The part round the `active` pixels of a thumbnail. None where the whole frame is the better choice."""
    left, top, width, height = cv2.boundingRect(active.view(np.uint8))
    if not width:
        return None
    inner, outer = [], []
    for first, count, thumbnail_side, side in zip(
        (top, left), (height, width), active.shape, padded, strict=True
    ):
        start = max(0, first * side // thumbnail_side - _NEAR)
        stop = min(side, (first + count) * side // thumbnail_side + _NEAR)
        inner.append((start, stop - start))
        start = max(0, start - _CONTEXT) // multiple * multiple
        step = math.lcm(_STEP, multiple)
        length = min(side, math.ceil((min(side, stop + _CONTEXT) - start) / step) * step)
        outer.append((min(start, side - length), length))
    if outer[0][1] * outer[1][1] > _LARGEST * padded[0] * padded[1]:
        return None
    return Part(padded, _window(outer), _window(inner))


def _window(spans: list[tuple[int, int]]) -> Window:
    (top, height), (left, width) = spans
    return Window(top, left, height, width)
