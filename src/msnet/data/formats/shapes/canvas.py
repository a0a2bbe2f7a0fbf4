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
from msnet.data.formats.shapes.geometry import Points
from msnet.data.labels import Raw, Size
from msnet.images import MAX_PIXELS, Window
from msnet.images.pillow import open_header

_OUTSIDE = "they lie wholly outside their images"
_TOO_SMALL = "they cover no pixel"
_LARGEST_UNCUT = 2048**2
_LONGEST_OUTLINE = 10**7  # pixels; pycocotools takes 80 bytes for each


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
        self._require_near(np.concatenate(outlines), margin=-1e-9)
        covered = False
        for points in outlines:
            if len(points) * max(self.size) > _LONGEST_OUTLINE / 16:
                _require_short(points)
            # Within its own box, so that the work does not grow with the image.
            left, top = map(math.floor, points.min(axis=0))
            right, bottom = map(math.ceil, points.max(axis=0))
            own = Window(top, left, bottom - top + 1, right - left + 1)
            box = own.overlap(self._window)
            if box:
                # pycocotools rounds corners before its box another way, so a window cuts only a huge outline.
                if own.height * own.width <= _LARGEST_UNCUT:
                    box = own.overlap(Window(0, 0, *self.size)) or box
                outline = (points - (box.left, box.top)).ravel().tolist()
                mask = rle.decode(rle.frPyObjects([outline], box.height, box.width))[..., 0]
                covered = covered or bool(mask.any())
                self._paste(key, mask, box.top, box.left)
        if not covered and self._window[2:] == self.size:
            raise UnusedShapeError(_TOO_SMALL)

    def polygon(self, key: Key, points: Points, holes: Sequence[Points] = ()) -> None:
        """Filled with its outline, as LabelMe, Supervisely and Ultralytics draw it. Holes show what is below."""
        self._require_near(points)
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
        self._require_near(points, self._line_width / 2)
        self._draw.line(self._local(points), fill=self._code(key), width=self._line_width)

    def circle(self, key: Key, centre: Points, radius: float) -> None:
        corners = np.stack([centre - radius, centre + radius])
        self._require_near(corners)
        self._draw.ellipse(self._local(corners), fill=self._code(key))

    def dots(self, key: Key, points: Points) -> None:
        radius = self._line_width / 2
        self._require_near(points, radius)
        for point in points:
            self._draw.ellipse(self._local(np.stack([point - radius, point + radius])), fill=self._code(key))

    def bitmap(self, key: Key, mask: NDArray[Any], top: int = 0, left: int = 0) -> None:
        if not mask.any():
            raise UnusedShapeError(_TOO_SMALL)
        self._require_near(np.array([[left, top], [left + mask.shape[1] - 1, top + mask.shape[0] - 1]]))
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

    def _require_near(self, points: Points, margin: float = 0) -> None:
        (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
        height, width = self.size
        if min(right, bottom) < -margin or left >= width + margin or top >= height + margin:
            raise UnusedShapeError(_OUTSIDE)
        if max(-left, -top, right, bottom) > 4 * max(self.size) + 2 * self._line_width:
            raise ValueError("it reaches far outside the image")

    def _paste(self, key: Key, mask: NDArray[Any], top: int, left: int) -> None:
        corner = left - self._window.left, top - self._window.top
        self._image.paste(self._code(key), corner, Image.fromarray(mask.astype(bool)))

    def _code(self, key: Key) -> int:
        return self._codes.setdefault(key, len(self._codes))

    def _local(self, points: Points) -> list[int]:
        # Rounded down before the shift, so that a window shows just what the whole image does.
        local = (np.floor(points).astype(int) - (self._window.left, self._window.top)).ravel().tolist()
        return local if len(points) > 1 else local * 2


def _require_short(points: Points) -> None:
    if np.abs(np.diff(points, axis=0)).sum() > _LONGEST_OUTLINE:
        raise ValueError(f"its outline is over {_LONGEST_OUTLINE // 10**6} million pixels long")
