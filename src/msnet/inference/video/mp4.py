"""Writing an MP4 that plays in a browser: H.264 in 8-bit 4:2:0, with its index at the front."""

from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter
from numpy.typing import NDArray

_TICK = Fraction(1, 90_000)
_BT709 = 1  # FFmpeg's AVCOL_SPC_BT709


class VideoWriter:
    """Use it in a `with` block: however that ends, even by Ctrl-C, the frames written so far play."""

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._rate = path, rate
        self._container: Any = None
        self._stream: Any = None
        self._reformatter = VideoReformatter()
        self._ticks_a_frame = max(1, round(1 / (rate * _TICK)))
        self._last_tick = -self._ticks_a_frame

    def write(self, rgb: NDArray[np.uint8], time: float | None = None) -> None:
        """Add an (H, W, 3) picture, shown at `time` seconds or else one frame after the last."""
        height, width = rgb.shape[:2]
        if height % 2 or width % 2:  # colour is stored for 2x2 pixels
            rgb = np.pad(rgb, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        if self._container is None:
            self._start(*rgb.shape[:2])
        picture = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(rgb, "rgb24"),
            self._stream.width,
            self._stream.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        if time is None:
            self._last_tick += self._ticks_a_frame
        else:
            self._last_tick = max(self._last_tick + 1, round(time / _TICK))
        picture.pts, picture.time_base = self._last_tick, _TICK
        self._encode(picture)

    def close(self) -> None:
        if self._container is None:
            return
        try:
            self._encode(None)
        finally:
            self._container.close()
            self._container = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _start(self, height: int, width: int) -> None:
        address = f"file:{self._path.absolute()}"
        container = av.open(address, "w", "mp4", container_options={"movflags": "+faststart"})
        rate = Fraction(self._rate).limit_denominator(1001)
        options = {"preset": "superfast", "crf": "21", "bf": "0"}
        self._stream = container.add_stream("h264", rate, options, time_base=_TICK)
        codec = self._stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        codec.colorspace, codec.color_range = _BT709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.IEC61966_2_1
        self._container = container

    def _encode(self, picture: "av.VideoFrame | None") -> None:
        for packet in self._stream.encode(picture):
            packet.duration = self._ticks_a_frame  # it counts only for the last frame
            self._container.mux(packet)
