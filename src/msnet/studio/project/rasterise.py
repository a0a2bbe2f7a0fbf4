"""Which pixels a brush or a polygon covers: those whose centre lies in it. Points are (N, 2), as x and y."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from msnet.images import Window

_ROWS_AT_ONCE = 2**19  # bounds the memory that a long, wide stroke takes

Points = NDArray[np.float64]


def bounds(points: Points, margin: float, height: int, width: int) -> Window | None:
    """The part of an image within `margin` of the points' box. None if they lie outside it."""
    left, top = np.floor(points.min(axis=0) - margin).astype(int).tolist()
    right, bottom = np.floor(points.max(axis=0) + margin).astype(int).tolist()
    return Window(top, left, bottom - top + 1, right - left + 1).overlap(Window(0, 0, height, width))


def polygon_pixels(points: Points, window: Window) -> NDArray[np.bool_]:
    """An outline that crosses itself stays filled, by the nonzero rule."""
    points = points - (window.left, window.top)
    winding = _Winding(window.height, window.width)
    winding.add_edges(points, np.roll(points, -1, axis=0))
    return winding.inside()


def brush_pixels(points: Points, radius: float, window: Window) -> NDArray[np.bool_]:
    """A disc on each point, and a rectangle from each to the next. A point's own pixel is always covered."""
    points = points - (window.left, window.top)
    winding = _Winding(window.height, window.width)
    winding.add_discs(points, radius)

    steps = np.diff(points, axis=0)
    lengths = np.hypot(*steps.T)
    moves = lengths > 0
    starts, ends = points[:-1][moves], points[1:][moves]
    along = steps[moves] / lengths[moves, None] * radius
    across = np.stack([-along[:, 1], along[:, 0]], axis=1)
    corners = np.stack([starts + across, ends + across, ends - across, starts - across])
    winding.add_edges(corners.reshape(-1, 2), np.roll(corners, -1, axis=0).reshape(-1, 2))

    covered = winding.inside()
    columns, rows = np.floor(points).astype(np.intp).T
    within = (rows >= 0) & (rows < window.height) & (columns >= 0) & (columns < window.width)
    covered[rows[within], columns[within]] = True
    return covered


class _Winding:
    """How often outlines wind round each pixel, kept as its changes along each row.

    An edge that runs downwards adds one to the pixels on its right, and so does the left side of a disc.
    """

    def __init__(self, height: int, width: int) -> None:
        self._height, self._width = height, width
        self._changes = np.zeros((height, width + 1), np.int32)

    def add_edges(self, starts: Points, ends: Points) -> None:
        tops, bottoms = np.minimum(starts[:, 1], ends[:, 1]), np.maximum(starts[:, 1], ends[:, 1])
        for edges, rows in self._rows_between(tops, bottoms):
            start, step = starts[edges], ends[edges] - starts[edges]
            crossings = start[:, 0] + (rows + 0.5 - start[:, 1]) / step[:, 1] * step[:, 0]
            self._add(rows, crossings, np.sign(step[:, 1]).astype(np.int32))

    def add_discs(self, centres: Points, radius: float) -> None:
        for discs, rows in self._rows_between(centres[:, 1] - radius, centres[:, 1] + radius):
            x, y = centres[discs].T
            reach = np.sqrt(np.maximum(radius**2 - (rows + 0.5 - y) ** 2, 0))
            ones = np.ones(len(rows), np.int32)
            self._add(rows, x - reach, ones)
            self._add(rows, x + reach, -ones)

    def inside(self) -> NDArray[np.bool_]:
        return np.cumsum(self._changes[:, :-1], axis=1, dtype=np.int32) != 0

    def _add(self, rows: NDArray[np.intp], x: NDArray[np.float64], change: NDArray[np.int32]) -> None:
        columns = _first_centre(x, self._width)
        np.add.at(self._changes.ravel(), rows * (self._width + 1) + columns, change)

    def _rows_between(
        self, tops: NDArray[np.float64], bottoms: NDArray[np.float64]
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Each shape's number with each row whose centre it spans, a batch at a time."""
        firsts = _first_centre(tops, self._height)
        counts = _first_centre(bottoms, self._height) - firsts
        at_once = max(1, _ROWS_AT_ONCE // max(1, int(counts.max(initial=0))))
        for start in range(0, len(counts), at_once):
            batch = counts[start : start + at_once]
            shapes = start + np.repeat(np.arange(len(batch)), batch)
            earlier = np.repeat(np.cumsum(batch) - batch, batch)
            yield shapes, firsts[shapes] + np.arange(len(shapes)) - earlier


def _first_centre(positions: NDArray[np.float64], length: int) -> NDArray[np.intp]:
    """The first pixel whose centre is at or past each position, from 0 to `length`."""
    return np.ceil(positions - 0.5).clip(0, length).astype(np.intp)
