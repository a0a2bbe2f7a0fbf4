"""An image as a run needs it: with the run's bands, on the run's scale of values.

What can mean only one thing is converted. Anything else is refused, since a model gives confident labels
for wrongly scaled pixels too.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet import render
from msnet.errors import DataError
from msnet.images import ImageFile, ImageInfo, Picture, Window, windows
from msnet.progress import note
from msnet.store import RunConfig

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_FAR_SMALLER = 3  # times the shrinking of the training images

note_once = functools.cache(note)


class Source:
    """An open file or a picture in memory. `read` gives it as it is, and `pixels` as the run takes it."""

    def __init__(self, image: ImageFile | Picture, config: RunConfig, name: str = "The image") -> None:
        self.read: Callable[[Window], Picture]
        if isinstance(image, ImageFile):
            self.info, self.read, self.name = image.info, image.read, str(image.path)
        else:
            image = _without_opaque_alpha(image, config.preprocessing.bands)
            height, width, bands = image.pixels.shape
            self.info = ImageInfo(height, width, bands, image.pixels.dtype.name)
            self.read, self.name = image.crop, name
        self.window = Window(0, 0, self.info.height, self.info.width)
        self._run, self._rgb_bands = config.preprocessing, config.architecture.rgb_bands
        self._check_bands()
        self._factor = 1.0 if self.info.dtype == self._run.dtype else self._find_factor()
        if self._run.scaling == "fit" and max(self.window) > _FAR_SMALLER * self._run.span:
            note_once(
                f"This run learnt from images about {self._run.span} pixels long, and shrinks far larger "
                "ones to match. If they show more ground, not one view in more pixels, add --scaling tile."
            )

    def pixels(self, picture: Picture) -> NDArray[Any]:
        """Any part of this image, (H, W, bands), converted."""
        pixels = picture.pixels
        if self._factor != 1:
            pixels = pixels.astype(np.float32) * np.float32(self._factor)
        if pixels.shape[2] > self._run.bands:
            return (pixels @ _LUMA)[..., None]
        return pixels if pixels.shape[2] == self._run.bands else pixels.repeat(3, axis=2)

    def rgb(self, picture: Picture) -> NDArray[np.uint8]:
        """Any part of this image as (H, W, 3) uint8, for the CRF and for overlays."""
        if self.info.dtype == "uint8":
            return render.to_rgb(picture.pixels, bands=self._rgb_bands if self.info.bands > 3 else None)
        return render.to_rgb(self.pixels(picture), self._run.low, self._run.high, self._rgb_bands)

    def detached(self, window: Window) -> "Source":
        """The same image, of which only `window` can be read, from memory."""
        held = window.overlap(self.window) or window
        picture, twin = self.read(held), copy.copy(self)
        twin.read = lambda part: picture.crop(part.within(held))
        return twin

    def _check_bands(self) -> None:
        given, wanted = self.info.bands, self._run.bands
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
            low, peak = min(low, float(values.min(initial=0))), max(peak, float(values.max(initial=0)))
        return low, peak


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
