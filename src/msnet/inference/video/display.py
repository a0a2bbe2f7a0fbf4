"""A decoded picture as a player shows it: its colours, the shape of its pixels, and which way up it is."""

from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, Colorspace, ColorTrc, VideoReformatter
from numpy.typing import NDArray

_UNTAGGED = 2  # FFmpeg's AVCOL_SPC_UNSPECIFIED


class Display:
    def __init__(self, pixel_aspect: Fraction | None, deep: bool) -> None:
        self._pixel_aspect = pixel_aspect or 1
        self._deep = deep
        self._reformatter = VideoReformatter()
        self._matrix = (1, 0, 0, 1)

    def pixels(self, picture: "av.VideoFrame") -> NDArray[Any]:
        """(H, W, 3) uint8 in RGB order, or for deep grey video (H, W, 1) uint16."""
        matrix = picture.side_data.get("DISPLAYMATRIX")
        if matrix is not None:  # a tag inside the stream comes only with the first picture that it holds for
            a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
            self._matrix = (a, b, c, d)
        converted = self._reformatter.reformat(picture, threads=1, **self._conversion(picture))
        return np.ascontiguousarray(self._upright(np.atleast_3d(converted.to_ndarray())))

    def _conversion(self, picture: "av.VideoFrame") -> dict[str, Any]:
        conversion: dict[str, Any] = {"width": max(1, round(picture.width * self._pixel_aspect))}
        bits = picture.format.components[0].bits
        if self._deep and picture.format.name.startswith("gray") and 8 < bits <= 16:
            return conversion
        conversion["format"] = "rgb24"
        high_definition = picture.width >= 1280 or picture.height > 576
        if picture.colorspace == _UNTAGGED and high_definition:
            conversion["src_colorspace"] = Colorspace.ITU709  # the guess that players make
        if picture.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67):
            conversion.update(dst_color_trc=ColorTrc.BT709, dst_color_primaries=ColorPrimaries.BT709)
        return conversion

    def _upright(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """The matrix takes a stored pixel (x, y) to (a x + c y, b x + d y). Quarter turns and mirrors count."""
        a, b, c, d = self._matrix
        across, down = a, d
        if abs(b) > abs(a):
            pixels = pixels.swapaxes(0, 1)
            across, down = c, b
        if across < 0:
            pixels = pixels[:, ::-1]
        if down < 0:
            pixels = pixels[::-1]
        return pixels
