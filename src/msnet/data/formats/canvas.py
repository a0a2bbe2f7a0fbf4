"""Painting shapes into labels, for the formats that store outlines in place of masks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw

from msnet.classes import Key
from msnet.data.labels import Raw, Size
from msnet.images import Window


class Canvas:
    """One window of an image. Shapes are given in the image's own pixels; later ones cover earlier ones."""

    def __init__(self, size: Size, window: Window | None) -> None:
        self.window = window or Window(0, 0, *size)
        self._image = Image.new("I", (self.window.width, self.window.height))
        self._draw = ImageDraw.Draw(self._image)
        self._codes: dict[Key, int] = {None: 0}

    def polygon(self, key: Key, points: NDArray[Any]) -> None:
        """Filled, with its outline, as LabelMe and Ultralytics draw it."""
        self._draw.polygon(self._local(points), fill=self._code(key), outline=self._code(key))

    def line(self, key: Key, points: NDArray[Any], width: int) -> None:
        self._draw.line(self._local(points), fill=self._code(key), width=width)

    def circle(self, key: Key, centre: NDArray[Any], radius: float) -> None:
        self._draw.ellipse(self._local(np.stack([centre - radius, centre + radius])), fill=self._code(key))

    def bitmap(self, key: Key, mask: NDArray[Any], top: int, left: int) -> None:
        corner = left - self.window.left, top - self.window.top
        self._image.paste(self._code(key), corner, Image.fromarray(mask.astype(bool)))

    def raw(self) -> Raw:
        return Raw(np.asarray(self._image), "drawn", list(self._codes))

    def _code(self, key: Key) -> int:
        return self._codes.setdefault(key, len(self._codes))

    def _local(self, points: NDArray[Any]) -> list[int]:
        # Rounded down before the shift, so that a window shows just what the whole image does.
        return (np.floor(points).astype(int) - (self.window.left, self.window.top)).ravel().tolist()


def points_in(numbers: ArrayLike | Sequence[Any], size: Size) -> NDArray[np.float64]:
    """(N, 2) as x, y. Raises ValueError for what cannot be points on or near an image of `size`."""
    points = np.asarray(numbers, np.float64)
    if not points.size or points.size % 2:
        raise ValueError("a shape's coordinates do not come in pairs")
    if not (np.abs(points) <= 4 * max(size)).all():
        raise ValueError("a shape lies far outside the image")
    return points.reshape(-1, 2)


def area_of(points: NDArray[Any]) -> float:
    x, y = points.T
    return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)
