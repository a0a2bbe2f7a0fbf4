"""Motion between frames, and moving maps along it.

All of it is measured on thumbnails. A flow is (h, w, 2): for each pixel of one thumbnail, how far across and
down the same spot lies in another.
"""

import functools
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from msnet.inference.backends import Map
from msnet.preprocessing import Preprocessing

Flow = NDArray[Any]  # float32
Thumbnail = NDArray[Any]  # uint8

_STRIDE = 4
_SHORTEST_SIDE = 32  # that the flow's pyramid takes
_SHARP_FACTOR = 3  # odd, so that the map's own values are among the enlarged ones
_MOST_CHANNELS = 128  # in one of OpenCV's arrays


def thumbnail(pixels: NDArray[Any], padded: tuple[int, int], preprocessing: Preprocessing) -> Thumbnail:
    """A frame at the working size -> (h, w, 3), over the model's padded input."""
    height, width, bands = pixels.shape
    if pixels.dtype != np.uint8 or bands != 3 or min(preprocessing.high) < 255:
        low, high = np.array(preprocessing.low), np.array(preprocessing.high)
        unit = np.nan_to_num((pixels - low) / (high - low)).clip(0, 1)
        thirds = np.array_split(unit.repeat(3, axis=2), 3, axis=2)  # every band counts
        pixels = (np.dstack([third.mean(axis=2) for third in thirds]) * 255).astype(np.uint8)
    pixels = cv2.copyMakeBorder(pixels, 0, padded[0] - height, 0, padded[1] - width, cv2.BORDER_REPLICATE)
    rows, columns = (max(_SHORTEST_SIDE, side // _STRIDE) for side in padded)
    return _resized(pixels, rows, columns)


class FlowFinder:
    """Dense inverse search (Kroeger and others, arXiv:1603.03590)."""

    def __init__(self) -> None:
        self._search: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._search.setFinestScale(0)  # a thumbnail's own size

    def between(self, frame: Thumbnail, other: Thumbnail) -> Flow:
        first, second = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), cv2.cvtColor(other, cv2.COLOR_RGB2GRAY)
        return self._search.calc(first, second, None)


def no_flow(frame: Thumbnail) -> Flow:
    return np.zeros((*frame.shape[:2], 2), np.float32)


def warp(values: NDArray[Any], flow: Flow) -> NDArray[Any]:
    """`values`, as large as a thumbnail, fetched from where `flow` points."""
    return _sample(values, _grid(*flow.shape[:2]) + flow)


def chain(first: Flow, second: Flow) -> Flow:
    """From A to B, and from B to C -> from A to C."""
    return first + warp(second, first)


def reverse(flow: Flow) -> Flow:
    """From A to B -> from B to A, for motion that is smooth over its own length."""
    return -warp(flow, -flow)


def mismatch(frame: Thumbnail, other: Thumbnail, flow: Flow | None = None) -> Thumbnail:
    """(h, w): how far `frame` is from `other`, once that is moved along `flow`, in its worst colour."""
    if flow is not None:
        other = warp(other, flow)
    red, green, blue = cv2.split(cv2.absdiff(frame, other))
    return cv2.max(cv2.max(red, green), blue)


def out_of_view(flow: Flow) -> NDArray[np.bool_]:
    """(h, w): the spots that the other frame does not show."""
    height, width = flow.shape[:2]
    return cv2.inRange(_grid(height, width) + flow, (-1, -1), (width, height)) == 0


class Movable:
    """A map of any resolution, to be moved along flows. The picture fills `filled` of its height and width.

    Bilinear sampling blurs a coarse map, and cubic is slow. So with `sharp` the map is first enlarged cubically.
    """

    def __init__(self, values: Map, filled: tuple[float, float], *, sharp: bool = False) -> None:
        self._height, self._width, channels = values.shape
        self._filled = filled
        self._factor = _SHARP_FACTOR if sharp else 1
        self._groups = []
        for first in range(0, channels, _MOST_CHANNELS):
            group: NDArray[Any] = np.ascontiguousarray(values[..., first : first + _MOST_CHANNELS])
            if sharp:
                group = cv2.resize(
                    group, None, fx=self._factor, fy=self._factor, interpolation=cv2.INTER_CUBIC
                )
            self._groups.append(group)

    def along(self, flow: Flow) -> Map:
        height, width = self._height, self._width
        scale = (width / flow.shape[1], height / flow.shape[0], 0, 0)
        positions = _grid(height, width) + cv2.multiply(_resized(flow, height, width), scale)
        least, most = _limits(height, width, self._filled)
        positions = np.minimum(np.maximum(positions, least), most) * self._factor + self._factor // 2
        moved = [np.atleast_3d(_sample(group, positions)) for group in self._groups]
        return moved[0] if len(moved) == 1 else np.concatenate(moved, axis=2)


def mix(first: Map, second: Map, share: NDArray[np.float32]) -> Map:
    """A weighted mean. `share` is the second's, at any resolution."""
    mixed = second - first
    mixed *= _resized(share, *first.shape[:2])[..., None]
    mixed += first
    return mixed


def _sample(values: NDArray[Any], positions: NDArray[np.float32]) -> NDArray[Any]:
    return cv2.remap(values, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _resized(values: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    if values.shape[:2] == (height, width):
        return values
    method = cv2.INTER_AREA if height < len(values) else cv2.INTER_LINEAR
    return cv2.resize(values, (width, height), interpolation=method)


@functools.lru_cache(maxsize=32)
def _grid(height: int, width: int) -> Flow:
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)


@functools.lru_cache(maxsize=32)
def _limits(height: int, width: int, filled: tuple[float, float]) -> tuple[Flow, Flow]:
    """Where each position may fetch from. Padding stays in place, and the picture never draws on it."""
    grid = _grid(height, width)
    last = np.ceil(np.array([width * filled[1], height * filled[0]], np.float32) - 1e-3) - 1
    padding = (grid > last).any(axis=2, keepdims=True)
    return np.where(padding, grid, 0), np.where(padding, grid, last)
