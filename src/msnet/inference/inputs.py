"""An image as a run needs it: with the run's bands, on the run's scale of values.

What can mean only one thing is converted. Anything else is refused, since a model gives confident labels
for wrongly scaled pixels too.
"""

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from msnet import render
from msnet.errors import DataError
from msnet.images import (
    ImageFile,
    ImageInfo,
    ImageLike,
    Picture,
    Window,
    as_picture,
    possible_channels,
    windows,
)
from msnet.inference.planning import Tile, strips
from msnet.preprocessing import Preprocessing
from msnet.progress import note

if TYPE_CHECKING:
    from msnet.data.reading.processes import Processes

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_HELD_PIXELS = 2**23  # a larger TIFF is read window by window
_SHRUNK_PIXELS = 2**22  # a larger tile is shrunk as it is read, and never held as floats
_STRIP_PIXELS = 2**20

note_once = functools.cache(note)


class ImagePart(NamedTuple):
    """An image of which only `window` is wanted. The model still sees what lies round it."""

    image: ImageLike
    window: Window | None = None


class InputImage:
    """A file or a picture in memory. `read` gives it as it is, and `pixels` as the run takes it.

    A file is decoded at once, unless it is a large TIFF or has more than `decode_up_to` pixels.
    """

    def __init__(
        self,
        image: ImageLike | ImagePart,
        preprocessing: Preprocessing,
        rgb_bands: Sequence[int],
        decode_up_to: float = float("inf"),
        processes: "Processes | None" = None,
    ) -> None:
        wanted = None
        if isinstance(image, ImagePart):
            image, wanted = image
        self._run, self._rgb_bands = preprocessing, rgb_bands
        self.path: Path | None = None
        self.name = "The image"
        self._picture: Picture | None = None
        self._file: ImageFile | None = None
        self._copied = False
        if isinstance(image, str | os.PathLike):
            self.path, self.name = Path(image), str(image)
            request = (os.fspath(image), preprocessing.bands, decode_up_to)
            if processes:
                self.info, self._picture = processes.call(_first_read, *request)
            else:
                self.info, self._picture = _first_read(*request)
        else:
            self._picture = _without_opaque_alpha(as_picture(image), preprocessing.bands)
            height, width, bands = self._picture.pixels.shape
            self.info = ImageInfo(height, width, bands, self._picture.pixels.dtype.name)
        self.window = Window(0, 0, self.info.height, self.info.width)
        self.region = Window(*(wanted or self.window))
        if self.region.overlap(self.window) != self.region:
            raise DataError(
                f"{self.name} is {self.info.width}x{self.info.height}, too small for {self.region}."
            )
        self._check_bands()
        self._factor = 1.0
        if self.info.dtype != preprocessing.dtype:
            with self.kept_open():
                self._factor = self._find_factor()

    @property
    def preprocessing(self) -> Preprocessing:
        return self._run

    @property
    def in_windows(self) -> bool:
        """Whether it is better read window by window than held in memory."""
        return _in_windows(self.info)

    def decode(self) -> None:
        """Hold all of it in memory."""
        if self._picture is None:
            self._picture = self.read(self.window)

    def copy_pixels(self) -> None:
        """Let go of the caller's array, which a camera's driver may fill again."""
        if self.path is None and self._picture is not None and not self._copied:
            self._picture, self._copied = self._picture._replace(pixels=self._picture.pixels.copy()), True

    @contextmanager
    def kept_open(self) -> Iterator[None]:
        """Share one open file among the reads in this block, which must be in one thread."""
        if self.path is None or self._picture is not None or self._file is not None:
            yield
            return
        with ImageFile(self.path, self._run.bands) as self._file:
            try:
                yield
            finally:
                self._file = None

    def read(self, window: Window) -> Picture:
        if self._picture is not None:
            return self._picture.crop(window)
        with self.kept_open():
            assert self._file is not None
            return self._file.read(window)

    def pixels(self, picture: Picture) -> NDArray[Any]:
        """Any part of this image, (H, W, bands), converted."""
        pixels = picture.pixels
        if self._factor != 1:
            pixels = pixels.astype(np.float32) * np.float32(self._factor)
        if pixels.shape[2] > self._run.bands:
            return (pixels @ _LUMA)[..., None]
        if pixels.shape[2] < self._run.bands:
            return pixels.repeat(3, axis=2)
        return pixels

    def tile_pixels(self, tile: Tile) -> NDArray[Any]:
        """What a back end is given for `tile`."""
        area = tile.window.height * tile.window.width
        if area > max(_SHRUNK_PIXELS, tile.size[0] * tile.size[1]):
            pixels = self.shrunk(tile.window, tile.size)
        else:
            pixels = self.pixels(self.read(tile.window))
        return pixels[:, ::-1] if tile.flip else pixels

    def shrunk(self, window: Window, size: tuple[int, int]) -> NDArray[Any]:
        """`window`, converted and resized. Resizing is separable, so it is narrowed strip by strip."""
        narrowed = []
        for strip in strips(window, _STRIP_PIXELS):
            narrowed.append(resize_pixels(self.pixels(self.read(strip)), (strip.height, size[1]), self._run))
        return resize_pixels(np.concatenate(narrowed), size, self._run)

    def rgb(self, picture: Picture) -> NDArray[np.uint8]:
        """Any part of this image as (H, W, 3) uint8, for the CRF and for overlays."""
        if self.info.dtype != "uint8":
            return render.to_rgb(self.pixels(picture), self._run.low, self._run.high, self._rgb_bands)
        if self.info.bands == 3:
            return picture.pixels
        return render.to_rgb(picture.pixels, bands=self._rgb_bands if self.info.bands > 3 else None)

    def _check_bands(self) -> None:
        given, wanted = self.info.bands, self._run.bands
        if given == 1 < wanted and self.path and len(possible_channels(self.path)) == wanted:
            raise DataError(
                f"{self.name} is one of {wanted} numbered grey files, and this run learnt from {wanted} bands. If "
                "they are one image's channels, name their folder imagesTs, as nnU-Net does. If not, rename them."
            )
        if (given, wanted) == (3, 1):
            note_once("This run learnt from grey images, so colour ones are turned grey.")
        elif given != wanted and (given, wanted) != (1, 3):
            channels_first = self.info.height == wanted
            fix = "Put the bands last: (H, W, bands)." if channels_first else "Give the same bands, in order."
            raise DataError(f"{self.name} has {given} band(s), but this run learnt from {wanted}. {fix}")

    def _find_factor(self) -> float:
        """What to multiply by, for an image of another type than the training images."""
        low, peak = (0, 255) if self.info.dtype == "uint8" else self._range()
        run_peak = max(self._run.high)
        if peak > 255 and run_peak > 255:  # a sensor's own units, stored in another type
            return 1.0
        white, run_white = _white(self.info.dtype, peak), _white(self._run.dtype, run_peak)
        if white is None or run_white is None or low < min(0, *self._run.low) - peak / 10:
            raise DataError(
                f"{self.name} holds {self.info.dtype} from {low:g} to {peak:g}, but this run learnt from "
                f"{self._run.dtype} from {min(self._run.low):g} to {run_peak:g}, and how one maps to "
                "the other is not clear. Convert it as the training images were."
            )
        if white != run_white:
            note_once(
                f"This run learnt from {self._run.dtype} images, so 0..{white} in {self.info.dtype} ones "
                f"is read as 0..{run_white}."
            )
        return run_white / white

    def _range(self) -> tuple[float, float]:
        low = peak = 0.0
        for window in windows(self.info.height, self.info.width, 2048):
            pixels, valid = self.read(window)
            values = pixels if valid is None else pixels[valid]
            low = min(low, float(values.min(initial=0)))
            peak = max(peak, float(values.max(initial=0)))
        return low, peak


