"""Reading a folder's images at one scale and on one range of values, before there is a label to go by."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from msnet.errors import DataError
from msnet.images import ImageFile, Picture, Window, channel_files
from msnet.inference.inputs import resize_pixels
from msnet.preprocessing import Preprocessing

Size = tuple[int, int]

_USUAL_SIDE = 512
_SMALLEST_SIDE = 224  # below this a pretrained net has too few positions to work with
_LARGEST_TILE_SIDE = 768
_OVERLAY_PIXELS = 2**22
_SURVEYED_IMAGES = 8
_SURVEYED_VALUES = 50_000  # of each image


class LiveImage(NamedTuple):
    """An image file, or the tile of a mosaic under `window`."""

    path: Path
    window: Window | None = None


class ScaledImage(NamedTuple):
    pixels: Tensor  # (bands, h, w) in 0..1
    valid: NDArray[np.bool_] | None  # as decoded; None where every pixel holds data
    size: Size  # the image's own


class ImageScaler:
    """Gives images as the live model sees them. Their sides are multiples of `multiple`, so none is padded."""

    def __init__(self, images: Sequence[LiveImage], multiple: int) -> None:
        self._multiple = multiple
        self._tile_side = 1
        for image in images:
            if image.window:
                self._tile_side = max(self._tile_side, *image.window[2:])

        self.bands = 3  # grey is repeated
        values = defaultdict(list)
        for image in images[:: math.ceil(len(images) / _SURVEYED_IMAGES) or 1]:
            with suppress(DataError), ImageFile(image.path) as file:
                self.bands = max(self.bands, file.info.bands)
                if file.info.dtype != "uint8":
                    values[file.info.dtype, file.info.bands].append(_some_values(file.read(image.window)))
        self._ranges = {}
        for kind, found in values.items():
            joined = np.concatenate(found)
            if len(joined):
                self._ranges[kind] = _value_range(joined)

    def read(self, image: LiveImage, long_side: int | None = None) -> ScaledImage:
        """`image` at its working size, or with a long side of about `long_side`."""
        with ImageFile(image.path, self.bands if self.bands > 3 else None) as file:
            whole = Window(0, 0, file.info.height, file.info.width)
            window = Window(*(image.window or whole))
            if window.overlap(whole) != window:
                raise DataError(f"{image.path} is {whole.width}x{whole.height}, too small for {window}.")
            size = window.height, window.width
            factor = long_side / max(size) if long_side else self._factor(image, size)
            picture = file.read(image.window, reduce=int(0.5 / factor))

        height = max(1, round(size[0] * factor / self._multiple)) * self._multiple
        width = max(1, round(size[1] * factor / self._multiple)) * self._multiple
        return ScaledImage(self._unit_pixels(picture, (height, width)), picture.valid, size)

    def _factor(self, image: LiveImage, size: Size) -> float:
        if image.window:  # a short tile at a mosaic's edge shows the ground at the same scale as the others
            side = max(self._tile_side, *size)
            return min(max(side, _SMALLEST_SIDE), _LARGEST_TILE_SIDE) / side
        return min(max(*size, _SMALLEST_SIDE), _USUAL_SIDE) / max(size)

    def _unit_pixels(self, picture: Picture, size: Size) -> Tensor:
        pixels = picture.pixels
        bands = pixels.shape[2]
        if pixels.dtype == np.uint8:
            low, high = np.zeros(bands), np.full(bands, 255.0)
        elif (pixels.dtype.name, bands) in self._ranges:
            low, high = self._ranges[pixels.dtype.name, bands]
        else:
            low, high = _value_range(_some_values(picture))
        limits = Preprocessing(bands, pixels.dtype.name, tuple(low), tuple(high), (), (), "fit", 1, 1)
        resized = torch.from_numpy(resize_pixels(pixels, size, limits).astype(np.float32))
        unit = (resized - torch.tensor(low).float()) / torch.tensor(high - low).float()
        return with_bands(unit.permute(2, 0, 1).clamp(0, 1), self.bands)


def with_bands(pixels: Tensor, bands: int) -> Tensor:
    """The first `bands` of (any, h, w). Where there are too few, the last is repeated."""
    return pixels[torch.arange(bands).clamp(max=len(pixels) - 1)]


def limited_size(size: Size, pixels: int = _OVERLAY_PIXELS) -> Size:
    """`size`, or a smaller one of the same shape with at most `pixels`."""
    factor = min(1.0, math.sqrt(pixels / (size[0] * size[1])))
    return max(1, int(size[0] * factor)), max(1, int(size[1] * factor))


def file_stamp(image: LiveImage) -> list[tuple[int, int]]:
    """Changes when the image's file does. Empty if it is gone."""
    stamp = []
    with suppress(OSError):
        for path in channel_files(Path(image.path)):
            status = path.stat()
            stamp.append((status.st_size, status.st_mtime_ns))
    return stamp


def _some_values(picture: Picture) -> NDArray[np.float64]:
    """(n, bands), from pixels that hold data."""
    if picture.valid is None:
        values = picture.pixels.reshape(-1, picture.pixels.shape[2])
    else:
        values = picture.pixels[picture.valid]
    return values[:: max(1, len(values) // _SURVEYED_VALUES)].astype(np.float64)


def _value_range(values: NDArray[np.float64]) -> tuple[NDArray[Any], NDArray[Any]]:
    """For each band of (n, bands), the values that become 0 and 1. A few hot or dead pixels do not count."""
    bands = values.shape[1]
    if not len(values):
        return np.zeros(bands), np.ones(bands)
    bottom, top = np.quantile(values, (0.001, 0.999), axis=0)
    margin = np.where(top > bottom, (top - bottom) / 2, np.inf)
    low = np.maximum(values.min(axis=0), bottom - margin)
    high = np.minimum(values.max(axis=0), top + margin)
    if bands == 3:  # one range for red, green and blue keeps the colours
        low, high = np.full(3, low.min()), np.full(3, high.max())
    return low, np.where(high > low, high, low + 1)
