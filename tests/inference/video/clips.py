"""Small videos, made on the spot."""

from fractions import Fraction

import av
import cv2
import numpy as np


def texture(height, width, seed=0):
    coarse = np.random.default_rng(seed).integers(30, 226, (height // 8 + 2, width // 8 + 2, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def pan(count, height=64, width=96, step=2, seed=0):
    scene = texture(height, width + count * step, seed)
    return [scene[:, n * step : n * step + width].copy() for n in range(count)]


def write_clip(
    path, frames, codec="libx264", pixels="yuv420p", times=None, prepare=None, convert=None, **options
):
    with av.open(f"file:{path}", "w", container_options=options) as container:
        stream = container.add_stream(codec, 25)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = pixels
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for number, frame in enumerate(frames):
            picture = av.VideoFrame.from_ndarray(frame, "rgb24").reformat(format=pixels, **(convert or {}))
            if times:
                picture.pts, picture.time_base = round(times[number] * 1000), Fraction(1, 1000)
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


def difference(first, second):
    return np.abs(first.astype(float) - second).mean()