def _first_read(path: str, bands: int, most_pixels: float) -> tuple[ImageInfo, Picture | None]:
    with ImageFile(path, bands) as file:
        if _in_windows(file.info) or file.info.height * file.info.width > most_pixels:
            return file.info, None
        return file.info, file.read()


def _in_windows(info: ImageInfo) -> bool:
    return info.windowed and info.height * info.width > _HELD_PIXELS


def _white(dtype: str, peak: float) -> int | None:
    """The value of white by the usual conventions, or None where the values follow none of them."""
    if dtype.startswith("float") and peak < 16:
        return 1 if peak <= 1.1 else None
    if peak <= 255:
        return 255
    return 65535 if dtype == "uint16" and peak >= 2**14 else None


def _without_opaque_alpha(picture: Picture, run_bands: int) -> Picture:
    """An RGBA array does not say that its fourth band is alpha. Where that is all 255, nothing is lost."""
    pixels = picture.pixels
    if (
        pixels.shape[2] == 4
        and run_bands in (1, 3)
        and pixels.dtype == np.uint8
        and pixels[..., 3].min() == 255
    ):
        return picture._replace(pixels=pixels[..., :3])
    return picture


def resize_pixels(pixels: NDArray[Any], size: tuple[int, int], preprocessing: Preprocessing) -> NDArray[Any]:
    """Resize (H, W, bands) as the model's input is: clipped to the run's range first, and antialiased."""
    low, high = preprocessing.low, preprocessing.high
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3 and max(low) <= 0 and min(high) >= 255:
        return np.asarray(Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BILINEAR))
    bands = []
    for band in range(pixels.shape[2]):
        clipped = np.fmin(np.fmax(pixels[..., band], low[band]), high[band])  # NaN becomes low
        resized = Image.fromarray(clipped.astype(np.float32)).resize(size[::-1], Image.Resampling.BILINEAR)
        bands.append(np.asarray(resized))
    return np.dstack(bands)


def standardise(pixels: NDArray[Any], preprocessing: Preprocessing, multiple: int) -> NDArray[np.float32]:
    """(H, W, bands) at the working size -> the model's input, (H', W', channels), padded to `multiple`."""
    height, width, bands = pixels.shape
    low, high = np.array(preprocessing.low), np.array(preprocessing.high)
    if pixels.dtype != np.uint8 or low.max() > 0 or high.min() < 255:
        pixels = np.fmin(np.fmax(pixels, low, dtype="f4"), high, dtype="f4") - low.astype(
            "f4"
        )  # NaN becomes low
        low, high = low * 0, high - low
    channels = len(preprocessing.mean)
    if bands != channels:
        pixels = pixels.repeat(channels, axis=2)
    factor = 1 / ((high - low) * preprocessing.std)
    offset = -low * factor - np.divide(preprocessing.mean, preprocessing.std)
    image = np.zeros((height + -height % multiple, width + -width % multiple, channels), np.float32)
    # Whole rows at a time: numpy is slow along a short last axis.
    rows = image.reshape(len(image), -1)[:height, : width * channels]
    rows[...] = pixels.reshape(height, -1)
    rows *= np.tile(factor.astype(np.float32), width)
    rows += np.tile(offset.astype(np.float32), width)
    return image
