"""Painting shapes into labels."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from pycocotools import mask as rle

from msnet.classes import Key
from msnet.data.formats.shapes.points import Points
from msnet.data.labels import OUTSIDE, Raw, Size
from msnet.images import MAX_PIXELS, Window
from msnet.images.pillow import open_header

_TOO_SMALL = "they cover no pixel"
_LARGEST_UNCUT = 2048**2
_LONGEST_OUTLINE = 10**7  # pixels; pycocotools takes 80 bytes for each

_Bounds = tuple[float, float, float, float]  # left, top, right, bottom


class UnusedShapeError(Exception):
    """A shape labels no pixel. The message is the reason, and completes "Not used, since ..."."""


class Canvas:
    """One window of an image. Shapes are given in the image's own pixels; later ones cover earlier ones."""

    def __init__(self, size: Size, window: Window | None, line_width: int) -> None:
        self.size = size
        self._window = window or Window(0, 0, *size)
        self._line_width = line_width
        self._image = Image.new("I", (self._window.width, self._window.height))
        self._draw = ImageDraw.Draw(self._image)
        self._codes: dict[Key, int] = {None: 0}

    def region(self, key: Key, *outlines: Points) -> None:
        """The pixels whose centres lie inside any of the outlines, as COCO and CVAT fill them."""
        outlines = tuple(points for points in outlines if len(points) > 2)
        if not outlines:
            raise UnusedShapeError(_TOO_SMALL)
        bounds = [_bounds(points) for points in outlines]
        lefts, tops, rights, bottoms = zip(*bounds, strict=True)
        self._require_near((min(lefts), min(tops), max(rights), max(bottoms)), margin=-1e-9)
        covered = [self._fill(key, points, box) for points, box in zip(outlines, bounds, strict=True)]
        if not any(covered) and self._window[2:] == self.size:
            raise UnusedShapeError(_TOO_SMALL)

    def polygon(self, key: Key, points: Points, holes: Sequence[Points] = ()) -> None:
        """Filled with its outline, as LabelMe, Supervisely and Ultralytics draw it. Holes show what is below."""
        self._require_near(_bounds(points))
        if not holes:
            self._draw.polygon(self._local(points), fill=self._code(key), outline=self._code(key))
            return
        stencil = Image.new("1", self._image.size)
        draw = ImageDraw.Draw(stencil)
        draw.polygon(self._local(points), fill=1, outline=1)
        for hole in holes:
            draw.polygon(self._local(hole), fill=0, outline=0)
        self._image.paste(self._code(key), (0, 0), stencil)

    def line(self, key: Key, points: Points) -> None:
        self._require_near(_bounds(points), self._line_width / 2)
        self._draw.line(self._local(points), fill=self._code(key), width=self._line_width)

    def circle(self, key: Key, centre: Points, radius: float) -> None:
        corners = np.stack([centre - radius, centre + radius])
        self._require_near(_bounds(corners))
        self._draw.ellipse(self._local(corners), fill=self._code(key))

    def dots(self, key: Key, points: Points) -> None:
        radius = self._line_width / 2
        self._require_near(_bounds(points), radius)
        for point in points:
            self._draw.ellipse(self._local(np.stack([point - radius, point + radius])), fill=self._code(key))

    def bitmap(self, key: Key, mask: NDArray[Any], top: int = 0, left: int = 0) -> None:
        if not mask.any():
            raise UnusedShapeError(_TOO_SMALL)
        self._require_near((left, top, left + mask.shape[1] - 1, top + mask.shape[0] - 1))
        self._paste(key, mask, top, left)

    def require_room(self, height: int, width: int) -> None:
        """Call this before decoding a bitmap of a size that a label file states."""
        if not 0 <= height * width <= min(4 * math.prod(self.size), MAX_PIXELS):
            raise ValueError(f"its mask of {width}x{height} is too large")

    def decode_png(self, content: bytes) -> Image.Image:
        """A picture that a label file holds."""
        image = open_header(io.BytesIO(content))
        self.require_room(image.height, image.width)
        return image

    def raw(self, unused: Sequence[tuple[str, str]]) -> Raw:
        return Raw(np.asarray(self._image), "drawn", list(self._codes), unused=tuple(unused))

    def _fill(self, key: Key, points: Points, bounds: _Bounds) -> bool:
        """Fill one outline within its own box, so that the work does not grow with the image."""
        left, top = math.floor(bounds[0]), math.floor(bounds[1])
        own = Window(top, left, math.ceil(bounds[3]) - top + 1, math.ceil(bounds[2]) - left + 1)
        box = own.overlap(self._window)
        if not box:
            return False
        if len(points) * max(own[2:]) > _LONGEST_OUTLINE / 2:
            _require_short(points)
        # pycocotools rounds corners that lie before its box another way, so a window cuts only a huge outline.
        if box != own and own.height * own.width <= _LARGEST_UNCUT:
            box = own.overlap(Window(0, 0, *self.size)) or box
        outline = (points - (box.left, box.top)).ravel().tolist()
        mask = rle.decode(rle.frPyObjects([outline], box.height, box.width))[..., 0]
        self._paste(key, mask, box.top, box.left)
        return bool(np.count_nonzero(mask))

    def _require_near(self, bounds: _Bounds, margin: float = 0) -> None:
        left, top, right, bottom = bounds
        height, width = self.size
        if min(right, bottom) < -margin or left >= width + margin or top >= height + margin:
            raise UnusedShapeError(OUTSIDE)
        if max(-left, -top, right, bottom) > 4 * max(self.size) + 2 * self._line_width:
            raise ValueError("it reaches far outside the image")

    def _paste(self, key: Key, mask: NDArray[Any], top: int, left: int) -> None:
        corner = left - self._window.left, top - self._window.top
        stencil = Image.frombytes("1", mask.shape[::-1], mask.astype(bool).tobytes(), "raw", "1;8")
        self._image.paste(self._code(key), corner, stencil)

    def _code(self, key: Key) -> int:
        return self._codes.setdefault(key, len(self._codes))

    def _local(self, points: Points) -> list[int]:
        # Rounded down before the shift, so that a window shows just what the whole image does.
        local = (np.floor(points).astype(int) - (self._window.left, self._window.top)).ravel().tolist()
        return local if len(points) > 1 else local * 2


def _bounds(points: Points) -> _Bounds:
    x, y = points.T.tolist()  # for a few dozen points, lists are several times quicker
    return min(x), min(y), max(x), max(y)


def _require_short(points: Points) -> None:
    if np.abs(np.diff(points, axis=0)).sum() > _LONGEST_OUTLINE:
        raise ValueError(f"its outline is over {_LONGEST_OUTLINE // 10**6} million pixels long")
